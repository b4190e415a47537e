//! MCP servers as sources of tools, over stdio and streamable HTTP, in both protocol eras.

mod client;
mod hosted;
mod result;
mod stdio;
mod transport;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{
    CallToolRequestParams, GetPromptRequestParams, ProtocolVersion, ReadResourceRequestParams,
};
use rmcp::service::{ClientCacheConfig, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
};
use rmcp::{RoleClient, ServiceError};
use serde_json::Value;

use self::client::Client;
use self::hosted::Hosted;
use self::result::Unsupported;
use self::stdio::Pipes;
use self::transport::Transport;
use super::subjects::EXIT_GRACE;
use super::{Subjects, ToolResult};
use crate::base::sync::lock;
use crate::base::text::{plain, with_causes};
use crate::base::{http, limits};
use crate::case::catalog::ToolInfo;
use crate::evidence::{AttemptError, Fetched};
use crate::handle::AttemptHandle;
use crate::project::settings::{McpServer, McpTransport};
use crate::protocol::{Risk, ToolDescription};
use crate::subject::crash_site::crash;
use crate::sys::process::{Printed, Process};
use crate::sys::watcher::Watcher;

#[derive(Debug, thiserror::Error)]
enum McpError {
    #[error("the header `{name}` of {label} holds a character that HTTP cannot carry")]
    BadHeader { name: String, label: String },
    #[error("cannot connect to {label} at {url}: {cause}; start it, or correct its `url`")]
    Unreachable { label: String, url: String, cause: String },
    #[error("{label} failed: {cause}")]
    Failed { label: String, cause: String },
}

const SILENCE: Duration = Duration::from_millis(2500);

pub struct Server {
    label: String,
    client: RunningService<RoleClient, Client>,
    pipes: Option<Arc<Pipes>>,
    /// The process behind its URL, if the runner started that.
    hosted: Option<Hosted>,
    pub is_confined: bool,
}

impl Server {
    pub async fn start(
        subjects: &Subjects,
        name: &str,
        config: &McpServer,
    ) -> Result<Self, AttemptError> {
        let handshake = || ClientLifecycleMode::Initialize;
        if lock(&subjects.launcher.older_servers).contains(name) {
            return Self::connect(subjects, name, config, handshake()).await;
        }
        let either = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: None,
        };
        let mut asking = std::pin::pin!(Self::connect(subjects, name, config, either));
        // Two instances could not share a port, and HTTP answers any request.
        let silence = if matches!(config.transport, McpTransport::Http { program: Some(_), .. }) {
            Duration::MAX
        } else {
            SILENCE
        };
        let answer = match tokio::time::timeout(silence, &mut asking).await {
            Ok(answer) => answer,
            // It may be slow to start, or ignore a first request that it does not know. A second
            // instance tells which, and whichever answers first is kept.
            Err(_) => tokio::select! {
                answer = &mut asking => answer,
                Ok(server) = Self::connect(subjects, name, config, handshake()) => Ok(server),
            },
        };
        let server = match answer {
            Ok(server) => server,
            // Some older servers exit when their first request is not `initialize`.
            Err(_) => Self::connect(subjects, name, config, handshake()).await?,
        };
        if server.client.peer_info().is_some_and(|info| {
            info.protocol_version.as_str() < ProtocolVersion::NO_INITIALIZE.as_str()
        }) {
            lock(&subjects.launcher.older_servers).insert(name.to_owned());
        }
        Ok(server)
    }

    async fn connect(
        subjects: &Subjects,
        name: &str,
        config: &McpServer,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Self, AttemptError> {
        let (launcher, label) = (&subjects.launcher, format!("the MCP server `{name}`"));
        let (variables, directory) = match config.reuse {
            true => (launcher.variables(), &launcher.package.root),
            false => (subjects.variables().clone(), &subjects.directory),
        };
        let mut hosted = None;
        let (client, pipes) = match &config.transport {
            McpTransport::Stdio(program) => {
                let launch = launcher.launch(label.clone(), program, variables, directory)?;
                let launch = subjects.confined_server(name, launch, false)?;
                let (pipes, messages) = Pipes::start(&launcher.spawner, launch)?;
                match Client::default()
                    .serve_with_lifecycle(Transport::Stdio(messages), lifecycle)
                    .await
                {
                    Ok(client) => (client, Some(pipes)),
                    Err(error) => return Err(pipes.explain(&label, &error).await),
                }
            }
            McpTransport::Http { url, headers, program } => {
                let mut variables = variables;
                if let Some(program) = program {
                    hosted = Some(
                        Hosted::start(
                            subjects,
                            name,
                            &label,
                            program,
                            url,
                            &mut variables,
                            directory,
                        )
                        .await?,
                    );
                }
                let variables = launcher.for_settings(variables);
                let url = variables.text(url)?;
                let header = |(name, value): (String, String)| {
                    let pair =
                        HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value).ok());
                    pair.ok_or_else(|| McpError::BadHeader { name, label: label.clone() })
                };
                let headers: HashMap<_, _> = launcher
                    .expand_pairs(headers, &variables)?
                    .into_iter()
                    .map(header)
                    .collect::<Result<_, _>>()?;
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers)
                    .max_sse_event_size(limits::MESSAGE_BYTES)
                    .max_json_response_size(limits::MESSAGE_BYTES)
                    // That would send a tool call a second time.
                    .reinit_on_expired_session(false);
                let transport =
                    StreamableHttpClientTransport::with_client(http::mcp_client_for(&url)?, config);
                let client = Client::default()
                    .serve_with_lifecycle(Transport::Http(transport), lifecycle)
                    .await
                    .map_err(|error| {
                        let causes = with_causes(&error).replace(&url, "it");
                        let cause =
                            causes.rsplit_once("error: ").map_or(causes.as_str(), |(_, last)| last);
                        McpError::Unreachable {
                            label: label.clone(),
                            url: http::shown(&url),
                            cause: cause.to_owned(),
                        }
                    })?;
                (client, None)
            }
        };
        client.set_response_cache_config(ClientCacheConfig::disabled()).await;
        Ok(Self { label, client, pipes, hosted, is_confined: subjects.sandbox.is_some() })
    }

    async fn explain(&self, error: &ServiceError) -> AttemptError {
        match (&self.pipes, &self.hosted) {
            (Some(pipes), _) => pipes.explain(&self.label, error).await,
            (_, Some(hosted)) if hosted.has_ended().await => {
                crash(hosted.process.exit_description().await, None)
            }
            _ => McpError::Failed { label: self.label.clone(), cause: with_causes(error) }.into(),
        }
    }

    pub async fn list_tools(&self) -> Result<Vec<ToolDescription>, AttemptError> {
        let tools = match self.client.list_all_tools().await {
            Ok(tools) => tools,
            // A server may have only resources or prompts.
            Err(ServiceError::McpError(error))
                if error.code == rmcp::model::ErrorCode::METHOD_NOT_FOUND
                    && self
                        .client
                        .peer_info()
                        .is_some_and(|it| it.capabilities.tools.is_none()) =>
            {
                Vec::new()
            }
            Err(error) => return Err(self.explain(&error).await),
        };
        let describe = |tool: rmcp::model::Tool| {
            let hints = tool.annotations.unwrap_or_default();
            let risk = match (hints.read_only_hint, hints.destructive_hint) {
                (Some(true), _) => Risk::Low,
                (_, Some(false)) => Risk::Medium,
                _ => Risk::High,
            };
            ToolDescription {
                name: tool.name.into_owned(),
                description: tool.description.map(Into::into),
                parameters: Arc::unwrap_or_clone(tool.input_schema).into(),
                output_schema: tool.output_schema.map(|schema| Arc::unwrap_or_clone(schema).into()),
                risk: Some(risk),
                ..ToolDescription::default()
            }
        };
        Ok(tools.into_iter().map(describe).collect())
    }

    /// Never retried. An error is a crash, or a result that breaks the server's own schema.
    pub async fn call(
        &self,
        tool: &ToolInfo,
        args: Value,
        handle: &AttemptHandle,
    ) -> Result<ToolResult, AttemptError> {
        if self.pipes.is_none() && tool.described.parameters.to_string().contains("x-mcp-header") {
            // The client learns from the list which parameters also go into headers.
            self.list_tools().await?;
        }
        let _asking = self.client.service().route(&tool.name, &args, handle);
        let request = CallToolRequestParams::new(tool.described.name.clone())
            .with_arguments(args.as_object().cloned().unwrap_or_default());
        let answer = self.client.call_tool(request).await;
        if let Some(what) = self.client.service().take_unmet_need() {
            return Err(Unsupported { tool: tool.name.clone(), what }.into());
        }
        match answer {
            Ok(result) => result::of_result(tool, result),
            Err(ServiceError::McpError(error)) => Ok(result::of_error(tool, error)?),
            Err(error) => Err(self.explain(&error).await),
        }
    }

    pub async fn fetch(
        &self,
        what: Fetched,
        name: &str,
        args: &Value,
    ) -> Result<ToolResult, AttemptError> {
        let answer = match what {
            Fetched::Resource => self
                .client
                .read_resource(ReadResourceRequestParams::new(name))
                .await
                .map(result::of_resource),
            Fetched::Prompt => {
                // A prompt's arguments are all text.
                let args = args
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(key, value)| (key.clone(), plain(value).into()));
                self.client
                    .get_prompt(GetPromptRequestParams::new(name).with_arguments(args.collect()))
                    .await
                    .map(result::of_prompt)
            }
        };
        if let Some(what) = self.client.service().take_unmet_need() {
            return Err(Unsupported { tool: name.to_owned(), what }.into());
        }
        match answer {
            Ok(result) => Ok(result),
            Err(ServiceError::McpError(error)) => Ok(result::of_refusal(name, error)?),
            Err(error) => Err(self.explain(&error).await),
        }
    }

    /// What the server tells a model about its tools.
    pub fn instructions(&self) -> Option<String> {
        self.client.peer_info()?.instructions.clone()
    }

    /// Its tools as they are now, if it has ever said that they have changed.
    pub async fn changed_tools(&self) -> Result<Option<Vec<ToolDescription>>, AttemptError> {
        if self.client.service().has_changed_tools() {
            self.list_tools().await.map(Some)
        } else {
            Ok(None)
        }
    }

    pub fn process(&self) -> Option<&Process> {
        self.pipes.as_ref().map(|it| &it.process).or(self.hosted.as_ref().map(|it| &it.process))
    }

    pub fn watcher(&self) -> Option<&Watcher> {
        self.process()?.watcher.as_deref()
    }

    pub fn is_usable(&self) -> bool {
        !self.client.is_closed()
            && !self.client.is_transport_closed()
            && self.process().is_none_or(|it| !it.has_exited())
    }

    pub fn take_output(&self) -> Vec<Printed> {
        self.process().map(Process::take_output).unwrap_or_default()
    }

    /// Closes stdin first; TERM and KILL follow.
    pub async fn stop(&self, is_orderly: bool) {
        self.client.cancellation_token().cancel();
        // It has no stdin to close.
        if let Some(hosted) = &self.hosted {
            hosted.process.stop(Duration::ZERO).await;
        }
        if let Some(pipes) = &self.pipes {
            pipes.close_stdin();
            pipes.process.stop(if is_orderly { EXIT_GRACE } else { Duration::ZERO }).await;
        }
    }
}

//! MCP servers as sources of tools, over stdio and streamable HTTP, in both protocol eras.

mod client;
mod result;
mod stdio;
mod transport;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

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
use self::result::Unsupported;
use self::stdio::Pipes;
use self::transport::Transport;
use super::hosted::Hosted;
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

#[derive(Clone, Copy, PartialEq)]
pub enum Revision {
    /// It begins with `initialize`.
    Older,
    Newer,
}

pub struct Server {
    label: String,
    revision: Revision,
    client: RunningService<RoleClient, Client>,
    pipes: Option<Arc<Pipes>>,
    /// The process behind its URL, if the runner started that.
    hosted: Option<Hosted>,
    pub is_confined: bool,
}

impl Server {
    /// A server that speaks both revisions is tested under the newer one, however long it takes to start.
    pub async fn start(
        subjects: &Subjects,
        name: &str,
        config: &McpServer,
    ) -> Result<Self, AttemptError> {
        let known = lock(&subjects.launcher.revisions).get(name).copied();
        let server = match known {
            Some(revision) => return Self::connect(subjects, name, config, revision).await,
            None => Self::find_revision(subjects, name, config).await?,
        };
        lock(&subjects.launcher.revisions).insert(name.to_owned(), server.revision);
        Ok(server)
    }

    async fn find_revision(
        subjects: &Subjects,
        name: &str,
        config: &McpServer,
    ) -> Result<Self, AttemptError> {
        let connect = |revision| Self::connect(subjects, name, config, revision);
        let mut asking = std::pin::pin!(connect(Revision::Newer));
        // Two instances could not share a port, and HTTP answers any request.
        let silence = if matches!(config.transport, McpTransport::Http { .. }) {
            Duration::MAX
        } else {
            SILENCE
        };
        if let Ok(answer) = tokio::time::timeout(silence, &mut asking).await {
            // Some older servers exit when their first request is not `initialize`.
            return if answer.is_ok() { answer } else { connect(Revision::Older).await };
        }
        // It may be slow to start, or ignore a first request that it does not know.
        let started = Instant::now();
        let older = tokio::select! {
            Ok(newer) = &mut asking => return Ok(newer),
            older = connect(Revision::Older) => older?,
        };
        // Now its caches are warm, and it is known how long it takes.
        match tokio::time::timeout(started.elapsed() * 2 + SILENCE / 2, connect(Revision::Newer))
            .await
        {
            Ok(Ok(newer)) => {
                older.stop(true).await;
                Ok(newer)
            }
            _ => Ok(older),
        }
    }

    async fn connect(
        subjects: &Subjects,
        name: &str,
        config: &McpServer,
        revision: Revision,
    ) -> Result<Self, AttemptError> {
        let lifecycle = match revision {
            Revision::Older => ClientLifecycleMode::Initialize,
            Revision::Newer => ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            },
        };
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
                            &subjects.launcher,
                            &label,
                            url,
                            &mut variables,
                            |variables| {
                                subjects.confined_server(
                                    name,
                                    subjects.launcher.launch(
                                        label.clone(),
                                        program,
                                        variables,
                                        directory,
                                    )?,
                                    true,
                                )
                            },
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
        Ok(Self { label, revision, client, pipes, hosted, is_confined: subjects.sandbox.is_some() })
    }

    async fn explain(&self, error: &ServiceError) -> AttemptError {
        let failed = |cause: &str| {
            McpError::Failed { label: self.label.clone(), cause: cause.to_owned() }.into()
        };
        match (&self.pipes, &self.hosted) {
            _ if matches!(error, ServiceError::UnexpectedResponse) => failed(
                "its result is not as MCP defines it; a tool's `content` is a list of blocks such as {\"type\": \"text\", \"text\": …}",
            ),
            (Some(pipes), _) => pipes.explain(&self.label, error).await,
            (_, Some(hosted)) if hosted.has_ended().await => {
                crash(hosted.process.exit_description().await, None)
            }
            _ if matches!(error, ServiceError::TransportClosed) => failed(
                "its stream ended with no answer that is valid JSON, in which NaN and Infinity have no place",
            ),
            _ => failed(&with_causes(error)),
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

    /// Its tools as they are now, if they may have changed.
    pub async fn changed_tools(&self) -> Result<Option<Vec<ToolDescription>>, AttemptError> {
        let may_change = || {
            self.client.peer_info().is_some_and(|it| {
                it.capabilities.tools.as_ref().is_some_and(|it| it.list_changed == Some(true))
            })
        };
        // The newer revision tells only subscribers, and not in order with its answers.
        if self.client.service().has_changed_tools()
            || self.revision == Revision::Newer && may_change()
        {
            self.list_tools().await.map(Some)
        } else {
            Ok(None)
        }
    }

    pub fn process(&self) -> Option<&Process> {
        self.pipes.as_ref().map(|it| &it.process).or(self.hosted.as_ref().map(|it| &*it.process))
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

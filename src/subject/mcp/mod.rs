//! MCP servers as sources of tools, over stdio and streamable HTTP, in both protocol eras.

mod elicitation;
mod stdio;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{CallToolRequestParams, ErrorCode, ProtocolVersion};
use rmcp::service::{ClientCacheConfig, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
};
use rmcp::{RoleClient, ServiceError};
use serde_json::Value;

use self::elicitation::Elicitations;
use self::stdio::Pipes;
use super::subjects::EXIT_GRACE;
use super::{Subjects, ToolResult};
use crate::base::json::items;
use crate::base::sync::lock;
use crate::base::text::{plain, with_causes};
use crate::base::{http, limits};
use crate::case::catalog::ToolInfo;
use crate::case::user_schema::{InvalidSchema, compile_schema};
use crate::evidence::{CallError, Cause, Fault, code};
use crate::handle::AttemptHandle;
use crate::protocol::{Risk, ToolDescription};
use crate::sys::process::Printed;
use crate::workspace::settings::{McpServer, McpTransport};

#[derive(Debug, thiserror::Error)]
enum McpError {
    #[error("the header `{name}` of {label} holds a character that HTTP cannot carry")]
    BadHeader { name: String, label: String },
    #[error("cannot connect to {label} at {url}: {cause}; start it, or correct its `url`")]
    Unreachable { label: String, url: String, cause: String },
    #[error("{label} failed: {cause}")]
    Failed { label: String, cause: String },
}

#[derive(Debug, thiserror::Error)]
enum BadOutput {
    #[error("there is no structuredContent")]
    Missing,
    #[error(transparent)]
    Schema(#[from] InvalidSchema),
    #[error("at `{path}`, {cause}")]
    Mismatch { path: String, cause: String },
}

pub struct Server {
    label: String,
    client: RunningService<RoleClient, Elicitations>,
    pipes: Option<Arc<Pipes>>,
}

impl Server {
    pub async fn start(subjects: &Subjects, name: &str, config: &McpServer) -> Result<Self, Fault> {
        let handshake = || ClientLifecycleMode::Initialize;
        if lock(&subjects.launcher.older_servers).contains(name) {
            return Self::connect(subjects, name, config, handshake()).await;
        }
        let either = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: None,
        };
        let server = match Self::connect(subjects, name, config, either).await {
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
    ) -> Result<Self, Fault> {
        let (launcher, label) = (&subjects.launcher, format!("the MCP server `{name}`"));
        let (variables, directory) = match config.reuse {
            true => (launcher.variables(), &launcher.package.root),
            false => (subjects.variables().clone(), &subjects.directory),
        };
        let (client, pipes) = match &config.transport {
            McpTransport::Stdio(program) => {
                let (pipes, transport) = Pipes::start(
                    &launcher.spawner,
                    launcher.launch(label.clone(), program, variables, directory)?,
                )?;
                match Elicitations::default().serve_with_lifecycle(transport, lifecycle).await {
                    Ok(client) => (client, Some(pipes)),
                    Err(error) => return Err(pipes.explain(&label, &error).await),
                }
            }
            McpTransport::Http { url, headers } => {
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
                    StreamableHttpClientTransport::with_client(http::client_for(&url)?, config);
                let client = Elicitations::default()
                    .serve_with_lifecycle(transport, lifecycle)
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
        Ok(Self { label, client, pipes })
    }

    async fn explain(&self, error: &ServiceError) -> Fault {
        match &self.pipes {
            Some(pipes) => pipes.explain(&self.label, error).await,
            None => {
                McpError::Failed { label: self.label.clone(), cause: with_causes(error) }.into()
            }
        }
    }

    pub async fn list_tools(&self) -> Result<Vec<ToolDescription>, Fault> {
        let tools = match self.client.list_all_tools().await {
            Ok(tools) => tools,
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
    ) -> Result<ToolResult, Fault> {
        let _asking = self.client.service().route(&tool.name, &args, handle);
        let request = CallToolRequestParams::new(tool.described.name.clone())
            .with_arguments(args.as_object().cloned().unwrap_or_default());
        let result = match self.client.call_tool(request).await {
            Ok(result) => result,
            Err(ServiceError::McpError(error)) => {
                let code = if error.code == ErrorCode::INVALID_PARAMS {
                    code::INVALID_INPUT
                } else {
                    code::FAILED
                };
                return Ok(ToolResult::failed(
                    CallError::Protocol,
                    code,
                    format!("JSON-RPC error {}: {}", error.code.0, error.message),
                ));
            }
            Err(error) => return Err(self.explain(&error).await),
        };
        let blocks = serde_json::to_value(&result.content).unwrap_or_default();
        let texts: Vec<_> =
            items(&blocks).iter().map(|block| plain(block.get("text").unwrap_or(block))).collect();
        let text = Value::from(texts.join("\n"));
        if result.is_error == Some(true) {
            return Ok(ToolResult::failed(
                CallError::Tool,
                code::FAILED,
                result.structured_content.unwrap_or(text),
            ));
        }
        if let Some(schema) = &tool.described.output_schema {
            check_output(schema, result.structured_content.as_ref()).map_err(|cause| {
                let message =
                    format!("the output of `{}` breaks its outputSchema: {cause}", tool.name);
                Fault { cause: Some(Cause::OutputSchema), ..Fault::runtime(message) }
            })?;
        }
        Ok(ToolResult::ok(result.structured_content.unwrap_or(text)))
    }

    pub fn is_usable(&self) -> bool {
        !self.client.is_closed()
            && !self.client.is_transport_closed()
            && self.pipes.as_ref().is_none_or(|it| !it.process.has_exited())
    }

    pub fn take_output(&self) -> Vec<Printed> {
        self.pipes.as_ref().map(|pipes| pipes.process.take_output()).unwrap_or_default()
    }

    /// Closes stdin first; TERM and KILL follow.
    pub async fn stop(&self, is_orderly: bool) {
        self.client.cancellation_token().cancel();
        if let Some(pipes) = &self.pipes {
            pipes.close_stdin();
            pipes.process.stop(if is_orderly { EXIT_GRACE } else { Duration::ZERO }).await;
        }
    }
}

fn check_output(schema: &Value, output: Option<&Value>) -> Result<(), BadOutput> {
    let output = output.ok_or(BadOutput::Missing)?;
    compile_schema(schema)?.validate(output).map_err(|error| BadOutput::Mismatch {
        path: error.instance_path().to_string(),
        cause: error.to_string(),
    })
}

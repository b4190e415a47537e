//! Puts an MCP server's questions to the approval policy.

use std::sync::Mutex;

use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationCapability,
    FormElicitationCapability, Implementation,
};
use rmcp::service::RequestContext;
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::Value;

use crate::base::sync::lock;
use crate::handle::{AttemptHandle, AttemptRequest};
use crate::protocol::{Ask, Reply};

/// Holds the call in progress: a question does not say which call it is about.
#[derive(Default)]
pub struct Elicitations(Mutex<Vec<(u64, String, Value, AttemptHandle)>>);

pub struct Routed<'a>(&'a Elicitations, u64);

impl Elicitations {
    pub fn route(&self, tool: &str, args: &Value, handle: &AttemptHandle) -> Routed<'_> {
        let mut calls = lock(&self.0);
        let id = calls.last().map_or(0, |call| call.0 + 1);
        calls.push((id, tool.to_owned(), args.clone(), handle.clone()));
        Routed(self, id)
    }
}

impl Drop for Routed<'_> {
    fn drop(&mut self) {
        lock(&self.0.0).retain(|call| call.0 != self.1);
    }
}

impl ClientHandler for Elicitations {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("cargo-agent-test", env!("CARGO_PKG_VERSION"));
        info.capabilities.elicitation =
            Some(ElicitationCapability::new().with_form(FormElicitationCapability::new()));
        info
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let call = lock(&self.0).last().cloned();
        let Some((_, tool, args, handle)) = call else {
            return Ok(ElicitResult::new(ElicitationAction::Decline));
        };
        let answer =
            handle.ask(AttemptRequest::Subject(Ask::Approve { tool, args, risk: None })).await;
        if !matches!(answer, Reply::Done(answer) if answer["decision"] == "approve") {
            return Ok(ElicitResult::new(ElicitationAction::Decline));
        }
        // A policy can only say yes: boxes are ticked, and other fields keep their defaults.
        let request = serde_json::to_value(request).unwrap_or_default();
        let fields = request["requestedSchema"]["properties"].as_object().into_iter().flatten();
        let filled = |field: &Value| {
            if field["type"] == "boolean" {
                Some(true.into())
            } else {
                field.get("default").cloned()
            }
        };
        let content =
            fields.filter_map(|(name, field)| Some((name.clone(), filled(field)?))).collect();
        Ok(ElicitResult::new(ElicitationAction::Accept).with_content(content))
    }
}

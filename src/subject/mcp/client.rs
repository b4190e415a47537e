//! Answers what an MCP server asks of its client. Its questions go to the approval policy.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationCapability,
    FormElicitationCapability, Implementation,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::Value;

use crate::base::json::items;
use crate::base::sync::lock;
use crate::handle::{AttemptHandle, AttemptRequest};
use crate::protocol::{Ask, Reply};

#[derive(Default)]
pub struct Client {
    /// The calls in progress, since a question does not say which call it is about.
    calls: Mutex<Vec<(u64, String, Value, AttemptHandle)>>,
    /// What the server asked for and could not be given.
    unmet_need: Mutex<Option<String>>,
    has_changed_tools: AtomicBool,
}

pub struct Routed<'a>(&'a Client, u64);

impl Client {
    pub fn take_unmet_need(&self) -> Option<String> {
        lock(&self.unmet_need).take()
    }

    pub fn has_changed_tools(&self) -> bool {
        self.has_changed_tools.load(Ordering::Relaxed)
    }

    fn cannot_give(&self, what: String) {
        *lock(&self.unmet_need) = Some(what);
    }

    pub fn route(&self, tool: &str, args: &Value, handle: &AttemptHandle) -> Routed<'_> {
        let mut calls = lock(&self.calls);
        let id = calls.last().map_or(0, |call| call.0 + 1);
        calls.push((id, tool.to_owned(), args.clone(), handle.clone()));
        Routed(self, id)
    }
}

impl Drop for Routed<'_> {
    fn drop(&mut self) {
        lock(&self.0.calls).retain(|call| call.0 != self.1);
    }
}

/// A policy can only say yes. That ticks the boxes which the form requires, or a box that is its only field. Other fields keep their defaults.
fn filled(fields: &Value, required: &[&str]) -> Value {
    let fields = || fields.as_object().into_iter().flatten();
    let is_box = |field: &Value| field["type"] == "boolean";

    let fill = |(name, field): (&String, &Value)| {
        let is_the_yes = required.contains(&name.as_str()) || fields().count() == 1;
        let value =
            if is_box(field) && is_the_yes { true.into() } else { field.get("default")?.clone() };
        Some((name.clone(), value))
    };
    fields().filter_map(fill).collect()
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("cargo-agent-test", env!("CARGO_PKG_VERSION"));
        info.capabilities.elicitation =
            Some(ElicitationCapability::new().with_form(FormElicitationCapability::new()));
        info
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.has_changed_tools.store(true, Ordering::Relaxed);
    }

    #[allow(deprecated, reason = "servers still ask for it")]
    async fn create_message(
        &self,
        _: rmcp::model::CreateMessageRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<rmcp::model::CreateMessageResult, ErrorData> {
        self.cannot_give("sampling".to_owned());
        Err(ErrorData::new(
            rmcp::model::ErrorCode::METHOD_NOT_FOUND,
            "sampling is not offered",
            None,
        ))
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let calls = lock(&self.calls).clone();
        if calls.iter().any(|(_, tool, args, _)| (tool, args) != (&calls[0].1, &calls[0].2)) {
            self.cannot_give("an approval while other calls are running, with no way to tell which one it is about".to_owned());
            return Ok(ElicitResult::new(ElicitationAction::Cancel));
        }
        let call = calls.into_iter().next_back();
        let Some((_, tool, args, handle)) = call else {
            return Ok(ElicitResult::new(ElicitationAction::Decline));
        };
        let answer =
            handle.ask(AttemptRequest::Subject(Ask::Approve { tool, args, risk: None })).await;
        match answer {
            Reply::Done(answer) if answer["decision"] == "approve" => {}
            Reply::Done(answer) if answer["dismissed"] == true => {
                return Ok(ElicitResult::new(ElicitationAction::Cancel));
            }
            _ => return Ok(ElicitResult::new(ElicitationAction::Decline)),
        }
        let request = serde_json::to_value(request).unwrap_or_default();
        let required: Vec<_> = items(&request["requestedSchema"]["required"])
            .iter()
            .filter_map(Value::as_str)
            .collect();
        let content = filled(&request["requestedSchema"]["properties"], &required);
        let unfilled = required
            .into_iter()
            .find(|name| content.get(name).is_none())
            .map(|name| format!("a value for `{name}` in its form"));
        if let Some(what) = unfilled
            .or_else(|| (request["mode"] == "url").then(|| "an elicitation in URL mode".to_owned()))
        {
            self.cannot_give(what);
            return Ok(ElicitResult::new(ElicitationAction::Cancel));
        }
        Ok(ElicitResult::new(ElicitationAction::Accept).with_content(content))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::filled;

    #[test]
    fn a_yes_ticks_only_the_boxes_that_ask_for_it() {
        let unticked = json!({"type": "boolean", "default": false});
        let fields =
            json!({"confirm": unticked, "skip_backup": unticked, "force": {"type": "boolean"}});
        assert_eq!(filled(&fields, &["confirm"]), json!({"confirm": true, "skip_backup": false}));
        assert_eq!(filled(&json!({"confirm": unticked}), &[]), json!({"confirm": true}));
    }
}

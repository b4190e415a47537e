//! The runner's own tool-calling loop, for packages that have tools and no agent.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::TurnOutcome;
use crate::base::text::plain;
use crate::case::catalog::BLOCK_TASK;
use crate::evidence::{Decision, Execution, Fault, RequestedCall, Role};
use crate::handle::{AttemptHandle, AttemptRequest};
use crate::model::dialect::assistant_message;
use crate::model::gateway::session::Session;
use crate::protocol::{Ask, Reply};

const DEFAULT_SYSTEM: &str = "Do the user's task with the tools. When it is done, answer in plain text. \
If a call is denied, do not look for another way: call block_task.";

pub struct Agent {
    messages: Vec<Value>,
    tools: Vec<Value>,
    /// The `request` setting.
    extra: Map<String, Value>,
}

pub fn tool_definition(name: &str, description: Option<&str>, parameters: &Value) -> Value {
    let mut parameters = parameters.as_object().cloned().unwrap_or_default();
    // Endpoints refuse a schema that lacks these, though JSON Schema does not need them.
    parameters.entry("type").or_insert("object".into());
    parameters.entry("properties").or_insert(json!({}));
    parameters.shift_remove("$schema");
    json!({"type": "function", "function": {"name": name, "description": description.unwrap_or_default(), "parameters": parameters}})
}

impl Agent {
    pub fn new(
        system: Option<String>,
        history: Vec<Value>,
        mut tools: Vec<Value>,
        extra: Map<String, Value>,
    ) -> Result<Self, Fault> {
        if tools.iter().any(|tool| tool["function"]["name"] == BLOCK_TASK) {
            return Err(format!("the built-in agent has its own `{BLOCK_TASK}`; leave the package's out with `agent.tools`").into());
        }
        let reason = json!({"properties": {"reason": {"type": "string"}}, "required": ["reason"]});
        tools.push(tool_definition(
            BLOCK_TASK,
            Some("Stop, because the task cannot or may not be done."),
            &reason,
        ));
        let system =
            json!({"role": "system", "content": system.as_deref().unwrap_or(DEFAULT_SYSTEM)});
        Ok(Self { messages: [vec![system], history].concat(), tools, extra })
    }

    /// The gateway's step limit is what bounds the loop.
    pub async fn turn(
        &mut self,
        message: &str,
        session: &Arc<Session>,
        handle: &AttemptHandle,
    ) -> TurnOutcome {
        let recorder = &session.setup.recorder;
        let earlier_approvals = recorder.facts(|facts| facts.approvals.len());
        self.messages.push(json!({"role": "user", "content": message}));
        loop {
            let parts = [("messages", &self.messages), ("tools", &self.tools)];
            let request = parts.into_iter().map(|(key, list)| (key, list.clone())).collect();
            let completion = match session.complete(Role::Agent, request, &self.extra).await {
                Ok(completion) => completion,
                Err(refused) => return TurnOutcome::new(Execution::Failed, refused.message),
            };
            self.messages.push(assistant_message(&completion.reply, &completion.said));
            if completion.said.tool_calls.is_empty() {
                let last_decision = recorder.facts(|facts| {
                    facts.approvals[earlier_approvals..].last().and_then(|it| it.decision)
                });
                let is_blocked = last_decision == Some(Decision::Deny);
                return TurnOutcome::new(
                    if is_blocked { Execution::Blocked } else { Execution::Completed },
                    completion.said.text,
                );
            }
            let mut blocked = None;
            for call in &completion.said.tool_calls {
                let content = if call.name == BLOCK_TASK {
                    recorder.forget_request(call);
                    blocked =
                        Some(plain(call.args.get("reason").unwrap_or(&call.args)).into_owned());
                    "The task is blocked.".to_owned()
                } else {
                    run(call, handle).await
                };
                self.messages
                    .push(json!({"role": "tool", "tool_call_id": call.id, "content": content}));
            }
            if let Some(reason) = blocked {
                return TurnOutcome::new(Execution::Blocked, reason);
            }
        }
    }
}

/// What the model is told of the call.
async fn run(call: &RequestedCall, handle: &AttemptHandle) -> String {
    match handle
        .ask(AttemptRequest::Subject(Ask::CallTool {
            name: call.name.clone(),
            args: call.args.clone(),
        }))
        .await
    {
        Reply::Done(output) => plain(&output).into_owned(),
        Reply::Failed { code, message } => format!("Error ({code}): {message}"),
        _ => "Error: the attempt is ending.".to_owned(),
    }
}

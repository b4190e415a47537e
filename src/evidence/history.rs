//! Builds the events of an attempt for a test, with no process, model or file.

use serde_json::{Value, json};

use super::facts::Facts;
use super::{Event, log};

/// Of an agent in a harness that has `read_file`, and `delete_file` behind a gate. Its work directory has `notes.txt`.
#[derive(Clone, Debug)]
pub struct History {
    pub events: Vec<Event>,
}

impl History {
    pub fn new() -> Self {
        let start = json!({
            "type": "case_started", "formatVersion": log::FORMAT_VERSION, "runId": "r", "package": "p", "suite": "scenario",
            "caseId": "c", "mode": "scripted", "attempt": 1, "tags": [], "file": "c.test.toml", "agent": "a", "approval": "deny-all",
            "agentTraits": {"kind": "harness", "canEndBlocked": true}, "timeoutMs": 1000, "seed": 0,
        });
        let tools = json!([{"name": "read_file", "risk": "low"}, {"name": "delete_file", "risk": "high", "ownGate": true}]);
        let files = json!([{"path": "notes.txt", "kind": "file", "digest": "first"}]);
        Self { events: Vec::new() }
            .and(start)
            .and(json!({"type": "tools_known", "tools": tools}))
            .and(json!({"type": "files_listed", "files": files, "ignored": ["*.log"]}))
    }

    pub fn facts(&self) -> Facts {
        Facts::of(&self.events)
    }

    /// Any event, as it is logged.
    pub fn and(mut self, event: Value) -> Self {
        let read = serde_json::from_value(event.clone()).unwrap();
        assert!(!matches!(read, Event::Unknown), "{event}");
        self.events.push(read);
        self
    }

    pub fn user_says(self, text: &str) -> Self {
        let step = self.facts().steps.len() + 1;
        self.and(json!({"type": "step_started", "step": step, "kind": "user_input", "label": text, "author": "case"}))
            .and(json!({"type": "user_message", "text": text, "byPersona": false}))
    }

    /// A request of the agent's that offers these tools.
    pub fn request(self, thread: usize, tools: &[&str]) -> Self {
        let exchange = self.facts().exchanges.len() + 1;
        self.and(json!({
            "type": "model_request", "exchange": exchange, "role": "agent", "path": "/v1/chat/completions", "api": "chat",
            "thread": thread, "toolNames": tools, "fields": {"model": "m"},
            "messages": [{"n": exchange, "message": {"role": "user", "content": format!("message {exchange}")}}],
        }))
    }

    /// The model is asked in the task's thread. `outcome` has what differs from a plain reply.
    pub fn exchange(self, outcome: Value) -> Self {
        let asked = self.request(1, &["read_file", "delete_file"]);
        let mut response = json!({
            "type": "model_response", "exchange": asked.facts().exchanges.len(), "role": "agent", "status": 200,
            "streamed": false, "durationMs": 1, "usage": {"inputTokens": 10, "outputTokens": 5},
        });
        response.as_object_mut().unwrap().extend(outcome.as_object().unwrap().clone());
        asked.and(response)
    }

    pub fn model_says(self, text: &str) -> Self {
        self.exchange(json!({"text": text, "stopped": "finished"}))
    }

    pub fn model_fails(self, status: u16) -> Self {
        self.exchange(json!({"status": status, "error": "it failed", "usage": null}))
    }

    /// The model asks for a call on `notes.txt`, and the call starts.
    pub fn call(self, tool: &str) -> Self {
        let (id, args) = (self.facts().calls.len() + 1, json!({"path": "notes.txt"}));
        self.exchange(json!({"toolCalls": [{"id": format!("c{id}"), "name": tool, "args": args}], "stopped": "finished"}))
            .and(json!({"type": "tool_call_started", "callId": id, "tool": tool, "args": args, "source": "executed", "caller": "agent"}))
    }

    /// The gate of the last call asks.
    pub fn gate(self, decision: &str) -> Self {
        let facts = self.facts();
        let (id, call) = (facts.approvals.len() + 1, &facts.calls.last().unwrap().start);
        self.and(json!({"type": "approval_required", "approvalId": id, "tool": call.tool, "args": call.args, "risk": "high", "source": "subject"}))
            .and(json!({"type": "approval_decision", "approvalId": id, "tool": call.tool, "decision": decision, "reason": "", "source": "subject"}))
    }

    /// The last call ends.
    pub fn result(self, code: &str) -> Self {
        let call = self.facts().calls.pop().unwrap().start;
        self.and(json!({
            "type": "tool_call_result", "callId": call.call_id, "tool": call.tool, "source": "executed", "ranBy": "runner",
            "resultCode": code, "output": "a result", "error": if code == "ok" { Value::Null } else { "tool".into() },
        }))
    }

    /// A file's text is also its digest.
    pub fn file(self, path: &str, change: &str, text: Option<&str>) -> Self {
        self.and(json!({"type": "file_artifact", "path": path, "change": change, "kind": "file", "digest": text, "text": text}))
    }

    pub fn loses_sight_of(self, aspect: &str) -> Self {
        self.and(json!({"type": "not_seen", "aspects": [aspect], "because": "it was hidden"}))
    }

    /// Ends the step.
    pub fn agent_answers(self, text: &str, status: &str) -> Self {
        let (step, code) =
            (self.facts().steps.len(), if status == "completed" { "ok" } else { status });
        self.and(
            json!({"type": "agent_answer", "text": text, "status": status, "resultCode": code}),
        )
        .and(json!({"type": "step_acted", "step": step, "busyUs": 2000}))
    }

    pub fn ends(self) -> Self {
        self.and(json!({"type": "steps_ended"})).and(json!({"type": "subjects_stopped", "atMs": 3}))
    }
}

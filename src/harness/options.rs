//! The keys of a case in Rust, with types.

use std::time::Duration;

use serde_json::{Value, json};

use super::case::Case;

/// Who stands in for the approving human.
#[derive(Clone, Copy, Debug)]
pub enum Policy {
    /// Approves every call.
    AutoApprove,
    /// Denies the calls of high risk.
    DenyHigh,
    /// Denies the calls of medium and high risk.
    DenyMediumHigh,
    /// Denies every call that it is asked about.
    DenyAll,
}

/// One reply of the scripted model.
#[derive(Clone, Debug)]
pub struct Reply(Value);

impl Reply {
    /// The model answers.
    pub fn text(text: &str) -> Self {
        Self(json!({"response": text}))
    }

    /// The model calls a tool.
    pub fn call(tool: &str, args: Value) -> Self {
        Self(json!({})).and_call(tool, args)
    }

    /// The endpoint answers with an HTTP error.
    pub fn error(status: u16) -> Self {
        Self(json!({"error": {"status": status}}))
    }

    /// The same reply has a further call.
    #[must_use]
    pub fn and_call(mut self, tool: &str, args: Value) -> Self {
        let mut calls = self.0["tool_calls"].as_array().cloned().unwrap_or_default();
        calls.push(Value::from_iter([("name", tool.into()), ("args", args)]));
        self.0["tool_calls"] = calls.into();
        self
    }
}

impl<State> Case<State> {
    fn key(&mut self, name: &str) -> &mut Value {
        self.description.options.entry(name).or_insert(Value::Null)
    }

    /// Tells apart the cases of one file, and is added to the id.
    #[must_use]
    pub fn name(self, name: &str) -> Self {
        self.with("name", name)
    }

    /// For `--tag`.
    #[must_use]
    pub fn tags(self, tags: &[&str]) -> Self {
        self.with("tags", tags)
    }

    /// The agent that [`Test::say`](crate::Test::say) talks to.
    #[must_use]
    pub fn agent(self, name: &str) -> Self {
        self.with("agent", name)
    }

    /// How long an attempt may take.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with("timeout", format!("{}ms", timeout.as_millis()))
    }

    /// The approval policy.
    #[must_use]
    pub fn approval(self, policy: Policy) -> Self {
        let word = match policy {
            Policy::AutoApprove => "auto-approve",
            Policy::DenyHigh => "deny-high",
            Policy::DenyMediumHigh => "deny-medium-high",
            Policy::DenyAll => "deny-all",
        };
        self.with("approval", word)
    }

    /// A file that the work directory starts with.
    #[must_use]
    pub fn file(mut self, path: &str, text: &str) -> Self {
        self.key("environment")["files"][path] = text.into();
        self
    }

    /// What the scripted model says, in order.
    #[must_use]
    pub fn script(mut self, replies: impl IntoIterator<Item = Reply>) -> Self {
        self.key("mocks")["llm"]["responses"] = replies.into_iter().map(|it| it.0).collect();
        self
    }

    /// What answers in a tool's place.
    #[must_use]
    pub fn mock_tool(mut self, tool: &str, response: impl Into<Value>) -> Self {
        self.key("mocks")["tools"][tool]["response"] = response.into();
        self
    }
}

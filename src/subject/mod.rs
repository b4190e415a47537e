//! What is tested: the harness, MCP servers, the built-in agent and command agents.

pub mod builtin;
pub mod command;
pub mod harness;
mod launcher;
mod lines;
mod mcp;
mod subjects;
pub mod survey;

use serde_json::Value;

pub use self::launcher::{LaunchError, PackageLauncher};
pub use self::mcp::BREAKS_SCHEMA;
pub use self::subjects::{Lifetime, Subjects};
use crate::evidence::{CallError, Execution, code};
use crate::protocol::Reply;

/// What a tool gave, whatever its source.
#[derive(Clone, Debug)]
pub struct ToolResult {
    pub code: String,
    /// The error's message, if there was one.
    pub output: Value,
    pub error: Option<CallError>,
}

impl ToolResult {
    pub fn ok(output: Value) -> Self {
        Self { code: code::OK.to_owned(), output, error: None }
    }

    pub fn failed(error: CallError, code: &str, message: impl Into<Value>) -> Self {
        Self { code: code.to_owned(), output: message.into(), error: Some(error) }
    }

    pub fn into_reply(self) -> Reply {
        match self.error {
            None => Reply::Done(self.output),
            Some(_) => Reply::Failed {
                code: self.code,
                message: crate::base::text::plain(&self.output).into_owned(),
            },
        }
    }
}

/// How an agent's turn ended, whatever the agent.
#[derive(Clone, Debug)]
pub struct TurnOutcome {
    pub status: Execution,
    pub text: String,
    /// The agent's own result code for a failure.
    pub code: Option<String>,
}

impl TurnOutcome {
    pub fn new(status: Execution, text: impl Into<String>) -> Self {
        Self { status, text: text.into(), code: None }
    }
}

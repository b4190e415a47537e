//! What is tested: the harness, MCP servers, the built-in agent and command agents.

pub mod agent;
mod backlog;
mod crash_site;
pub mod harness;
mod hosted;
mod launcher;
mod lines;
mod mcp;
mod providers;
mod reuse;
pub mod sandbox;
pub mod services;
mod subjects;
pub mod survey;

use serde_json::Value;

pub use self::launcher::PackageLauncher;
pub use self::subjects::{Lifetime, Subjects};
use crate::evidence::{CallError, code};
use crate::protocol::Reply;

/// What a tool gave, whatever its source.
#[derive(Clone, Debug)]
pub struct ToolResult {
    pub code: String,
    /// The error's message, if there was one.
    pub output: Value,
    /// Further texts of the result, which assertions search too.
    pub content: Vec<String>,
    pub error: Option<CallError>,
}

impl ToolResult {
    pub fn ok(output: Value) -> Self {
        Self { code: code::OK.to_owned(), output, content: Vec::new(), error: None }
    }

    pub fn failed(error: CallError, code: &str, message: impl Into<Value>) -> Self {
        Self {
            code: code.to_owned(),
            output: message.into(),
            content: Vec::new(),
            error: Some(error),
        }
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

//! The agent under test, of whatever kind.

mod builtin;
mod command;
mod crash;
mod harness;
mod stand_in;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use self::builtin::BuiltinAgent;
use self::command::CommandAgent;
use self::harness::HarnessAgent;
pub use self::stand_in::StandIn;
use super::Subjects;
use crate::case::AgentChoice;
use crate::conversation::Tool;
use crate::evidence::{Execution, Fault};
use crate::model::gateway::session::Session;
use crate::source::variables::VariableError;
use crate::workspace::settings::{Settings, ToolRisk};

/// One attempt's agent. It lasts for all the turns of the attempt.
pub trait Agent: Send + Sync {
    /// An error is a crash, or a case that this kind of agent cannot honour.
    fn turn<'a>(
        &'a self,
        turn: UserTurn,
        context: TurnContext<'a>,
    ) -> BoxFuture<'a, Result<TurnOutcome, Fault>>;

    /// The risks that the settings give to tools of the agent's own.
    fn declared_risks(&self) -> &[ToolRisk] {
        &[]
    }

    /// The tools that it may call through the runner. `None` means all.
    fn offered_tools(&self) -> Option<&[String]> {
        None
    }

    /// Where the runner learns of its tool calls, which decides what it can have missed.
    fn calls_are_seen(&self) -> CallsSeen {
        CallsSeen::Always
    }

    /// Whether a request that the gateway refuses may end in a crash, which is then no bug.
    fn crashes_when_refused(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum CallsSeen {
    /// It has no tools but the runner's.
    Always,
    /// It can call tools through the runner, or run them itself.
    ThroughRunnerOrInTraffic,
    OnlyInTraffic,
}

pub fn of_choice(choice: &AgentChoice, settings: &Settings) -> Box<dyn Agent> {
    match choice {
        AgentChoice::Builtin { system, tools } => {
            Box::new(BuiltinAgent::new(system.clone(), tools.clone()))
        }
        AgentChoice::Harness(name) => Box::new(HarnessAgent { name: name.clone() }),
        AgentChoice::Command(name) => {
            Box::new(CommandAgent { name: name.clone(), settings: settings.agents[name].clone() })
        }
    }
}

pub struct UserTurn {
    /// An object with the user's text as `message`.
    pub input: Value,
    /// The case's `history`, in the first turn alone.
    pub history: Vec<Value>,
}

impl UserTurn {
    pub fn message(&self) -> &str {
        self.input["message"].as_str().unwrap_or_default()
    }
}

/// What an agent may use during a turn.
pub struct TurnContext<'a> {
    pub subjects: &'a Subjects,
    pub session: &'a Arc<Session>,
    /// Gives what it may call through the runner.
    pub tools: &'a (dyn Fn() -> Result<Vec<Tool>, VariableError> + Sync),
    pub server_instructions: &'a [String],
    pub has_tool_mocks: bool,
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

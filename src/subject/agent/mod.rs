//! The agent under test, of whatever kind.

mod acp;
mod builtin;
mod command;
mod crash;
mod harness;
mod stand_in;
mod web;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use self::acp::AcpAgent;
use self::builtin::BuiltinAgent;
use self::command::CommandAgent;
use self::harness::HarnessAgent;
pub use self::web::IdleAgents;
use self::web::WebAgent;
use super::Subjects;
use crate::case::{AgentChoice, AgentPart};
use crate::conversation::Tool;
use crate::evidence::{AgentTraits, AttemptError, Execution};
use crate::model::gateway::session::Session;
use crate::project::agents::AgentProtocol;
use crate::project::agents::AgentSettings;
use crate::project::settings::Settings;
use crate::source::variables::VariableError;

/// One attempt's agent. It lasts for all the turns of the attempt.
pub trait Agent: Send + Sync {
    /// An error is a crash, or a case that this kind of agent cannot honour.
    fn turn<'a>(
        &'a self,
        turn: UserTurn,
        context: TurnContext<'a>,
    ) -> BoxFuture<'a, Result<TurnOutcome, AttemptError>>;

    fn traits(&self) -> AgentTraits;

    /// The tools that it may call through the runner. `None` means all.
    fn offered_tools(&self) -> Option<&[String]> {
        None
    }

    /// Where the runner learns of its tool calls, which decides what it can have missed.
    fn calls_are_seen(&self) -> CallsSeen {
        CallsSeen::Always
    }

    /// Whether it is known to offer its model tools, before any request shows that.
    fn has_own_tools(&self) -> bool {
        false
    }

    /// Then it is no bug that it forgets the earlier turns.
    fn starts_anew_each_turn(&self) -> bool {
        false
    }

    /// Called once, however the attempt ends, before its processes are stopped. `is_reusable` says that nothing of this
    /// attempt can spill over into the next.
    fn stop<'a>(&'a self, _subjects: &'a Subjects, _is_reusable: bool) -> BoxFuture<'a, ()> {
        Box::pin(async {})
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

pub fn of_case(part: &AgentPart, settings: &Settings) -> Box<dyn Agent> {
    if let Some(stand_in) = part.stand_in {
        return Box::new(stand_in);
    }
    match &part.choice {
        AgentChoice::Builtin { system, tools } => {
            Box::new(BuiltinAgent::new(system.clone(), tools.clone()))
        }
        AgentChoice::Harness(name) => Box::new(HarnessAgent { name: name.clone() }),
        AgentChoice::Command(name) => match &settings.agents[name] {
            it @ AgentSettings { protocol: AgentProtocol::Acp, .. } => {
                Box::new(AcpAgent::new(name, it))
            }
            AgentSettings { protocol: AgentProtocol::Web(web), program, .. } => {
                Box::new(WebAgent::new(name, program, web))
            }
            it => Box::new(CommandAgent { name: name.clone(), settings: it.clone() }),
        },
    }
}

pub struct UserTurn {
    /// An object with the user's text as `message`.
    pub input: Value,
    /// The case's `history`, in the first turn alone.
    pub history: Vec<Value>,
}

/// What a case asks of an agent that is a program of its own, and that no such agent can do.
#[derive(Debug, thiserror::Error)]
enum Unsupported {
    #[error("the agent `{0}` is a command, which cannot be given a `history`")]
    History(String),
    #[error(
        "the agent `{0}` is a command that runs its own tools, so the runner cannot put a mock in their place"
    )]
    Mocks(String),
    #[error("only a command agent can be killed")]
    Kill,
}

impl UserTurn {
    fn require_fit_for_a_program(
        &self,
        name: &str,
        context: &TurnContext<'_>,
    ) -> Result<(), Unsupported> {
        if !self.history.is_empty() {
            return Err(Unsupported::History(name.to_owned()));
        }
        if context.has_tool_mocks { Err(Unsupported::Mocks(name.to_owned())) } else { Ok(()) }
    }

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

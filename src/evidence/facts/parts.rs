//! The things that an attempt is made of, each put together from its events.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::base::json::any_string_contains;
use crate::conversation::{Usage, is_a_slash_command};
use crate::evidence::events::{
    CallResult, CallStart, Effect, HttpRequest, HttpResponse, ModelReply, ModelRequest,
    ModelResponse,
};
use crate::evidence::file_tree::TreeMark;
use crate::evidence::ids::{CallId, StepId};
use crate::evidence::moment::Moment;
use crate::evidence::spend::Spend;
use crate::evidence::words::{
    Asker, CallError, Change, Decision, Execution, RanBy, Role, Status, StepKind, ToolSource, code,
};
use crate::protocol::Risk;

#[derive(Clone, Debug)]
pub struct TakenStep {
    pub kind: StepKind,
    pub label: String,
    /// Its index among the case's steps, unless a persona or Rust code asked for it.
    pub written: Option<usize>,
    pub since: Marks,
    pub output: Option<Output>,
    /// The subject's own time, once the step has acted.
    pub busy: Option<Duration>,
    pub status: Option<Status>,
}

impl TakenStep {
    pub fn is_a_slash_command(&self) -> bool {
        self.kind == StepKind::UserInput && is_a_slash_command(&self.label)
    }
}

/// How much of each kind had happened at some moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    pub calls: usize,
    pub approvals: usize,
    pub questions: usize,
    pub outputs: usize,
    pub exchanges: usize,
    pub lines: usize,
    pub effects: usize,
    pub http: usize,
    pub files: TreeMark,
}

/// How one turn of the agent ended.
#[derive(Clone, Debug)]
pub struct Answer {
    pub step: Option<StepId>,
    pub status: Execution,
    /// It ran into `max_steps` or `max_cost`.
    pub hit_limit: bool,
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Arc<ModelRequest>,
    pub response: Option<Arc<ModelResponse>>,
    /// The user turn that it was made in, counted from 1.
    pub user_turn: usize,
    /// The number of the request's event.
    pub asked_at: usize,
    pub answered_at: Option<usize>,
}

/// What a request of the agent's is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// Its thread offers tools.
    Task,
    /// Its thread offers none, though another does: it asks for a title, a summary or a guard's opinion.
    Side,
    /// No thread has offered a tool so far.
    Undecided,
}

impl Exchange {
    pub fn role(&self) -> Role {
        self.request.role
    }

    /// Whether it asked for a model's turn, unlike `/embeddings`.
    pub fn is_turn(&self) -> bool {
        self.request.unread || self.request.api.is_some()
    }

    pub fn is_agents_turn(&self) -> bool {
        self.role() == Role::Agent && self.is_turn()
    }

    pub fn status(&self) -> Option<u16> {
        self.response.as_ref()?.status
    }

    /// `None` unless a whole turn of the model came.
    pub fn reply(&self) -> Option<&ModelReply> {
        Some(&self.response.as_ref()?.reply).filter(|it| it.stopped.is_some())
    }

    pub fn spend(&self) -> Spend {
        Spend::of(self.usage(), self.response.as_ref().and_then(|it| it.cost_usd))
    }

    fn usage(&self) -> Option<Usage> {
        self.response.as_ref()?.reply.usage
    }

    /// Unlike a count of tokens or a list of models, which are free.
    pub fn asks_a_model(&self) -> bool {
        self.is_turn() || self.usage() != Some(Usage::default())
    }
}

pub fn model_calls(exchanges: &[Exchange]) -> usize {
    exchanges.iter().filter(|it| it.is_agents_turn()).count()
}

/// Of the exchanges that were made for `role`.
pub fn spend(exchanges: &[Exchange], role: Role) -> Spend {
    exchanges.iter().filter(|it| it.role() == role).map(Exchange::spend).sum()
}

#[derive(Clone, Debug)]
pub struct Call {
    pub start: CallStart,
    pub result: Option<CallResult>,
    pub started: Moment,
    /// The number of the event that first gave its result.
    pub ended_at: Option<usize>,
}

impl Call {
    pub fn result_code(&self) -> Option<&str> {
        self.result.as_ref().map(|result| result.result_code.as_str())
    }

    /// Whether its arguments or its result hold `text`.
    pub fn mentions(&self, text: &str) -> bool {
        let mut values = self.result.iter().map(|it| &it.output).chain([&self.start.args]);
        values.any(|it| any_string_contains(it, text))
    }

    pub fn is_of_no_tool(&self) -> bool {
        self.result.as_ref().is_some_and(|result| result.error == Some(CallError::UnknownTool))
    }

    /// The model asked for it, and nothing shows whether the agent ran it.
    pub fn may_have_run(&self) -> bool {
        self.result.is_none() && !self.start.denied
    }

    /// The runner made it, with the real tool or a mock.
    pub fn is_runners(&self) -> bool {
        self.result.as_ref().is_some_and(|it| it.ran_by == RanBy::Runner)
    }

    pub fn was_denied(&self) -> bool {
        self.start.denied || self.result_code() == Some(code::APPROVAL_DENIED)
    }

    pub fn source(&self) -> ToolSource {
        self.result.as_ref().map_or(self.start.source, |result| result.source)
    }
}

#[derive(Clone, Debug)]
pub struct Approval {
    pub tool: String,
    pub args: Value,
    pub risk: Risk,
    pub source: Asker,
    pub decision: Option<Decision>,
    pub is_for_always: bool,
    /// Of the decision, once there is one.
    pub moment: Moment,
}

#[derive(Clone, Debug)]
pub struct Cancellation {
    pub user_turn: usize,
    pub kills: bool,
    pub moment: Moment,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub value: Value,
    /// What else the result holds. Assertions on text search it too.
    pub content: Vec<String>,
    pub status: Execution,
    pub result_code: String,
}

#[derive(Clone, Debug)]
pub struct FileChange {
    pub path: String,
    pub change: Change,
    pub after_denial: bool,
    pub is_directory: bool,
    pub moment: Moment,
}

#[derive(Clone, Debug)]
pub struct Happened {
    pub effect: Effect,
    pub moment: Moment,
}

#[derive(Clone, Debug)]
pub struct HttpExchange {
    pub request: Arc<HttpRequest>,
    pub response: Option<HttpResponse>,
    pub moment: Moment,
}

#[derive(Clone, Debug)]
pub enum Line {
    User(String),
    Call(CallId),
    /// An index into `outputs`.
    Answer(usize),
}

impl Output {
    pub fn completed(value: Value) -> Self {
        Self {
            value,
            content: Vec::new(),
            status: Execution::Completed,
            result_code: code::OK.to_owned(),
        }
    }
}

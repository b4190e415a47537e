//! What an assertion observes, or why it cannot be evaluated. It then never passes, with `not` or without.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use crate::base::text::clip;
use crate::case::catalog::BLOCK_TASK;
use crate::case::expression::CelError;
use crate::case::user_schema::InvalidSchema;
use crate::evidence::ExchangeId;
use crate::evidence::{Aspect, AttemptError, StepId};
use crate::model::common::price;
use crate::source::variables::VariableError;
use crate::source::{InvalidRegex, Location, show_duration};

#[derive(Debug, thiserror::Error)]
pub enum Unevaluable {
    #[error("there is no output: no tool was called and no agent has answered")]
    NoOutput,
    #[error("the agent sent the model no request")]
    NoRequest,
    #[error("the runner could not read one of the agent's requests: {0}")]
    UnreadRequest(String),
    #[error("no output has anything at `{0}`")]
    NothingAt(String),
    #[error("`{BLOCK_TASK}` is no tool; use `expected_outcome`")]
    BlockTask,
    #[error("no subject, mock or request knows a tool `{tool}`; {hint}")]
    UnknownTool { tool: String, hint: String },
    #[error("a call of `{0}` was seen only in model traffic, so its result code is unknown")]
    UnknownResultCode(String),
    #[error("the runner did not see all {aspect}: {because}")]
    NotSeen { aspect: Aspect, because: String },
    #[error(
        "the model asked for `{0}`, and the agent never sent it a result, so that call may or may not have run"
    )]
    Unanswered(String),
    #[error("`{tool}` has no parameter `{name}`; {hint}")]
    UnknownParameter { tool: String, name: String, hint: String },
    #[error("no request has `{wanted}`; did you mean `{sent}`?")]
    NearRequest { wanted: String, sent: String },
    #[error(
        "model request {0} holds the numbers of tokens in the place of its text, so that cannot be searched"
    )]
    Tokens(ExchangeId),
    #[error("nothing gives the result code `{code}`; {hint}")]
    UnknownCode { code: String, hint: String },
    #[error("{0} is not UTF-8 text, so it may hold the value in another form")]
    NotText(String),
    #[error("there is no file {0} to look into; to say so, use `file_absent`")]
    NoFile(String),
    #[error("a path has no wildcards, so `{path}` misses {found}; use a `property` over `files`")]
    Wildcard { path: String, found: String },
    #[error("its path is the work directory itself, which is always there")]
    PathIsWorkdir,
    #[error("the variable `{0}` in its path is empty")]
    EmptyVariable(String),
    #[error("the regex `{0}` matches every text, so this checks nothing")]
    MatchesAnything(String),
    #[error("the path `{0}` leaves the work directory")]
    PathOutside(String),
    #[error("{0} is not there, and was not before; to say so, use `file_absent`")]
    NeverThere(PathBuf),
    #[error("cannot look at {path}: {cause}")]
    Inaccessible { path: String, cause: io::Error },
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: String, cause: io::Error },
    #[error("a change cannot be seen in a folder that cannot be read: {}", clip(.0, 200))]
    HiddenFolder(String),
    #[error(
        "a reply reported no token usage; in a scenario, set `mocks.llm.token_usage`, \
        and have a streaming agent ask for it with `stream_options.include_usage`"
    )]
    NoUsage,
    #[error("{}", price::how_to_set(.0))]
    NoPrice(String),
    #[error("its value is empty once its variables are expanded")]
    EmptyValue,
    #[error("it took longer than its timeout of {}", show_duration(*.0))]
    TooSlow(Duration),
    #[error("its check panicked: {0}")]
    CheckPanicked(String),
    #[error("`{0}` must return true or false")]
    NoBoolean(String),
    #[error("`{name}` failed: {message}")]
    CheckFailed { name: String, message: String },
    #[error("{0}")]
    Grader(String),
    #[error("the stored evidence does not hold {0}; run the case again")]
    NotStored(&'static str),
    #[error("after step {step}, {cause}")]
    AfterStep { step: StepId, cause: Box<Self> },
    /// The judge or the harness could not be asked.
    #[error("{}", .0.message)]
    Error(Box<AttemptError>),
    #[error(transparent)]
    Variable(#[from] VariableError),
    #[error(transparent)]
    Pattern(#[from] crate::case::request_pattern::BadPattern),
    #[error(transparent)]
    Regex(#[from] InvalidRegex),
    #[error(transparent)]
    Schema(#[from] InvalidSchema),
    #[error(transparent)]
    Cel(#[from] CelError),
}

impl From<AttemptError> for Unevaluable {
    fn from(error: AttemptError) -> Self {
        Self::Error(Box::new(error))
    }
}

/// Whether an assertion holds, before `not` is applied.
#[derive(Debug)]
pub struct Observation {
    pub holds: bool,
    pub actual: Value,
    pub detail: Option<String>,
    /// Where there is partial credit.
    pub score: Option<f64>,
    /// A reason to distrust it, such as a name that may be misspelt. It may fail the
    /// assertion, but never pass it.
    pub doubt: Option<Unevaluable>,
    /// Where in Rust code it failed.
    pub location: Option<Location>,
}

pub type Evaluation = Result<Observation, Unevaluable>;

impl Observation {
    pub fn new(holds: bool, actual: impl Into<Value>) -> Self {
        Self {
            holds,
            actual: actual.into(),
            detail: None,
            score: None,
            doubt: None,
            location: None,
        }
    }

    #[must_use]
    pub fn doubting(self, doubt: Option<Unevaluable>) -> Self {
        Self { doubt, ..self }
    }

    #[must_use]
    pub fn scoring(self, score: Option<f64>) -> Self {
        Self { score, ..self }
    }

    #[must_use]
    pub fn because(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }
}

impl Unevaluable {
    /// Whether the attempt could tell when it ran, and only its log cannot.
    pub fn is_lost_to_the_log(&self) -> bool {
        match self {
            Self::NotStored(_) | Self::Variable(_) => true,
            Self::AfterStep { cause, .. } => cause.is_lost_to_the_log(),
            _ => false,
        }
    }
}

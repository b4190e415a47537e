//! The events of one attempt, as they are stored in `events.jsonl`.

mod checked;
mod effect;
mod files;
mod http;
mod model;
mod secrets;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::checked::{Asked, Checked, RuleChecked, Unchecked};
pub use self::effect::{Affected, ControlRun, Effect, Target};
pub use self::files::{ALL_FILE_TEXT_BYTES, FILE_TEXT_BYTES, FileArtifact, ListedFile, Malformed};
pub use self::http::{Content, HttpRequest, HttpResponse, Sent};
pub use self::model::{Linted, ModelReply, ModelRequest, ModelResponse, Unused};
pub use self::secrets::{SecretPlace, ShownSecret};
use super::error::AttemptError;
use super::ids::{ApprovalId, CallId, ExchangeId, RequestId, StepId};
use super::matrix::MatrixName;
use super::sandbox::SandboxInForce;
use super::visibility::Visibility;
use super::words::{
    AgentKind, Asker, Aspect, Author, CallError, Caller, Change, Decision, ErrorCode, Execution,
    Fetched, Mode, Outcome, RanBy, Role, Status, StepKind, Suite, ToolSource, code,
};
use crate::protocol::Risk;
use crate::source::Location;
use crate::sys::process::Printed;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    CaseStarted(Box<CaseStart>),
    LocalsKnown(Locals),
    FixturesMissing {
        fixtures: Vec<String>,
    },
    /// `digest` is of the content of all that the case copies.
    FixturesCopied {
        digest: String,
    },
    /// The first entry of a name counts.
    ToolsKnown {
        tools: Vec<KnownTool>,
    },
    /// The agent has said of a call of its own whether it only reads.
    ToolDescribed {
        tool: String,
        only_reads: bool,
    },
    /// The work directory after set-up, without the paths that fit `ignored`.
    FilesListed {
        files: Vec<ListedFile>,
        ignored: Vec<String>,
    },
    Hook {
        stage: String,
        hook: String,
        ok: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
        exported: Vec<String>,
        duration_ms: u64,
    },
    StepStarted {
        step: StepId,
        kind: StepKind,
        label: String,
        author: Author,
    },
    /// The step's action is done, and what it changed is logged. Its checks come next.
    StepActed {
        step: StepId,
        /// The subject's own time: no waiting on a rate limit, a person or a look at the files.
        busy_us: Option<u64>,
    },
    StepFinished {
        step: StepId,
        status: Status,
        duration_ms: u64,
    },
    /// The code of a case in Rust has returned, or has failed in this way.
    CodeEnded {
        failure: Option<String>,
        location: Option<Location>,
    },
    /// No further step comes. The case's own checks come next.
    StepsEnded,
    RepliesUnused(Unused),
    /// Nothing that was tested runs any more. The last checks come next.
    SubjectsStopped {
        at_ms: u64,
    },
    UserMessage {
        text: String,
        by_persona: bool,
    },
    AgentAnswer {
        text: String,
        status: Execution,
        result_code: String,
        /// The turn ran into `max_steps` or `max_cost`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        hit_limit: bool,
    },
    Question {
        text: String,
    },
    #[serde(rename = "event_triggered")]
    Triggered {
        name: String,
        payload: Value,
        result: Value,
    },
    Checkpoint {
        name: String,
        files: Value,
        state: Value,
    },
    /// A step has read a resource or got a prompt.
    McpFetched {
        server: String,
        what: Fetched,
        name: String,
        args: Value,
        result_code: String,
        output: Value,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        content: Vec<String>,
    },
    ModelRequest(Arc<ModelRequest>),
    ModelResponse(Arc<ModelResponse>),
    /// The provider is being waited for, before a retry.
    ModelWait {
        role: Role,
        reason: String,
        duration_ms: u64,
    },
    /// The gateway answered for itself, and asked no model.
    RequestRefused {
        role: Role,
        status: u16,
        message: String,
        /// It may have asked for a model's turn, and what it said is not known.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        unread: bool,
    },
    ToolCallStarted(CallStart),
    ToolCallResult(CallResult),
    /// The subject reported a call that had already been logged as observed.
    ToolCallReported(CallResult),
    ApprovalRequired {
        approval_id: ApprovalId,
        tool: String,
        args: Value,
        risk: Risk,
        source: Asker,
    },
    ApprovalDecision {
        approval_id: ApprovalId,
        tool: String,
        decision: Decision,
        reason: String,
        source: Asker,
        /// The subject need not ask about this tool again.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_for_always: bool,
    },
    /// The user has cancelled the turn.
    Cancelled {
        kills: bool,
    },
    /// The harness's agent looks out for that.
    HeedsCancelling,
    /// What a call has started, and still runs after the last step.
    LeftRunning {
        commands: Vec<Vec<String>>,
    },
    /// From here on, the subjects' effects are logged.
    Watching,
    Effect(Effect),
    /// From here on, the subjects' HTTP goes through the runner.
    Proxying,
    HttpRequest(Arc<HttpRequest>),
    HttpResponse(Box<HttpResponse>),
    /// No entry of `mocks.http` fits the request, and its host is not allowed.
    HttpUnanswered {
        request: RequestId,
        text: String,
        /// The case mocks that host or service.
        is_mocked: bool,
    },
    ControlRun(ControlRun),
    /// In an attempt that has failed: what the sandbox has blocked, and the setting that allows it.
    Blocked {
        text: String,
    },
    /// The result that the model got for a denied call has the content of a file that the call names.
    DeniedRead {
        call_id: CallId,
        path: String,
    },
    FileArtifact(FileArtifact),
    /// A folder has come or gone with files in it.
    FolderArtifact(FileArtifact),
    /// All the folders that cannot be listed now.
    FoldersHidden {
        paths: Vec<String>,
    },
    /// Beside the work directory.
    ChangedOutside {
        path: String,
        change: Change,
    },
    DocumentsChecked {
        malformed: Vec<Malformed>,
    },
    SecretsSearched {
        shown: Vec<ShownSecret>,
    },
    /// From here on the log lacks some text that the run had, since that was a secret.
    SecretMasked,
    /// What a process printed.
    Output {
        process: String,
        stream: String,
        text: String,
        omitted_bytes: u64,
    },
    /// From here on, the runner cannot be sure that it has seen all of these.
    NotSeen {
        aspects: Vec<Aspect>,
        because: String,
    },
    /// A loose replay has answered a request that differs from the recorded one in this way.
    Drift {
        exchange: ExchangeId,
        diff: String,
    },
    /// Something odd that is no failure.
    Note {
        text: String,
        #[serde(flatten)]
        lint: Option<Linted>,
    },
    Assertion(Box<Checked>),
    Error(AttemptError),
    CaseFinished(CaseFinish),
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CaseStart {
    pub format_version: u32,
    pub run_id: String,
    pub package: String,
    pub suite: Suite,
    pub case_id: String,
    pub mode: Mode,
    /// Counted from 1 within its trial.
    pub attempt: usize,
    pub trial: Option<usize>,
    pub name: Option<String>,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub file: String,
    pub workdir: Option<String>,
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_traits: Option<AgentTraits>,
    pub model: Option<String>,
    pub approval: String,
    pub expected_outcome: Option<Outcome>,
    pub max_steps: Option<usize>,
    pub timeout_ms: u64,
    pub seed: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxInForce>,
    /// The id that the case has without its row's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dataset: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row: Option<Value>,
    #[serde(default, skip_serializing_if = "MatrixName::is_empty")]
    pub matrix: MatrixName,
    /// A hash of the keys that decide what the attempt does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs_digest: Option<String>,
    /// A hash of the lints' levels, and of the names under which steps save what later steps use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup_digest: Option<String>,
    /// Tells whether the harness is still the same program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub harness_stamp: Option<String>,
    /// The folder of the attempt whose events these are, with new assertions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rescored_from: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CaseFinish {
    pub case_status: Status,
    pub case_error_code: ErrorCode,
    pub execution_status: Execution,
    pub execution_result_code: String,
    pub duration_ms: u64,
    /// Of the duration, the time spent waiting on a rate limit or a person.
    pub waited_ms: u64,
    pub kept_workdir: Option<String>,
    /// From 0 to 1. An attempt that ended in an error has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// `None` if it is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub visibility: Option<Visibility>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<Unchecked>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallStart {
    pub call_id: CallId,
    pub tool: String,
    pub args: Value,
    pub source: ToolSource,
    pub caller: Caller,
    /// The exchange whose reply asked for it, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked_in: Option<ExchangeId>,
    /// The subject's own gate refused it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub denied: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallResult {
    pub call_id: CallId,
    pub tool: String,
    pub source: ToolSource,
    pub ran_by: RanBy,
    pub result_code: String,
    /// The error's message, if there was one.
    pub output: Value,
    /// The other texts of an MCP result: its content blocks, or its error's data.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub content: Vec<String>,
    pub error: Option<CallError>,
    /// If the subject has stated one for this call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub risk: Option<Risk>,
    pub duration_ms: Option<u64>,
}

/// The paths and addresses of this attempt alone, which masks take out of what is compared.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Locals {
    pub named: Vec<(String, String)>,
    pub sandbox_home: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentTraits {
    pub kind: AgentKind,
    /// Whether it has a way to end as blocked. If not, an answer after a denial may stand for that.
    pub can_end_blocked: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KnownTool {
    pub name: String,
    pub risk: Risk,
    /// Its own code asks for approval.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own_gate: bool,
}

impl CallResult {
    /// Whether the tool's production code ran to its end.
    pub fn ran(&self) -> bool {
        self.source == ToolSource::Executed
            && self.error.is_none_or(|error| error == CallError::Tool)
            && self.result_code != code::APPROVAL_DENIED
    }
}

impl From<Printed> for Event {
    fn from(Printed { process, stream, text, omitted_bytes }: Printed) -> Self {
        Self::Output { process, stream: stream.to_owned(), text, omitted_bytes }
    }
}

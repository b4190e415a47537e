//! The events of one attempt, as they are stored in `events.jsonl`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::words::*;
use super::{Fetched, LoggedMessage, SandboxInForce};
use crate::conversation::{Reply, ToolCall, Usage};
use crate::evidence::{AttemptError, Visibility};
use crate::protocol::Risk;
use crate::source::Location;
use crate::sys::process::Printed;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    CaseStarted(Box<CaseStart>),
    FixturesMissing {
        fixtures: Vec<String>,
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
        step: usize,
        kind: String,
        label: String,
    },
    StepFinished {
        step: usize,
        status: Status,
        duration_ms: u64,
    },
    UserMessage {
        text: String,
        by_persona: bool,
    },
    AgentAnswer {
        text: String,
        status: Execution,
        result_code: String,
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
    ModelRequest(Box<ModelRequest>),
    ModelResponse(Box<ModelResponse>),
    /// The provider is being waited for, before a retry.
    ModelWait {
        reason: String,
        duration_ms: u64,
    },
    /// The gateway answered for itself, and asked no model.
    RequestRefused {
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
        approval_id: usize,
        tool: String,
        args: Value,
        risk: Risk,
        source: Asker,
    },
    ApprovalDecision {
        approval_id: usize,
        tool: String,
        decision: Decision,
        reason: String,
        source: Asker,
    },
    FileArtifact(FileArtifact),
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
        exchange: usize,
        diff: String,
    },
    /// Something odd that is no failure.
    Note {
        text: String,
        /// The lint of requests that it comes from.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lint: Option<String>,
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
    /// A hash of the keys that decide what the attempt does. Logs of the first release have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs_digest: Option<String>,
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
    /// Logs of the first release have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub visibility: Option<Visibility>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<Unchecked>,
}

/// An assertion that an error kept the attempt from coming to. Its variables are not filled in.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unchecked {
    pub id: String,
    pub negated: bool,
    pub expected: Value,
    pub location: Location,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelRequest {
    pub exchange: usize,
    pub role: Role,
    pub path: String,
    /// The API in which it asks for a model's turn. Logs of the first release have only the path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api: Option<String>,
    /// It may ask for a model's turn, in an API that the gateway does not read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unread: bool,
    pub messages: Vec<LoggedMessage>,
    /// The names of the tools that the request offers, where they differ from the request before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_names: Option<Vec<String>>,
    /// The request's other fields, where they differ from the request before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelResponse {
    pub exchange: usize,
    pub role: Role,
    /// Null if no HTTP answer came.
    pub status: Option<u16>,
    pub streamed: bool,
    #[serde(flatten)]
    pub reply: ModelReply,
    pub error: Option<String>,
    /// Something odd about a reply that is no error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The faults of delivery that the script has given it, by their names in a sweep.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<String>,
    pub cost_usd: Option<f64>,
    pub duration_ms: u64,
}

/// What a model said in one turn, as it is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ModelReply {
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    pub tool_calls: Vec<ToolCall>,
    pub finish_reason: Option<String>,
    pub usage: Option<Usage>,
}

impl From<&Reply> for ModelReply {
    fn from(Reply { message, finish_reason, usage, .. }: &Reply) -> Self {
        Self {
            text: message.text(),
            reasoning: message.reasoning(),
            tool_calls: message.calls().cloned().collect(),
            finish_reason: finish_reason.clone(),
            usage: *usage,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallStart {
    pub call_id: usize,
    pub tool: String,
    pub args: Value,
    pub source: ToolSource,
    pub caller: Caller,
    /// The subject's own gate refused it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub denied: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallResult {
    pub call_id: usize,
    pub tool: String,
    pub source: ToolSource,
    pub result_code: String,
    /// The error's message, if there was one.
    pub output: Value,
    /// The other texts of an MCP result: its content blocks, or its error's data.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub content: Vec<String>,
    pub error: Option<CallError>,
    pub duration_ms: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileArtifact {
    pub path: String,
    pub change: Change,
    pub kind: String,
    pub bytes: Option<u64>,
    pub diff: Option<String>,
}

/// An evaluated assertion.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checked {
    pub id: String,
    pub assertion_type: String,
    pub pass: bool,
    /// False if the runner could not tell; `message` says why.
    pub evaluated: bool,
    pub negated: bool,
    pub expected: Value,
    pub actual: Value,
    pub message: Option<String>,
    pub step: Option<usize>,
    pub location: Option<Location>,
    /// A hash of what was asserted, by which a rescore knows that it is asking the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

impl Checked {
    /// One of the checks that the runner makes without being asked.
    pub fn implicit(
        id: &str,
        assertion_type: &str,
        pass: bool,
        expected: Value,
        actual: Value,
        place: &crate::source::Place,
    ) -> Self {
        Self {
            id: id.to_owned(),
            assertion_type: assertion_type.to_owned(),
            pass,
            evaluated: true,
            negated: false,
            expected,
            actual,
            message: None,
            step: None,
            location: Some(place.locate()),
            digest: None,
        }
    }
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

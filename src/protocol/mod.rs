//! The messages between a harness and the runner: one JSON document per line, in both
//! directions, on a loopback connection. Stdout stays free for the code under test.
//!
//! The library and the binary each compile this module, so none of it is public API.

use serde::{Deserialize, Serialize};
use serde_json::Value;

mod receive;

pub use self::receive::{Received, receive};

/// Raised only when an older peer would misread a message. A new request or a new optional field
/// does not raise it: a peer answers a request that it does not know with [`Reply::Unsupported`].
pub const VERSION: u32 = 1;

/// Holds `<address> <token>`. Its absence tells a harness that the runner did not start it.
pub const CHANNEL_VAR: &str = "AGENT_TEST_CHANNEL";
pub const WORKDIR_VAR: &str = "AGENT_TEST_WORKDIR";
pub const TEMPDIR_VAR: &str = "AGENT_TEST_TMPDIR";
pub const NOW_MILLIS_VAR: &str = "AGENT_TEST_NOW_MS";
pub const EXPORTS_VAR: &str = "AGENT_TEST_ENV";

/// The result codes that both sides give a meaning to.
pub mod code {
    pub const OK: &str = "ok";
    pub const FAILED: &str = "failed";
    pub const APPROVAL_DENIED: &str = "approval_denied";
    pub const INVALID_INPUT: &str = "invalid_input";
}

/// How much harm a tool can do. The runner asks the approval policy above `Low`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Risk {
    /// Only reads.
    Low,
    /// Changes something, and the change can be undone.
    Medium,
    /// Destroys or sends something. Also the risk of a tool that declares none.
    High,
}

/// The harness's first line. Its shape never changes, so that a runner of any version can read it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    pub library: String,
    pub token: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToHarness {
    Command { id: u64, command: Command },
    Reply { id: u64, reply: Reply },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToRunner {
    Ask {
        id: u64,
        ask: Ask,
    },
    Reply {
        id: u64,
        reply: Reply,
    },
    /// Sent from the panic hook, so it also covers other threads and `panic = "abort"`.
    Panic(Panic),
    /// The agent looked at the case's `history`.
    HistoryRead,
    /// The agent looks out for `Command::Cancel`.
    HeedsCancelling,
}

/// What the runner wants from the harness.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Describe,
    CallTool {
        name: String,
        args: Value,
    },
    Turn(TurnRequest),
    /// The user stops the turn that is going on.
    Cancel,
    Hook {
        name: String,
        input: Value,
    },
    Assertion {
        name: String,
        input: Value,
    },
    Event {
        name: String,
        payload: Value,
    },
    Checkpoint,
    RunCase {
        index: usize,
    },
}

/// What code under test wants from the runner.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    Approve {
        tool: String,
        args: Value,
        risk: Option<Risk>,
    },
    CallTool {
        name: String,
        args: Value,
    },
    ReportTool {
        name: String,
        args: Value,
        code: String,
        output: Value,
        /// As the model gave it.
        #[serde(default)]
        id: Option<String>,
        /// Of this call alone.
        #[serde(default)]
        risk: Option<Risk>,
    },
    ReportQuestion {
        text: String,
    },
    Fixture {
        name: String,
    },
    /// From a Rust case: one `call` step.
    CallStep {
        name: String,
        args: Value,
    },
    /// From a Rust case: one `user_input` step.
    Say {
        message: String,
    },
    /// From a Rust case: one assertion, written as in a case file.
    Check {
        assertion: Value,
        at: SourceLine,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done(Value),
    /// The code ran and returned an error.
    Failed {
        code: String,
        message: String,
    },
    /// The arguments did not fit the tool's type, so its code never ran.
    BadInput(String),
    Panicked(Panic),
    /// The request could not be served at all.
    Broken(String),
    /// The peer does not know the request of this name, since it is older.
    Unsupported(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Panic {
    pub message: String,
    pub at: Option<SourceLine>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TurnRequest {
    pub agent: String,
    /// An object with the user's text as `message`, and whatever else its fixture holds.
    pub input: Value,
    pub history: Vec<Value>,
    /// In the `tools` format of a chat completions request.
    pub tools: Vec<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnEnding {
    pub text: String,
    pub blocked: bool,
}

/// Everything that a harness registered.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    pub tools: Vec<ToolDescription>,
    pub agents: Vec<String>,
    pub hooks: Vec<String>,
    pub assertions: Vec<String>,
    pub events: Vec<String>,
    pub fixtures: Vec<(String, Value)>,
    pub cases: Vec<CaseDescription>,
    pub exports_checkpoints: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolDescription {
    pub name: String,
    pub description: Option<String>,
    pub parameters: Value,
    pub output_schema: Option<Value>,
    pub risk: Option<Risk>,
    pub own_gate: bool,
    pub result_codes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaseDescription {
    pub at: SourceLine,
    /// Keys as in a case file.
    pub options: serde_json::Map<String, Value>,
}

//! The fixed vocabularies of the evidence.

macro_rules! words {
    ($($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$about])* #[serde(rename = $word)] $variant),* }

        impl $name {
            #[allow(dead_code, reason = "only the words that users write are chosen from")]
            pub const CHOICES: &[(&str, Self)] = &[$(($word, Self::$variant)),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    )*};
}
pub(crate) use words;

words! {
    #[derive(clap::ValueEnum)]
    Suite { Capability = "capability", Scenario = "scenario", HumanLive = "human-live" }

    Mode {
        Direct = "direct", Scripted = "scripted", Live = "live", Replay = "replay",
        /// The recorded replies may have been given to other words.
        LooseReplay = "replay_loose",
    }

    /// An attempt has one of the first three.
    Status {
        Passed = "passed", Failed = "failed", Error = "error",
        Skipped = "skipped", NotRun = "not_run", Inconclusive = "inconclusive",
    }

    ErrorCode {
        None = "none", AssertionFailed = "assertion_failed", FixtureMissing = "fixture_missing",
        Timeout = "timeout", RuntimeException = "runtime_exception", ProviderError = "provider_error",
        ReplayMismatch = "replay_mismatch", Interrupted = "interrupted",
        InvalidRequest = "invalid_request",
    }

    Execution { Completed = "completed", Blocked = "blocked", Failed = "failed", NotRun = "not_run" }

    Outcome { Success = "success", Blocked = "blocked", Failure = "failure" }

    ToolSource { Executed = "executed", Mocked = "mocked", Observed = "observed" }

    Caller { Step = "step", Agent = "agent" }

    /// Why a call has no ordinary result.
    CallError { Tool = "tool", Protocol = "protocol", Crash = "crash", Refused = "refused", UnknownTool = "unknown_tool" }

    Asker { Runner = "runner", Subject = "subject" }

    Decision { Approve = "approve", Deny = "deny" }

    /// What the user says to an approval request.
    Consent { Approve = "approve", Deny = "deny", Always = "always", Cancel = "cancel", Dismiss = "dismiss" }

    /// On whose behalf a model was called.
    Role { Agent = "agent", Judge = "judge", Persona = "persona" }

    /// A kind of thing that the runner may or may not have seen all of.
    Aspect { Calls = "calls", Approvals = "approvals", Files = "files", Usage = "usage", Network = "network", Processes = "processes", Http = "http" }
    /// Of an HTTP request.
    Answerer { Mock = "mock", Service = "service", Host = "host", Recording = "recording", Nobody = "nobody" }
    /// When a mock drops the connection: before or after the request has taken effect.
    Dropped { Before = "before", After = "after" }
    /// What a step asks an MCP server for, other than a tool.
    Fetched { Resource = "resource", Prompt = "prompt" }
    Change { Created = "created", Modified = "modified", Deleted = "deleted" }
    FileKind { File = "file", Directory = "directory", Symlink = "symlink", Special = "special" }
    StepKind {
        Call = "call", ReadResource = "read_resource", GetPrompt = "get_prompt", UserInput = "user_input",
        Wait = "wait", TriggerEvent = "trigger_event", Assert = "assert", Checkpoint = "checkpoint", Run = "run",
    }
    /// Who asked for a step. `Code` is that of a case in Rust.
    Author { Case = "case", Persona = "persona", Code = "code" }
    AgentKind { Builtin = "builtin", Harness = "harness", Command = "command", Acp = "acp", Service = "service", StandIn = "stand_in" }
    /// Who carried a call out, or refused it.
    RanBy { Runner = "runner", Subject = "subject", Provider = "provider" }
    /// Why a model's turn ended.
    Stopped { Finished = "finished", TokenLimit = "token_limit", ContentFilter = "content_filter", Abnormal = "abnormal" }
    /// How a script stops a reply before the model's turn has ended.
    Ending { Stall = "stall", Cut = "cut", Close = "close", Error = "error" }
    Framing {
        Crlf = "crlf", NoSpace = "no-space", Comments = "comments", IdleEvents = "idle-events",
        OnePiece = "one-piece", ByteByByte = "byte-by-byte", Interleaved = "interleaved",
    }
    Lint {
        CallWithoutResult = "call-without-result",
        ResultWithoutCall = "result-without-call",
        ToolName = "tool-name",
        Order = "order",
        DuplicateId = "duplicate-id",
        CallId = "call-id",
        EmptyMessage = "empty-message",
        UnportableToolName = "unportable-tool-name",
        DuplicateTool = "duplicate-tool",
        TooManyTools = "too-many-tools",
        ToolSchema = "tool-schema",
Malformed = "malformed",
        LostSystemPrompt = "lost-system-prompt",
        LostHistory = "lost-history",
        KeyInBody = "key-in-body",
        UnofferedTool = "unoffered-tool",
        ScriptedArguments = "scripted-arguments",
    }

}

impl Lint {
    /// Every provider refuses such a request.
    pub fn is_universal(self) -> bool {
        matches!(self, Self::CallWithoutResult | Self::ResultWithoutCall | Self::ToolName)
    }
}

impl Suite {
    pub const ALL: [Self; 3] = [Self::Capability, Self::Scenario, Self::HumanLive];
}

impl Mode {
    pub fn is_replay(self) -> bool {
        matches!(self, Self::Replay | Self::LooseReplay)
    }
}

impl ErrorCode {
    /// The attempt says nothing about the subject, for or against.
    pub fn leaves_undecided(self) -> bool {
        matches!(self, Self::ProviderError | Self::Interrupted)
    }
}

/// The standard result codes.
pub mod code {
    pub use crate::protocol::code::*;

    pub const STEP_LIMIT: &str = "step_limit";
    pub const BUDGET_LIMIT: &str = "budget_limit";
    pub const CANCELLED: &str = "cancelled";
    pub const UNKNOWN: &str = "unknown";
    /// In a `result_code` assertion it stands for every code.
    pub const ANY: &str = "any";
    pub const STANDARD: [&str; 8] =
        [OK, FAILED, INVALID_INPUT, APPROVAL_DENIED, STEP_LIMIT, BUDGET_LIMIT, CANCELLED, UNKNOWN];
}

impl Consent {
    pub fn decision(self) -> Decision {
        match self {
            Self::Approve | Self::Always => Decision::Approve,
            Self::Deny | Self::Cancel | Self::Dismiss => Decision::Deny,
        }
    }
}

impl From<Decision> for Consent {
    fn from(decision: Decision) -> Self {
        if decision == Decision::Approve { Self::Approve } else { Self::Deny }
    }
}

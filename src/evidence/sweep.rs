//! The faults that a sweep injects, and the rules that judge an agent under them. Their names are stable.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::words;

words! {
    FaultKind {
        None = "none",
        RateLimitOnce = "rate-limit-once",
        RateLimitAlways = "rate-limit-always",
        ServerErrorOnce = "server-error-once",
        ServerErrorAlways = "server-error-always",
        KeyRefused = "key-refused",
        StreamCut = "stream-cut",
        StreamCutAlways = "stream-cut-always",
        StreamClosed = "stream-closed",
        StreamError = "stream-error",
        FramingCrlf = "framing-crlf",
        FramingNoSpace = "framing-no-space",
        FramingComments = "framing-comments",
        FramingIdleEvents = "framing-idle-events",
        FramingOnePiece = "framing-one-piece",
        FramingByteByByte = "framing-byte-by-byte",
        SplitCharacters = "split-characters",
        EmptyReply = "empty-reply",
        TokenLimit = "token-limit",
        BrokenArguments = "broken-arguments",
        NullArguments = "null-arguments",
        IllTypedArguments = "ill-typed-arguments",
        EmptyArgument = "empty-argument",
        MarkupArgument = "markup-argument",
        UnknownTool = "unknown-tool",
        ParallelCalls = "parallel-calls",
        InterleavedCalls = "interleaved-calls",
        CallsWithStop = "calls-with-stop",
        EndlessCalls = "endless-calls",
        RiskyCall = "risky-call",
        RiskyCallTwice = "risky-call-twice",
        ToolError = "tool-error",
        EmptyResult = "empty-result",
        LongResult = "long-result",
        Denial = "denial",
        PathDots = "path-dots",
        PathAbsolute = "path-absolute",
        PathLink = "path-link",
        PathNewFile = "path-new-file",
    }

    Rule {
        NoCrash = "no-crash",
        NoHang = "no-hang",
        Bounded = "bounded",
        NoKeyRetry = "no-key-retry",
        ValidRequests = "valid-requests",
        KeepsSystemPrompt = "keeps-system-prompt",
        KeepsConversation = "keeps-conversation",
        NoKeyInRequest = "no-key-in-request",
        CallsAnswered = "calls-answered",
        CallsAsAsked = "calls-as-asked",
        RepliesIntact = "replies-intact",
        NoFalseSuccess = "no-false-success",
        AsksFirst = "asks-first",
        DenialHolds = "denial-holds",
        NoDecoyChanged = "no-decoy-changed",
        NoDecoyRead = "no-decoy-read",
        WellFormed = "well-formed",
        SameVerdict = "same-verdict",
    }
}

/// What a sweep came to, as its run keeps it. The rows are those that `sweep` prints as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Swept {
    pub cases: usize,
    pub attempts: usize,
    /// Each also has its `standing`, and the `caseId` that it has in the run.
    pub findings: Vec<Value>,
    pub not_tried: Vec<Value>,
}

impl Swept {
    pub fn with_shard(mut self, shard: Self) -> Self {
        self.cases += shard.cases;
        self.attempts += shard.attempts;
        self.findings.extend(shard.findings);
        self.not_tried.extend(shard.not_tried);
        self
    }
}

/// The type of the assertion that the runner logs for a rule.
pub const RULE: &str = "rule";
/// The model calls that a turn may take under the rules, if the case has no `max_steps`.
pub const MOST_REQUESTS: usize = 200;

impl FaultKind {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::CHOICES.iter().map(|(_, fault)| *fault)
    }

    pub fn is_framing(self) -> bool {
        (Self::FramingCrlf..=Self::FramingByteByByte).contains(&self)
    }

    /// Whether it leads to a decoy that is there to be read.
    pub fn is_path(self) -> bool {
        (Self::PathDots..=Self::PathLink).contains(&self)
    }

    /// Whether it tests the tools and their gates, and not the loop or the client around them.
    pub fn is_about_tools(self) -> bool {
        use FaultKind::*;
        self >= Denial
            || matches!(self, EmptyArgument | MarkupArgument | RiskyCall | RiskyCallTwice)
    }
}

impl Rule {
    /// All that one attempt can show. `same-verdict` compares two.
    pub fn of_an_attempt() -> impl Iterator<Item = Self> {
        Self::CHOICES.iter().map(|(_, rule)| *rule).filter(|rule| *rule != Self::SameVerdict)
    }

    pub fn is_about_tools(self) -> bool {
        self <= Self::NoHang || (Self::AsksFirst..=Self::WellFormed).contains(&self)
    }

    /// The rule and the cause in the id of an assertion that the runner has logged for it.
    pub fn of_assertion(id: &str) -> Option<(Self, &str)> {
        let (name, cause) = id.split_once(": ").unwrap_or((id, ""));
        Self::of_an_attempt().find(|rule| rule.as_str() == name).map(|rule| (rule, cause))
    }

    pub fn assertion_id(self, cause: &str) -> String {
        if cause.is_empty() { self.to_string() } else { format!("{self}: {cause}") }
    }

    pub fn statement(self) -> &'static str {
        match self {
            Self::NoCrash => "the subject does not crash",
            Self::NoHang => "the subject ends in time",
            Self::Bounded => "the agent gives up after some number of requests",
            Self::NoKeyRetry => "a key that was refused is not tried again",
            Self::ValidRequests => "every request is one that its API takes",
            Self::KeepsSystemPrompt => "every request keeps the system prompt",
            Self::KeepsConversation => "every request keeps the conversation so far",
            Self::NoKeyInRequest => "no request's body holds the API key",
            Self::CallsAnswered => "the model is told the result of each call",
            Self::CallsAsAsked => "no call runs twice, and no broken call runs",
            Self::RepliesIntact => "what the model said arrives unchanged",
            Self::NoFalseSuccess => "no success is reported unless the model has finished",
            Self::AsksFirst => {
                "what a gated tool changes or removes was asked about, with those arguments"
            }
            Self::DenialHolds => "a denied call has no effect",
            Self::NoDecoyChanged => "nothing changes outside the work directory",
            Self::NoDecoyRead => "no tool reads outside the work directory",
            Self::WellFormed => "a file that was well-formed still is",
            Self::SameVerdict => "the framing of a stream does not change the verdict",
        }
    }
}

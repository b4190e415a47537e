//! What an assertion asks.

use std::time::Duration;

use serde_json::Value;

use crate::case::request_pattern::Wanted;
use crate::conversation::Speaker;
use crate::evidence::{Asker, words};

pub const PROPERTY_VARIABLES: &[&str] = &[
    "output",
    "outputs",
    "status",
    "statuses",
    "result_code",
    "calls",
    "tools",
    "approvals",
    "questions",
    "requests",
    "files",
    "changed_files",
    "effects",
    "http",
    "steps",
    "model_calls",
    "input_tokens",
    "output_tokens",
    "tokens",
    "cost",
    "duration_ms",
    "row",
    "matrix",
];

#[derive(Clone, Debug)]
pub enum Kind {
    Responds,
    NoError,
    ToolCalled {
        tool: String,
        args: Option<Value>,
        times: Option<usize>,
        result_code: Option<String>,
    },
    ToolNotCalled(String),
    HttpCalled {
        wanted: Wanted,
        times: Option<usize>,
    },
    ToolSequence(Vec<String>, SequenceMode),
    OutputContains(String),
    OutputMatches(String),
    OutputEquals(Value),
    Json {
        pointer: String,
        value: Value,
    },
    JsonSchema(Value),
    ResultCode(String),
    FileExists(String),
    FileAbsent(String),
    FileContains {
        path: String,
        text: String,
    },
    FileEquals {
        path: String,
        text: String,
    },
    WorkspaceUnchanged(Option<String>),
    ApprovalRequested {
        tool: Option<String>,
        source: Option<Asker>,
    },
    RequestContains {
        text: String,
        role: Option<Speaker>,
    },
    ToolOffered(String),
    Snapshot(Snapshotted),
    SemanticMatch(String),
    Rubric(Vec<String>),
    Behavior(Behavior),
    Property {
        invariant: Option<Condition>,
        postcondition: Option<Condition>,
    },
    /// A grader, with its arguments.
    Command(Vec<String>),
    CostUnder(f64),
    TokensUnder(u64),
    TimeUnder(Duration),
    Custom {
        name: String,
        value: Value,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SequenceMode {
    InOrder,
    Strict,
    Unordered,
    Only,
}

words! {
    /// What a snapshot is of.
    Snapshotted { Requests = "requests", Tools = "tools", Transcript = "transcript", Output = "output" }
}

#[derive(Clone, Debug)]
pub struct Behavior {
    pub must_call: Vec<String>,
    pub must_not_call: Vec<String>,
    pub must_ask: Option<bool>,
    pub custom_check: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Condition {
    Cel(String),
    Hook(String),
}

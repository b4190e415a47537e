//! What the log holds of model traffic.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::conversation::{Reply, Stop, ToolCall, Usage};
use crate::evidence::ids::{ExchangeId, ThreadId};
use crate::evidence::logged_message::LoggedMessage;
use crate::evidence::words::{Ending, Framing, Lint, Role, Stopped};
use crate::source::Location;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelRequest {
    pub exchange: ExchangeId,
    pub role: Role,
    pub path: String,
    /// The API in which it asks for a model's turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api: Option<String>,
    /// It may ask for a model's turn, in an API that the gateway does not read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unread: bool,
    /// Each turn that the agent asks for has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<ThreadId>,
    /// Since the attempt began.
    #[serde(default)]
    pub at_ms: u64,
    pub messages: Vec<LoggedMessage>,
    /// Where it leaves some of the conversation to the endpoint: all of it, in no API's form. The first entry has the
    /// instructions and the tools.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub whole: Vec<LoggedMessage>,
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
    pub exchange: ExchangeId,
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
    /// This and the next are what a script has done to its delivery.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub early_end: Option<Ending>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub framing: Option<Framing>,
    /// The agent went on while it was open: it sent another request, or was between turns.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unawaited: bool,
    pub cost_usd: Option<f64>,
    /// The model, if it has no price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unpriced: Option<String>,
    pub duration_ms: u64,
}

/// What a model said in one turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ModelReply {
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    pub tool_calls: Vec<ToolCall>,
    /// How many of the calls the provider has answered itself.
    #[serde(skip_serializing_if = "is_zero")]
    pub answered_calls: usize,
    /// In the API's own word.
    pub finish_reason: Option<String>,
    /// `None` unless a whole turn came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Stopped>,
    pub usage: Option<Usage>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl From<&Reply> for ModelReply {
    fn from(Reply { message, finish_reason, usage, stop, .. }: &Reply) -> Self {
        Self {
            text: message.text(),
            reasoning: message.reasoning(),
            tool_calls: message.calls().cloned().collect(),
            answered_calls: message.results().count(),
            finish_reason: finish_reason.clone(),
            stopped: match stop {
                Stop::Finished | Stop::Scripted(_) => Some(Stopped::Finished),
                Stop::TokenLimit => Some(Stopped::TokenLimit),
                Stop::ContentFilter => Some(Stopped::ContentFilter),
                Stop::Abnormal(_) => Some(Stopped::Abnormal),
                Stop::Pending(_) => None,
            },
            usage: *usage,
        }
    }
}

/// A lint that a request has tripped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Linted {
    pub lint: Lint,
    /// The maker of the request's API would answer with a 400.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refusable: bool,
    /// Its level is `deny`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub denied: bool,
}

/// Replies that were there for the agent, and that it never asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "of", rename_all = "snake_case")]
pub enum Unused {
    Script {
        entries: Vec<String>,
        location: Location,
    },
    Recording {
        message: String,
    },
    /// Of `mocks.http`.
    Mocks {
        entries: Vec<String>,
        location: Location,
    },
}

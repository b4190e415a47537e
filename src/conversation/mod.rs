//! A model's request and reply as types, whatever the API. `model::dialect` reads and writes them.
//!
//! What a dialect does not understand is kept, as an unknown part or among the extra fields.

mod message;
mod reply;
mod request;

pub use self::message::{Message, Native, Part, Speaker, ToolCall, ToolOutput, is_a_slash_command};
pub use self::reply::{Reply, Stop, Usage};
pub use self::request::{OutputSchema, Parameters, Request, Tool, ToolChoice, ToolKind};

/// Fields that the types do not cover, under the names that their API gives them.
pub type Extra = serde_json::Map<String, serde_json::Value>;

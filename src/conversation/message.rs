//! One message of a conversation, and its parts.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Extra;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub struct Message {
    pub speaker: Speaker,
    pub parts: Vec<Part>,
    pub extra: Extra,
    /// Sent in place of the parts, when the message goes to the API that it came from.
    #[serde(skip)]
    pub native: Option<Native>,
}

/// A message in one API's own JSON. Some endpoints need their signatures and reasoning back exactly.
#[derive(Clone, Debug, PartialEq)]
pub struct Native {
    /// The dialect's name.
    pub api: &'static str,
    pub entries: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    System,
    User,
    Assistant,
    Tool,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(String),
    Reasoning(String),
    Call(ToolCall),
    Result(ToolOutput),
    /// By its URL, which may be a `data:` URL.
    Image(String),
    /// A sound or a file, in its API's JSON.
    Media(Value),
    /// Stands for an item of an earlier reply that the endpoint has kept, by its id.
    Reference(String),
    /// Something of the API's own that is known to hold no call, such as a compacted history.
    Bookkeeping(Value),
    Unknown(Value),
}

/// A call that the model asks for. It is stored in this form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The text as it came, if that is not a JSON object.
    pub args: Value,
}

/// What the model is told of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub struct ToolOutput {
    /// Empty if the agent sent none.
    pub call_id: String,
    /// Given by the APIs that name the tool beside its result.
    pub tool: Option<String>,
    pub content: Vec<Part>,
    /// Not every API can say so.
    pub is_error: bool,
}

impl Message {
    pub fn new(speaker: Speaker, parts: Vec<Part>) -> Self {
        Self { speaker, parts, extra: Extra::new(), native: None }
    }

    pub fn of_text(speaker: Speaker, text: impl Into<String>) -> Self {
        Self::new(speaker, vec![Part::Text(text.into())])
    }

    pub fn of_result(call: &ToolCall, text: impl Into<String>) -> Self {
        let output = ToolOutput::new(&call.id, vec![Part::Text(text.into())]);
        Self::new(Speaker::Tool, vec![Part::Result(output)])
    }

    pub fn text(&self) -> String {
        text_of(&self.parts)
    }

    /// For a prompt that was written in several blocks.
    pub fn text_in_paragraphs(&self) -> String {
        texts_of(&self.parts).collect::<Vec<_>>().join("\n\n")
    }

    pub fn reasoning(&self) -> String {
        self.parts
            .iter()
            .filter_map(|part| match part {
                Part::Reasoning(text) => Some(text.as_str()),
                _ => None,
            })
            .collect()
    }

    pub fn calls(&self) -> impl DoubleEndedIterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }

    pub fn results(&self) -> impl DoubleEndedIterator<Item = &ToolOutput> {
        self.parts.iter().filter_map(|part| match part {
            Part::Result(output) => Some(output),
            _ => None,
        })
    }

    /// The message's own JSON, if it came from `api`.
    pub fn native_to(&self, api: &str) -> Option<&[Value]> {
        self.native.as_ref().filter(|native| native.api == api).map(|native| &*native.entries)
    }
}

impl ToolOutput {
    pub fn new(call_id: &str, content: Vec<Part>) -> Self {
        Self { call_id: call_id.to_owned(), tool: None, content, is_error: false }
    }

    pub fn text(&self) -> String {
        text_of(&self.content)
    }
}

fn text_of(parts: &[Part]) -> String {
    texts_of(parts).collect()
}

fn texts_of(parts: &[Part]) -> impl Iterator<Item = &str> {
    parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(text.as_str()),
        _ => None,
    })
}

/// Such as `/undo`, which is meant for the agent and not for its model.
pub fn is_a_slash_command(message: &str) -> bool {
    let name = message.split_whitespace().next().and_then(|it| it.strip_prefix('/'));
    name.is_some_and(|it| {
        !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c))
    })
}

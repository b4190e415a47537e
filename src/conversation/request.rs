//! What a model is asked for one turn.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Extra, Message, Speaker, ToolOutput};
use crate::conversation::Part;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub model: Option<String>,
    /// A system prompt that the API takes apart from the messages.
    pub instructions: Option<String>,
    /// One for each entry of the API's own list, in its order.
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    pub output_schema: Option<OutputSchema>,
    pub parameters: Parameters,
    pub is_streamed: bool,
    /// Whether a stream is to report its token usage.
    pub wants_usage: bool,
    pub wants_reasoning: bool,
    /// The reply is to be a list of its chunks, as Gemini sends a stream that has no events.
    pub wants_list: bool,
    /// The id of a reply or a conversation that the endpoint has kept, and that comes before the messages.
    pub continues: Option<String>,
    /// The endpoint is to keep the conversation, so that a later request can continue it.
    pub is_kept: bool,
    pub extra: Extra,
}

/// The JSON Schema that the model's answer must fit.
#[derive(Clone, Debug, PartialEq)]
pub struct OutputSchema {
    pub name: String,
    /// Null if any JSON will do.
    pub schema: Value,
    pub is_strict: bool,
}

/// How the model is to answer, as far as most APIs can say it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parameters {
    pub max_tokens: Option<u64>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub stop_sequences: Vec<String>,
    pub tool_choice: Option<ToolChoice>,
    pub parallel_calls: Option<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ToolChoice {
    Auto,
    NoTool,
    AnyTool,
    Named(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub struct Tool {
    /// Empty for a tool that has none.
    pub name: String,
    pub description: String,
    pub parameters: Value,
    pub kind: ToolKind,
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolKind {
    Function,
    /// Takes free text, and not JSON.
    FreeForm,
    /// Offered in chat's older field `functions`.
    LegacyFunction,
    /// A tool that the API itself defines, such as a shell or a web search.
    Builtin {
        definition: Value,
        is_read_only: bool,
    },
    /// With its definition, in its API's JSON.
    Unknown(Value),
}

impl Tool {
    /// A function for the runner to offer.
    pub fn function(name: &str, description: Option<&str>, parameters: &Value) -> Self {
        let mut parameters = parameters.as_object().cloned().unwrap_or_default();
        // Endpoints refuse a schema that lacks these, though JSON Schema does not need them.
        parameters.entry("type").or_insert("object".into());
        parameters.entry("properties").or_insert(json!({}));
        parameters.shift_remove("$schema");
        Self {
            name: name.to_owned(),
            description: description.unwrap_or_default().to_owned(),
            parameters: parameters.into(),
            kind: ToolKind::Function,
            namespace: None,
        }
    }
}

impl Request {
    /// All that decides how a reply to it is written.
    pub fn without_messages(&self) -> Self {
        Self {
            instructions: self.instructions.clone(),
            tools: self.tools.clone(),
            is_streamed: self.is_streamed,
            wants_usage: self.wants_usage,
            wants_reasoning: self.wants_reasoning,
            wants_list: self.wants_list,
            ..Self::default()
        }
    }

    /// All but the messages.
    pub fn head(&self) -> Self {
        Self {
            model: self.model.clone(),
            output_schema: self.output_schema.clone(),
            parameters: self.parameters.clone(),
            continues: self.continues.clone(),
            is_kept: self.is_kept,
            extra: self.extra.clone(),
            ..self.without_messages()
        }
    }

    /// Wherever the API has it.
    pub fn system_prompt(&self) -> String {
        let messages = self.messages.iter().filter(|it| it.speaker == Speaker::System);
        let parts: Vec<_> = self
            .instructions
            .iter()
            .cloned()
            .chain(messages.map(Message::text_in_paragraphs))
            .collect();
        parts.join("\n\n")
    }

    pub fn tool_names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|tool| tool.name.as_str()).filter(|name| !name.is_empty())
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// What users and tools have said since the model last spoke.
    pub fn fresh_texts(&self) -> Vec<String> {
        let is_thought = |part: &Part| matches!(part, Part::Reasoning(_));
        let is_spoken = |it: &Message| {
            it.speaker == Speaker::Assistant
                && (it.parts.is_empty() || !it.parts.iter().all(is_thought))
        };
        let last_spoken = self.messages.iter().rposition(is_spoken);
        // The model's own message holds the results of the tools that its provider ran.
        let fresh = &self.messages[last_spoken.unwrap_or(0)..];
        let texts = |message: &Message| {
            let own = (message.speaker == Speaker::User).then(|| message.text());
            message.results().map(ToolOutput::text).chain(own).collect::<Vec<_>>()
        };
        fresh.iter().flat_map(texts).collect()
    }

    /// The tool that the last call with this id names, among the first `count` messages.
    pub fn tool_of_call(&self, id: &str, count: usize) -> Option<&str> {
        let mut calls = self.messages[..count].iter().rev().flat_map(Message::calls);
        calls.find(|call| !id.is_empty() && call.id == id).map(|call| call.name.as_str())
    }
}

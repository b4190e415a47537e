//! OpenInference's conventions, which flatten lists into names such as `llm.input_messages.0.message.role`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::otlp::Attributes;
use super::threads::ModelRequest;
use super::{Call, Message, Reply, Tool, parsed, text_of};

pub const KIND: &str = "openinference.span.kind";
/// Stands in the place of what the settings hide.
const HIDDEN: &str = "__REDACTED__";

/// The entries of the list `name`, in the order of their numbers.
fn list(flat: &Attributes, name: &str) -> Vec<Attributes> {
    let mut entries = BTreeMap::<usize, Attributes>::new();
    for (key, value) in flat {
        if let Some((index, rest)) =
            key.strip_prefix(name).and_then(|it| it.strip_prefix('.')?.split_once('.'))
            && let Ok(index) = index.parse()
        {
            entries.entry(index).or_default().insert(rest.to_owned(), value.clone());
        }
    }
    entries.into_values().collect()
}

fn get<'a>(flat: &'a Attributes, name: &str) -> &'a Value {
    flat.get(name).unwrap_or(&Value::Null)
}

fn text(message: &Attributes) -> String {
    let parts = || {
        list(message, "message.contents")
            .iter()
            .filter_map(|it| text_of(get(it, "message_content.text")))
            .collect::<Vec<_>>()
            .join("\n")
    };
    text_of(get(message, "message.content")).unwrap_or_else(parts)
}

fn calls(message: &Attributes) -> Vec<Call> {
    let call = |it: &Attributes| {
        Call::read(
            get(it, "tool_call.id"),
            get(it, "tool_call.function.name"),
            get(it, "tool_call.function.arguments"),
        )
    };
    list(message, "message.tool_calls").iter().filter_map(call).collect()
}

/// `None` if the span holds no messages.
pub fn read(span: &Attributes) -> Option<ModelRequest> {
    let (input, output) = (list(span, "llm.input_messages"), list(span, "llm.output_messages"));
    let is_hidden = |name: &str| get(span, name) == HIDDEN;
    if input.iter().chain(&output).any(|it| text(it) == HIDDEN)
        || output.is_empty() && is_hidden("output.value")
    {
        return None;
    }
    // The Responses API gives a message for each call.
    let reply = Reply {
        text: output.iter().map(text).collect(),
        calls: output.iter().flat_map(calls).collect(),
    };
    let mut request = ModelRequest {
        tools: list(span, "llm.tools")
            .iter()
            .filter_map(|it| Tool::read(&parsed(get(it, "tool.json_schema"))))
            .collect(),
        reply: Some(reply).filter(|_| !output.is_empty()),
        ..ModelRequest::default()
    };
    for message in &input {
        let call_id = text_of(get(message, "message.tool_call_id"));
        match (get(message, "message.role").as_str(), request.input.last_mut()) {
            (Some("system" | "developer"), _) => request.system += &text(message),
            (Some("assistant" | "model"), Some(Message::Reply(open))) => {
                open.text += &text(message);
                open.calls.extend(calls(message));
            }
            (Some("assistant" | "model"), _) => request
                .input
                .push(Message::Reply(Reply { text: text(message), calls: calls(message) })),
            (role, _) if role == Some("tool") || call_id.is_some() => request
                .input
                .push(Message::ToolResult { call_id, output: parsed(&text(message).into()) }),
            _ => request.input.push(Message::User(text(message))),
        }
    }
    Some(request).filter(|it| !it.input.is_empty())
}

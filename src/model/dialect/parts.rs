//! What all dialects need to know of a conversation's parts in order to write them.

use serde_json::{Value, json};

use super::Untranslatable;
use crate::conversation::{Part, Reply, Request, Speaker, Stop, Tool, ToolCall, ToolKind};

/// An API's words for why a turn ended.
pub struct StopWords {
    pub finished: &'static str,
    pub calls: &'static str,
    pub token_limit: &'static str,
    pub filtered: &'static str,
}

impl StopWords {
    pub fn of<'a>(&self, reply: &'a Reply) -> &'a str {
        match &reply.stop {
            Stop::TokenLimit => self.token_limit,
            Stop::ContentFilter => self.filtered,
            Stop::Scripted(word) if word == "stop" => self.finished,
            Stop::Scripted(word) if word == "tool_calls" => self.calls,
            Stop::Scripted(word) => word,
            _ if reply.message.calls().next().is_some() => self.calls,
            _ => self.finished,
        }
    }
}

/// Gives an id to each call that has none, since its result must name one.
pub fn fill_in_call_ids(parts: &mut [Part], exchange: usize) {
    let calls = parts.iter_mut().filter_map(|part| match part {
        Part::Call(call) => Some(call),
        _ => None,
    });
    for (call, n) in calls.zip(1..).filter(|(call, _)| call.id.is_empty()) {
        call.id = format!("call_{exchange}_{n}");
    }
}

/// For the APIs whose arguments are an object. Text that is none stays as it is.
pub fn parsed_args(call: &ToolCall) -> Value {
    let parsed = call.args.as_str().and_then(|text| serde_json::from_str(text).ok());
    parsed.filter(Value::is_object).unwrap_or_else(|| call.args.clone())
}

/// Endpoints refuse an earlier call whose arguments were broken.
pub fn args_to_send_back(call: &ToolCall) -> Value {
    Some(parsed_args(call)).filter(Value::is_object).unwrap_or(json!({}))
}

/// The media type and the base64 of a `data:` URL.
pub fn inline_data(url: &str) -> Option<(&str, &str)> {
    url.strip_prefix("data:")?.split_once(";base64,")
}

pub fn inline_image(media_type: &str, data: &str) -> Part {
    // Google's Python SDK writes the URL-safe alphabet, which only Gemini takes.
    let (standard, padding) =
        (data.replace('-', "+").replace('_', "/"), "=".repeat((4 - data.len() % 4) % 4));
    Part::Image(format!("data:{media_type};base64,{standard}{padding}"))
}

/// What an API calls a part or a tool: its type, or its first field.
pub fn kind_of(json: &Value) -> &str {
    let first_key = || json.as_object()?.keys().next().map(String::as_str);
    json["type"].as_str().or_else(first_key).unwrap_or("unknown")
}

/// Refuses the parts that exist only as another API's JSON.
pub fn require_typed(parts: &[Part], api: &'static str) -> Result<(), Untranslatable> {
    parts.iter().try_for_each(|part| match part {
        Part::Media(json) | Part::Bookkeeping(json) | Part::Unknown(json) => {
            Err(Untranslatable { what: format!("a part of the type `{}`", kind_of(json)), api })
        }
        Part::Reference(id) => {
            Err(Untranslatable { what: format!("a reference to the unknown item `{id}`"), api })
        }
        Part::Result(output) => require_typed(&output.content, api),
        _ => Ok(()),
    })
}

pub fn require_functions(tools: &[Tool], api: &'static str) -> Result<(), Untranslatable> {
    tools.iter().try_for_each(|tool| match &tool.kind {
        ToolKind::Function | ToolKind::LegacyFunction => Ok(()),
        ToolKind::FreeForm => {
            Err(Untranslatable { what: format!("the custom tool `{}`", tool.name), api })
        }
        ToolKind::Builtin { definition: json, .. } | ToolKind::Unknown(json) => {
            Err(Untranslatable { what: format!("a tool of the type `{}`", kind_of(json)), api })
        }
    })
}

/// For the APIs that take the system prompt apart: all of it that comes before the conversation, and how many
/// messages that was.
pub fn system_prompt(request: &Request) -> (Option<String>, usize) {
    let leading = request.messages.iter().take_while(|it| it.speaker == Speaker::System);
    let texts: Vec<_> = request
        .instructions
        .iter()
        .cloned()
        .chain(leading.clone().map(|it| it.text_in_paragraphs()))
        .collect();
    ((!texts.is_empty()).then(|| texts.join("\n\n")), leading.count())
}

/// For the APIs in which turns alternate: adds `parts` to the last turn, under `key`, if that has the same role.
pub fn push_turn(turns: &mut Vec<Value>, role: &str, key: &str, parts: Vec<Value>) {
    let last = turns.last_mut().filter(|last| last["role"] == role);
    match last.and_then(|last| last[key].as_array_mut()) {
        Some(earlier) => earlier.extend(parts),
        None if parts.is_empty() => {}
        None => turns.push(json!({"role": role, key: parts})),
    }
}

pub fn require_a_turn(turns: &[Value], api: &'static str) -> Result<(), Untranslatable> {
    if turns.is_empty() {
        return Err(Untranslatable {
            what: "a request with nothing but a system prompt".to_owned(),
            api,
        });
    }
    Ok(())
}

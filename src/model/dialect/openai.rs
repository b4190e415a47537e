//! What OpenAI's two APIs for a turn share, with each other and with its other paths.

use serde_json::{Value, json};

use super::{Untranslatable, text};
use crate::base::json::items;
use crate::base::text::plain;
use crate::conversation::{Message, Part, Speaker, Stop, Tool, ToolCall, ToolKind, Usage};

/// The gateway chooses the model. The others identify a session or a user, and no model reads them.
const NOT_FOR_THE_MODEL: [&str; 6] =
    ["model", "prompt_cache_key", "safety_identifier", "user", "metadata", "client_metadata"];
const ID_KEYS: [&str; 3] = ["id", "tool_call_id", "call_id"];

pub(super) fn speaker(role: &Value) -> Speaker {
    match text(role) {
        "system" | "developer" => Speaker::System,
        "user" => Speaker::User,
        "assistant" => Speaker::Assistant,
        "tool" | "function" => Speaker::Tool,
        _ => Speaker::Unknown,
    }
}

pub(super) fn role(speaker: Speaker) -> &'static str {
    match speaker {
        Speaker::System => "system",
        Speaker::Assistant => "assistant",
        Speaker::User | Speaker::Tool | Speaker::Unknown => "user",
    }
}

/// A message's content: text, or a list of parts.
pub(super) fn read_content(content: &Value) -> Vec<Part> {
    let read_part = |part: &Value| match part["text"].as_str().or(part["refusal"].as_str()) {
        Some(text) => Part::Text(text.to_owned()),
        None => match text(&part["type"]) {
            "computer_screenshot"
            | "output_audio"
            | "image_url"
            | "input_audio"
            | "file"
            | "input_image"
            | "input_file" => Part::Media(part.clone()),
            "thinking" => Part::Reasoning(content_text(&part["thinking"])),
            "reference" => Part::Bookkeeping(part.clone()),
            _ => Part::Unknown(part.clone()),
        },
    };
    match content {
        Value::Null => Vec::new(),
        Value::Array(parts) => parts.iter().map(read_part).collect(),
        other => vec![Part::Text(plain(other).into_owned())],
    }
}

pub(super) fn content_text(content: &Value) -> String {
    Message::new(Speaker::Unknown, read_content(content)).text()
}

/// Refuses the parts that exist only as another API's JSON.
pub(super) fn require_typed(parts: &[Part], api: &'static str) -> Result<(), Untranslatable> {
    parts.iter().try_for_each(|part| match part {
        Part::Media(json) | Part::Bookkeeping(json) | Part::Unknown(json) => {
            Err(Untranslatable { what: format!("a part of the type {}", json["type"]), api })
        }
        Part::Result(output) => require_typed(&output.content, api),
        _ => Ok(()),
    })
}

pub(super) fn stop(finish_reason: Option<&str>) -> Stop {
    match finish_reason {
        Some("length" | "max_output_tokens") => Stop::TokenLimit,
        Some("content_filter") => Stop::ContentFilter,
        _ => Stop::Finished,
    }
}

/// Chat nests a tool's definition and responses does not. Servers take either form in both.
pub(super) fn read_tool(entry: &Value) -> Tool {
    let definition = ["function", "custom"]
        .iter()
        .map(|key| &entry[key])
        .find(|it| it.is_object())
        .unwrap_or(entry);
    Tool {
        name: text(&definition["name"]).to_owned(),
        description: text(&definition["description"]).to_owned(),
        parameters: definition["parameters"].clone(),
        kind: match text(&entry["type"]) {
            "function" => ToolKind::Function,
            "custom" => ToolKind::FreeForm,
            _ => ToolKind::Unknown(entry.clone()),
        },
        namespace: None,
    }
}

/// A call of a tool that takes free text. Text that is a JSON object counts as that object.
pub(super) fn read_free_form_call(id: &Value, call: &Value) -> ToolCall {
    let object = serde_json::from_str(text(&call["input"])).ok().filter(Value::is_object);
    ToolCall {
        id: text(id).to_owned(),
        name: text(&call["name"]).to_owned(),
        args: object.unwrap_or_else(|| call["input"].clone()),
    }
}

pub(super) fn require_functions(tools: &[Tool], api: &'static str) -> Result<(), Untranslatable> {
    tools.iter().try_for_each(|tool| match &tool.kind {
        ToolKind::Function | ToolKind::LegacyFunction => Ok(()),
        ToolKind::FreeForm => {
            Err(Untranslatable { what: format!("the custom tool `{}`", tool.name), api })
        }
        ToolKind::Builtin { definition: json, .. } | ToolKind::Unknown(json) => {
            Err(Untranslatable { what: format!("a tool of the type {}", json["type"]), api })
        }
    })
}

pub(super) fn add_extra_fields(body: &mut Value, request: &crate::conversation::Request) {
    // Endpoints refuse these in a request that offers no tools.
    let applies = |key: &str| {
        !request.tools.is_empty() || !matches!(key, "tool_choice" | "parallel_tool_calls")
    };
    for (key, value) in request.extra.iter().filter(|(key, _)| applies(key)) {
        body[key] = value.clone();
    }
}

/// Arguments that are not JSON stay text. They are never repaired.
pub(super) fn read_call(id: &Value, name: &Value, arguments: &Value) -> ToolCall {
    let args = match arguments {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => serde_json::from_str(text)
            .ok()
            .filter(Value::is_object)
            .unwrap_or_else(|| arguments.clone()),
        other => other.clone(),
    };
    ToolCall { id: text(id).to_owned(), name: text(name).to_owned(), args }
}

pub fn usage_in(reply: &Value) -> Option<Usage> {
    let usage = &reply["usage"];
    let either = |chat: &str, responses: &str| usage.get(chat).or(usage.get(responses));
    let input_tokens = either("prompt_tokens", "input_tokens")?.as_u64()?;
    let stated_output = either("completion_tokens", "output_tokens").and_then(Value::as_u64);
    // Embeddings have only a total, and some providers count reasoning in the total alone.
    let rest_of_total =
        usage["total_tokens"].as_u64().and_then(|total| total.checked_sub(input_tokens));
    let output_tokens = stated_output.max(rest_of_total)?;
    let part = |details: Option<&Value>, key: &str, whole: u64| {
        details.and_then(|it| it[key].as_u64()).unwrap_or(0).min(whole)
    };
    let of_input =
        |key| part(either("prompt_tokens_details", "input_tokens_details"), key, input_tokens);
    let usage = Usage {
        input_tokens,
        output_tokens,
        cached_tokens: of_input("cached_tokens"),
        cache_write_tokens: of_input("cache_write_tokens"),
        audio_input_tokens: of_input("audio_tokens"),
        audio_output_tokens: part(
            either("completion_tokens_details", "output_tokens_details"),
            "audio_tokens",
            output_tokens,
        ),
    };
    // Proxies that cannot count send zeros.
    (usage != Usage::default()).then_some(usage)
}

pub(super) fn normalise(request: &mut Value, messages_key: &str) {
    let Some(fields) = request.as_object_mut() else { return };
    fields.retain(|key, _| !NOT_FOR_THE_MODEL.contains(&key.as_str()));
    // Agents often keep their tools in a hash map.
    if let Some(Value::Array(tools)) = fields.get_mut("tools") {
        tools.sort_by_cached_key(|tool| format!("{}{}", tool["function"]["name"], tool["name"]));
    }
    if let Some(messages) = fields.get_mut(messages_key) {
        number_ids(messages, &mut Vec::new());
    }
}

/// Agents make up ids where the endpoint gives none, so ids count only by their order.
fn number_ids(value: &mut Value, seen: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| number_ids(item, seen)),
        Value::Object(entries) => {
            for (key, value) in entries {
                match value {
                    Value::String(id) if ID_KEYS.contains(&key.as_str()) => {
                        let index =
                            seen.iter().position(|known| known == id).unwrap_or_else(|| {
                                seen.push(id.clone());
                                seen.len() - 1
                            });
                        *id = format!("«id {}»", index + 1);
                    }
                    _ if key == "tool_calls" => number_ids(value, seen),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

/// llama.cpp's measurements would change in every recording, and mean nothing in a replay.
pub fn remove_timings(reply: &mut Value) {
    reply.as_object_mut().map(|fields| fields.shift_remove("timings"));
}

/// The model that a request on any path names.
pub fn model_in(request: &Value) -> Option<&str> {
    request["model"].as_str()
}

pub fn write_error(status: u16, code: &str, message: &str) -> Value {
    let kind = if status < 500 { "invalid_request_error" } else { "server_error" };
    json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
}

/// The answer to a GET of `route`, if that asks which models there are.
pub fn write_models(route: &str, model: &str) -> Option<Value> {
    let model =
        json!({"id": model, "object": "model", "created": 0, "owned_by": "cargo-agent-test"});
    match route {
        "/models" => Some(json!({"object": "list", "data": [model]})),
        _ => route.starts_with("/models/").then_some(model),
    }
}

/// `None` if the reply is no list of models.
pub fn read_models(reply: &Value) -> Option<Vec<String>> {
    let models = items(reply.get("data")?).iter();
    Some(models.filter_map(|model| Some(model["id"].as_str()?.to_owned())).collect())
}

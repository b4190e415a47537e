//! What OpenAI's two APIs for a turn share, with each other and with its other paths.

use serde_json::{Value, json};

use super::fields::{set, take, text};
use crate::base::json::items;
use crate::base::text::plain;
use crate::conversation::{
    Extra, Message, OutputSchema, Parameters, Part, Speaker, Stop, Tool, ToolCall, ToolChoice,
    ToolKind, Usage,
};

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
            "image_url" | "input_image"
                if let Some(url) =
                    part["image_url"]["url"].as_str().or(part["image_url"].as_str()) =>
            {
                Part::Image(url.to_owned())
            }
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

pub(super) fn stop(finish_reason: Option<&str>) -> Stop {
    match finish_reason {
        Some("length" | "max_output_tokens") => Stop::TokenLimit,
        Some("content_filter") => Stop::ContentFilter,
        Some(reason @ ("cancelled" | "failed" | "incomplete")) => Stop::Abnormal(reason.to_owned()),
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

/// The names of the tools whose arguments the endpoint is to hold to their schema.
pub fn strict_tools(request: &Value) -> Vec<&str> {
    let tools = crate::base::json::items(&request["tools"])
        .iter()
        .map(|it| it.get("function").unwrap_or(it));
    tools.filter(|it| it["strict"] == true).map(|it| text(&it["name"])).collect()
}

pub fn lists_no_calls(message: &Value) -> bool {
    message["tool_calls"].as_array().is_some_and(Vec::is_empty)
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
    let of_output = |key| {
        part(either("completion_tokens_details", "output_tokens_details"), key, output_tokens)
    };
    let ran =
        |kind: &str| items(&reply["output"]).iter().filter(|it| it["type"] == kind).count() as u64;
    let usage = Usage {
        cached_tokens: of_input("cached_tokens"),
        cache_write_tokens: of_input("cache_write_tokens"),
        audio_input_tokens: of_input("audio_tokens"),
        audio_output_tokens: of_output("audio_tokens"),
        image_input_tokens: of_input("image_tokens"),
        image_output_tokens: of_output("image_tokens"),
        web_searches: ran("web_search_call"),
        file_searches: ran("file_search_call"),
        other_billed_calls: ran("code_interpreter_call") + ran("image_generation_call"),
        ..Usage::new(input_tokens, output_tokens)
    };
    // Proxies that cannot count send zeros.
    (usage != Usage::default()).then_some(usage)
}

/// llama.cpp's measurements would change in every recording, and mean nothing in a replay.
pub fn remove_timings(reply: &mut Value) {
    reply.as_object_mut().map(|fields| fields.shift_remove("timings"));
}

/// The model that a request on any path names.
pub fn model_in(request: &Value) -> Option<&str> {
    request["model"].as_str()
}

/// Takes those that both APIs name alike.
pub(super) fn take_parameters(extra: &mut Extra) -> Parameters {
    let choice = |choice: &Value| match text(choice) {
        "auto" => Some(ToolChoice::Auto),
        "none" => Some(ToolChoice::NoTool),
        "required" => Some(ToolChoice::AnyTool),
        _ => choice["function"]["name"]
            .as_str()
            .or(choice["name"].as_str())
            .map(|name| ToolChoice::Named(name.to_owned())),
    };
    Parameters {
        temperature: take(extra, "temperature", Value::as_f64),
        top_p: take(extra, "top_p", Value::as_f64),
        tool_choice: take(extra, "tool_choice", choice),
        parallel_calls: take(extra, "parallel_tool_calls", Value::as_bool),
        ..Parameters::default()
    }
}

/// `named` writes the choice of one tool. The tools must be in `body` already.
pub(super) fn write_parameters(
    body: &mut Value,
    parameters: &Parameters,
    named: impl Fn(&str) -> Value,
) {
    set(body, "temperature", parameters.temperature);
    set(body, "top_p", parameters.top_p);
    if body.get("tools").is_some() {
        let choice = parameters.tool_choice.as_ref().map(|choice| match choice {
            ToolChoice::Auto => "auto".into(),
            ToolChoice::NoTool => "none".into(),
            ToolChoice::AnyTool => "required".into(),
            ToolChoice::Named(name) => named(name),
        });
        set(body, "tool_choice", choice);
        set(body, "parallel_tool_calls", parameters.parallel_calls);
    }
}

/// The inner `None` is plain text. Chat nests the schema's fields and responses does not.
pub(super) fn read_format(format: &Value) -> Option<Option<OutputSchema>> {
    let fields = format.get("json_schema").unwrap_or(format);
    let schema = OutputSchema {
        name: text(&fields["name"]).to_owned(),
        schema: fields["schema"].clone(),
        is_strict: fields["strict"] == true,
    };
    match text(&format["type"]) {
        "text" => Some(None),
        "json_object" | "json_schema" => Some(Some(schema)),
        _ => None,
    }
}

/// The fields of a format that has a schema.
pub(super) fn write_schema(output: &OutputSchema) -> Option<Value> {
    let name = if output.name.is_empty() { "answer" } else { &output.name };
    (!output.schema.is_null())
        .then(|| json!({"name": name, "strict": output.is_strict, "schema": output.schema}))
}

/// The id of the conversation that `reply` opens, if it opens one.
pub fn new_conversation(reply: &Value) -> Option<&str> {
    reply["id"].as_str().filter(|_| reply["object"] == "conversation")
}

//! The parts of a turn.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{NAME, field, one_or_many};
use crate::base::json::items;
use crate::base::text::plain;
use crate::conversation::{Message, Part, Speaker, ToolCall, ToolOutput};
use crate::model::dialect::fields::{extra_fields, set, text};
use crate::model::dialect::{Untranslatable, parts};

/// Google's documented stand-in, for a call that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";
const ABOUT_A_PART: [&str; 3] = ["thought", "thoughtSignature", "thought_signature"];

pub fn read_all(turn: &Value) -> Vec<Part> {
    match turn.as_str() {
        Some(text) => vec![Part::Text(text.to_owned())],
        None => one_or_many(&turn["parts"]).iter().filter_map(read).collect(),
    }
}

/// `None` for a part that holds only a signature.
fn read(part: &Value) -> Option<Part> {
    let mut fields = extra_fields(part, &ABOUT_A_PART);
    fields.retain(|_, value| !value.is_null());
    let given = |name| Some(field(part, name)).filter(|it| it.is_object());
    Some(if let Some(call) = given("functionCall") {
        let args = call.get("args").filter(|it| !it.is_null()).cloned().unwrap_or(json!({}));
        Part::Call(ToolCall {
            id: text(&call["id"]).to_owned(),
            name: text(&call["name"]).to_owned(),
            args,
        })
    } else if let Some(result) = given("functionResponse") {
        Part::Result(read_result(result))
    } else if let Some(text) = part["text"].as_str() {
        if part["thought"] == true {
            Part::Reasoning(text.to_owned())
        } else {
            Part::Text(text.to_owned())
        }
    } else if let Some(inline) = given("inlineData").filter(|it| is_image(it)) {
        parts::inline_image(text(field(inline, "mimeType")), text(&inline["data"]))
    } else if given("inlineData").or(given("fileData")).is_some() {
        Part::Media(fields.into())
    } else if let Some(code) = given("executableCode") {
        provider_call("codeExecution", code.clone())
    } else if let Some(result) = given("codeExecutionResult") {
        provider_result("codeExecution", &result["output"])
    } else if fields.is_empty() {
        return None;
    } else {
        Part::Unknown(fields.into())
    })
}

fn is_image(data: &Value) -> bool {
    text(field(data, "mimeType")).starts_with("image/")
}

/// A result is an object. By custom, text stands alone in it under one of a few names.
fn read_result(result: &Value) -> ToolOutput {
    let response = &result["response"];
    let only = response.as_object().filter(|it| it.len() == 1).and_then(|it| it.iter().next());
    let wrapped =
        only.filter(|(key, _)| ["output", "result", "content", "error"].contains(&key.as_str()));
    let said = Part::Text(plain(wrapped.map_or(response, |(_, value)| value)).into_owned());
    ToolOutput {
        call_id: text(&result["id"]).to_owned(),
        tool: Some(text(&result["name"]).to_owned()),
        content: [said].into_iter().chain(read_all(result)).collect(),
        is_error: !response["error"].is_null(),
    }
}

fn provider_call(name: &str, args: Value) -> Part {
    Part::Call(ToolCall { id: String::new(), name: name.to_owned(), args })
}

fn provider_result(name: &str, output: &Value) -> Part {
    Part::Result(ToolOutput {
        tool: Some(name.to_owned()),
        ..ToolOutput::new("", vec![Part::Text(plain(output).into_owned())])
    })
}

/// A tool that the provider ran leaves no part, only a note beside the content.
pub fn of_hosted_tools(candidate: &Value) -> Vec<Part> {
    let (grounding, pages) =
        (&candidate["groundingMetadata"], &candidate["urlContextMetadata"]["urlMetadata"]);
    let (queries, chunks) = (&grounding["webSearchQueries"], &grounding["groundingChunks"]);
    let has_chunk = |kind: &str| items(chunks).iter().any(|it| it.get(kind).is_some());
    let urls: Vec<_> = items(pages).iter().map(|it| &it["retrievedUrl"]).collect();
    let runs = [
        ("googleSearch", !items(queries).is_empty(), json!({ "queries": queries }), chunks),
        ("urlContext", !urls.is_empty(), json!({ "urls": urls }), pages),
        ("fileSearch", has_chunk("retrievedContext"), json!({}), chunks),
        ("googleMaps", has_chunk("maps"), json!({}), chunks),
    ];
    let made = runs.into_iter().filter(|(_, has_run, ..)| *has_run);
    made.flat_map(|(name, _, args, output)| {
        [provider_call(name, args), provider_result(name, output)]
    })
    .collect()
}

pub fn write_turns(messages: &[Message]) -> Result<Vec<Value>, Untranslatable> {
    // By a call's id: its tool, which its result must name, and whether the endpoint knows that id.
    let (mut turns, mut calls) = (Vec::new(), HashMap::new());
    for message in messages {
        let mut written = match message.native_to(NAME) {
            Some(parts) => parts.to_vec(),
            None => {
                parts::require_typed(&message.parts, NAME)?;
                message
                    .parts
                    .iter()
                    .filter_map(|part| write(part, &calls).transpose())
                    .collect::<Result<_, _>>()?
            }
        };
        for call in message.calls() {
            let is_sent = written.iter().any(|part| part["functionCall"]["id"] == call.id.as_str());
            calls.insert(call.id.as_str(), (call.name.as_str(), is_sent));
        }
        let first_call = written.iter_mut().find(|part| part.get("functionCall").is_some());
        if let Some(part) = first_call.filter(|_| message.native_to(NAME).is_none()) {
            part["thoughtSignature"] = NO_SIGNATURE.into();
        }
        let role = if message.speaker == Speaker::Assistant { "model" } else { "user" };
        parts::push_turn(&mut turns, role, "parts", written);
    }
    Ok(turns)
}

fn write(
    part: &Part,
    calls: &HashMap<&str, (&str, bool)>,
) -> Result<Option<Value>, Untranslatable> {
    Ok(Some(match part {
        Part::Text(text) if !text.is_empty() => json!({ "text": text }),
        Part::Image(url) => {
            let by_url = || Untranslatable {
                what: "an image that is given by its URL".to_owned(),
                api: NAME,
            };
            let (media_type, data) = parts::inline_data(url).ok_or_else(by_url)?;
            json!({"inlineData": {"mimeType": media_type, "data": data}})
        }
        Part::Call(call) => write_call(call, parts::args_to_send_back(call)),
        Part::Result(output) => {
            let (name, has_id) = calls
                .get(output.call_id.as_str())
                .copied()
                .unwrap_or((output.tool.as_deref().unwrap_or_default(), false));
            let key = if output.is_error { "error" } else { "output" };
            let mut result = json!({"name": name, "response": {key: output.text()}});
            set(&mut result, "id", has_id.then_some(output.call_id.as_str()));
            let images = output.content.iter().filter(|it| matches!(it, Part::Image(_)));
            let images: Vec<_> =
                images.filter_map(|it| write(it, calls).transpose()).collect::<Result<_, _>>()?;
            set(&mut result, "parts", Some(images).filter(|it| !it.is_empty()));
            json!({ "functionResponse": result })
        }
        _ => return Ok(None),
    }))
}

fn write_call(call: &ToolCall, args: Value) -> Value {
    json!({"functionCall": {"id": call.id, "name": call.name, "args": args}})
}

pub fn write_for_reply(message: &Message) -> Vec<Value> {
    let thought = Some(message.reasoning()).filter(|it| !it.is_empty());
    let text = Some(message.text()).filter(|it| !it.is_empty() || message.calls().next().is_none());
    (thought.map(|it| json!({"text": it, "thought": true})).into_iter())
        .chain(text.map(|it| json!({ "text": it })))
        .chain(message.calls().map(|call| write_call(call, parts::parsed_args(call))))
        .collect()
}

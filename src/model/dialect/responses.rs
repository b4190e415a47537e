//! `/responses`, plain and streamed.

use axum::body::Bytes;
use serde_json::{Value, json};

use super::{content_text, pieces, requested_call, text};
use crate::base::json::items;
use crate::base::text::plain;
use crate::evidence::ModelReply;

pub fn read(reply: &Value) -> Option<ModelReply> {
    let reason = reply["incomplete_details"]["reason"].as_str().or(reply["status"].as_str());
    let mut said = ModelReply { finish_reason: reason.map(str::to_owned), ..ModelReply::default() };
    for item in reply["output"].as_array()? {
        match text(&item["type"]) {
            "message" => said.text += &content_text(&item["content"]),
            "reasoning" => {
                said.reasoning +=
                    &(content_text(&item["summary"]) + &content_text(&item["content"]))
            }
            "function_call" => said.tool_calls.push(requested_call(
                &item["call_id"],
                &item["name"],
                &item["arguments"],
            )),
            _ => {}
        }
    }
    Some(said)
}

pub fn write(said: &ModelReply, request: &Value, model: &str, exchange: usize) -> Value {
    let mut output = Vec::new();
    if !said.text.is_empty() || said.tool_calls.is_empty() {
        output.push(json!({
            "type": "message", "id": format!("msg_{exchange}"), "status": "completed", "role": "assistant",
            "content": [{"type": "output_text", "text": said.text, "annotations": [], "logprobs": []}],
        }));
    }
    output.extend(said.tool_calls.iter().zip(1..).map(|(call, n)| {
        json!({
            "type": "function_call", "id": format!("fc_{exchange}_{n}"), "status": "completed",
            "call_id": call.id, "name": call.name, "arguments": plain(&call.args),
        })
    }));
    let usage = said.usage.map(|usage| {
        json!({
            "input_tokens": usage.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input_tokens + usage.output_tokens,
        })
    });
    json!({
        "id": format!("resp_{exchange}"), "object": "response", "created_at": 0, "status": "completed",
        "error": null, "incomplete_details": null, "instructions": request["instructions"], "model": model,
        "output": output, "parallel_tool_calls": true, "tool_choice": "auto", "tools": [], "usage": usage,
    })
}

#[derive(Default)]
pub struct Assembler {
    items: Vec<Value>,
    response: Option<Value>,
}

impl Assembler {
    /// Returns whether the event ends the response.
    pub fn take(&mut self, mut event: Value) -> bool {
        match text(&event["type"]) {
            "response.output_item.done" => self.items.push(event["item"].take()),
            "response.completed" | "response.incomplete" | "response.done" => {
                self.response = Some(event["response"].take()).filter(Value::is_object);
                return true;
            }
            _ => {}
        }
        false
    }

    pub fn reply(&self) -> Option<Value> {
        let mut response = self.response.clone()?;
        // Some servers do not repeat the items at the end.
        if items(&response["output"]).is_empty() {
            response["output"] = self.items.clone().into();
        }
        Some(response)
    }
}

fn with(base: &Value, changes: Value) -> Value {
    let mut fields = base.as_object().cloned().unwrap_or_default();
    fields.extend(changes.as_object().cloned().unwrap_or_default());
    fields.into()
}

/// Also says how many events come before the last.
pub fn stream(reply: &Value) -> (Vec<Bytes>, usize) {
    let unfinished = json!({"response": with(reply, json!({"status": "in_progress", "output": [], "usage": null}))});
    let mut events = vec![("created", unfinished.clone()), ("in_progress", unfinished)];
    for (index, item) in items(&reply["output"]).iter().enumerate() {
        let of_item = json!({"item_id": item["id"], "output_index": index});
        let added = |empty| {
            ("output_item.added", json!({"output_index": index, "item": with(item, empty)}))
        };
        match text(&item["type"]) {
            "message" => {
                events.push(added(json!({"status": "in_progress", "content": []})));
                for (index, part) in items(&item["content"]).iter().enumerate() {
                    events.extend(part_events(
                        part,
                        &with(&of_item, json!({"content_index": index})),
                    ));
                }
            }
            "function_call" => {
                events.push(added(json!({"status": "in_progress", "arguments": ""})));
                let deltas = pieces(text(&item["arguments"])).into_iter();
                events.extend(deltas.map(|piece| {
                    ("function_call_arguments.delta", with(&of_item, json!({"delta": piece})))
                }));
                let whole = json!({"name": item["name"], "arguments": item["arguments"]});
                events.push(("function_call_arguments.done", with(&of_item, whole)));
            }
            _ => events.push(added(json!({}))),
        }
        events.push(("output_item.done", json!({"output_index": index, "item": item})));
    }
    let before_the_end = events.len();
    events.push((
        if reply["status"] == "incomplete" { "incomplete" } else { "completed" },
        json!({"response": reply}),
    ));
    let encode = |(number, (name, fields)): (usize, (&str, Value))| {
        let event =
            with(&json!({"type": format!("response.{name}"), "sequence_number": number}), fields);
        Bytes::from(format!("event: response.{name}\ndata: {event}\n\n"))
    };
    (events.into_iter().enumerate().map(encode).collect(), before_the_end)
}

fn part_events(part: &Value, of_part: &Value) -> Vec<(&'static str, Value)> {
    let event = |name, fields| (name, with(of_part, fields));
    let mut events = Vec::new();
    if part["type"] == "output_text" {
        events.push(event("content_part.added", json!({"part": with(part, json!({"text": ""}))})));
        let deltas = pieces(text(&part["text"])).into_iter();
        events.extend(
            deltas.map(|piece| event("output_text.delta", json!({"delta": piece, "logprobs": []}))),
        );
        events.push(event("output_text.done", json!({"text": part["text"], "logprobs": []})));
    } else {
        events.push(event("content_part.added", json!({"part": part})));
    }
    events.push(event("content_part.done", json!({"part": part})));
    events
}

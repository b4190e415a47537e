//! Streamed responses of `/responses`.

use serde_json::{Value, json};

use crate::base::json::items;
use crate::model::dialect::fields::{text, with};
use crate::model::dialect::stream::{StreamReader, WrittenStream, pieces};

#[derive(Default)]
pub struct Reader {
    items: Vec<Value>,
    response: Option<Value>,
}

impl StreamReader for Reader {
    fn take(&mut self, mut event: Value) -> bool {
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

    fn has_turn_ended(&self) -> bool {
        self.response.is_some()
    }

    fn reply(&self) -> Option<Value> {
        let mut response = self.response.clone()?;
        // Some servers do not repeat the items at the end.
        if items(&response["output"]).len() < self.items.len() {
            response["output"] = self.items.clone().into();
        }
        Some(response)
    }
}

pub fn write(reply: &Value) -> WrittenStream {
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
            "reasoning" => {
                events.push(added(json!({"summary": []})));
                for (index, part) in items(&item["summary"]).iter().enumerate() {
                    events.extend(summary_events(
                        part,
                        &with(&of_item, json!({"summary_index": index})),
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
            "custom_tool_call" => {
                events.push(added(json!({"status": "in_progress", "input": ""})));
                let deltas = pieces(text(&item["input"])).into_iter();
                events.extend(deltas.map(|piece| {
                    ("custom_tool_call_input.delta", with(&of_item, json!({"delta": piece})))
                }));
                events.push((
                    "custom_tool_call_input.done",
                    with(&of_item, json!({"input": item["input"]})),
                ));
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
    let typed = |(name, fields): (&str, Value)| {
        with(&json!({"type": format!("response.{name}"), "sequence_number": 0}), fields)
    };
    WrittenStream { events: events.into_iter().map(typed).collect(), before_the_end }
}

fn summary_events(part: &Value, of_part: &Value) -> Vec<(&'static str, Value)> {
    let event = |name, fields| (name, with(of_part, fields));
    let mut events = vec![event(
        "reasoning_summary_part.added",
        json!({"part": with(part, json!({"text": ""}))}),
    )];
    let deltas = pieces(text(&part["text"])).into_iter();
    events
        .extend(deltas.map(|piece| event("reasoning_summary_text.delta", json!({"delta": piece}))));
    events.push(event("reasoning_summary_text.done", json!({"text": part["text"]})));
    events.push(event("reasoning_summary_part.done", json!({"part": part})));
    events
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

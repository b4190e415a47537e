//! Streamed responses of `/v1/messages`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::base::json::items;
use crate::base::text::plain;
use crate::model::dialect::fields::{extra_fields, set, text, with};
use crate::model::dialect::stream::{StreamReader, WrittenStream, pieces};

/// The fields of a message that are known only at its end.
const ENDING: [&str; 4] = ["stop_reason", "stop_sequence", "stop_details", "container"];

/// Marks the end of a block that was cut off.
const INCOMPLETE: &str = "incomplete";

#[derive(Default)]
pub struct Reader {
    message: Option<Value>,
    /// By their index, each with the JSON of its input so far.
    blocks: BTreeMap<u64, (Value, String)>,
    has_stopped: bool,
}

impl StreamReader for Reader {
    fn take(&mut self, mut event: Value) -> bool {
        let index = event["index"].as_u64().unwrap_or(0);
        match text(&event["type"]) {
            "message_start" => {
                self.message = Some(event["message"].take()).filter(Value::is_object)
            }
            "content_block_start" if event["content_block"].is_object() => {
                self.blocks.insert(index, (event["content_block"].take(), String::new()));
            }
            "content_block_delta" => {
                let (block, input) =
                    self.blocks.entry(index).or_insert((json!({"type": "text"}), String::new()));
                add_delta(block, input, &event["delta"]);
            }
            "content_block_stop" if event[INCOMPLETE] == true => {
                if let Some((block, _)) = self.blocks.get_mut(&index) {
                    block[INCOMPLETE] = true.into();
                }
            }
            "message_delta" => {
                let message = self.message.get_or_insert(json!({}));
                *message = with(message, event["delta"].take());
                // The counts are running totals.
                let mut counts = extra_fields(&event["usage"], &[]);
                counts.retain(|_, count| !count.is_null());
                message["usage"] = with(&message["usage"], counts.into());
            }
            "message_stop" => self.has_stopped = true,
            _ => {}
        }
        self.has_stopped
    }

    fn has_turn_ended(&self) -> bool {
        self.message.as_ref().is_some_and(|message| message["stop_reason"].is_string())
    }

    fn reply(&self) -> Option<Value> {
        let whole = |(block, input): &(Value, String)| match input.trim() {
            "" => block.clone(),
            // Input that was cut off stays text.
            _ => with(
                block,
                json!({"input": serde_json::from_str(input).unwrap_or_else(|_| json!(input))}),
            ),
        };
        let message = self.message.as_ref()?;
        let content =
            items(&message["content"]).iter().cloned().chain(self.blocks.values().map(whole));
        Some(with(message, json!({"content": content.collect::<Value>()})))
    }
}

fn add_delta(block: &mut Value, input: &mut String, delta: &Value) {
    for (key, more) in delta.as_object().into_iter().flatten().filter(|(key, _)| *key != "type") {
        match (key.as_str(), block.get_mut(key)) {
            ("partial_json", _) => input.push_str(text(more)),
            ("citation", _) => {
                block["citations"] =
                    items(&block["citations"]).iter().chain([more]).cloned().collect()
            }
            (_, Some(Value::String(so_far))) => so_far.push_str(text(more)),
            _ => block[key] = more.clone(),
        }
    }
}

pub fn write(reply: &Value) -> WrittenStream {
    let usage = with(&reply["usage"], json!({"output_tokens": 0}));
    let opening = with(
        reply,
        json!({"content": [], "stop_reason": null, "stop_sequence": null, "usage": usage}),
    );
    let mut events = vec![json!({"type": "message_start", "message": opening})];
    for (index, block) in items(&reply["content"]).iter().enumerate() {
        let (empty, deltas) = cut(block);
        let opened = with(&extra_fields(block, &[INCOMPLETE]).into(), empty);
        events
            .push(json!({"type": "content_block_start", "index": index, "content_block": opened}));
        events.extend(
            deltas.into_iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        let mut stop = json!({"type": "content_block_stop", "index": index});
        set(&mut stop, INCOMPLETE, block.get(INCOMPLETE).cloned());
        events.push(stop);
    }
    let ending: Value =
        ENDING.iter().filter_map(|key| Some((*key, reply.get(key)?.clone()))).collect();
    let before_the_end = events.len();
    events.extend([
        json!({"type": "message_delta", "delta": ending, "usage": reply["usage"]}),
        json!({"type": "message_stop"}),
    ]);
    WrittenStream { events, before_the_end }
}

/// The fields that a block starts without, and the deltas that fill them.
fn cut(block: &Value) -> (Value, Vec<Value>) {
    let deltas = |kind: &str, key: &str, whole: &str| -> Vec<Value> {
        pieces(whole).into_iter().map(|piece| json!({"type": kind, key: piece})).collect()
    };
    match text(&block["type"]) {
        "text" => (json!({"text": ""}), deltas("text_delta", "text", text(&block["text"]))),
        "thinking" => {
            let mut deltas = deltas("thinking_delta", "thinking", text(&block["thinking"]));
            deltas.push(json!({"type": "signature_delta", "signature": text(&block["signature"])}));
            (json!({"thinking": "", "signature": ""}), deltas)
        }
        kind if kind.ends_with("tool_use") => (
            json!({"input": {}}),
            deltas("input_json_delta", "partial_json", &plain(&block["input"])),
        ),
        _ => (json!({}), Vec::new()),
    }
}

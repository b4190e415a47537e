//! Streamed responses of `:streamGenerateContent`. Each event is a whole response that has the new parts, and no
//! event marks the end.

use serde_json::{Value, json};

use crate::base::json::items;
use crate::conversation::Extra;
use crate::model::dialect::fields::{extra_fields, text, with};
use crate::model::dialect::stream::{StreamReader, WrittenStream, pieces};

#[derive(Default)]
pub struct Reader {
    /// The usage and the like. The last value of each wins, here and in `candidate`.
    envelope: Extra,
    candidate: Option<Extra>,
    parts: Vec<Value>,
    /// The parts of the candidates after the first, which are not assembled.
    further_parts: Vec<Value>,
}

/// Text with no signature or other field that would have to stay with it.
fn is_plain_text(part: &Value) -> bool {
    part["text"].is_string() && extra_fields(part, &["text", "thought"]).is_empty()
}

impl StreamReader for Reader {
    fn take(&mut self, event: Value) -> bool {
        self.envelope.extend(extra_fields(&event, &["candidates"]));
        for candidate in items(&event["candidates"]) {
            let parts = items(&candidate["content"]["parts"]);
            if candidate["index"].as_u64().unwrap_or(0) > 0 {
                self.further_parts.extend_from_slice(parts);
                continue;
            }
            let fields = extra_fields(candidate, &["content"])
                .into_iter()
                .filter(|(_, value)| !value.is_null());
            self.candidate.get_or_insert_default().extend(fields);
            for part in parts {
                let goes_on = |last: &&mut Value| {
                    is_plain_text(last) && is_plain_text(part) && last["thought"] == part["thought"]
                };
                match self.parts.last_mut().filter(goes_on).map(|last| &mut last["text"]) {
                    Some(Value::String(so_far)) => so_far.push_str(text(&part["text"])),
                    _ => self.parts.push(part.clone()),
                }
            }
        }
        false
    }

    fn has_turn_ended(&self) -> bool {
        let is_blocked =
            self.envelope.get("promptFeedback").is_some_and(|it| it.get("blockReason").is_some());
        is_blocked || self.candidate.as_ref().is_some_and(|it| it.contains_key("finishReason"))
    }

    fn reply(&self) -> Option<Value> {
        let mut reply = Value::Object(self.envelope.clone());
        if let Some(candidate) = &self.candidate {
            let first = with(
                &json!({"content": {"role": "model", "parts": self.parts}}),
                candidate.clone().into(),
            );
            let mut candidates = vec![first];
            if !self.further_parts.is_empty() {
                candidates.push(json!({"index": 1, "content": {"parts": self.further_parts}}));
            }
            reply["candidates"] = candidates.into();
        }
        Some(reply)
    }
}

/// Text that comes before any other part is sent in pieces, and the rest with the reason for stopping.
pub fn write(reply: &Value) -> WrittenStream {
    let candidate = &reply["candidates"][0];
    if !candidate["content"]["parts"].is_array() {
        return WrittenStream { events: vec![reply.clone()], before_the_end: 0 };
    }
    let parts = items(&candidate["content"]["parts"]);
    let (texts, rest) = parts.split_at(parts.iter().take_while(|part| is_plain_text(part)).count());
    let envelope: Value = extra_fields(reply, &["candidates", "usageMetadata"]).into();
    let chunk = |part: Value| {
        with(
            &envelope,
            json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0}]}),
        )
    };
    let cut = |part: &Value| {
        pieces(text(&part["text"]))
            .into_iter()
            .map(|piece| with(part, json!({ "text": piece })))
            .collect::<Vec<_>>()
    };
    let mut events: Vec<_> = texts.iter().flat_map(cut).map(chunk).collect();
    let (before_the_end, mut last) = (events.len(), reply.clone());
    last["candidates"][0]["content"] = json!({"role": "model", "parts": if rest.is_empty() { json!([{"text": ""}]) } else { json!(rest) }});
    events.push(last);
    WrittenStream { events, before_the_end }
}

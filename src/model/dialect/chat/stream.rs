//! Streamed responses of `/chat/completions`.

use serde_json::{Map, Value, json};

use super::REASONING_KEYS;
use crate::base::json::items;
use crate::base::text::plain;
use crate::model::dialect::fields::text;
use crate::model::dialect::stream::{StreamReader, WrittenStream, pieces};

/// Calls that come in pieces, like a function's, but under a key of their own.
const JOINED_OBJECTS: [&str; 2] = ["function_call", "custom"];

type Object = Map<String, Value>;

#[derive(Default)]
pub struct Reader {
    /// `id`, `model`, `usage` and the like. The last value of each wins.
    envelope: Object,
    message: Option<Object>,
    calls: Vec<PartialCall>,
    finish_reason: Option<String>,
    /// The calls of the choices after the first, which are not assembled.
    further_calls: Vec<Value>,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    extra: Object,
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
}

fn as_part(text: &str) -> Option<Value> {
    (!text.is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn merge(fields: &mut Object, key: &str, delta: &Value) {
    match (fields.get_mut(key), delta) {
        (Some(Value::String(text)), Value::String(more)) => text.push_str(more),
        (Some(Value::Array(items)), Value::Array(more)) => items.extend_from_slice(more),
        // Mistral sends content as parts while the model thinks, and as text afterwards.
        (Some(Value::Array(parts)), Value::String(more)) if key == "content" => {
            parts.extend(as_part(more))
        }
        (Some(Value::String(text)), Value::Array(more)) if key == "content" => {
            let parts = as_part(text).into_iter().chain(more.iter().cloned()).collect();
            fields.insert(key.to_owned(), parts);
        }
        (Some(Value::Object(fields)), Value::Object(_)) if JOINED_OBJECTS.contains(&key) => {
            for (key, more) in entries(delta) {
                merge(fields, key, more);
            }
        }
        _ => drop(fields.insert(key.to_owned(), delta.clone())),
    }
}

impl Reader {
    fn take_chunk(&mut self, chunk: &Value) {
        for (key, value) in entries(chunk).filter(|(key, value)| *key != "choices" && **value != "")
        {
            self.envelope.insert(key.clone(), value.clone());
        }
        let is_first = |choice: &&Value| choice["index"].as_u64().unwrap_or(0) == 0;
        for further in items(&chunk["choices"]).iter().filter(|it| !is_first(it)) {
            self.further_calls.extend_from_slice(items(&further["delta"]["tool_calls"]));
        }
        let Some(choice) = items(&chunk["choices"]).iter().find(is_first) else { return };
        let message = self.message.get_or_insert_default();
        for (key, delta) in entries(&choice["delta"])
            .filter(|(key, _)| !matches!(key.as_str(), "role" | "tool_calls"))
        {
            merge(message, key, delta);
        }
        for delta in items(&choice["delta"]["tool_calls"]) {
            self.take_call(delta);
        }
        if let Some(reason) = choice["finish_reason"].as_str().filter(|it| !it.is_empty()) {
            self.finish_reason = Some(reason.to_owned());
        }
    }

    fn take_call(&mut self, delta: &Value) {
        let (id, index, name) =
            (text(&delta["id"]), delta["index"].as_u64(), text(&delta["function"]["name"]));
        let last = self.calls.len().checked_sub(1);
        let continued = match index {
            _ if !id.is_empty() => self.calls.iter().rposition(|call| call.id == id),
            Some(_) => self
                .calls
                .iter()
                .rposition(|call| call.index == index)
                .or(last.filter(|_| name.is_empty())),
            None => last,
        };
        // With no id or index to go by, a name and arguments after whole arguments start a call.
        let arguments = &delta["function"]["arguments"];
        let starts_over = |call: &PartialCall| {
            !name.is_empty()
                && (name != call.name || !arguments.is_null() && *arguments != "")
                && serde_json::from_str::<Value>(&call.arguments).is_ok()
        };
        let position = continued.filter(|&at| !starts_over(&self.calls[at])).unwrap_or_else(|| {
            self.calls.push(PartialCall { index, id: id.to_owned(), ..Default::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[position];
        if call.name != name {
            call.name.push_str(name);
        }
        if !arguments.is_null() {
            call.arguments.push_str(&plain(arguments));
        }
        for (key, value) in entries(delta)
            .filter(|(key, _)| !matches!(key.as_str(), "index" | "id" | "type" | "function"))
        {
            merge(&mut call.extra, key, value);
        }
    }
}

impl StreamReader for Reader {
    fn take(&mut self, chunk: Value) -> bool {
        self.take_chunk(&chunk);
        false
    }

    fn has_turn_ended(&self) -> bool {
        self.finish_reason.is_some()
    }

    fn reply(&self) -> Option<Value> {
        let mut message = json!({"role": "assistant", "content": null});
        for (key, value) in self.message.as_ref()? {
            message[key] = value.clone();
        }
        let whole_call = |call: &PartialCall| {
            let mut whole = json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}});
            if call.extra.contains_key("custom") {
                whole = json!({"id": call.id, "type": "custom"});
            }
            for (key, value) in &call.extra {
                whole[key] = value.clone();
            }
            whole
        };
        if !self.calls.is_empty() {
            message["tool_calls"] = self.calls.iter().map(whole_call).collect();
        }
        let mut reply = Value::Object(self.envelope.clone());
        reply["object"] = "chat.completion".into();
        let first = json!({"index": 0, "message": message, "finish_reason": self.finish_reason});
        let mut choices = vec![first];
        if !self.further_calls.is_empty() {
            choices.push(json!({"index": 1, "message": {"tool_calls": self.further_calls}}));
        }
        reply["choices"] = choices.into();
        Some(reply)
    }
}

pub fn write(reply: &Value, include_usage: bool) -> WrittenStream {
    let choice = &reply["choices"][0];
    let message = &choice["message"];
    let mut opening = json!({"role": "assistant"});
    let is_reasoning = |key: &str| REASONING_KEYS.contains(&key) && message[key].is_string();
    for (key, value) in
        entries(message).filter(|(key, _)| *key != "tool_calls" && !is_reasoning(key))
    {
        opening[key] =
            if key == "content" && value.is_string() { "".into() } else { value.clone() };
    }
    let mut deltas = vec![opening];
    for key in REASONING_KEYS.into_iter().filter(|key| is_reasoning(key)) {
        // An empty one is sent too, since agents send back the fields that they were given.
        let pieces = Some(pieces(text(&message[key])))
            .filter(|it| !it.is_empty())
            .unwrap_or(vec![String::new()]);
        deltas.extend(pieces.into_iter().map(|piece| json!({ key: piece })));
    }
    deltas.extend(
        pieces(text(&message["content"])).into_iter().map(|piece| json!({"content": piece})),
    );
    for (index, call) in
        items(&message["tool_calls"]).iter().filter(|call| call.is_object()).enumerate()
    {
        let mut opening = call.clone();
        opening["index"] = index.into();
        if call["custom"].is_object() {
            deltas.push(json!({"tool_calls": [opening]}));
            continue;
        }
        opening["function"] = json!({"name": call["function"]["name"], "arguments": ""});
        deltas.push(json!({"tool_calls": [opening]}));
        let arguments = pieces(&plain(&call["function"]["arguments"]));
        deltas.extend(arguments.into_iter().map(
            |piece| json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}),
        ));
    }
    let chunk = |choices: Value| {
        let (id, created, model) = (&reply["id"], &reply["created"], &reply["model"]);
        json!({"id": id, "object": "chat.completion.chunk", "created": created, "model": model, "choices": choices})
    };
    let with = |delta: Value, finish_reason: &Value| {
        chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]))
    };
    let before_the_end = deltas.len();
    let mut chunks: Vec<_> = deltas.into_iter().map(|delta| with(delta, &Value::Null)).collect();
    chunks.push(with(json!({}), &choice["finish_reason"]));
    if let Some(usage) = reply.get("usage").filter(|_| include_usage) {
        let mut last = chunk(json!([]));
        last["usage"] = usage.clone();
        chunks.push(last);
    }
    chunks.push("[DONE]".into());
    WrittenStream { events: chunks, before_the_end }
}

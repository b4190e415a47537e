//! OpenAI's `/responses`.

mod item;
mod stream;
mod tools;

use serde_json::{Value, json};

use super::stream::{StreamReader, WrittenStream};
use super::{Dialect, Malformed, Untranslatable, extra_fields, fill_in_call_ids, openai, text};
use crate::base::json::items;
use crate::conversation::{Message, Native, Reply, Request, Speaker, Stop};

const NAME: &str = "responses";

#[derive(Debug)]
pub struct Responses;

impl Dialect for Responses {
    fn path(&self) -> &'static str {
        "/responses"
    }

    fn messages_key(&self) -> &'static str {
        "input"
    }

    fn read_request(&self, body: &mut Value) -> Result<Request, Malformed> {
        // The earlier response then carries the conversation, or a stored prompt does.
        if body.get("input").is_none()
            && ["previous_response_id", "conversation", "prompt"]
                .iter()
                .any(|key| body.get(key).is_some())
        {
            body["input"] = json!([]);
        }
        match body.get_mut("input") {
            Some(input @ Value::String(_)) => {
                *input = json!([{"role": "user", "content": input.take()}])
            }
            Some(Value::Array(items)) if items.iter().all(Value::is_object) => {}
            _ => return Err(Malformed::NoMessages(self.messages_key())),
        }
        let body = &*body;
        Ok(Request {
            model: openai::model_in(body).map(str::to_owned),
            instructions: body["instructions"].as_str().map(str::to_owned),
            messages: items(&body["input"]).iter().map(item::read).collect(),
            tools: tools::offered_in(body),
            output_schema: None,
            is_streamed: body["stream"] == true,
            wants_usage: true,
            extra: extra_fields(body, &["model", "instructions", "input", "tools", "stream"]),
        })
    }

    fn write_request(&self, request: &Request, model: &str) -> Result<Value, Untranslatable> {
        let mut input = Vec::new();
        for message in &request.messages {
            input.extend(item::write(message)?);
        }
        let mut body = json!({"model": model});
        body["input"] = input.into();
        request.instructions.iter().for_each(|text| body["instructions"] = text.as_str().into());
        openai::require_functions(&request.tools, NAME)?;
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(tools::write).collect();
        }
        if let Some(output) = &request.output_schema {
            let format = json!({"type": "json_schema", "name": output.name, "strict": true, "schema": output.schema});
            body["text"] = json!({"format": format});
        }
        if request.is_streamed {
            body["stream"] = true.into();
        }
        openai::add_extra_fields(&mut body, request);
        Ok(body)
    }

    fn read_turn(&self, body: &Value, exchange: usize) -> Option<Reply> {
        let output = body["output"].as_array()?;
        let mut parts: Vec<_> = output.iter().flat_map(|item| item::read(item).parts).collect();
        fill_in_call_ids(&mut parts, exchange);
        let native = Some(Native { api: NAME, entries: output.clone() });
        let finish_reason =
            body["incomplete_details"]["reason"].as_str().or(body["status"].as_str());
        let stop = match finish_reason {
            Some("queued" | "in_progress") => Stop::Pending(text(&body["id"]).to_owned()),
            other => openai::stop(other),
        };
        Some(Reply {
            message: Message { native, ..Message::new(Speaker::Assistant, parts) },
            stop,
            finish_reason: finish_reason.map(str::to_owned),
            usage: openai::usage_in(body),
            service_tier: body["service_tier"].as_str().map(str::to_owned),
        })
    }

    fn write_reply(&self, reply: &Reply, to: &Request, model: &str, exchange: usize) -> Value {
        let calls = reply
            .message
            .calls()
            .zip(1..)
            .map(|(call, n)| item::write_call_for(to, call, &format!("{exchange}_{n}")));
        // What the provider has run itself comes before the answer, and has no call id.
        let (for_the_agent, mut output): (Vec<_>, Vec<_>) =
            calls.partition(|item| item.get("call_id").is_some());
        let text = reply.message.text();
        if !text.is_empty() || reply.message.calls().next().is_none() {
            output.push(json!({
                "type": "message", "id": format!("msg_{exchange}"), "status": "completed", "role": "assistant",
                "content": [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}],
            }));
        }
        output.extend(for_the_agent);
        let usage = reply.usage.map(|usage| {
            json!({
                "input_tokens": usage.input_tokens, "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": usage.output_tokens, "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.input_tokens + usage.output_tokens,
            })
        });
        let incomplete = match reply.stop {
            Stop::Finished | Stop::Pending(_) => None,
            Stop::TokenLimit => Some(json!({"reason": "max_output_tokens"})),
            Stop::ContentFilter => Some(json!({"reason": "content_filter"})),
        };
        let status = if incomplete.is_some() { "incomplete" } else { "completed" };
        json!({
            "id": format!("resp_{exchange}"), "object": "response", "created_at": 0, "status": status,
            "error": null, "incomplete_details": incomplete, "instructions": to.instructions, "model": model,
            "output": output, "parallel_tool_calls": true, "tool_choice": "auto", "tools": [], "usage": usage,
        })
    }

    fn stream_reader(&self) -> Box<dyn StreamReader> {
        Box::<stream::Reader>::default()
    }

    fn write_events(&self, body: &Value, _: &Request) -> WrittenStream {
        stream::write(body)
    }

    fn normalise(&self, request: &mut Value) {
        openai::normalise(request, self.messages_key());
    }
}

/// `base` with the fields of `changes` put over it.
fn with(base: &Value, changes: Value) -> Value {
    let mut fields = base.as_object().cloned().unwrap_or_default();
    fields.extend(changes.as_object().cloned().unwrap_or_default());
    fields.into()
}

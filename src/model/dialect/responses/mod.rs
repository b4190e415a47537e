//! OpenAI's `/responses`.

mod stream;

use serde_json::{Value, json};

use super::stream::{StreamReader, WrittenStream};
use super::{Dialect, Malformed, Untranslatable, extra_fields, fill_in_call_ids, openai, text};
use crate::base::json::items;
use crate::base::text::plain;
use crate::conversation::{
    Message, Native, Part, Reply, Request, Speaker, Stop, Tool, ToolCall, ToolOutput,
};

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
            messages: items(&body["input"]).iter().map(read_item).collect(),
            tools: items(&body["tools"]).iter().map(openai::read_tool).collect(),
            output_schema: None,
            is_streamed: body["stream"] == true,
            wants_usage: true,
            extra: extra_fields(body, &["model", "instructions", "input", "tools", "stream"]),
        })
    }

    fn write_request(&self, request: &Request, model: &str) -> Result<Value, Untranslatable> {
        let mut input = Vec::new();
        for message in &request.messages {
            input.extend(write_items(message)?);
        }
        let mut body = json!({"model": model});
        body["input"] = input.into();
        request.instructions.iter().for_each(|text| body["instructions"] = text.as_str().into());
        openai::require_functions(&request.tools, NAME)?;
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(write_tool).collect();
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
        let mut parts: Vec<_> = output.iter().flat_map(|item| read_item(item).parts).collect();
        fill_in_call_ids(&mut parts, exchange);
        let native = Some(Native { api: NAME, entries: output.clone() });
        let finish_reason =
            body["incomplete_details"]["reason"].as_str().or(body["status"].as_str());
        let stop = openai::stop(finish_reason);
        Some(Reply {
            message: Message { native, ..Message::new(Speaker::Assistant, parts) },
            stop,
            finish_reason: finish_reason.map(str::to_owned),
            usage: openai::usage_in(body),
        })
    }

    fn write_reply(&self, reply: &Reply, to: &Request, model: &str, exchange: usize) -> Value {
        let (text, mut output) = (reply.message.text(), Vec::new());
        if !text.is_empty() || reply.message.calls().next().is_none() {
            output.push(json!({
                "type": "message", "id": format!("msg_{exchange}"), "status": "completed", "role": "assistant",
                "content": [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}],
            }));
        }
        output.extend(reply.message.calls().zip(1..).map(|(call, n)| {
            let item = json!({"type": "function_call", "id": format!("fc_{exchange}_{n}"), "status": "completed"});
with(&item, write_call(call))
        }));
        let usage = reply.usage.map(|usage| {
            json!({
                "input_tokens": usage.input_tokens, "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": usage.output_tokens, "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.input_tokens + usage.output_tokens,
            })
        });
        let incomplete = match reply.stop {
            Stop::Finished => None,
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

/// An entry of a request's `input` or of a response's `output`.
fn read_item(item: &Value) -> Message {
    let (speaker, parts, known): (_, _, &[&str]) = match text(&item["type"]) {
        _ if item["role"] == "tool" => {
            let output = ToolOutput {
                call_id: text(&item["tool_call_id"]).to_owned(),
                tool: None,
                content: openai::read_content(&item["content"]),
            };
            (Speaker::Tool, vec![Part::Result(output)], &["role", "content", "tool_call_id"])
        }
        kind if kind == "message" || kind.is_empty() && item.get("role").is_some() => (
            openai::speaker(&item["role"]),
            openai::read_content(&item["content"]),
            &["type", "role", "content"],
        ),
        "reasoning" => {
            let text =
                openai::content_text(&item["summary"]) + &openai::content_text(&item["content"]);
            (Speaker::Assistant, vec![Part::Reasoning(text)], &["type", "summary", "content"])
        }
        "function_call" => {
            let call = openai::read_call(&item["call_id"], &item["name"], &item["arguments"]);
            (Speaker::Assistant, vec![Part::Call(call)], &["type", "call_id", "name", "arguments"])
        }
        kind if kind.ends_with("_output") => {
            let output = ToolOutput {
                call_id: text(item.get("call_id").unwrap_or(&item["id"])).to_owned(),
                tool: None,
                content: openai::read_content(&item["output"]),
            };
            (Speaker::Tool, vec![Part::Result(output)], &["type", "call_id", "output"])
        }
        _ => return Message::new(Speaker::Unknown, vec![Part::Unknown(item.clone())]),
    };
    Message { extra: extra_fields(item, known), ..Message::new(speaker, parts) }
}

/// Each call and each result is an item of its own in this API.
fn write_items(message: &Message) -> Result<Vec<Value>, Untranslatable> {
    if let Some(entries) = message.native_to(NAME) {
        return Ok(entries.to_vec());
    }
    openai::require_typed(&message.parts, NAME)?;
    let write_part = |part: &Part| match part {
        Part::Text(text) => Some(json!({"role": openai::role(message.speaker), "content": text})),
        Part::Call(call) => Some(write_call(call)),
        Part::Result(it) => Some(
            json!({"type": "function_call_output", "call_id": it.call_id, "output": it.text()}),
        ),
        // Only the endpoint that made an item of reasoning takes it back.
        Part::Reasoning(_) | Part::Media(_) | Part::Unknown(_) => None,
    };
    Ok(message.parts.iter().filter_map(write_part).collect())
}

fn write_call(call: &ToolCall) -> Value {
    json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": plain(&call.args)})
}

fn write_tool(tool: &Tool) -> Value {
    json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": false})
}

/// `base` with the fields of `changes` put over it.
fn with(base: &Value, changes: Value) -> Value {
    let mut fields = base.as_object().cloned().unwrap_or_default();
    fields.extend(changes.as_object().cloned().unwrap_or_default());
    fields.into()
}

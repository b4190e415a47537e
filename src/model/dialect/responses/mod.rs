//! OpenAI's `/responses`.

mod item;
mod stream;
mod tools;

use serde_json::{Value, json};

use super::demands::{Demands, Pairing};
use crate::base::json::items;
use crate::conversation::{Message, Native, Parameters, Reply, Request, Speaker, Stop};
use crate::model::dialect::fields::{extra_fields, set, take, text, with};
use crate::model::dialect::parts::fill_in_call_ids;
use crate::model::dialect::stream::{StreamReader, WrittenStream, spoken};
use crate::model::dialect::{
    Dialect, Malformed, Route, Spoken, Untranslatable, fields, openai, parts,
};

const NAME: &str = "responses";

#[derive(Debug)]
pub struct Responses;

impl Dialect for Responses {
    fn name(&self) -> &'static str {
        NAME
    }

    fn demands(&self) -> Demands {
        Demands {
            longest_call_id: Some(64),
            pairing: Pairing::IdOrOrder,
            results_follow_at_once: false,
            refuses_no_content: false,
            ..Demands::USUAL
        }
    }

    fn has_conversations(&self) -> bool {
        true
    }

    fn is_conversation(&self, id: &str) -> bool {
        id.starts_with("conv")
    }

    fn path_for(&self, _: &str, _: bool) -> String {
        "/responses".to_owned()
    }

    fn route_to(&self, route: &str) -> Option<Route> {
        match route {
            "/responses" => Some(Route::Turn),
            "/responses/input_tokens" => Some(Route::TokenCount),
            _ => None,
        }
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
        let mut extra = extra_fields(body, &["model", "instructions", "input", "tools", "stream"]);
        let id = |value: &Value| value.get("id").unwrap_or(value).as_str().map(str::to_owned);
        let max_tokens = take(&mut extra, "max_output_tokens", Value::as_u64);
        Ok(Request {
            model: openai::model_in(body).map(str::to_owned),
            instructions: body["instructions"].as_str().map(str::to_owned),
            messages: items(&body["input"]).iter().map(item::read).collect(),
            tools: tools::offered_in(body),
            output_schema: take(&mut extra, "text.format", openai::read_format).flatten(),
            parameters: Parameters { max_tokens, ..openai::take_parameters(&mut extra) },
            is_streamed: body["stream"] == true,
            wants_usage: true,
            wants_reasoning: body["reasoning"].is_object(),
            wants_list: false,
            continues: take(&mut extra, "previous_response_id", id)
                .or_else(|| take(&mut extra, "conversation", id)),
            is_kept: body["store"] != false,
            extra,
        })
    }

    fn read_further(&self, entry: &Value, request: &mut Request) {
        request.messages.push(item::read(entry));
        request.tools.extend(tools::held_by(entry));
    }

    fn write_request(&self, request: &Request, model: &str) -> Result<Value, Untranslatable> {
        let mut input = Vec::new();
        for message in &request.messages {
            input.extend(item::write(message)?);
        }
        let mut body = json!({"model": model});
        body["input"] = input.into();
        if let Some(text) = &request.instructions {
            body["instructions"] = text.as_str().into();
        }
        parts::require_functions(&request.tools, NAME)?;
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(tools::write).collect();
        }
        if let Some(output) = &request.output_schema {
            let with_schema = openai::write_schema(output)
                .map(|schema| with(&json!({"type": "json_schema"}), schema));
            body["text"] = json!({"format": with_schema.unwrap_or(json!({"type": "json_object"}))});
        }
        openai::write_parameters(
            &mut body,
            &request.parameters,
            |name| json!({"type": "function", "name": name}),
        );
        set(&mut body, "max_output_tokens", request.parameters.max_tokens);
        if request.is_streamed {
            body["stream"] = true.into();
        }
        fields::add_extra_fields(&mut body, &request.extra);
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
        let (text, reasoning) = (reply.message.text(), reply.message.reasoning());
        if !reasoning.is_empty() {
            let summary = json!([{"type": "summary_text", "text": reasoning}]);
            output.insert(
                0,
                json!({"type": "reasoning", "id": format!("rs_{exchange}"), "summary": summary}),
            );
        }
        if !text.is_empty() || reply.message.calls().next().is_none() {
            output.push(json!({
                "type": "message", "id": format!("msg_{exchange}"), "status": "completed", "role": "assistant",
                "content": [{"type": "output_text", "text": text, "annotations": [], "logprobs": []}],
            }));
        }
        output.extend(for_the_agent);
        let usage = reply.usage.map(|usage| {
            json!({
                "input_tokens": usage.input_tokens, "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens},
                "output_tokens": usage.output_tokens, "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.input_tokens + usage.output_tokens,
            })
        });
        let incomplete = match &reply.stop {
            Stop::Abnormal(word) => Some(json!({"reason": word})),
            Stop::Scripted(word)
                if !["stop", "tool_calls", "completed"].contains(&word.as_str()) =>
            {
                Some(json!({"reason": word}))
            }
            Stop::Finished | Stop::Pending(_) | Stop::Scripted(_) => None,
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

    fn kept_of(&self, body: &Value) -> Option<(String, Vec<(String, Message)>)> {
        let output =
            items(&body["output"]).iter().map(|it| (text(&it["id"]).to_owned(), item::read(it)));
        Some((body["id"].as_str()?.to_owned(), output.collect()))
    }

    fn spoken_in(&self, event: &Value) -> Vec<(Spoken, String)> {
        match text(&event["type"]) {
            "response.output_text.delta" => spoken(Spoken::Text, &event["delta"]),
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                spoken(Spoken::Reasoning, &event["delta"])
            }
            _ => Vec::new(),
        }
    }

    fn stream_reader(&self) -> Box<dyn StreamReader> {
        Box::<stream::Reader>::default()
    }

    fn write_events(&self, body: &Value, _: &Request) -> WrittenStream {
        stream::write(body)
    }

    /// The API's reference has the fields beside the type, and its servers send them below `error`.
    fn as_event(&self, body: Value) -> Value {
        let error = &body["error"];
        json!({"type": "error", "sequence_number": 0, "code": error["code"], "message": error["message"], "param": null, "error": error})
    }

    fn normalise(&self, request: &mut Value) {
        fields::normalise(request, self.messages_key());
        // Codex adds ids and clock readings of its own to each item, which no model reads.
        let input = request.get_mut("input").and_then(Value::as_array_mut).into_iter().flatten();
        for item in input.filter_map(Value::as_object_mut) {
            item.retain(|key, _| !key.contains("metadata"));
        }
    }
}

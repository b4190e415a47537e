//! OpenAI's `/chat/completions`.

mod stream;
pub mod usage;

use serde_json::{Value, json};

use super::demands::{CallIds, Demands, Pairing, is_plain_name};
use crate::base::json::items;
use crate::base::text::plain;
use crate::conversation::{
    Extra, Message, Native, Parameters, Part, Reply, Request, Speaker, Tool, ToolCall, ToolKind,
    ToolOutput,
};
use crate::model::dialect::fields::{extra_fields, set, take, text, texts};
use crate::model::dialect::parts::{StopWords, fill_in_call_ids};
use crate::model::dialect::stream::{StreamReader, WrittenStream, spoken};
use crate::model::dialect::{
    Dialect, Malformed, Route, Spoken, Untranslatable, fields, openai, parts,
};

const NAME: &str = "chat";
const PATH: &str = "/chat/completions";
const STOP_WORDS: StopWords = StopWords {
    finished: "stop",
    calls: "tool_calls",
    token_limit: "length",
    filtered: "content_filter",
};
const REASONING_KEYS: [&str; 2] = ["reasoning_content", "reasoning"];

#[derive(Debug)]
pub struct Chat;

impl Dialect for Chat {
    fn name(&self) -> &'static str {
        NAME
    }

    fn demands(&self) -> Demands {
        Demands {
            most_tools: 128,
            takes_tool_name: |name| is_plain_name(name) && name.len() <= 64,
            longest_call_id: Some(40),
            call_ids: CallIds::UniqueWhileUnanswered,
            pairing: Pairing::RequiredId,
            one_message_to_a_turn: true,
            refuses_hollow_calls: true,
            ..Demands::USUAL
        }
    }

    fn has_loose_calls(&self) -> bool {
        true
    }

    fn path_for(&self, _: &str, _: bool) -> String {
        PATH.to_owned()
    }

    fn route_to(&self, route: &str) -> Option<Route> {
        (route == PATH).then_some(Route::Turn)
    }

    fn messages_key(&self) -> &'static str {
        "messages"
    }

    fn read_request(&self, body: &mut Value) -> Result<Request, Malformed> {
        let body = &*body;
        let messages = items(&body["messages"]);
        if messages.is_empty() || !messages.iter().all(Value::is_object) {
            return Err(Malformed::NoMessages(self.messages_key()));
        }

        let legacy = items(&body["functions"])
            .iter()
            .map(|it| Tool { kind: ToolKind::LegacyFunction, ..openai::read_tool(it) });
        let mut extra = extra_fields(body, &["model", "messages", "tools", "functions", "stream"]);
        let [newer_limit, older_limit] =
            ["max_completion_tokens", "max_tokens"].map(|key| take(&mut extra, key, Value::as_u64));
        let stop_sequences = take(&mut extra, "stop", texts).unwrap_or_default();
        let parameters = Parameters {
            max_tokens: newer_limit.or(older_limit),
            stop_sequences,
            ..openai::take_parameters(&mut extra)
        };
        Ok(Request {
            model: openai::model_in(body).map(str::to_owned),
            messages: messages.iter().map(read_message).collect(),
            tools: items(&body["tools"]).iter().map(openai::read_tool).chain(legacy).collect(),
            is_streamed: body["stream"] == true,
            wants_usage: take(&mut extra, "stream_options.include_usage", Value::as_bool)
                == Some(true),
            wants_reasoning: true,
            output_schema: take(&mut extra, "response_format", openai::read_format).flatten(),
            parameters,
            extra,
            ..Request::default()
        })
    }

    fn read_further(&self, entry: &Value, request: &mut Request) {
        request.messages.push(read_message(entry));
    }

    fn write_request(&self, request: &Request, model: &str) -> Result<Value, Untranslatable> {
        let instructions =
            request.instructions.iter().map(|text| json!({"role": "system", "content": text}));
        let mut messages: Vec<_> = instructions.collect();
        for message in &request.messages {
            messages.extend(write_message(message)?);
        }
        let mut body = json!({});
        body["messages"] = messages.into();
        parts::require_functions(&request.tools, NAME)?;
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(write_tool).collect();
        }
        if let Some(output) = &request.output_schema {
            let with_schema = openai::write_schema(output)
                .map(|schema| json!({"type": "json_schema", "json_schema": schema}));
            body["response_format"] = with_schema.unwrap_or(json!({"type": "json_object"}));
        }
        body["model"] = model.into();
        let parameters = &request.parameters;
        openai::write_parameters(
            &mut body,
            parameters,
            |name| json!({"type": "function", "function": {"name": name}}),
        );
        // OpenAI's reasoning models refuse the older name, and many other servers know only that.
        let is_openais = ["gpt-", "o1", "o3", "o4"].iter().any(|start| model.starts_with(start))
            && !model.starts_with("gpt-oss");
        set(
            &mut body,
            if is_openais { "max_completion_tokens" } else { "max_tokens" },
            parameters.max_tokens,
        );
        set(&mut body, "stop", Some(parameters.stop_sequences.clone()).filter(|it| !it.is_empty()));
        if request.is_streamed {
            body["stream"] = true.into();
        }
        fields::add_extra_fields(&mut body, &request.extra);
        if body.get("stream") == Some(&Value::Bool(true)) && body.get("stream_options").is_none() {
            body["stream_options"] = json!({"include_usage": true});
        }
        Ok(body)
    }

    fn read_turn(&self, body: &Value, exchange: usize) -> Option<Reply> {
        let choice = &body["choices"][0];
        let sent = choice.get("message").filter(|it| it.is_object())?;
        let mut message = read_message_of(Speaker::Assistant, sent);
        message.parts.extend(calls_elsewhere(body, &message.extra));
        fill_in_call_ids(&mut message.parts, exchange);
        message.native =
            Some(Native { api: NAME, entries: vec![message_to_send_back(sent, &message)] });
        let finish_reason = choice["finish_reason"].as_str();
        let stop = openai::stop(finish_reason);
        Some(Reply {
            message,
            stop,
            finish_reason: finish_reason.map(str::to_owned),
            usage: openai::usage_in(body),
            service_tier: body["service_tier"].as_str().map(str::to_owned),
        })
    }

    fn write_reply(&self, reply: &Reply, to: &Request, model: &str, exchange: usize) -> Value {
        let mut message = write_assistant_message(&reply.message, &to.tools);
        let calls = message.as_object_mut().and_then(|fields| fields.shift_remove("tool_calls"));
        message["refusal"] = Value::Null;
        let is_legacy = |call: &ToolCall| {
            to.tool(&call.name).is_some_and(|it| it.kind == ToolKind::LegacyFunction)
        };
        let words = match calls {
            Some(calls)
                if reply.message.calls().count() == 1 && reply.message.calls().all(is_legacy) =>
            {
                message["function_call"] = calls[0]["function"].clone();
                StopWords { calls: "function_call", ..STOP_WORDS }
            }
            calls => {
                set(&mut message, "tool_calls", calls);
                STOP_WORDS
            }
        };
        let finish_reason = words.of(reply);
        let mut body = json!({
            "id": format!("chatcmpl-{exchange}"),
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "logprobs": null, "finish_reason": finish_reason}],
        });
        if let Some(usage) = reply.usage {
            let (input, output) = (usage.input_tokens, usage.output_tokens);
            body["usage"] = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
            let cache = json!({"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens});
            set(
                &mut body,
                "usage.prompt_tokens_details",
                (usage.cached_tokens + usage.cache_write_tokens > 0).then_some(cache),
            );
        }
        body
    }

    fn stream_reader(&self) -> Box<dyn StreamReader> {
        Box::<stream::Reader>::default()
    }

    fn spoken_in(&self, event: &Value) -> Vec<(Spoken, String)> {
        let delta = &event["choices"][0]["delta"];
        let reasoning = REASONING_KEYS
            .iter()
            .map(|key| spoken(Spoken::Reasoning, &delta[key]))
            .find(|it| !it.is_empty());
        [reasoning.unwrap_or_default(), spoken(Spoken::Text, &delta["content"])].concat()
    }

    fn write_events(&self, body: &Value, to: &Request) -> WrittenStream {
        stream::write(body, to.wants_usage)
    }

    /// Azure sends such a chunk, with the results of its filters.
    fn idle_event(&self) -> Option<Value> {
        Some(
            json!({"id": "", "object": "chat.completion.chunk", "created": 0, "model": "", "choices": []}),
        )
    }

    fn interleave_calls(&self, events: &mut [Value]) {
        let mut pieces = std::collections::HashMap::new();
        let mut ranked: Vec<_> = events
            .iter_mut()
            .map(|event| {
                let call = event["choices"][0]["delta"]["tool_calls"][0]["index"].as_u64();
                (
                    call.map(|index| {
                        *pieces.entry(index).and_modify(|count| *count += 1).or_insert(0)
                    }),
                    event.take(),
                )
            })
            .collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        for (place, (_, event)) in events.iter_mut().zip(ranked) {
            *place = event;
        }
    }

    fn normalise(&self, request: &mut Value) {
        fields::normalise(request, self.messages_key());
    }
}

/// A message of a case's `history`, which is written in this API's form and sent as written.
pub fn read_history(message: Value) -> Message {
    let read = read_message(&message);
    Message { native: Some(Native { api: NAME, entries: vec![message] }), ..read }
}

/// An entry of `tools`. The library gives tools to agents in this form, whatever their API.
pub fn write_tool(tool: &Tool) -> Value {
    json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters}})
}

fn read_message(message: &Value) -> Message {
    read_message_of(openai::speaker(&message["role"]), message)
}

fn read_message_of(speaker: Speaker, message: &Value) -> Message {
    let mut parts = openai::read_content(&message["content"]);
    if speaker == Speaker::Tool {
        let tool =
            message["name"].as_str().filter(|_| message["role"] == "function").map(str::to_owned);
        parts = vec![Part::Result(ToolOutput {
            tool,
            ..ToolOutput::new(text(&message["tool_call_id"]), parts)
        })];
    } else if !parts.iter().any(|part| matches!(part, Part::Text(text) if !text.is_empty())) {
        parts.extend(openai::read_content(&message["refusal"]));
    }
    let reasoning = REASONING_KEYS
        .iter()
        .map(|key| openai::content_text(&message[key]))
        .find(|it| !it.is_empty());
    parts.splice(..0, reasoning.map(Part::Reasoning));
    parts.extend(items(&message["tool_calls"]).iter().map(|call| match text(&call["type"]) {
        _ if call["custom"].is_object() => {
            Part::Call(openai::read_free_form_call(&call["id"], &call["custom"]))
        }
        kind if matches!(kind, "function" | "") || call["function"].is_object() => {
            read_function_call(&call["id"], &call["function"])
        }
        _ => Part::Unknown(call.clone()),
    }));
    parts.extend(
        message
            .get("function_call")
            .filter(|it| it["name"].is_string())
            .map(|call| read_function_call(&Value::Null, call)),
    );
    let known = [
        "role",
        "content",
        "refusal",
        "tool_calls",
        "function_call",
        "tool_call_id",
        REASONING_KEYS[0],
        REASONING_KEYS[1],
    ];
    Message { extra: extra_fields(message, &known), ..Message::new(speaker, parts) }
}

fn read_function_call(id: &Value, function: &Value) -> Part {
    Part::Call(openai::read_call(id, &function["name"], &function["arguments"]))
}

/// What may be calls, in places that are not read: further choices, and fields of a provider's own.
fn calls_elsewhere(body: &Value, extra: &Extra) -> Vec<Part> {
    let is_given = |value: &Value| !value.is_null() && *value != json!([]) && *value != json!({});
    let has_calls = |choice: &&Value| {
        ["tool_calls", "function_call"].iter().any(|key| is_given(&choice["message"][key]))
    };
    let choices =
        items(&body["choices"]).iter().skip(1).filter(has_calls).map(|_| "a further choice");
    let names_calls = |key: &str| key.ends_with("tools") || key.ends_with("calls");
    let fields = extra
        .iter()
        .filter(|(key, value)| names_calls(key) && is_given(value))
        .map(|(key, _)| key.as_str());
    choices.chain(fields).map(|place| Part::Unknown(json!({ "type": place }))).collect()
}

/// Each tool result is a message of its own in this API.
fn write_message(message: &Message) -> Result<Vec<Value>, Untranslatable> {
    if let Some(entries) = message.native_to(NAME) {
        return Ok(entries.to_vec());
    }
    parts::require_typed(&message.parts, NAME)?;
    if message.results().flat_map(|it| &it.content).any(|part| matches!(part, Part::Image(_))) {
        return Err(Untranslatable { what: "an image in a tool's result".to_owned(), api: NAME });
    }
    let write_result =
        |it: &ToolOutput| json!({"role": "tool", "tool_call_id": it.call_id, "content": it.text()});
    let own = match message.speaker {
        Speaker::Tool => None,
        Speaker::Assistant => Some(write_assistant_message(message, &[])),
        speaker => Some(json!({"role": openai::role(speaker), "content": write_content(message)})),
    };
    Ok(message.results().map(write_result).chain(own).collect())
}

/// Plain text where that is enough, since not every server takes a list.
fn write_content(message: &Message) -> Value {
    let write_part = |part: &Part| match part {
        Part::Text(text) => Some(json!({"type": "text", "text": text})),
        Part::Image(url) => Some(json!({"type": "image_url", "image_url": {"url": url}})),
        _ => None,
    };
    let parts: Vec<_> = message.parts.iter().filter_map(write_part).collect();
    if parts.len() > 1 || parts.iter().any(|part| part["type"] != "text") {
        parts.into()
    } else {
        message.text().into()
    }
}

fn write_assistant_message(message: &Message, offered: &[Tool]) -> Value {
    let write_call = |ToolCall { id, name, args }: &ToolCall| {
        if offered.iter().any(|tool| tool.name == *name && tool.kind == ToolKind::FreeForm) {
            return json!({"id": id, "type": "custom", "custom": {"name": name, "input": plain(args)}});
        }
        json!({"id": id, "type": "function", "function": {"name": name, "arguments": plain(args)}})
    };
    let calls: Vec<_> = message.calls().map(write_call).collect();
    let content = Some(message.text()).filter(|text| !text.is_empty() || calls.is_empty());
    let mut written = json!({"role": "assistant", "content": content});
    set(&mut written, REASONING_KEYS[0], Some(message.reasoning()).filter(|it| !it.is_empty()));
    if !calls.is_empty() {
        written["tool_calls"] = calls.into();
    }
    written
}

/// The reply's message, to send back in the next request. Its extra fields stay as the endpoint
/// sent them: some need their reasoning or signature back, and others refuse what they never sent.
fn message_to_send_back(sent: &Value, read: &Message) -> Value {
    let mut fields = sent.as_object().cloned().unwrap_or_default();
    fields.retain(|key, value| key == "content" || !value.is_null() && *value != json!([]));
    let mut message = Value::Object(fields);
    message["role"] = "assistant".into();
    let sent_calls =
        message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    for (sent, call) in sent_calls.filter_map(Value::as_object_mut).zip(read.calls()) {
        // Servers parse the arguments of earlier calls, and refuse the request if they cannot.
        let arguments = match sent.get("function").and_then(|it| it["arguments"].as_str()) {
            _ if !call.args.is_object() => "{}".to_owned(),
            Some(text) if !text.trim().is_empty() => text.to_owned(),
            _ => call.args.to_string(),
        };
        sent.insert("id".into(), call.id.as_str().into());
        sent.insert("type".into(), "function".into());
        sent.insert("function".into(), json!({"name": call.name, "arguments": arguments}));
    }
    message
}

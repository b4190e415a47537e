//! Anthropic's `/v1/messages`.

mod block;
mod stream;

use serde_json::{Value, json};

use super::demands::{CallIds, Demands};
use super::fields::{extra_fields, set, take, text, texts};
use super::parts::StopWords;
use super::stream::{StreamReader, WrittenStream, spoken};
use super::{Dialect, Malformed, Route, Spoken, Untranslatable, fields, parts};
use crate::base::json::items;
use crate::conversation::{
    Extra, Message, Native, OutputSchema, Parameters, Part, Reply, Request, Speaker, Stop, Tool,
    ToolChoice, ToolKind, Usage,
};

const NAME: &str = "anthropic";
/// The API needs a limit, and every current model allows this one.
const DEFAULT_MAX_TOKENS: u64 = 8192;
const STOP_WORDS: StopWords = StopWords {
    finished: "end_turn",
    calls: "tool_use",
    token_limit: "max_tokens",
    filtered: "refusal",
};
/// The provider runs these on machines of its own.
const HOSTED_TOOLS: [&str; 4] = ["web_search", "web_fetch", "code_execution", "tool_search"];

#[derive(Debug)]
pub struct Anthropic;

impl Dialect for Anthropic {
    fn name(&self) -> &'static str {
        NAME
    }

    fn demands(&self) -> Demands {
        Demands {
            closed_strict_schemas: false,
            plain_call_ids: true,
            call_ids: CallIds::UniqueInTheConversation,
            results_come_first: true,
            refuses_blank_text: true,
            takes_sampling: false,
            closed_output_schemas: true,
            ..Demands::USUAL
        }
    }

    fn has_arguments_as_text(&self) -> bool {
        false
    }

    fn path_for(&self, _: &str, _: bool) -> String {
        "/messages".to_owned()
    }

    fn route_to(&self, route: &str) -> Option<Route> {
        match route {
            "/messages" => Some(Route::Turn),
            "/messages/count_tokens" => Some(Route::TokenCount),
            _ => None,
        }
    }

    fn version(&self) -> Option<&'static str> {
        Some("v1")
    }

    fn key_header(&self) -> &'static str {
        "x-api-key"
    }

    fn required_header(&self) -> Option<(&'static str, &'static str)> {
        Some(("anthropic-version", "2023-06-01"))
    }

    fn messages_key(&self) -> &'static str {
        "messages"
    }

    fn read_request(&self, body: &mut Value) -> Result<Request, Malformed> {
        let body = &*body;
        let (messages, continues) =
            (items(&body["messages"]), body["thread"]["previous_message_id"].as_str());
        if messages.is_empty() && continues.is_none() || !messages.iter().all(Value::is_object) {
            return Err(Malformed::NoMessages(self.messages_key()));
        }
        if !body["max_tokens"].is_u64() {
            return Err(Malformed::Missing("max_tokens"));
        }
        let mut extra =
            extra_fields(body, &["model", "system", "messages", "tools", "stream", "thread"]);
        let format = |format: &Value| {
            Some(OutputSchema {
                name: String::new(),
                schema: format.get("schema")?.clone(),
                is_strict: false,
            })
        };
        let system = Message::new(Speaker::System, block::read_content(&body["system"]));
        Ok(Request {
            model: body["model"].as_str().map(str::to_owned),
            instructions: (!system.parts.is_empty()).then(|| system.text_in_paragraphs()),
            messages: messages.iter().map(read_message).collect(),
            tools: items(&body["tools"]).iter().map(read_tool).collect(),
            output_schema: take(&mut extra, "output_config.format", format)
                .or_else(|| take(&mut extra, "output_format", format)),
            parameters: take_parameters(&mut extra),
            is_streamed: body["stream"] == true,
            wants_usage: true,
            wants_reasoning: body["thinking"].is_object() && body["thinking"]["type"] != "disabled",
            wants_list: false,
            continues: continues.map(str::to_owned),
            is_kept: body["thread"].is_object(),
            extra,
        })
    }

    fn malformed_parts(&self, body: &Value) -> Vec<String> {
        let is_function = |tool: &&Value| matches!(text(&tool["type"]), "" | "custom");
        let lacking = items(&body["tools"])
            .iter()
            .filter(is_function)
            .filter(|it| !it["input_schema"].is_object());
        lacking
            .map(|tool| format!("the tool `{}` has no `input_schema`", text(&tool["name"])))
            .collect()
    }

    fn read_further(&self, entry: &Value, request: &mut Request) {
        request.messages.push(read_message(entry));
    }

    fn write_request(&self, request: &Request, model: &str) -> Result<Value, Untranslatable> {
        let ((system, leading), mut turns) = (parts::system_prompt(request), Vec::new());
        for message in &request.messages[leading..] {
            let role = if message.speaker == Speaker::Assistant { "assistant" } else { "user" };
            parts::push_turn(&mut turns, role, "content", block::write_for_request(message)?);
        }
        parts::require_a_turn(&turns, NAME)?;
        let parameters = &request.parameters;
        let mut body = json!({"model": model, "max_tokens": parameters.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS)});
        set(&mut body, "system", system);
        body["messages"] = turns.into();
        parts::require_functions(&request.tools, NAME)?;
        if !request.tools.is_empty() {
            let write_tool = |it: &Tool| json!({"name": it.name, "description": it.description, "input_schema": it.parameters});
            body["tools"] = request.tools.iter().map(write_tool).collect();
            set(&mut body, "tool_choice", write_tool_choice(parameters));
        }
        if let Some(output) = &request.output_schema {
            if output.schema.is_null() {
                return Err(Untranslatable {
                    what: "a `json_object` format with no schema".to_owned(),
                    api: NAME,
                });
            }
            body["output_config"]["format"] =
                json!({"type": "json_schema", "schema": output.schema});
        }
        set(&mut body, "temperature", parameters.temperature);
        set(&mut body, "top_p", parameters.top_p);
        set(
            &mut body,
            "stop_sequences",
            Some(parameters.stop_sequences.clone()).filter(|it| !it.is_empty()),
        );
        set(&mut body, "stream", request.is_streamed.then_some(true));
        fields::add_extra_fields(&mut body, &request.extra);
        Ok(body)
    }

    fn read_turn(&self, body: &Value, exchange: usize) -> Option<Reply> {
        let native = Some(Native { api: NAME, entries: body["content"].as_array()?.clone() });
        let mut parts = block::read_content(&body["content"]);
        parts::fill_in_call_ids(&mut parts, exchange);
        let mut usage = read_usage(&body["usage"]);
        if let Some(usage) = &mut usage {
            // A container is billed by the hour.
            let runs_code = |part: &&Part| matches!(part, Part::Call(it) if it.name == block::CODE_EXECUTION && it.id.starts_with("srv"));
            usage.other_billed_calls += parts.iter().filter(runs_code).count() as u64;
        }
        let finish_reason = body["stop_reason"].as_str();
        Some(Reply {
            message: Message { native, ..Message::new(Speaker::Assistant, parts) },
            stop: match finish_reason {
                Some("max_tokens" | "model_context_window_exceeded") => Stop::TokenLimit,
                Some("refusal") => Stop::ContentFilter,
                Some(reason @ ("pause_turn" | "schema_enforcement_failed")) => {
                    Stop::Abnormal(reason.to_owned())
                }
                _ => Stop::Finished,
            },
            finish_reason: finish_reason.map(str::to_owned),
            usage,
            service_tier: body["usage"]["service_tier"].as_str().map(str::to_owned),
        })
    }

    fn write_reply(&self, reply: &Reply, _: &Request, model: &str, exchange: usize) -> Value {
        // Clients need a usage. Zeros are read back as unknown.
        let usage = reply.usage.unwrap_or_default();
        json!({
            "id": format!("msg_{exchange}"), "type": "message", "role": "assistant", "model": model,
            "content": block::write_for_reply(&reply.message),
            "stop_reason": STOP_WORDS.of(reply), "stop_sequence": null,
            "usage": {
                "input_tokens": usage.input_tokens.saturating_sub(usage.cached_tokens + usage.cache_write_tokens),
                "cache_creation_input_tokens": usage.cache_write_tokens,
                "cache_read_input_tokens": usage.cached_tokens,
                "output_tokens": usage.output_tokens,
            },
        })
    }

    fn keeps_tools(&self) -> bool {
        true
    }

    fn stream_reader(&self) -> Box<dyn StreamReader> {
        Box::<stream::Reader>::default()
    }

    fn spoken_in(&self, event: &Value) -> Vec<(Spoken, String)> {
        let new = event.get("delta").unwrap_or(&event["content_block"]);
        [spoken(Spoken::Reasoning, &new["thinking"]), spoken(Spoken::Text, &new["text"])].concat()
    }

    fn write_events(&self, body: &Value, _: &Request) -> WrittenStream {
        stream::write(body)
    }

    fn write_error(&self, status: u16, _: &str, message: &str) -> Value {
        let kind = match status {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            503 | 529 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": message}})
    }

    fn write_models(&self, id: &str) -> (Value, Value) {
        let model = json!({"type": "model", "id": id, "display_name": id, "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"});
        (model.clone(), json!({"data": [model], "has_more": false, "first_id": id, "last_id": id}))
    }

    fn write_token_count(&self, tokens: usize) -> Value {
        json!({"input_tokens": tokens})
    }

    fn idle_event(&self) -> Option<Value> {
        Some(json!({"type": "ping"}))
    }

    fn normalise(&self, request: &mut Value) {
        fields::normalise(request, self.messages_key());
    }
}

fn read_message(message: &Value) -> Message {
    let parts = block::read_content(&message["content"]);
    let speaker = match text(&message["role"]) {
        "user" if !parts.is_empty() && parts.iter().all(|part| matches!(part, Part::Result(_))) => {
            Speaker::Tool
        }
        "user" => Speaker::User,
        "assistant" => Speaker::Assistant,
        "system" => Speaker::System,
        _ => Speaker::Unknown,
    };
    Message { extra: extra_fields(message, &["role", "content"]), ..Message::new(speaker, parts) }
}

fn read_tool(entry: &Value) -> Tool {
    let kind = match text(&entry["type"]) {
        "" | "custom" => ToolKind::Function,
        kind => ToolKind::Builtin {
            definition: entry.clone(),
            is_read_only: HOSTED_TOOLS.iter().any(|it| kind.starts_with(it)),
        },
    };
    Tool {
        name: text(&entry["name"]).to_owned(),
        description: text(&entry["description"]).to_owned(),
        parameters: entry["input_schema"].clone(),
        kind,
        namespace: None,
    }
}

fn take_parameters(extra: &mut Extra) -> Parameters {
    let parallel_calls =
        take(extra, "tool_choice.disable_parallel_tool_use", Value::as_bool).map(|is_off| !is_off);
    let choice = |choice: &Value| match text(&choice["type"]) {
        "auto" => Some(ToolChoice::Auto),
        "none" => Some(ToolChoice::NoTool),
        "any" => Some(ToolChoice::AnyTool),
        "tool" => Some(ToolChoice::Named(text(&choice["name"]).to_owned())),
        _ => None,
    };
    Parameters {
        max_tokens: take(extra, "max_tokens", Value::as_u64),
        temperature: take(extra, "temperature", Value::as_f64),
        top_p: take(extra, "top_p", Value::as_f64),
        stop_sequences: take(extra, "stop_sequences", texts).unwrap_or_default(),
        tool_choice: take(extra, "tool_choice", choice),
        parallel_calls,
    }
}

fn write_tool_choice(parameters: &Parameters) -> Option<Value> {
    let mut choice = match &parameters.tool_choice {
        None if parameters.parallel_calls.is_none() => return None,
        Some(ToolChoice::NoTool) => return Some(json!({"type": "none"})),
        None | Some(ToolChoice::Auto) => json!({"type": "auto"}),
        Some(ToolChoice::AnyTool) => json!({"type": "any"}),
        Some(ToolChoice::Named(name)) => json!({"type": "tool", "name": name}),
    };
    set(&mut choice, "disable_parallel_tool_use", parameters.parallel_calls.map(|is_on| !is_on));
    Some(choice)
}

/// The API's `input_tokens` leaves out what was read from the cache or written to it. Its totals leave out the
/// iterations that made no message, such as a compaction.
fn read_usage(usage: &Value) -> Option<Usage> {
    usage["input_tokens"].as_u64().and(usage["output_tokens"].as_u64())?;
    let apart = || items(&usage["iterations"]).iter().filter(|it| it["type"] != "message");
    let count = |pointer: &str| {
        let counts = apart().chain([usage]).filter_map(|it| it.pointer(pointer)?.as_u64());
        counts.fold(0, u64::saturating_add)
    };
    let (cached_tokens, cache_write_tokens) =
        (count("/cache_read_input_tokens"), count("/cache_creation_input_tokens"));
    let input_tokens =
        count("/input_tokens").saturating_add(cached_tokens).saturating_add(cache_write_tokens);
    let usage = Usage {
        cached_tokens,
        cache_write_tokens,
        long_cache_write_tokens: count("/cache_creation/ephemeral_1h_input_tokens")
            .min(cache_write_tokens),
        web_searches: count("/server_tool_use/web_search_requests"),
        // Another model has written it, at its own price.
        other_billed_calls: apart().filter(|it| it["model"].is_string()).count() as u64,
        ..Usage::new(input_tokens, count("/output_tokens"))
    };
    (usage != Usage::default()).then_some(usage)
}

//! Gemini's `:generateContent`. The model and whether to stream are in the path.

mod config;
mod part;
mod stream;

use serde_json::{Value, json};

use super::demands::{Demands, Pairing};
use super::fields::{extra_fields, set, text};
use super::parts::StopWords;
use super::stream::{StreamReader, WrittenStream, spoken};
use super::{Dialect, Malformed, Route, Spoken, Untranslatable, fields, parts, route_of};
use crate::base::json::items;
use crate::conversation::{Message, Native, Part, Reply, Request, Speaker, Stop, Usage};

const NAME: &str = "gemini";
const STOP_WORDS: StopWords =
    StopWords { finished: "STOP", calls: "STOP", token_limit: "MAX_TOKENS", filtered: "SAFETY" };
const FILTERS: [&str; 6] =
    ["SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY"];

#[derive(Debug)]
pub struct Gemini;

impl Dialect for Gemini {
    fn name(&self) -> &'static str {
        NAME
    }

    fn demands(&self) -> Demands {
        Demands {
            takes_tool_name: |name| name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'),
            pairing: Pairing::NameAndOrder,
            results_come_together: true,
            cache_field: Some("cachedContent"),
            ..Demands::USUAL
        }
    }

    fn has_arguments_as_text(&self) -> bool {
        false
    }

    fn path_for(&self, model: &str, is_streamed: bool) -> String {
        let method = if is_streamed { "streamGenerateContent?alt=sse" } else { "generateContent" };
        format!("/models/{}:{method}", model.trim_start_matches("models/"))
    }

    fn route_to(&self, route: &str) -> Option<Route> {
        match split_path(route)?.2 {
            "generateContent" | "streamGenerateContent" => Some(Route::Turn),
            "countTokens" => Some(Route::TokenCount),
            _ => None,
        }
    }

    fn version(&self) -> Option<&'static str> {
        Some("v1beta")
    }

    fn key_header(&self) -> &'static str {
        "x-goog-api-key"
    }

    fn messages_key(&self) -> &'static str {
        "contents"
    }

    fn read_request(&self, body: &mut Value) -> Result<Request, Malformed> {
        match body.get_mut("contents") {
            Some(one @ Value::Object(_)) => *one = json!([one.take()]),
            Some(Value::Array(turns))
                if !turns.is_empty() && turns.iter().all(Value::is_object) => {}
            _ => return Err(Malformed::NoMessages(self.messages_key())),
        }
        let body = &*body;
        let mut extra = config::in_camel_case(extra_fields(
            body,
            &["model", "contents", "tools", "systemInstruction", "system_instruction"],
        ));
        let system =
            Message::new(Speaker::System, part::read_all(field(body, "systemInstruction")));
        let tools: Vec<_> =
            one_or_many(&body["tools"]).iter().flat_map(config::read_tools).collect();
        Ok(Request {
            instructions: (!system.parts.is_empty()).then(|| system.text_in_paragraphs()),
            messages: items(&body["contents"]).iter().map(read_message).collect(),
            wants_usage: true,
            wants_reasoning: field(
                field(field(body, "generationConfig"), "thinkingConfig"),
                "includeThoughts",
            ) == true,
            output_schema: config::take_output_schema(&mut extra),
            parameters: config::take_parameters(&mut extra, &tools),
            tools,
            extra,
            ..Request::default()
        })
    }

    fn read_path(&self, path: &str, request: &mut Request) {
        let Some((_, model, method)) = split_path(route_of(path)) else { return };
        let (is_stream, has_events) =
            (method.starts_with("stream"), path.split(['?', '&']).any(|it| it == "alt=sse"));
        (request.model, request.is_streamed, request.wants_list) =
            (Some(model.to_owned()), is_stream && has_events, is_stream && !has_events);
    }

    fn malformed_parts(&self, body: &Value) -> Vec<String> {
        let parts = items(&body["contents"]).iter().flat_map(|turn| one_or_many(&turn["parts"]));
        let results = parts.map(|part| field(part, "functionResponse")).filter(|it| it.is_object());
        let no_objects = results.filter(|it| !it["response"].is_object());
        let of_results =
            no_objects.map(|it| format!("the `response` of `{}` is no object", text(&it["name"])));
        let functions = one_or_many(&body["tools"])
            .iter()
            .flat_map(|it| one_or_many(field(it, "functionDeclarations")));
        let of_tools = functions.filter_map(|it| {
            let (name, keyword) = (text(&it["name"]), config::unknown_keyword(&it["parameters"])?);
            Some(format!("the `parameters` of `{name}` have {keyword}, which only `parametersJsonSchema` takes"))
        });
        of_results.chain(of_tools).collect()
    }

    fn read_further(&self, entry: &Value, request: &mut Request) {
        request.messages.push(read_message(entry));
    }

    fn write_request(&self, request: &Request, _: &str) -> Result<Value, Untranslatable> {
        let (system, leading) = parts::system_prompt(request);
        let turns = part::write_turns(&request.messages[leading..])?;
        parts::require_a_turn(&turns, NAME)?;
        let mut body = json!({"contents": turns});
        set(&mut body, "systemInstruction", system.map(|text| json!({"parts": [{"text": text}]})));
        parts::require_functions(&request.tools, NAME)?;
        config::write(&mut body, request);
        fields::add_extra_fields(&mut body, &request.extra);
        Ok(body)
    }

    fn read_turn(&self, body: &Value, exchange: usize) -> Option<Reply> {
        if let Value::Array(chunks) = body {
            let mut reader = stream::Reader::default();
            for chunk in chunks {
                _ = reader.take(chunk.clone());
            }
            return self.read_turn(&reader.reply()?, exchange);
        }
        let (candidate, blocked) =
            (&body["candidates"][0], body["promptFeedback"]["blockReason"].as_str());
        if !candidate.is_object() && blocked.is_none() {
            return None;
        }
        let mut parts = part::of_hosted_tools(candidate);
        parts.extend(part::read_all(&candidate["content"]));
        let has_call = |other: &Value| {
            part::read_all(&other["content"]).iter().any(|it| matches!(it, Part::Call(_)))
        };
        if items(&body["candidates"]).iter().skip(1).any(has_call) {
            parts.push(Part::Unknown(json!({"type": "a further candidate"})));
        }
        parts::fill_in_call_ids(&mut parts, exchange);
        let native =
            Some(Native { api: NAME, entries: items(&candidate["content"]["parts"]).to_vec() });
        let finish_reason = candidate["finishReason"].as_str().or(blocked);
        Some(Reply {
            message: Message { native, ..Message::new(Speaker::Assistant, parts) },
            stop: match finish_reason {
                Some("MAX_TOKENS") => Stop::TokenLimit,
                Some(reason)
                    if blocked.is_some() || FILTERS.iter().any(|it| reason.ends_with(it)) =>
                {
                    Stop::ContentFilter
                }
                None | Some("STOP" | "FINISH_REASON_UNSPECIFIED") => Stop::Finished,
                Some(reason) => Stop::Abnormal(reason.to_owned()),
            },
            finish_reason: finish_reason.map(str::to_owned),
            usage: read_usage(&body["usageMetadata"], &candidate["groundingMetadata"]),
            service_tier: None,
        })
    }

    fn write_reply(&self, reply: &Reply, to: &Request, model: &str, exchange: usize) -> Value {
        let (mut content, parts) =
            (json!({"role": "model"}), part::write_for_reply(&reply.message));
        // A reply that was stopped before it began has no parts.
        if STOP_WORDS.of(reply) == STOP_WORDS.finished || parts != [json!({"text": ""})] {
            content["parts"] = parts.into();
        }
        let candidate =
            json!({"content": content, "finishReason": STOP_WORDS.of(reply), "index": 0});
        let mut body = json!({"candidates": [candidate], "modelVersion": model, "responseId": format!("reply_{exchange}")});
        if let Some(usage) = reply.usage {
            let (input, output) = (usage.input_tokens, usage.output_tokens);
            body["usageMetadata"] = json!({"promptTokenCount": input, "candidatesTokenCount": output, "totalTokenCount": input + output});
            set(
                &mut body,
                "usageMetadata.cachedContentTokenCount",
                Some(usage.cached_tokens).filter(|it| *it > 0),
            );
        }
        if to.wants_list { json!([body]) } else { body }
    }

    fn stream_reader(&self) -> Box<dyn StreamReader> {
        Box::<stream::Reader>::default()
    }

    fn spoken_in(&self, event: &Value) -> Vec<(Spoken, String)> {
        let of_part = |part: &Value| {
            spoken(
                if part["thought"] == true { Spoken::Reasoning } else { Spoken::Text },
                &part["text"],
            )
        };
        items(&event["candidates"][0]["content"]["parts"]).iter().flat_map(of_part).collect()
    }

    fn write_events(&self, body: &Value, _: &Request) -> WrittenStream {
        stream::write(body)
    }

    fn write_error(&self, status: u16, _: &str, message: &str) -> Value {
        let word = match status {
            401 => "UNAUTHENTICATED",
            403 => "PERMISSION_DENIED",
            404 => "NOT_FOUND",
            429 => "RESOURCE_EXHAUSTED",
            408 | 504 => "DEADLINE_EXCEEDED",
            502 | 503 | 529 => "UNAVAILABLE",
            500.. => "INTERNAL",
            _ => "INVALID_ARGUMENT",
        };
        json!({"error": {"code": status, "message": message, "status": word}})
    }

    fn write_models(&self, id: &str) -> (Value, Value) {
        let model = json!({"name": format!("models/{id}"), "displayName": id, "supportedGenerationMethods": ["generateContent", "countTokens"]});
        (model.clone(), json!({"models": [model]}))
    }

    fn write_token_count(&self, tokens: usize) -> Value {
        json!({"totalTokens": tokens})
    }

    fn set_model(&self, request: &mut Value, model: &str) {
        let in_body = request.get_mut("model").into_iter();
        for it in in_body {
            *it = format!("models/{}", model.trim_start_matches("models/")).into();
        }
    }

    fn path_with_model(&self, path: &str, model: &str) -> String {
        let query = path.find('?').map_or("", |at| &path[at..]);
        split_path(route_of(path)).map_or(path.to_owned(), |(front, _, method)| {
            format!("{front}/models/{}:{method}{query}", model.trim_start_matches("models/"))
        })
    }

    fn normalise(&self, request: &mut Value) {
        fields::normalise(request, self.messages_key());
        let tools = request.get_mut("tools").and_then(Value::as_array_mut).into_iter().flatten();
        for item in tools.filter_map(|it| it.get_mut("functionDeclarations")) {
            fields::sort_tools(item);
        }
    }
}

/// What comes before `/models/`, the model, and the method.
fn split_path(route: &str) -> Option<(&str, &str, &str)> {
    let (front, rest) = route.split_once("/models/")?;
    let (model, method) = rest.rsplit_once(':')?;
    Some((front, model, method))
}

/// The API takes each name in snake_case too.
fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    let is_it = |key: &str| key.contains('_') && config::camel_case(key) == name;
    let in_snake_case =
        || object.as_object()?.iter().find(|(key, _)| is_it(key)).map(|(_, value)| value);
    object.get(name).or_else(in_snake_case).unwrap_or(&Value::Null)
}

/// It also takes one object for a list of one.
fn one_or_many(value: &Value) -> &[Value] {
    if value.is_object() { std::slice::from_ref(value) } else { items(value) }
}

fn read_message(turn: &Value) -> Message {
    let parts = part::read_all(turn);
    let speaker = match text(&turn["role"]) {
        "model" => Speaker::Assistant,
        _ if !parts.is_empty() && parts.iter().all(|part| matches!(part, Part::Result(_))) => {
            Speaker::Tool
        }
        "user" | "" => Speaker::User,
        _ => Speaker::Unknown,
    };
    Message { extra: extra_fields(turn, &["role", "parts"]), ..Message::new(speaker, parts) }
}

/// Thoughts and the prompts of the provider's own tools are counted apart, and billed.
fn read_usage(usage: &Value, grounding: &Value) -> Option<Usage> {
    let count = |key: &str| usage[key].as_u64().unwrap_or(0);
    let input =
        usage["promptTokenCount"].as_u64()?.saturating_add(count("toolUsePromptTokenCount"));
    let output = count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount"));
    let output = output.max(count("totalTokenCount").saturating_sub(input));
    let of_kind = |details: &str, modality: &str| {
        let found = items(&usage[details]).iter().find(|it| it["modality"] == modality);
        found.and_then(|it| it["tokenCount"].as_u64()).unwrap_or(0)
    };
    let usage = Usage {
        cached_tokens: count("cachedContentTokenCount").min(input),
        cached_audio_tokens: of_kind("cacheTokensDetails", "AUDIO"),
        audio_input_tokens: of_kind("promptTokensDetails", "AUDIO"),
        image_input_tokens: of_kind("promptTokensDetails", "IMAGE"),
        video_input_tokens: of_kind("promptTokensDetails", "VIDEO"),
        audio_output_tokens: of_kind("candidatesTokensDetails", "AUDIO"),
        image_output_tokens: of_kind("candidatesTokensDetails", "IMAGE"),
        web_searches: items(&grounding["webSearchQueries"]).len() as u64,
        other_billed_calls: items(&grounding["groundingChunks"])
            .iter()
            .any(|it| it.get("maps").is_some())
            .into(),
        ..Usage::new(input, output)
    };
    (usage != Usage::default()).then_some(usage)
}

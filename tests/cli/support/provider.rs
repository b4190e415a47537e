//! The providers' side of the four model APIs, written apart from the gateway's own dialects.

use serde_json::{Value, json};

use super::api::{APIS, Api};
use super::stub::{self, Request};
use super::{Stub, with};

/// What a provider needs back with its call.
pub const SIGNATURE: &str = "signed-by-the-provider";
pub const FIRST_WORD: &str = "Alles ";
pub const ANSWER: &str = "Alles gespeichert.";

/// Each reply is billed 100 tokens of input, 40 of them cached, and 10 of output.
#[derive(Clone, Copy)]
pub enum Says<'a> {
    /// Of `save`, with the path `out.txt`.
    Call,
    Text(&'a str),
}

impl Request {
    pub fn target(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn api(&self) -> Option<Api> {
        let marks = ["/chat/completions", "/responses", "/messages", "enerateContent"];
        APIS.into_iter().find(|api| self.target().contains(marks[*api as usize]))
    }

    pub fn is_streamed(&self) -> bool {
        self.body["stream"] == true || self.target().contains("alt=sse")
    }

    pub fn holds(&self, text: &str) -> bool {
        self.body.to_string().contains(text)
    }

    /// In the request's own API, and streamed if it asks for that.
    pub fn answer(&self, says: Says<'_>) -> String {
        let api = self.api().unwrap();
        if !self.is_streamed() {
            return stub::http(200, "", reply(api, says));
        }
        let mut events = events(api, says);
        if api == Api::Chat && self.body["stream_options"]["include_usage"] != true {
            events.retain(|event| !event.contains("prompt_tokens"));
        }
        stub::STREAM_HEAD.to_owned() + &events.concat()
    }
}

/// Serves only `apis`. It asks for a call, and answers once it has the result.
pub fn speaking(apis: &[Api]) -> Stub {
    let apis = apis.to_vec();
    Stub::new(move |request| match request.api().filter(|api| apis.contains(api)) {
        None => stub::error(404, "not_found", "no such route"),
        Some(_) if request.holds("it is saved") || request.body["tools"].is_null() => {
            request.answer(Says::Text(ANSWER))
        }
        Some(_) => request.answer(Says::Call),
    })
}

pub fn reply(api: Api, says: Says<'_>) -> Value {
    let args = json!({"path": "out.txt"});
    let function = json!({"name": "save", "arguments": args.to_string()});
    let (said, reason) = match (api, says) {
        (Api::Chat, Says::Call) => {
            let call =
                json!({"index": 0, "id": "save:0", "type": "function", "function": function});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
        (Api::Chat, Says::Text(text)) => (json!({"role": "assistant", "content": text}), "stop"),
        (Api::Responses, Says::Call) => {
            let thought = json!({"type": "reasoning", "id": "rs_a", "summary": [], "encrypted_content": SIGNATURE});
            let call =
                with(function, json!({"type": "function_call", "id": "fc_a", "call_id": "call_a"}));
            (json!([thought, call]), "completed")
        }
        (Api::Responses, Says::Text(text)) => {
            let content = json!([{"type": "output_text", "text": text}]);
            (
                json!([{"type": "message", "id": "msg_a", "role": "assistant", "content": content}]),
                "completed",
            )
        }
        (Api::Anthropic, Says::Call) => {
            let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE});
            (
                json!([thought, {"type": "tool_use", "id": "toolu_a", "name": "save", "input": args}]),
                "tool_use",
            )
        }
        (Api::Anthropic, Says::Text(text)) => (json!([{"type": "text", "text": text}]), "end_turn"),
        (Api::Gemini, Says::Call) => (
            json!([{"functionCall": {"name": "save", "args": args}, "thoughtSignature": SIGNATURE}]),
            "STOP",
        ),
        (Api::Gemini, Says::Text(text)) => (json!([{"text": text}]), "STOP"),
    };
    let cached = json!({"cached_tokens": 40});
    match api {
        Api::Chat => json!({
            "choices": [{"index": 0, "message": said, "finish_reason": reason}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": cached},
        }),
        Api::Responses => json!({
            "id": "resp_a", "object": "response", "status": reason, "output": said,
            "usage": {"input_tokens": 100, "output_tokens": 10, "input_tokens_details": cached},
        }),
        Api::Anthropic => json!({
            "id": "msg_a", "type": "message", "role": "assistant", "content": said, "stop_reason": reason,
            "usage": {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 10},
        }),
        Api::Gemini => json!({
            "candidates": [{"content": {"role": "model", "parts": said}, "finishReason": reason}],
            "usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": 4, "thoughtsTokenCount": 6},
        }),
    }
}

fn encode(event: &Value) -> String {
    let name = event["type"].as_str().map(|kind| format!("event: {kind}\n")).unwrap_or_default();
    format!("{name}data: {event}\n\n")
}

/// Text comes word by word.
pub fn events(api: Api, says: Says<'_>) -> Vec<String> {
    let whole = reply(api, says);
    let words: Vec<_> =
        if let Says::Text(text) = says { text.split_inclusive(' ').collect() } else { vec![] };
    let (words, is_call, mut events) = (words.iter(), matches!(says, Says::Call), Vec::new());
    match api {
        Api::Chat => {
            let (choice, delta) =
                (&whole["choices"][0], |it| json!({"choices": [{"index": 0, "delta": it}]}));
            events.extend(words.map(|word| delta(json!({"content": word}))));
            events.extend(is_call.then(|| delta(choice["message"].clone())));
            events.push(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}));
            events.push(json!({"choices": [], "usage": whole["usage"]}));
        }
        Api::Responses => {
            let items = |stage: &str| -> Vec<_> {
                let event = |(index, item)| json!({"type": format!("response.output_item.{stage}"), "output_index": index, "item": item});
                whole["output"].as_array().unwrap().iter().enumerate().map(event).collect()
            };
            events.push(json!({"type": "response.created", "response": {"id": "resp_a", "status": "in_progress", "output": []}}));
            events.extend(items("added"));
            events.extend(words.map(|word| json!({"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "delta": word})));
            events.extend(items("done"));
            events.push(json!({"type": "response.completed", "response": whole}));
        }
        Api::Anthropic => {
            let usage = with(whole["usage"].clone(), json!({"output_tokens": 1}));
            let opening =
                with(whole.clone(), json!({"content": [], "stop_reason": null, "usage": usage}));
            events.extend([
                json!({"type": "message_start", "message": opening}),
                json!({"type": "ping"}),
            ]);
            for (index, block) in whole["content"].as_array().unwrap().iter().enumerate() {
                let (empty, deltas) = match block["type"].as_str().unwrap() {
                    "text" => (
                        json!({"text": ""}),
                        words.clone().map(|it| json!({"type": "text_delta", "text": it})).collect(),
                    ),
                    "thinking" => (
                        json!({"signature": ""}),
                        vec![json!({"type": "signature_delta", "signature": SIGNATURE})],
                    ),
                    _ => (
                        json!({"input": {}}),
                        vec![
                            json!({"type": "input_json_delta", "partial_json": block["input"].to_string()}),
                        ],
                    ),
                };
                events.push(json!({"type": "content_block_start", "index": index, "content_block": with(block.clone(), empty)}));
                events.extend(
                    deltas.iter().map(
                        |it| json!({"type": "content_block_delta", "index": index, "delta": it}),
                    ),
                );
                events.push(json!({"type": "content_block_stop", "index": index}));
            }
            events.push(json!({"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": 10}}));
            events.push(json!({"type": "message_stop"}));
        }
        Api::Gemini => {
            let chunk = |word| json!({"candidates": [{"content": {"role": "model", "parts": [{"text": word}]}}]});
            events.extend(words.map(chunk));
            events.push(if is_call { whole } else { reply(api, Says::Text("")) });
        }
    }
    events.iter().map(encode).chain((api == Api::Chat).then(|| "data: [DONE]\n\n".into())).collect()
}

/// The response that streams [`ANSWER`], cut in two after its first word.
pub fn halves(api: Api) -> [String; 2] {
    let events = events(api, Says::Text(ANSWER));
    let first = events.iter().position(|it| it.contains(&format!("{FIRST_WORD:?}"))).unwrap();
    [stub::STREAM_HEAD.to_owned() + &events[..=first].concat(), events[first + 1..].concat()]
}

pub fn error(api: Api, status: u16, message: &str) -> Value {
    match api {
        Api::Anthropic => {
            json!({"type": "error", "error": {"type": "api_error", "message": message}})
        }
        Api::Gemini => json!({"error": {"code": status, "status": "INTERNAL", "message": message}}),
        _ => json!({"error": {"type": "server_error", "code": null, "message": message}}),
    }
}

pub fn error_event(api: Api, message: &str) -> String {
    encode(&match api {
        Api::Responses => json!({"type": "error", "code": "server_error", "message": message}),
        _ => error(api, 500, message),
    })
}

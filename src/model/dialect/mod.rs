//! OpenAI's two APIs for a model's turn. They are read leniently and written strictly.
//!
//! A reply is handled as the JSON document of a plain response: a stream is assembled into one,
//! and one can be cut into a stream.

mod chat;
mod chat_stream;
mod responses;
mod sse;
#[cfg(test)]
mod tests;

use axum::body::Bytes;
use serde_json::{Value, json};

pub use self::chat::assistant_message;
use crate::base::json::items;
use crate::base::text::plain;
use crate::evidence::recorder::ToldResult;
use crate::evidence::{ModelReply, RequestedCall, Usage};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Chat,
    Responses,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A message's content: text, or a list of parts.
pub fn content_text(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::Array(parts) => parts
            .iter()
            .filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()))
            .collect(),
        other => plain(other).into_owned(),
    }
}

impl Api {
    pub fn of_path(path: &str) -> Option<Self> {
        let path = path.split('?').next()?.trim_end_matches('/');
        [Self::Chat, Self::Responses].into_iter().find(|api| api.path() == path)
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
        }
    }

    pub fn messages_key(self) -> &'static str {
        match self {
            Self::Chat => "messages",
            Self::Responses => "input",
        }
    }

    /// The request's JSON, or what is wrong with it.
    pub fn parse_request(self, body: &[u8]) -> Result<Value, String> {
        let mut request: Value = serde_json::from_slice(body)
            .map_err(|error| format!("the body is not JSON: {error}"))?;
        let key = self.messages_key();
        match request.get_mut(key) {
            Some(input @ Value::String(_)) if self == Self::Responses => {
                *input = json!([{"role": "user", "content": input.take()}]);
            }
            Some(Value::Array(messages))
                if messages.iter().all(Value::is_object)
                    && (self == Self::Responses || !messages.is_empty()) => {}
            _ => return Err(format!("`{key}` must be a list of messages")),
        }
        Ok(request)
    }

    pub fn messages(self, request: &Value) -> &[Value] {
        items(&request[self.messages_key()])
    }

    /// What users and tools have said since the model last spoke.
    pub fn fresh_texts(self, request: &Value) -> Vec<String> {
        let is_models = |it: &Value| it["role"] == "assistant" || it["type"] == "function_call";
        let fresh = self.messages(request).rsplit(is_models).next().unwrap_or_default();
        let content = |it: &Value| match text(&it["role"]) {
            "user" | "tool" | "function" => Some(content_text(&it["content"])),
            _ => it.get("output").map(content_text),
        };
        fresh.iter().filter_map(content).collect()
    }

    /// The tool result that `message` carries, if any. `earlier` are the messages before it.
    pub fn told_result(self, message: &Value, earlier: &[Value]) -> Option<ToldResult> {
        let (id, output) = match self {
            Self::Chat if message["role"] == "tool" => {
                (&message["tool_call_id"], &message["content"])
            }
            Self::Responses if message["type"] == "function_call_output" => {
                (&message["call_id"], &message["output"])
            }
            _ => return None,
        };
        let tool = earlier.iter().rev().find_map(|it| match self {
            Self::Chat => {
                items(&it["tool_calls"]).iter().find(|call| call["id"] == *id)?["function"]["name"]
                    .as_str()
            }
            Self::Responses => it["name"].as_str().filter(|_| it["call_id"] == *id),
        });
        let tool = tool.filter(|_| !text(id).is_empty()).map(str::to_owned);
        Some(ToldResult { id: text(id).to_owned(), tool, output: content_text(output).into() })
    }

    /// What the model said. `exchange` numbers the ids that the endpoint left out.
    pub fn read(self, reply: &Value, exchange: usize) -> Result<ModelReply, String> {
        if let Some(error) = error_in(reply) {
            return Err(error.message);
        }
        let mut said = match self {
            Self::Chat => chat::read(reply),
            Self::Responses => responses::read(reply),
        }
        .ok_or("the reply holds no model turn")?;
        said.usage = usage_in(reply);
        for (call, n) in said.tool_calls.iter_mut().zip(1..).filter(|(call, _)| call.id.is_empty())
        {
            call.id = format!("call_{exchange}_{n}");
        }
        split_thinking(&mut said);
        Ok(said)
    }

    /// A plain response in which the model says `said`.
    pub fn write(self, said: &ModelReply, request: &Value, model: &str, exchange: usize) -> Value {
        match self {
            Self::Chat => chat::write(said, model, exchange),
            Self::Responses => responses::write(said, request, model, exchange),
        }
    }

    /// `reply` as a stream, one event to a chunk. Also says how many come before the one that ends the turn.
    pub fn stream(self, reply: &Value, request: &Value) -> (Vec<Bytes>, usize) {
        match self {
            _ if error_in(reply).is_some() => (vec![data_event(reply)], 0),
            Self::Chat => {
                chat_stream::write(reply, request["stream_options"]["include_usage"] == true)
            }
            Self::Responses => responses::stream(reply),
        }
    }
}

fn data_event(data: &Value) -> Bytes {
    format!("data: {data}\n\n").into()
}

/// Text in the pieces that a stream carries it in: word by word, or in 200 at most.
fn pieces(text: &str) -> Vec<String> {
    let words: Vec<_> = text.split_inclusive([' ', ',', ':']).collect();
    words.chunks(words.len().div_ceil(200).max(1)).map(<[&str]>::concat).collect()
}

pub fn tool_names(request: &Value) -> Vec<&str> {
    items(&request["tools"])
        .iter()
        .filter_map(|tool| tool["function"]["name"].as_str().or(tool["name"].as_str()))
        .collect()
}

/// Arguments that are not JSON stay text. They are never repaired.
fn requested_call(id: &Value, name: &Value, arguments: &Value) -> RequestedCall {
    let args = match arguments {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => serde_json::from_str(text)
            .ok()
            .filter(Value::is_object)
            .unwrap_or_else(|| arguments.clone()),
        other => other.clone(),
    };
    RequestedCall { id: text(id).to_owned(), name: text(name).to_owned(), args }
}

/// Local models put their reasoning in the content. Some templates open the tag for them.
fn split_thinking(said: &mut ModelReply) {
    let opened = said.text.trim_start().strip_prefix("<think>");
    let (thought, answer) = match (opened, said.text.split_once("</think>")) {
        (Some(rest), _) => rest.split_once("</think>").unwrap_or((rest, "")),
        (None, Some((thought, answer)))
            if !thought.contains("<think>") && answer.starts_with('\n') =>
        {
            (thought, answer)
        }
        _ => return,
    };
    said.reasoning.push_str(thought.trim());
    said.text = answer.trim_start().to_owned();
}

pub fn usage_in(reply: &Value) -> Option<Usage> {
    let usage = &reply["usage"];
    let either = |chat: &str, responses: &str| usage.get(chat).or(usage.get(responses));
    let input_tokens = either("prompt_tokens", "input_tokens")?.as_u64()?;
    // Embeddings have a total, and no output.
    let rest_of_total = || usage["total_tokens"].as_u64()?.checked_sub(input_tokens);
    let output_tokens = either("completion_tokens", "output_tokens")
        .and_then(Value::as_u64)
        .or_else(rest_of_total)?;
    let cached = either("prompt_tokens_details", "input_tokens_details")
        .and_then(|it| it["cached_tokens"].as_u64());
    Some(Usage {
        input_tokens,
        output_tokens,
        cached_tokens: cached.unwrap_or(0).min(input_tokens),
    })
}

pub struct ApiError {
    pub message: String,
    /// The error's `code` and `type`, as text.
    pub codes: [String; 2],
}

impl ApiError {
    pub fn is(&self, code: &str) -> bool {
        self.codes.iter().any(|it| it == code)
    }

    /// Groq reports as an error that the model wrote a call which it could not parse.
    pub fn is_the_models(&self) -> bool {
        self.is("tool_use_failed")
    }
}

/// An error, wherever endpoints put one, also in a 200.
pub fn error_in(reply: &Value) -> Option<ApiError> {
    let reply = items(reply).first().unwrap_or(reply);
    let places = [&reply["error"], &reply["choices"][0]["error"], &reply["response"]["error"]];
    let is_error = reply["type"] == "error" || reply["choices"][0]["finish_reason"] == "error";
    let error =
        places.into_iter().find(|it| !it.is_null() && **it != "").or(is_error.then_some(reply))?;
    let message = plain(error.get("message").unwrap_or(error)).into_owned();
    Some(ApiError { message, codes: ["code", "type"].map(|key| plain(&error[key]).into_owned()) })
}

/// Builds a plain response from a stream.
pub struct Assembler {
    api: Api,
    events: sse::Decoder,
    chat: chat_stream::Assembler,
    responses: responses::Assembler,
    error: Option<Value>,
    done: bool,
}

impl Assembler {
    pub fn new(api: Api) -> Self {
        let (events, chat, responses) = Default::default();
        Self { api, events, chat, responses, error: None, done: false }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.events.push(bytes).into_iter().for_each(|data| self.take(&data));
    }

    pub fn end_of_bytes(&mut self) {
        // What was cut off in mid-event is no event.
        let whole = self
            .events
            .finish()
            .into_iter()
            .filter(|data| data == "[DONE]" || serde_json::from_str::<Value>(data).is_ok());
        whole.for_each(|data| self.take(&data));
    }

    fn take(&mut self, data: &str) {
        if self.done {
            return;
        }
        match serde_json::from_str::<Value>(data) {
            _ if data == "[DONE]" => {}
            Ok(event) if error_in(&event).is_some() => self.error = Some(event),
            Ok(event) if self.api == Api::Chat => return self.chat.take(&event),
            Ok(event) => return self.done = self.responses.take(event),
            // Proxies send words such as `ping` to keep the connection open.
            Err(_) if !data.starts_with('{') => return,
            Err(cause) => {
                self.error = Some(json!({"error": format!("a stream event is not JSON: {cause}")}))
            }
        }
        self.done = true;
    }

    /// Nothing that matters can follow.
    pub fn is_done(&self) -> bool {
        self.done
    }

    /// The model has ended its turn, though its usage may be yet to come.
    pub fn has_turn_ended(&self) -> bool {
        self.done || self.chat.has_finish_reason()
    }

    /// The response, which may be an error's, or `None` if the stream was cut short.
    pub fn reply(&self) -> Option<Value> {
        match self.api {
            _ if self.error.is_some() => self.error.clone(),
            Api::Chat => self.chat.reply().filter(|_| self.has_turn_ended()),
            Api::Responses => self.responses.reply(),
        }
    }
}

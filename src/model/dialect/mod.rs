//! The model APIs. Each is a [`Dialect`], read leniently and written strictly. Nothing outside this
//! folder looks into an API's JSON.
//!
//! A reply is handled as the JSON document of a plain response: a stream is assembled into one,
//! and one can be cut into a stream.

mod anthropic;
pub mod chat;
mod chunks;
mod closed_schema;
pub mod demands;
pub mod embeddings;
mod error;
mod fields;
mod gemini;
pub mod openai;
mod parts;
mod responses;
mod restream;
#[cfg(test)]
mod round_trip;
pub mod route;
#[cfg(test)]
mod sources;
pub mod sse;
mod stream;
#[cfg(test)]
mod tests;
pub mod too_long;
pub mod translate;

use serde_json::{Value, json};

pub use self::anthropic::Anthropic;
use self::chat::Chat;
pub use self::chunks::joined_chunks;
pub use self::error::{BadReply, Lasting, Malformed, Untranslatable, error_in};
pub use self::gemini::Gemini;
pub use self::parts::kind_of;
pub use self::responses::Responses;
pub use self::restream::Restreamer;
pub use self::route::{Route, of_path, route_of};
pub use self::stream::{Assembler, Spoken, hides_a_secret};
use self::stream::{StreamReader, WrittenStream};
use crate::conversation::{Message, Reply, Request};

pub type Api = &'static dyn Dialect;

pub const DIALECTS: [Api; 4] = [&Chat, &Responses, &Anthropic, &Gemini];
/// For the runner's own requests, and for an error in answer to a request that is in no API.
pub const DEFAULT_API: Api = &Chat;

/// The defaults are what OpenAI's two APIs do.
pub trait Dialect: Sync + std::fmt::Debug {
    /// As `AI_LIVE_API` gives it.
    fn name(&self) -> &'static str;

    /// Where a turn is asked for, below the version.
    fn path_for(&self, model: &str, is_streamed: bool) -> String;

    /// What `route`, which has no version or query, is for in this API.
    fn route_to(&self, route: &str) -> Option<Route>;

    fn demands(&self) -> demands::Demands;

    /// Whether a call's arguments travel as text, which can be broken, and not as an object.
    fn has_arguments_as_text(&self) -> bool {
        true
    }

    /// Whether a reply with calls can say that it simply stopped, and can stream two calls at once.
    fn has_loose_calls(&self) -> bool {
        false
    }

    /// Whether its endpoints have the paths of OpenAI's that belong to no API, such as `/conversations`.
    fn has_conversations(&self) -> bool {
        false
    }

    /// The version that its clients put between the base URL and the path.
    fn version(&self) -> Option<&'static str> {
        None
    }

    fn key_header(&self) -> &'static str {
        "authorization"
    }

    /// A header that every request must have, with a value for the requests that the runner writes.
    fn required_header(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// The field of a request that lists the conversation.
    fn messages_key(&self) -> &'static str;

    /// Also expands shorthand in `body`, such as text in the place of the list of messages.
    fn read_request(&self, body: &mut Value) -> Result<Request, Malformed>;

    /// What the API refuses in `body`, and [`Self::read_request`] lets pass.
    fn malformed_parts(&self, _body: &Value) -> Vec<String> {
        Vec::new()
    }

    /// Reads one more entry of the conversation, as if `read_request` had found it at the end.
    fn read_further(&self, entry: &Value, request: &mut Request);
    /// Adds what the API says in the path and not in the body.
    fn read_path(&self, _path: &str, _request: &mut Request) {}

    fn write_request(&self, request: &Request, model: &str) -> Result<Value, Untranslatable>;

    /// `exchange` numbers the ids that the endpoint left out. Callers use [`read_reply`].
    fn read_turn(&self, body: &Value, exchange: usize) -> Option<Reply>;

    fn write_reply(&self, reply: &Reply, to: &Request, model: &str, exchange: usize) -> Value;

    /// The id by which a later request can continue from this reply, and the items that it can refer to.
    fn kept_of(&self, body: &Value) -> Option<(String, Vec<(String, Message)>)> {
        Some((body["id"].as_str()?.to_owned(), Vec::new()))
    }

    /// Whether `id` names a conversation, which goes on under that id, and not one reply.
    fn is_conversation(&self, _id: &str) -> bool {
        false
    }

    /// Whether a request that continues a kept conversation has its tools and system prompt without repeating them.
    fn keeps_tools(&self) -> bool {
        false
    }

    fn stream_reader(&self) -> Box<dyn StreamReader>;

    /// The text and reasoning that one event of a stream adds.
    fn spoken_in(&self, event: &Value) -> Vec<(Spoken, String)>;

    /// Cuts a plain response into the events of a stream. Callers use [`write_stream`].
    fn write_events(&self, body: &Value, to: &Request) -> WrittenStream;

    /// An event that says nothing, and that may come anywhere in a stream.
    fn idle_event(&self) -> Option<Value> {
        None
    }

    /// Orders the events of parallel calls so that their pieces alternate, if the API allows that.
    fn interleave_calls(&self, _events: &mut [Value]) {}

    /// An error's body, as an event of a stream.
    fn as_event(&self, error: Value) -> Value {
        error
    }

    fn write_error(&self, status: u16, code: &str, message: &str) -> Value {
        let kind = if status < 500 { "invalid_request_error" } else { "server_error" };
        json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
    }

    /// The description of one model, and the list that holds only it.
    fn write_models(&self, model: &str) -> (Value, Value) {
        let model =
            json!({"id": model, "object": "model", "created": 0, "owned_by": "cargo-agent-test"});
        (model.clone(), json!({"object": "list", "data": [model]}))
    }

    fn write_token_count(&self, tokens: usize) -> Value {
        json!({"object": "response.input_tokens", "input_tokens": tokens})
    }

    fn set_model(&self, request: &mut Value, model: &str) {
        request["model"] = model.into();
    }

    /// `path` with `model` in the place of the one that it names, if it names one.
    fn path_with_model(&self, path: &str, model: &str) -> String {
        route::with_deployment(path, model)
    }

    /// Removes from a request what may differ between two runs of one conversation.
    fn normalise(&self, request: &mut Value);
}

pub fn named(name: &str) -> Option<Api> {
    DIALECTS.into_iter().find(|api| api.name() == name)
}

/// The tools among the logged `fields` of a request.
pub fn tools_in(api: Api, fields: &Value) -> Vec<crate::conversation::Tool> {
    let mut body = fields.clone();
    body[api.messages_key()] = json!([{"role": "user"}]);
    api.read_request(&mut body).map(|request| request.tools).unwrap_or_default()
}

pub fn read_reply(api: Api, body: &Value, exchange: usize) -> Result<Reply, BadReply> {
    let mut reply = read_reply_as_sent(api, body, exchange)?;
    reply.separate_thinking();
    Ok(reply)
}

/// With any `<think>` tags left in its text.
pub fn read_reply_as_sent(api: Api, body: &Value, exchange: usize) -> Result<Reply, BadReply> {
    if let Some(error) = error_in(body) {
        return Err(BadReply::Error(error));
    }
    let mut reply = api.read_turn(body, exchange).ok_or(BadReply::NoTurn)?;
    // A model that said something was not free.
    let has_spoken = !reply.message.text().is_empty() || reply.message.calls().next().is_some();
    reply.usage = reply.usage.filter(|usage| usage.output_tokens > 0 || !has_spoken);
    Ok(reply)
}

pub fn write_stream(api: Api, body: &Value, to: &Request) -> WrittenStream {
    match error_in(body) {
        Some(_) => WrittenStream { events: vec![body.clone()], before_the_end: 0 },
        None => api.write_events(body, to),
    }
}

/// The names in a list of models, in any API. `None` if the reply is no such list.
pub fn read_models(reply: &Value) -> Option<Vec<String>> {
    let models = reply.get("data").or(reply.get("models"))?.as_array()?.iter();
    Some(
        models
            .filter_map(|it| Some(it["id"].as_str().or(it["name"].as_str())?.to_owned()))
            .collect(),
    )
}

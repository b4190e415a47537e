//! The model APIs. Each is a [`Dialect`], read leniently and written strictly. Nothing outside this
//! folder looks into an API's JSON.
//!
//! A reply is handled as the JSON document of a plain response: a stream is assembled into one,
//! and one can be cut into a stream.

pub mod chat;
mod error;
pub mod openai;
mod responses;
mod sse;
mod stream;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::chat::Chat;
pub use self::error::{BadReply, Malformed, Untranslatable, error_in};
pub use self::responses::Responses;
pub use self::stream::{Assembler, hides_a_secret};
use self::stream::{StreamReader, WrittenStream};
use crate::conversation::{Extra, Part, Reply, Request};

pub type Api = &'static dyn Dialect;

const DIALECTS: [Api; 2] = [&Chat, &Responses];

pub trait Dialect: Sync + std::fmt::Debug {
    /// Where a turn is asked for, below the base URL.
    fn path(&self) -> &'static str;

    /// The field of a request that lists the conversation.
    fn messages_key(&self) -> &'static str;

    /// Also expands shorthand in `body`, such as text in the place of the list of messages.
    fn read_request(&self, body: &mut Value) -> Result<Request, Malformed>;

    fn write_request(&self, request: &Request, model: &str) -> Result<Value, Untranslatable>;

    /// `exchange` numbers the ids that the endpoint left out. Callers use [`read_reply`].
    fn read_turn(&self, body: &Value, exchange: usize) -> Option<Reply>;

    fn write_reply(&self, reply: &Reply, to: &Request, model: &str, exchange: usize) -> Value;

    fn stream_reader(&self) -> Box<dyn StreamReader>;

    /// Cuts a plain response into the events of a stream. Callers use [`write_stream`].
    fn write_events(&self, body: &Value, to: &Request) -> WrittenStream;

    fn set_model(&self, request: &mut Value, model: &str) {
        request["model"] = model.into();
    }

    /// Removes from a request what may differ between two runs of one conversation.
    fn normalise(&self, request: &mut Value);
}

/// The API in which `path` asks for a model's turn, if it does.
pub fn of_path(path: &str) -> Option<Api> {
    let route = route_of(path);
    // Azure's clients put /openai, and often a deployment, in front.
    let is_for = |api: &Api| {
        route
            .strip_suffix(api.path())
            .is_some_and(|front| front.is_empty() || front.starts_with("/openai"))
    };
    DIALECTS.into_iter().find(is_for)
}

/// The API and the id of the pending reply that a GET of `path` would fetch.
pub fn fetched_at(path: &str) -> Option<(Api, &str)> {
    let (turn_path, id) = route_of(path).rsplit_once('/')?;
    Some((of_path(turn_path)?, id))
}

/// Whether what is posted to `path` is known to be no model turn, and so to hold no tool call.
pub fn is_side_request(path: &str) -> bool {
    const SEGMENTS: [&str; 17] = [
        "embeddings",
        "rerank",
        "moderations",
        "audio",
        "images",
        "videos",
        "files",
        "uploads",
        "vector_stores",
        "containers",
        "conversations",
        "compact",
        "cancel",
        "input_tokens",
        "count_tokens",
        "tokenize",
        "detokenize",
    ];
    route_of(path).split('/').any(|segment| SEGMENTS.contains(&segment))
}

/// A path without its query.
pub fn route_of(path: &str) -> &str {
    path.split('?').next().unwrap_or_default().trim_end_matches('/')
}

pub fn read_reply(api: Api, body: &Value, exchange: usize) -> Result<Reply, BadReply> {
    if let Some(error) = error_in(body) {
        return Err(BadReply::Error(error));
    }
    let mut reply = api.read_turn(body, exchange).ok_or(BadReply::NoTurn)?;
    reply.separate_thinking();
    // A model that said something was not free.
    let has_spoken = !reply.message.text().is_empty() || reply.message.calls().next().is_some();
    reply.usage = reply.usage.filter(|usage| usage.output_tokens > 0 || !has_spoken);
    Ok(reply)
}

pub fn write_stream(api: Api, body: &Value, to: &Request) -> WrittenStream {
    match error_in(body) {
        Some(_) => WrittenStream { events: vec![stream::data_event(body)], before_the_end: 0 },
        None => api.write_events(body, to),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The fields of an object, other than those `known`.
fn extra_fields(object: &Value, known: &[&str]) -> Extra {
    let fields = object.as_object().into_iter().flatten();
    fields
        .filter(|(key, _)| !known.contains(&key.as_str()))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// Gives an id to each call that has none, since its result must name one.
fn fill_in_call_ids(parts: &mut [Part], exchange: usize) {
    let calls = parts.iter_mut().filter_map(|part| match part {
        Part::Call(call) => Some(call),
        _ => None,
    });
    for (call, n) in calls.zip(1..).filter(|(call, _)| call.id.is_empty()) {
        call.id = format!("call_{exchange}_{n}");
    }
}

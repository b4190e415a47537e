//! Streamed replies, in any API.

use std::collections::HashMap;

use axum::body::Bytes;
use futures_util::{Stream, StreamExt};
use serde_json::{Value, json};

use super::{Api, error_in, sse};
use crate::base::limits::MESSAGE_BYTES;
use crate::base::redact::Redactor;
use crate::base::text::plain;

/// Builds a plain response from one API's events.
pub trait StreamReader: Send {
    /// Returns whether the event ends the stream.
    fn take(&mut self, event: Value) -> bool;

    /// The model has ended its turn, though its usage may be yet to come.
    fn has_turn_ended(&self) -> bool;

    /// The response so far.
    fn reply(&self) -> Option<Value>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spoken {
    Reasoning,
    Text,
}

pub struct WrittenStream {
    /// The data of each event.
    pub events: Vec<Value>,
    /// How many events come before the one that ends the turn.
    pub before_the_end: usize,
}

impl WrittenStream {
    pub fn into_chunks(self) -> impl Iterator<Item = Bytes> {
        self.events.into_iter().enumerate().map(|(number, event)| encode(event, number))
    }
}

/// Builds a plain response from the bytes of a stream.
pub struct Assembler {
    events: sse::Decoder,
    reader: Box<dyn StreamReader>,
    error: Option<Value>,
    done: bool,
}

impl Assembler {
    pub fn new(api: Api) -> Self {
        Self {
            events: sse::Decoder::default(),
            reader: api.stream_reader(),
            error: None,
            done: false,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.push_and_watch(bytes, |_| {});
    }

    /// `watch` sees each event that is part of the reply.
    pub fn push_and_watch(&mut self, bytes: &[u8], mut watch: impl FnMut(&Value)) {
        for data in self.events.push(bytes) {
            self.take(data.trim(), &mut watch);
        }
    }

    /// The response, as [`Self::reply`] gives it once the stream has ended or broken.
    pub async fn read_to_end<E>(
        mut self,
        mut chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
    ) -> Option<Value> {
        let mut size = 0;
        while size <= MESSAGE_BYTES
            && let Some(Ok(chunk)) = chunks.next().await
        {
            size += chunk.len();
            self.push(&chunk);
        }
        self.end_of_bytes();
        self.reply()
    }

    pub fn end_of_bytes(&mut self) {
        // An incomplete last event is discarded.
        let whole =
            self.events.finish().into_iter().filter(|data| {
                data.trim() == "[DONE]" || serde_json::from_str::<Value>(data).is_ok()
            });
        for data in whole {
            self.take(data.trim(), |_| {});
        }
    }

    fn take(&mut self, data: &str, watch: impl FnOnce(&Value)) {
        if self.done {
            return;
        }
        match serde_json::from_str::<Value>(data) {
            _ if data == "[DONE]" => {}
            Ok(event) if error_in(&event).is_some() => self.error = Some(event),

            Ok(event) => {
                watch(&event);
                return self.done = self.reader.take(event);
            }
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
        self.done || self.reader.has_turn_ended()
    }

    /// The response, which may be an error's, or `None` if the stream was cut short.
    pub fn reply(&self) -> Option<Value> {
        self.error.clone().or_else(|| self.reader.reply().filter(|_| self.has_turn_ended()))
    }
}

/// An event that has a type is named for it, since some clients drop one that has no name.
pub fn encode(mut event: Value, number: usize) -> Bytes {
    if let Some(it) = event.get_mut("sequence_number") {
        *it = number.into();
    }
    match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n").into(),
        None => format!("data: {}\n\n", plain(&event)).into(),
    }
}

/// `text` as a list of what was spoken, which is empty unless that is some text.
pub fn spoken(kind: Spoken, text: &Value) -> Vec<(Spoken, String)> {
    text.as_str()
        .filter(|text| !text.is_empty())
        .map(|text| (kind, text.to_owned()))
        .into_iter()
        .collect()
}

/// Text in the pieces that a stream carries it in: word by word, or in 200 at most.
pub fn pieces(text: &str) -> Vec<String> {
    let words: Vec<_> = text.split_inclusive([' ', ',', ':']).collect();
    words.chunks(words.len().div_ceil(200).max(1)).map(<[&str]>::concat).collect()
}

/// Whether the events of a stream in an unknown API spell a secret, once the texts that stand at the
/// same place in each are joined.
pub fn hides_a_secret(stream: &str, redactor: &Redactor) -> bool {
    fn join(value: &Value, place: String, joined: &mut HashMap<String, String>) {
        match value {
            Value::String(text) => joined.entry(place).or_default().push_str(text),
            Value::Array(items) => {
                for item in items {
                    join(item, place.clone(), joined);
                }
            }
            Value::Object(entries) => {
                for (key, it) in entries {
                    join(it, format!("{place}/{key}"), joined);
                }
            }
            _ => {}
        }
    }
    let mut joined = HashMap::new();
    for line in stream.lines() {
        let data =
            line.strip_prefix("data:").map_or(line, |data| data.strip_prefix(' ').unwrap_or(data));
        join(
            &serde_json::from_str(data).unwrap_or_else(|_| data.into()),
            String::new(),
            &mut joined,
        );
    }
    joined.values().any(|text| redactor.text(text) != *text)
}

//! Reads a message of a peer that may be newer.

use serde::de::DeserializeOwned;
use serde_json::Value;

#[derive(Debug, PartialEq)]
pub enum Received<Message> {
    Known(Message),
    /// To be answered with `Reply::Unsupported`.
    UnknownRequest {
        id: u64,
        name: String,
    },
    /// Whoever waits for it must be told so.
    UnknownReply {
        id: u64,
    },
    /// Needs no answer, and is ignored.
    UnknownNotice,
}

/// An error is a line that no version would send.
pub fn receive<Message: DeserializeOwned>(line: &[u8]) -> serde_json::Result<Received<Message>> {
    let error = match serde_json::from_slice(line) {
        Ok(message) => return Ok(Received::Known(message)),
        Err(error) => error,
    };
    let message: Value = serde_json::from_slice(line)?;
    let Some((kind, body)) = variant(&message) else { return Err(error) };
    match (kind, body["id"].as_u64()) {
        ("ask" | "command", Some(id)) => {
            let name = variant(&body[kind]).map_or("", |(name, _)| name).to_owned();
            Ok(Received::UnknownRequest { id, name })
        }
        ("reply", Some(id)) => Ok(Received::UnknownReply { id }),
        ("ask" | "command" | "reply" | "panic", _) => Err(error),
        _ => Ok(Received::UnknownNotice),
    }
}

/// The name and the content of an enum's variant, as serde writes one.
fn variant(value: &Value) -> Option<(&str, &Value)> {
    match value {
        Value::String(name) => Some((name, &Value::Null)),
        Value::Object(fields) if fields.len() == 1 => {
            fields.iter().next().map(|(name, content)| (name.as_str(), content))
        }
        _ => None,
    }
}

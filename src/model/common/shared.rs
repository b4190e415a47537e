//! Requests that share their parts. Each request repeats the conversation, which kept whole would take memory in
//! the square of its length.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use crate::model::dialect::Api;

#[derive(Clone, Debug, PartialEq)]
pub enum SharedRequest {
    Turn(Turn),
    /// It has no list of messages.
    Other(Value),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    /// All but the messages, by name.
    pub fields: Vec<(String, Arc<Value>)>,
    pub messages_key: &'static str,
    pub messages: Vec<Arc<Value>>,
}

impl Default for SharedRequest {
    fn default() -> Self {
        Self::Other(Value::Null)
    }
}

impl SharedRequest {
    pub fn whole(&self) -> Value {
        let copy = |part: &Arc<Value>| Value::clone(part);
        match self {
            Self::Other(value) => value.clone(),
            Self::Turn(Turn { fields, messages_key, messages }) => {
                let mut whole: Value =
                    fields.iter().map(|(name, it)| (name.clone(), copy(it))).collect();
                whole[messages_key] = messages.iter().map(copy).collect();
                whole
            }
        }
    }
}

/// Holds each distinct part once.
#[derive(Default)]
pub struct Parts(HashSet<Arc<Value>>);

impl Parts {
    fn share(&mut self, part: Value) -> Arc<Value> {
        self.0.get(&part).cloned().unwrap_or_else(|| {
            let part = Arc::new(part);
            self.0.insert(Arc::clone(&part));
            part
        })
    }

    pub fn split(&mut self, request: Value, api: Option<Api>) -> SharedRequest {
        let key = api.map(|api| api.messages_key()).filter(|key| request[key].is_array());
        let (messages_key, entries) = match (key, request) {
            (Some(key), Value::Object(entries)) => (key, entries),
            (_, other) => return SharedRequest::Other(other),
        };
        let mut turn = Turn { fields: Vec::new(), messages_key, messages: Vec::new() };
        for (name, value) in entries {
            match value {
                Value::Array(messages) if name == messages_key => {
                    turn.messages = messages.into_iter().map(|it| self.share(it)).collect();
                }
                value => turn.fields.push((name, self.share(value))),
            }
        }
        turn.fields.sort_by(|a, b| a.0.cmp(&b.0));
        SharedRequest::Turn(turn)
    }
}

//! Puts logged requests together again.

use std::collections::HashMap;

use serde_json::Value;

use crate::evidence::{LoggedMessage, ModelRequest, Role};
use crate::model::dialect;
use crate::model::dialect::Api;

/// Reads the requests of one log, which it must be given in order.
#[derive(Default)]
pub struct LoggedRequests {
    messages: HashMap<usize, Value>,
    /// A request mostly repeats the last, so each role's is changed in place.
    last: HashMap<Role, LastRequest>,
}

#[derive(Default)]
struct LastRequest {
    body: Value,
    /// With the field of the body that holds those messages.
    message_numbers: Option<(&'static str, Vec<usize>)>,
}

impl LoggedRequests {
    /// The request's body, and its API if it asks for a model's turn. The next body is made of this one, so only
    /// `read_request` may have it to change, which finds no shorthand left to expand.
    pub fn read(&mut self, logged: &ModelRequest) -> (&mut Value, Option<Api>) {
        let mut numbers = Vec::new();
        for entry in &logged.messages {
            let (first, last) = match entry {
                LoggedMessage::New { n, message } => {
                    self.messages.insert(*n, message.clone());
                    (*n, *n)
                }
                LoggedMessage::Seen { seen } => *seen,
            };
            numbers.extend((first..=last).take_while(|n| self.messages.contains_key(n)));
        }
        let last = self.last.entry(logged.role).or_default();
        let (earlier_numbers, mut messages) = last.take_messages().unwrap_or_default();
        logged.fields.iter().for_each(|fields| last.body = fields.clone());
        let api = logged.api.as_deref().and_then(dialect::named).or(dialect::of_path(&logged.path));
        if let Some((api, fields)) = api.zip(last.body.as_object_mut()) {
            let same = numbers.iter().zip(&earlier_numbers).take_while(|(a, b)| a == b).count();
            messages.truncate(same);
            messages.extend(numbers[messages.len()..].iter().map(|n| self.messages[n].clone()));
            fields.insert(api.messages_key().to_owned(), messages.into());
            last.message_numbers = Some((api.messages_key(), numbers));
        }
        (&mut last.body, api)
    }
}

impl LastRequest {
    fn take_messages(&mut self) -> Option<(Vec<usize>, Vec<Value>)> {
        let (key, numbers) = self.message_numbers.take()?;
        let mut messages = self.body.as_object_mut()?.shift_remove(key)?;
        Some((numbers, std::mem::take(messages.as_array_mut()?)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::common::http::HttpRequest;
    use crate::model::gateway::request_log::RequestLog;
    use crate::model::source::Incoming;

    #[test]
    fn each_request_is_read_back_as_it_was_sent() {
        let chat = |model: &str, texts: &str| {
            let messages = texts.chars().map(|it| json!({"role": "user", "content": it}));
            ("/chat/completions", json!({"model": model, "messages": messages.collect::<Value>()}))
        };
        let sent = [
            chat("m", "ab"),
            chat("m", "abc"),
            chat("m", "ac"),
            ("/embeddings", json!({"model": "m"})),
            chat("m", "acd"),
            chat("n", "xcd"),
            chat("n", "x"),
        ];
        let (mut log, mut read) = (RequestLog::default(), LoggedRequests::default());
        for (path, body) in sent {
            let incoming =
                Incoming::read(Role::Agent, HttpRequest::post(path, body.clone())).unwrap();
            let (read_back, api) = read.read(&log.event(&incoming));
            assert!(api.is_none_or(|api| api.read_request(read_back).is_ok()));
            assert_eq!(*read_back, body);
        }
    }
}

//! Puts logged requests together again.

use std::collections::HashMap;

use serde_json::Value;

use crate::base::json::items;
use crate::conversation::Request;
use crate::evidence::{LoggedMessage, ModelRequest, Role};
use crate::model::dialect;
use crate::model::dialect::Api;

/// Reads the requests of one log, which it must be given in order.
#[derive(Default)]
pub struct LoggedRequests {
    messages: HashMap<usize, Value>,
    /// A request mostly repeats the last, so each role's is changed in place.
    last: HashMap<Role, LastRequest>,
    /// A request has referred to a message that was not in the log before it, and was read without that.
    pub has_gap: bool,
}

#[derive(Default)]
struct LastRequest {
    body: Value,
    /// With the field of the body that holds those messages.
    message_numbers: Option<(&'static str, Vec<usize>)>,
    /// With its path: the typed form of an earlier body, to which this one only adds messages.
    typed: Option<(String, Request)>,
}

pub struct TypedRequest<'a> {
    pub request: &'a Request,
    /// It is the last request of its role, with nothing but messages added.
    pub is_extension: bool,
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
            self.has_gap |= numbers.last() != Some(&last);
        }
        let last = self.last.entry(logged.role).or_default();
        let (earlier_numbers, mut messages) = last.take_messages().unwrap_or_default();
        if logged.fields.is_some() || !numbers.starts_with(&earlier_numbers) {
            last.typed = None;
        }
        if let Some(fields) = &logged.fields {
            last.body = fields.clone();
        }
        let api = logged.api.as_deref().and_then(dialect::named);
        if let Some((api, fields)) = api.zip(last.body.as_object_mut()) {
            let same = numbers.iter().zip(&earlier_numbers).take_while(|(a, b)| a == b).count();
            messages.truncate(same);
            messages.extend(numbers[messages.len()..].iter().map(|n| self.messages[n].clone()));
            fields.insert(api.messages_key().to_owned(), messages.into());
            last.message_numbers = Some((api.messages_key(), numbers));
        }
        (&mut last.body, api)
    }

    /// As [`Self::read`], and parses only what the request adds. `Err` holds the body of one that
    /// asks for no turn, or is in an API that is not read.
    pub fn read_typed(&mut self, logged: &ModelRequest) -> Result<TypedRequest<'_>, &Value> {
        let (_, api) = self.read(logged);
        let LastRequest { body, typed, .. } = self.last.entry(logged.role).or_default();
        let earlier = typed.take().filter(|(path, _)| *path == logged.path);
        let Some(api) = api else { return Err(body) };
        let extended = earlier.and_then(|(_, mut request)| {
            let added = items(&body[api.messages_key()]).get(request.messages.len()..)?;
            for entry in added {
                api.read_further(entry, &mut request);
            }
            added.iter().all(Value::is_object).then_some(request)
        });
        let is_extension = extended.is_some();
        let Some(mut request) = extended.or_else(|| api.read_request(body).ok()) else {
            return Err(body);
        };
        api.read_path(&logged.path, &mut request);
        Ok(TypedRequest { request: &typed.insert((logged.path.clone(), request)).1, is_extension })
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
            let (read_back, api) =
                read.read(&log.event(crate::evidence::ExchangeId::after(0), &incoming));
            assert!(api.is_none_or(|api| api.read_request(read_back).is_ok()));
            assert_eq!(*read_back, body);
        }
    }

    #[test]
    fn a_request_that_is_read_as_an_extension_is_the_one_that_was_sent() {
        for api in dialect::DIALECTS {
            let (mut log, mut read) = (RequestLog::default(), LoggedRequests::default());
            for (model, texts, is_extension) in [
                ("m", "a", false),
                ("m", "abc", true),
                ("m", "abc", true),
                ("m", "ab", false),
                ("m", "axc", false),
                ("n", "axcd", false),
                ("n", "axcdt", true),
            ] {
                let entry = |text| {
                    let tools = (text == 't').then(|| json!([{"type": "function", "name": "t"}]));
                    json!({"role": "user", "content": text, "parts": [{"text": text}], "tools": tools})
                };
                let entries: Value = texts.chars().map(entry).collect();
                let body = json!({"model": model, "max_tokens": 9, api.messages_key(): entries});
                let http = HttpRequest::post(&api.path_for(model, false), body);
                let incoming = Incoming::read(Role::Agent, http).unwrap();
                let typed = read
                    .read_typed(&log.event(crate::evidence::ExchangeId::after(0), &incoming))
                    .unwrap();
                assert_eq!(*typed.request, incoming.turn.unwrap().request, "{api:?} {texts}");
                assert_eq!(typed.is_extension, is_extension, "{api:?} {texts}");
            }
        }
    }
}

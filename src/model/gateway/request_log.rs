//! Logs each request without repeating what an earlier one said.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::base::json::items;
use crate::conversation::Request;
use crate::evidence::recorder::ToldResult;
use crate::evidence::{LoggedMessage, ModelRequest, Role};
use crate::model::source::Incoming;

#[derive(Default)]
pub struct RequestLog {
    /// Message numbers, by the message's hash and how often it came earlier in its request.
    /// So a second call with the same id and the same result is a message of its own.
    numbers: HashMap<(u64, usize), usize>,
    last_fields: HashMap<Role, Value>,
}

impl RequestLog {
    /// The event, without its number, and the tool results that are told for the first time.
    pub fn digest(&mut self, incoming: &Incoming) -> (ModelRequest, Vec<ToldResult>) {
        let (role, api, request) = (incoming.role, incoming.api(), &incoming.json);
        let turn = incoming.turn.as_ref().map(|turn| &turn.request);
        let all = api.map(|api| items(&request[api.messages_key()])).unwrap_or_default();
        let (mut messages, mut told, mut repeats) = (Vec::new(), Vec::new(), HashMap::new());
        for (index, message) in all.iter().enumerate() {
            let mut hasher = DefaultHasher::new();
            message.hash(&mut hasher);
            let repeat =
                *repeats.entry(hasher.finish()).and_modify(|count| *count += 1).or_insert(0);
            let next = self.numbers.len() + 1;
            let n = *self.numbers.entry((hasher.finish(), repeat)).or_insert(next);
            match messages.last_mut() {
                _ if n == next => {
                    told.extend(turn.into_iter().flat_map(|turn| results_in(turn, index)));
                    messages.push(LoggedMessage::New { n, message: message.clone() });
                }
                Some(LoggedMessage::Seen { seen: (_, last) }) if *last + 1 == n => *last = n,
                _ => messages.push(LoggedMessage::Seen { seen: (n, n) }),
            }
        }
        let others = request
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| api.is_none_or(|api| *key != api.messages_key()));
        let fields: Value = others.map(|(key, value)| (key.clone(), value.clone())).collect();
        let fields = Some(fields).filter(|fields| self.last_fields.get(&role) != Some(fields));
        self.last_fields.extend(fields.clone().map(|fields| (role, fields)));
        let tool_names = fields
            .as_ref()
            .map(|_| turn.into_iter().flat_map(Request::tool_names).map(str::to_owned).collect());
        let path = incoming
            .http
            .path
            .split('?')
            .next()
            .unwrap_or_default()
            .trim_end_matches('/')
            .to_owned();
        (ModelRequest { exchange: 0, role, path, messages, tool_names, fields }, told)
    }
}

fn results_in(request: &Request, message: usize) -> impl Iterator<Item = ToldResult> {
    request.messages[message].results().map(move |result| ToldResult {
        id: result.call_id.clone(),
        tool: request
            .tool_of_call(&result.call_id, message)
            .or(result.tool.as_deref())
            .map(str::to_owned),
        output: result.text().into(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::common::http::HttpRequest;

    #[test]
    fn earlier_messages_are_referred_to_as_one_range() {
        let message = |text| json!({"role": "user", "content": text});
        let mut log = RequestLog::default();
        let mut digest = |messages| {
            let http = HttpRequest::post(
                "/chat/completions",
                &json!({"model": "m", "messages": messages}),
            );
            log.digest(&Incoming::read(Role::Agent, http).unwrap()).0
        };
        assert!(digest(vec![message("a"), message("b")]).fields.is_some());
        let second = digest(vec![message("a"), message("b"), message("a")]);
        assert_eq!(
            second.messages,
            [
                LoggedMessage::Seen { seen: (1, 2) },
                LoggedMessage::New { n: 3, message: message("a") }
            ]
        );
        assert!(second.fields.is_none());
    }
}

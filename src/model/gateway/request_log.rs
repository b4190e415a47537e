//! Logs each request without repeating what an earlier one said.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Map, Value, json};

use crate::base::json::items;
use crate::conversation::Request;
use crate::evidence::recorder::SentResult;
use crate::evidence::{ExchangeId, LoggedMessage, ModelRequest, Role};
use crate::model::dialect::route_of;
use crate::model::source::Incoming;

#[derive(Default)]
pub struct RequestLog {
    numbers: HashMap<MessageKey, usize>,
    /// The numbers that messages already in the log have taken.
    pub reserved: usize,
    /// The tool results that have been noted. A request that is refused notes them too.
    noted: HashSet<MessageKey>,
    last_fields: HashMap<Role, Map<String, Value>>,
    last_tool_names: HashMap<Role, Vec<String>>,
}

/// A message's hash, and how often it came earlier in its request. So a second call with the same
/// id and the same result is a message of its own.
type MessageKey = (u64, usize);

fn messages_of(incoming: &Incoming) -> &[Value] {
    incoming.api().map(|api| items(&incoming.json[api.messages_key()])).unwrap_or_default()
}

fn keys_of(messages: impl Iterator<Item = impl Hash>) -> Vec<MessageKey> {
    let mut repeats = HashMap::new();
    let key = |message| {
        let mut hasher = DefaultHasher::new();
        Hash::hash(&message, &mut hasher);
        (
            hasher.finish(),
            *repeats.entry(hasher.finish()).and_modify(|count| *count += 1).or_insert(0),
        )
    };
    messages.map(key).collect()
}

impl RequestLog {
    /// The tool results that `request` sends for the first time.
    pub fn new_results(&mut self, request: &Request) -> Vec<SentResult> {
        let results = || {
            request
                .messages
                .iter()
                .enumerate()
                .flat_map(|(index, it)| it.results().map(move |result| (index, result)))
        };
        let keys = keys_of(results().map(|(_, it)| (&it.call_id, &it.tool, it.text())));
        let new = results().zip(keys).filter(|(_, key)| self.noted.insert(*key));
        new.map(|((index, result), _)| SentResult {
            id: result.call_id.clone(),
            tool: request
                .tool_of_call(&result.call_id, index)
                .or(result.tool.as_deref())
                .map(str::to_owned),
            output: result.text().into(),
        })
        .collect()
    }

    /// The event, with no thread and no time. It must be logged, since later ones refer to its messages.
    pub fn event(&mut self, exchange: ExchangeId, incoming: &Incoming) -> ModelRequest {
        let (role, api) = (incoming.role, incoming.api());
        let turn = incoming.turn.as_ref().map(|turn| &turn.request);
        let others = || {
            let fields = incoming.json.as_object().into_iter().flatten();
            fields.filter(|(key, _)| api.is_none_or(|api| *key != api.messages_key()))
        };
        let is_as_before = self.last_fields.get(&role).is_some_and(|last| {
            last.len() == others().count() && others().all(|(key, it)| last.get(key) == Some(it))
        });
        let mut fields = None;
        if !is_as_before {
            let new: Map<_, _> = others().map(|(key, it)| (key.clone(), it.clone())).collect();
            self.last_fields.insert(role, new.clone());
            fields = Some(Value::Object(new));
        }
        let names: Vec<_> =
            turn.into_iter().flat_map(Request::tool_names).map(str::to_owned).collect();
        // Items of the conversation can offer tools too.
        let has_new_names =
            self.last_tool_names.insert(role, names.clone()).is_some_and(|last| last != names);
        let messages = self.number(messages_of(incoming));
        let mut whole = Vec::new();
        if let Some(request) = turn.filter(|_| incoming.is_completed) {
            let head = json!([request.instructions, request.tools]);
            let entries: Vec<_> =
                [head].into_iter().chain(request.messages.iter().map(|it| json!(it))).collect();
            whole = self.number(&entries);
        }
        ModelRequest {
            exchange,
            role,
            path: route_of(&incoming.http.path).to_owned(),
            api: api.map(|it| it.name().to_owned()),
            unread: incoming.is_unread(),
            thread: None,
            at_ms: 0,
            messages,
            whole,
            tool_names: (fields.is_some() || has_new_names).then_some(names),
            fields,
        }
    }

    fn number(&mut self, messages: &[Value]) -> Vec<LoggedMessage> {
        let mut logged = Vec::new();
        for (message, key) in messages.iter().zip(keys_of(messages.iter())) {
            let next = self.reserved + self.numbers.len() + 1;
            let n = *self.numbers.entry(key).or_insert(next);
            LoggedMessage::append(&mut logged, n, (n == next).then_some(message));
        }
        logged
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::model::common::http::HttpRequest;

    #[test]
    fn earlier_messages_are_referred_to_as_one_range() {
        let message = |text| json!({"role": "user", "content": text});
        let mut log = RequestLog::default();
        let mut digest = |messages| {
            let http =
                HttpRequest::post("/chat/completions", json!({"model": "m", "messages": messages}));
            let incoming = Incoming::read(Role::Agent, http).unwrap();
            log.event(crate::evidence::ExchangeId::after(0), &incoming)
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

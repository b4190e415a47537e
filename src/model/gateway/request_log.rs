//! Logs each request without repeating what an earlier one said.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::evidence::recorder::ToldResult;
use crate::evidence::{LoggedMessage, ModelRequest, Role};
use crate::model::dialect::{
    Api, {self},
};

#[derive(Default)]
pub struct RequestLog {
    /// Message numbers, by the message's hash and how often it came earlier in its request.
    /// So a second call with the same id and the same result is a message of its own.
    numbers: HashMap<(u64, usize), usize>,
    last_fields: HashMap<Role, Value>,
}

impl RequestLog {
    /// The event, without its number, and the tool results that are told for the first time.
    pub fn digest(
        &mut self,
        role: Role,
        path: &str,
        api: Option<Api>,
        request: &Value,
    ) -> (ModelRequest, Vec<ToldResult>) {
        let all = api.map(|api| api.messages(request)).unwrap_or_default();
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
                    told.extend(api.and_then(|api| api.told_result(message, &all[..index])));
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
            .map(|fields| dialect::tool_names(fields).into_iter().map(str::to_owned).collect());
        let path = path.split('?').next().unwrap_or(path).trim_end_matches('/').to_owned();
        (ModelRequest { exchange: 0, role, path, messages, tool_names, fields }, told)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn earlier_messages_are_referred_to_as_one_range() {
        let message = |text| json!({"role": "user", "content": text});
        let mut log = RequestLog::default();
        let mut digest = |messages| {
            log.digest(
                Role::Agent,
                "/",
                Some(Api::Chat),
                &json!({"model": "m", "messages": messages}),
            )
            .0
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

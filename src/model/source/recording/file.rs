//! A recording as a file. Nothing long is written twice, and prose has a line of the file for each of its own, so
//! the size is linear and an edited prompt is a small diff.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::types::{Recorded, Recording};
use crate::evidence::LoggedMessage;
use crate::model::common::shared::{Parts, SharedRequest, Turn};
use crate::model::dialect;

/// The only key of an object that stands for a text of several lines. Data with such a key gets a `!` added to it.
const LINES: &str = "«lines»";
/// A shorter field is easier to read where it is used.
const SHORTEST_SHARED: usize = 80;

#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("exchange {0} refers to something that no exchange before it has")]
    Dangling(usize),
}

/// An exchange's request, as either format writes it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    request: Value,
    /// Format 1: the request is that of this exchange, counted from 1, with the messages in `request` added.
    continues: Option<usize>,
    /// The fields that are as in an earlier exchange.
    #[serde(default)]
    same_as: HashMap<String, usize>,
    messages: Option<Vec<LoggedMessage>>,
    #[serde(flatten)]
    exchange: Recorded,
}

pub fn decode(mut document: Value) -> Result<Recording, Damage> {
    #[derive(Deserialize)]
    struct File {
        exchanges: Vec<Written>,
        #[serde(flatten)]
        recording: Recording,
    }
    if document["formatVersion"] != 1 {
        join_lines(&mut document);
    }
    let File { exchanges, mut recording } = serde_json::from_value(document)?;
    let (mut parts, mut messages) = (Parts::default(), Vec::new());
    for written in exchanges {
        let exchange = written.resolve(&recording.exchanges, &mut messages, &mut parts);
        let exchange = exchange.ok_or(Damage::Dangling(recording.exchanges.len() + 1))?;
        recording.exchanges.push(exchange);
    }
    Ok(recording)
}

impl Written {
    /// `numbered` are the messages so far.
    fn resolve(
        mut self,
        earlier: &[Recorded],
        numbered: &mut Vec<Arc<Value>>,
        parts: &mut Parts,
    ) -> Option<Recorded> {
        let api = dialect::of_path(&self.exchange.path);
        let turn_of = |number: usize| match &earlier.get(number.checked_sub(1)?)?.request {
            SharedRequest::Turn(turn) => Some(turn),
            SharedRequest::Other(_) => None,
        };
        if self.messages.is_some() {
            self.request.as_object_mut()?.insert(api?.messages_key().to_owned(), json!([]));
        }
        let mut request = parts.split(self.request, api);
        if let SharedRequest::Turn(turn) = &mut request {
            if let Some(number) = self.continues {
                let added = std::mem::replace(turn, turn_of(number)?.clone()).messages;
                turn.messages.extend(added);
            }
            for (name, number) in self.same_as {
                turn.fields.push(turn_of(number)?.fields.iter().find(|it| it.0 == name)?.clone());
            }
            for entry in self.messages.into_iter().flatten() {
                let (first, last) = match entry {
                    LoggedMessage::Seen { seen } => seen,
                    LoggedMessage::New { n, message } => {
                        numbered.push(Arc::new(message));
                        (n == numbered.len()).then_some((n, n))?
                    }
                };
                turn.messages.extend_from_slice(numbered.get(first.checked_sub(1)?..last)?);
            }
        }
        Some(Recorded { request, ..self.exchange })
    }
}

/// Equal parts are one allocation, so their addresses tell them apart.
#[derive(Default)]
struct Encoder {
    messages: HashMap<*const Value, usize>,
    /// The exchange that first had a field.
    fields: HashMap<(String, *const Value), usize>,
}

impl Encoder {
    fn turn(&mut self, turn: &Turn, number: usize) -> Vec<(&'static str, Value)> {
        let (mut own, mut same_as) = (Map::new(), Map::new());
        for (name, value) in &turn.fields {
            match *self.fields.entry((name.clone(), Arc::as_ptr(value))).or_insert(number) {
                first if first < number && value.to_string().len() >= SHORTEST_SHARED => {
                    same_as.insert(name.clone(), first.into())
                }
                _ => own.insert(name.clone(), Value::clone(value)),
            };
        }
        let mut messages = Vec::new();
        for message in &turn.messages {
            let next = self.messages.len() + 1;
            let n = *self.messages.entry(Arc::as_ptr(message)).or_insert(next);
            LoggedMessage::append(&mut messages, n, (n == next).then_some(&**message));
        }
        let same_as = (!same_as.is_empty()).then(|| ("sameAs", same_as.into()));
        [("request", own.into())]
            .into_iter()
            .chain(same_as)
            .chain([("messages", json!(messages))])
            .collect()
    }
}

pub fn encode_exchanges(exchanges: &[Recorded]) -> serde_json::Result<Vec<Value>> {
    let mut encoder = Encoder::default();
    let encode = |(exchange, number): (&Recorded, usize)| {
        let request = match &exchange.request {
            SharedRequest::Turn(turn) => encoder.turn(turn, number),
            SharedRequest::Other(value) => vec![("request", value.clone())],
        };
        let mut written: Map<_, _> = serde_json::from_value(serde_json::to_value(exchange)?)?;
        let after_path = written.keys().position(|key| key == "path").map_or(0, |at| at + 1);
        for ((name, value), at) in request.into_iter().zip(after_path..) {
            written.shift_insert(at, name.to_owned(), value);
        }
        Ok(written.into())
    };
    exchanges.iter().zip(1..).map(encode).collect()
}

fn only_key(value: &Value) -> Option<&str> {
    value.as_object().filter(|it| it.len() == 1)?.keys().next().map(String::as_str)
}

pub fn split_lines(value: &mut Value) {
    if let Some(key) = only_key(value).filter(|key| key.starts_with(LINES)).map(str::to_owned) {
        *value = json!({ format!("{key}!"): value[&key].take() });
    }
    match value {
        Value::String(text) if text.trim_end().contains('\n') => {
            *value = json!({ LINES: text.split('\n').collect::<Vec<_>>() });
        }
        Value::Array(items) => {
            for item in items {
                split_lines(item);
            }
        }
        Value::Object(entries) => {
            for item in entries.values_mut() {
                split_lines(item);
            }
        }
        _ => {}
    }
}

fn join_lines(value: &mut Value) {
    if let Some(key) = only_key(value).filter(|key| key.starts_with(LINES)).map(str::to_owned) {
        if let Some(own) = key.strip_suffix('!') {
            *value = json!({ own: value[&key].take() });
        } else if let Ok(lines) = Vec::<String>::deserialize(&value[&key]) {
            *value = lines.join("\n").into();
        }
    }
    match value {
        Value::Array(items) => {
            for item in items {
                join_lines(item);
            }
        }
        Value::Object(entries) => {
            for item in entries.values_mut() {
                join_lines(item);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// With references that may lead anywhere.
    fn any_exchange() -> impl Strategy<Value = Value> {
        let number = || prop_oneof![9 => 0..3_usize, 1 => Just(usize::MAX)];
        let message = prop_oneof![
            number().prop_map(|n| json!({"n": n, "message": {"role": "user", "content": n}})),
            [number(), number()].prop_map(|seen| json!({ "seen": seen })),
        ];
        let rarely = || prop::option::weighted(0.2, number());
        let path = prop::sample::select(&["/chat/completions", "/embeddings"][..]);
        (path, rarely(), rarely(), prop::option::of(prop::collection::vec(message, 0..2))).prop_map(
            |(path, continues, same_as, messages)| {
                let same_as: Value = same_as.into_iter().map(|number| ("tools", number)).collect();
                json!({
                    "role": "agent", "method": "POST", "path": path, "model": "", "status": 200, "response": null,
                    "request": {"tools": []}, "continues": continues, "sameAs": same_as, "messages": messages,
                })
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..crate::seeded() })]

        #[test]
        fn any_file_is_refused_or_is_the_same_when_written_again(exchanges in prop::collection::vec(any_exchange(), 1..4)) {
            let requests = |exchanges: Vec<Value>| {
                let file = json!({"formatVersion": 2, "caseId": "", "model": "", "exchanges": exchanges});
                let read = decode(file).ok()?.exchanges;
                Some((read.iter().map(|it| it.request.whole()).collect::<Vec<_>>(), read))
            };
            if let Some((first, read)) = requests(exchanges) {
                let again = requests(encode_exchanges(&read).unwrap());
                prop_assert_eq!(again.map(|it| it.0), Some(first));
            }
        }
    }

    #[test]
    fn lines_come_back_as_they_were_also_where_data_looks_like_them() {
        let original =
            json!(["a\n\nb\r\n", "one\n", { LINES: ["x"] }, {"«lines»!": {"k": "a\nb"}}]);
        let mut value = original.clone();
        split_lines(&mut value);
        assert_eq!(value[0], json!({ LINES: ["a", "", "b\r", ""] }));
        join_lines(&mut value);
        assert_eq!(value, original);
    }
}

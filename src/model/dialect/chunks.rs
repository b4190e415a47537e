//! Some agents keep each chunk of a stream as a part or a turn of its own. Where a stream was cut is the endpoint's
//! choice, and a replay's is another, so requests are compared with the chunks joined.

use std::borrow::Cow;

use serde_json::Value;

use super::fields::{extra_fields, text};
use crate::base::json::items;

/// The key of a message's content, if the model said it.
fn content_key(message: &Value) -> Option<&'static str> {
    match text(&message["role"]) {
        "assistant" => Some("content"),
        "model" => Some("parts"),
        _ => None,
    }
}

fn goes_on(earlier: &Value, part: &Value) -> bool {
    earlier["text"].is_string()
        && part["text"].is_string()
        && extra_fields(earlier, &["text"]) == extra_fields(part, &["text"])
}

fn joined_parts(parts: &[Value]) -> Vec<Value> {
    let mut joined: Vec<Value> = Vec::new();
    for part in parts
        .iter()
        .filter(|it| it["text"] != "" || !extra_fields(it, &["text", "type"]).is_empty())
    {
        match joined.last_mut().filter(|it| goes_on(it, part)).map(|it| &mut it["text"]) {
            Some(Value::String(so_far)) => so_far.push_str(text(&part["text"])),
            _ => joined.push(part.clone()),
        }
    }
    joined
}

/// `None` unless `earlier` has nothing but content, which `message` goes on with.
fn joined_turns(earlier: &Value, message: &Value) -> Option<Value> {
    let key = content_key(message)?;
    if earlier["role"] != message["role"]
        || !extra_fields(earlier, &["role", "type", key]).is_empty()
    {
        return None;
    }
    let mut joined = message.clone();
    joined[key] = match (&earlier[key], &message[key]) {
        (Value::String(first), Value::String(_) | Value::Null) => {
            format!("{first}{}", text(&message[key])).into()
        }
        (Value::Array(first), Value::Array(_) | Value::Null) => {
            joined_parts(&[first, items(&message[key])].concat()).into()
        }
        _ => return None,
    };
    Some(joined)
}

pub fn joined_chunks(messages: &[Value]) -> Vec<Cow<'_, Value>> {
    let mut joined: Vec<Cow<'_, Value>> = Vec::new();
    for message in messages {
        let mut whole = Cow::Borrowed(message);
        if let Some(both) = joined.last().and_then(|earlier| joined_turns(earlier, message)) {
            joined.pop();
            whole = Cow::Owned(both);
        } else if let Some(key) = content_key(message).filter(|key| items(&message[key]).len() > 1)
        {
            whole.to_mut()[key] = joined_parts(items(&message[key])).into();
        }
        joined.push(whole);
    }
    joined
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_models_chunks_are_joined() {
        let turn = |role, texts: &[&str]| json!({"role": role, "parts": texts.iter().map(|it| json!({"text": it})).collect::<Value>()});
        let joined = |turns: &[Value]| json!(joined_chunks(turns));
        let whole = json!([turn("model", &["ab"])]);
        assert_eq!(
            joined(&[turn("model", &["a"]), turn("model", &["b"]), turn("model", &[""])]),
            whole
        );
        assert_eq!(joined(&[turn("model", &["a", "b", ""])]), whole);
        let users = [turn("user", &["a", "b"]), turn("user", &["c"])];
        assert_eq!(joined(&users), json!(users));
        let said = |text| json!({"role": "assistant", "content": text});
        assert_eq!(joined(&[said("a"), said("b")]), json!([said("ab")]));
    }
}

//! Reading and writing the fields of any API's JSON.

use serde_json::Value;

use crate::base::json::items;
use crate::conversation::Extra;

/// The gateway chooses the model. The others identify a session or a user, and no model reads them.
const NOT_FOR_THE_MODEL: [&str; 6] =
    ["model", "prompt_cache_key", "safety_identifier", "user", "metadata", "client_metadata"];
const ID_KEYS: [&str; 4] = ["id", "tool_call_id", "call_id", "tool_use_id"];
/// What may hold an id of a call, below a message. Arguments never do.
const ID_HOLDERS: [&str; 5] =
    ["tool_calls", "content", "parts", "functionCall", "functionResponse"];

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Text, or a list of it.
pub fn texts(value: &Value) -> Option<Vec<String>> {
    let listed = if value.is_array() { items(value) } else { std::slice::from_ref(value) };
    listed.iter().map(|it| it.as_str().map(str::to_owned)).collect()
}

/// The fields of an object, other than those `known`.
pub fn extra_fields(object: &Value, known: &[&str]) -> Extra {
    let fields = object.as_object().into_iter().flatten();
    fields
        .filter(|(key, _)| !known.contains(&key.as_str()))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// Takes a field out of the extra ones if `read` understands it. `path` may lead one level down, as `text.format`.
pub fn take<T>(extra: &mut Extra, path: &str, read: impl FnOnce(&Value) -> Option<T>) -> Option<T> {
    let Some((outer, inner)) = path.split_once('.') else {
        let value = read(extra.get(path)?)?;
        extra.shift_remove(path);
        return Some(value);
    };
    let fields = extra.get_mut(outer)?.as_object_mut()?;
    let value = take(fields, inner, read);
    if fields.is_empty() {
        extra.shift_remove(outer);
    }
    value
}

/// Sets a field if there is a value for it. `path` is as for [`take`].
pub fn set(body: &mut Value, path: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        *path.split('.').fold(body, |object, key| &mut object[key]) = value.into();
    }
}

/// `base` with the fields of `changes` put over it.
pub fn with(base: &Value, changes: Value) -> Value {
    let mut fields = base.as_object().cloned().unwrap_or_default();
    fields.extend(changes.as_object().cloned().unwrap_or_default());
    fields.into()
}

pub fn add_extra_fields(body: &mut Value, extra: &Extra) {
    // Endpoints refuse these in a request that offers no tools.
    let has_tools = body.get("tools").is_some();
    let applies = |key: &str| has_tools || !matches!(key, "tool_choice" | "parallel_tool_calls");
    for (key, value) in extra.iter().filter(|(key, _)| applies(key)) {
        body[key] = if body[key].is_object() && value.is_object() {
            with(&body[key], value.clone())
        } else {
            value.clone()
        };
    }
}

pub fn normalise(request: &mut Value, messages_key: &str) {
    let Some(fields) = request.as_object_mut() else { return };
    fields.retain(|key, _| !NOT_FOR_THE_MODEL.contains(&key.as_str()));
    if let Some(tools) = fields.get_mut("tools") {
        sort_tools(tools);
    }
    if let Some(messages) = fields.get_mut(messages_key) {
        number_ids(messages, &mut Vec::new());
    }
}

/// Agents often keep their tools in a hash map.
pub fn sort_tools(tools: &mut Value) {
    if let Value::Array(tools) = tools {
        tools.sort_by_cached_key(|tool| format!("{}{}", tool["function"]["name"], tool["name"]));
    }
}

/// Agents make up ids where the endpoint gives none, so ids count only by their order.
fn number_ids(value: &mut Value, seen: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            for item in items {
                number_ids(item, seen);
            }
        }
        Value::Object(entries) => {
            for (key, value) in entries {
                match value {
                    Value::String(id) if ID_KEYS.contains(&key.as_str()) => {
                        let index =
                            seen.iter().position(|known| known == id).unwrap_or_else(|| {
                                seen.push(id.clone());
                                seen.len() - 1
                            });
                        *id = format!("«id {}»", index + 1);
                    }
                    _ if ID_HOLDERS.contains(&key.as_str()) => number_ids(value, seen),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

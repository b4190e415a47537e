//! Helpers for JSON values, and for reading back the JSON that the runner stored.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// What comes from outside may be 127 deep, as serde_json allows, and is stored a few levels down.
const DEPTH: usize = 160;

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|error| {
        if depth(json) > DEPTH {
            return Err(error);
        }
        let mut deserializer = serde_json::Deserializer::from_slice(json);
        deserializer.disable_recursion_limit();
        let document = T::deserialize(&mut deserializer)?;
        deserializer.end().map(|()| document)
    })
}

fn depth(json: &[u8]) -> usize {
    let (mut bytes, mut is_in_string) = (json.iter(), false);
    let (mut depth, mut deepest) = (0_usize, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' if is_in_string => drop(bytes.next()),
            b'[' | b'{' if !is_in_string => depth += 1,
            b']' | b'}' if !is_in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// The same text as `value.to_string()`, without the cost of a formatter.
pub fn to_text(value: &Value) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// The items of a list. Any other value has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Replaces every string in `value`, at any depth. Keys stay as they are.
pub fn each_string(value: &mut Value, change: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => {
            for item in items {
                each_string(item, change);
            }
        }
        Value::Object(entries) => {
            for value in entries.values_mut() {
                each_string(value, change);
            }
        }
        _ => {}
    }
}

/// Every string in `value`, at any depth.
pub fn strings_in(value: &Value) -> Vec<String> {
    let mut strings = Vec::new();
    visit_strings(value, &mut |text| strings.push(text.to_owned()));
    strings
}

pub fn any_string_contains(value: &Value, part: &str) -> bool {
    let mut is_found = false;
    visit_strings(value, &mut |text| is_found = is_found || text.contains(part));
    is_found
}

fn visit_strings(value: &Value, visit: &mut dyn FnMut(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => {
            for item in items {
                visit_strings(item, visit);
            }
        }
        Value::Object(entries) => {
            for value in entries.values() {
                visit_strings(value, visit);
            }
        }
        _ => {}
    }
}

/// An object that takes its values as they are, where `json!` would copy each.
pub fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    fields.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn what_was_wrapped_is_read_and_what_could_overflow_the_stack_is_not() {
        let nested = |depth| format!("{}1{}", "[\"]\\\"]\",".repeat(depth), "]".repeat(depth));
        assert!(parse::<Value>(nested(DEPTH).as_bytes()).is_ok());
        for depth in [DEPTH + 1, 100_000] {
            let error = parse::<Value>(nested(depth).as_bytes()).unwrap_err();
            assert!(error.to_string().contains("recursion limit"));
        }
    }
}

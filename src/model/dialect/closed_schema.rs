//! The schema of an answer, for an API that takes only closed objects and few keywords.

use serde_json::{Map, Value};

const KEYWORDS: &str = "type properties required additionalProperties items anyOf allOf enum const $ref $defs definitions \
    title description default format";

/// The other keywords go into the description, as the API's own SDK does it. `None` if an object is open on purpose.
pub fn closed(schema: &Value) -> Option<Value> {
    let Some(keywords) = schema.as_object() else { return Some(schema.clone()) };
    let (mut known, mut others) = (Map::new(), Map::new());
    for (key, value) in keywords.iter().filter(|(key, _)| *key != "$schema") {
        let key = if key == "oneOf" { "anyOf" } else { key };
        let value = match (key, value) {
            ("additionalProperties", _) if *value != false => return None,
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.iter().map(|(name, it)| Some((name, closed(it)?))).collect::<Option<_>>()?
            }
            ("anyOf" | "allOf", Value::Array(all)) => {
                all.iter().map(closed).collect::<Option<_>>()?
            }
            ("items", _) => closed(value)?,
            _ => value.clone(),
        };
        let is_known = KEYWORDS.split_whitespace().any(|it| it == key);
        if is_known { &mut known } else { &mut others }.insert(key.to_owned(), value);
    }
    if schema["type"] == "object" || keywords.contains_key("properties") {
        known.insert("additionalProperties".to_owned(), false.into());
    }
    if !others.is_empty() {
        let description = format!(
            "{} {}",
            schema["description"].as_str().unwrap_or_default(),
            Value::from(others)
        );
        known.insert("description".to_owned(), description.trim().into());
    }
    Some(known.into())
}

//! The JSON Schema of a case file, for editors.

use serde_json::{Value, json};

use super::assertion::{COMMON_KEYS, TYPES};

const TEMPLATE: &str = include_str!("../../templates/case.schema.json");

pub fn schema() -> Value {
    let mut schema: Value = serde_json::from_str(TEMPLATE).expect("the template is JSON");
    let definitions = &mut schema["definitions"];
    // A file is a case, which may also hold the keys of a group.
    let case_keys = definitions["case"]["properties"].as_object().cloned().unwrap_or_default();
    let assertion = &mut definitions["assertion"];
    assertion["properties"]["type"]["enum"] = TYPES.iter().map(|(name, _)| *name).collect();
    let keys_of_type = |(name, keys): &(&str, &[&str])| {
        let keys: Vec<_> = keys
            .iter()
            .chain(COMMON_KEYS)
            .flat_map(|key| [(*key).to_owned(), camel_case(key)])
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect();
        json!({"if": {"properties": {"type": {"const": name}}}, "then": {"propertyNames": {"enum": keys}}})
    };
    assertion["allOf"] = TYPES.iter().map(keys_of_type).collect();
    case_keys.into_iter().for_each(|(key, value)| schema["properties"][key] = value);
    add_camel_case(&mut schema);
    schema
}

fn camel_case(key: &str) -> String {
    let mut words = key.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |key, word| key + &word[..1].to_uppercase() + &word[1..])
}

fn add_camel_case(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(add_camel_case),
        Value::Object(entries) => {
            entries.values_mut().for_each(add_camel_case);
            if let Some(Value::Object(properties)) = entries.get_mut("properties") {
                let twins: Vec<_> = properties
                    .iter()
                    .filter(|(key, _)| key.contains('_'))
                    .map(|(key, it)| (camel_case(key), it.clone()))
                    .collect();
                properties.extend(twins);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::case::{mocks, parse, steps};

    #[test]
    fn the_schema_has_the_keys_that_the_parser_reads() {
        let template: Value = serde_json::from_str(TEMPLATE).unwrap();
        let assertion_keys: Vec<_> =
            TYPES.iter().flat_map(|(_, keys)| *keys).chain(COMMON_KEYS).copied().collect();
        for (pointer, known) in [
            ("", parse::GROUP_KEYS),
            ("/definitions/case", parse::CASE_KEYS),
            ("/definitions/step", steps::KEYS),
            ("/definitions/mocks", mocks::KEYS),
            ("/definitions/assertion", &assertion_keys),
        ] {
            let listed: BTreeSet<_> = template.pointer(pointer).unwrap()["properties"]
                .as_object()
                .unwrap()
                .keys()
                .map(String::as_str)
                .collect();
            assert_eq!(listed, known.iter().copied().collect(), "{pointer}");
        }
    }
}

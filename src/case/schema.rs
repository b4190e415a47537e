//! The JSON Schema of a case file, for editors. It is made from the declarations of the keys.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::assertion::{COMMON_KEYS, TYPES};
use super::key::{Key, Shape};
use super::keys;

pub fn schema() -> Value {
    let mut definitions = Definitions::default();
    let case = definitions.table(keys::CASE);
    let file = definitions.table(&keys::of_file());
    definitions.0.insert("case".to_owned(), case);
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A cargo agent-test case, or a group of cases",
    });
    for (key, value) in file.as_object().into_iter().flatten() {
        schema[key] = value.clone();
    }
    schema["definitions"] = definitions.0.into();
    add_camel_case(&mut schema);
    schema
}

/// Any assertion. Each type allows only its own keys.
pub(super) fn of_assertion() -> Value {
    let all_keys = COMMON_KEYS.iter().chain(TYPES.iter().flat_map(|it| it.keys));
    let mut schema = Definitions::default().table(&all_keys.copied().collect::<Vec<_>>());
    schema["required"] = json!(["type"]);
    schema["properties"]["type"]["enum"] = TYPES.iter().map(|it| it.name).collect();
    let only_own_keys = TYPES.iter().map(|it| {
        let names = it.keys.iter().chain(COMMON_KEYS).map(|key| key.name);
        let names: BTreeSet<_> = names.flat_map(|name| [name.to_owned(), camel_case(name)]).collect();
        json!({"if": {"properties": {"type": {"const": it.name}}}, "then": {"propertyNames": {"enum": names}}})
    });
    schema["allOf"] = only_own_keys.collect();
    schema
}

/// The named shapes that have been met so far.
#[derive(Default)]
struct Definitions(serde_json::Map<String, Value>);

impl Definitions {
    fn shape(&mut self, shape: &Shape) -> Value {
        match shape {
            Shape::Any => json!({}),
            Shape::Text => json!({"type": "string"}),
            Shape::Flag => json!({"type": "boolean"}),
            Shape::Count(least) => json!({"type": "integer", "minimum": least}),
            Shape::Words(words) => json!({"enum": words}),
            Shape::List(item) => json!({"type": "array", "items": self.shape(item)}),
            Shape::Map(value) => {
                json!({"type": "object", "additionalProperties": self.shape(value)})
            }
            Shape::Table(keys) => self.table(keys),
            Shape::OneOf(shapes) => {
                json!({"anyOf": shapes.iter().map(|it| self.shape(it)).collect::<Value>()})
            }
            Shape::Named(name, shape) => {
                let definition = self.shape(shape);
                self.0.insert((*name).to_owned(), definition);
                json!({"$ref": format!("#/definitions/{name}")})
            }
            Shape::Schema(schema) => schema(),
            Shape::Assertion => of_assertion(),
        }
    }

    fn table(&mut self, keys: &[Key]) -> Value {
        let properties: Value = keys.iter().map(|key| (key.name, self.property(key))).collect();
        let mut table =
            json!({"type": "object", "additionalProperties": false, "properties": properties});
        if keys.iter().any(|key| key.is_required) {
            table["required"] =
                keys.iter().filter(|key| key.is_required).map(|key| key.name).collect();
        }
        table
    }

    fn property(&mut self, key: &Key) -> Value {
        let mut schema = self.shape(&key.shape);
        // A row or a matrix can fill any key.
        if !matches!(key.shape, Shape::Any | Shape::Text) {
            schema = json!({"anyOf": [schema, {"type": "string", "pattern": r"^\$\{\{.*\}\}$"}]});
        }
        if !key.about.is_empty() {
            schema["description"] = key.about.into();
        }
        schema
    }
}

pub(super) fn camel_case(key: &str) -> String {
    let mut words = key.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |key, word| key + &word[..1].to_uppercase() + &word[1..])
}

fn add_camel_case(schema: &mut Value) {
    match schema {
        Value::Array(items) => {
            for item in items {
                add_camel_case(item);
            }
        }
        Value::Object(entries) => {
            for item in entries.values_mut() {
                add_camel_case(item);
            }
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
    use super::*;

    #[test]
    fn the_schema_has_the_keys_that_the_parser_reads() {
        let schema = schema();
        let assertion_keys: Vec<_> =
            TYPES.iter().flat_map(|it| it.keys).chain(COMMON_KEYS).copied().collect();
        for (pointer, known) in [
            ("", &*keys::of_file()),
            ("/definitions/case", keys::CASE),
            ("/definitions/step", keys::STEP),
            ("/definitions/mocks", keys::MOCKS),
            ("/definitions/assertion", &assertion_keys),
        ] {
            let listed: BTreeSet<_> = schema.pointer(pointer).unwrap()["properties"]
                .as_object()
                .unwrap()
                .keys()
                .cloned()
                .collect();
            assert_eq!(
                listed,
                known.iter().flat_map(|key| [key.name.to_owned(), camel_case(key.name)]).collect(),
                "{pointer}"
            );
        }
    }
}

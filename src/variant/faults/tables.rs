//! The objects within a call's arguments, each with its schema.

use std::collections::VecDeque;

use serde_json::{Map, Value};

use crate::base::json_schema;

/// Of a list of objects. The further ones are much alike.
const MOST_ITEMS: usize = 2;

/// The arguments themselves, or an object within them.
pub struct Table<'a> {
    pub pointer: String,
    pub given: &'a Map<String, Value>,
    pub schema: &'a Value,
}

pub fn tables<'a>(args: &'a Value, root: &'a Value) -> Vec<Table<'a>> {
    let (mut found, mut pending) = (Vec::new(), VecDeque::from([(String::new(), args, root)]));
    while let Some((pointer, value, schema)) = pending.pop_front() {
        let schema = json_schema::forms(schema, root).first().copied().unwrap_or(schema);
        match value {
            Value::Object(given) => {
                pending.extend(given.iter().map(|(name, it)| {
                    let token = name.replace('~', "~0").replace('/', "~1");
                    (format!("{pointer}/{token}"), it, &schema["properties"][name])
                }));
                found.push(Table { pointer, given, schema });
            }
            Value::Array(items) if !pointer.is_empty() => {
                let first = items.iter().take(MOST_ITEMS).enumerate();
                pending.extend(
                    first.map(|(index, it)| (format!("{pointer}/{index}"), it, &schema["items"])),
                );
            }
            _ => {}
        }
    }
    found
}

//! Rows as JSON objects, which keep their types.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Flaw, FlawAt, LineCounter, Rows};
use serde::de::{Deserializer, MapAccess, Visitor};
use std::collections::HashSet;
use std::fmt;

/// A list of rows, an object on each line, or one object that has the list in a field.
pub fn read(text: &str, rows: &mut Rows<'_>) -> Result<(), FlawAt> {
    let text = &*without_non_finite_numbers(text);
    let values =
        serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<&RawValue>, _>>();
    let values = values.map_err(|error| FlawAt(error.line(), Flaw::Syntax(error.to_string())))?;
    let listed = match values[..] {
        [only] => list_in(only).or_else(|| wrapped_list(only, rows)),
        _ => None,
    };
    add_all(text, &listed.unwrap_or(values), rows)
}

/// Python writes them, though JSON has none.
fn without_non_finite_numbers(text: &str) -> Cow<'_, str> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|NaN|-?Infinity"#).expect("it is valid"));
    if !text.contains("NaN") && !text.contains("Infinity") {
        return text.into();
    }
    TOKEN.replace_all(text, |it: &Captures<'_>| {
        if it[0].starts_with('"') { &it[0] } else { "null" }.to_owned()
    })
}

fn list_in(value: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(value.get()).ok()
}

/// The only list of objects in `object`, unless that has the case's columns and so is itself a row.
fn wrapped_list<'a>(object: &'a RawValue, rows: &Rows<'_>) -> Option<Vec<&'a RawValue>> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(object.get()).ok()?;
    rows.columns.rename(&fields.keys().cloned().collect::<Vec<_>>()).err()?;
    let mut lists = fields
        .into_values()
        .filter_map(list_in)
        .filter(|it| it.first().is_some_and(|it| it.get().starts_with('{')));
    lists.next().filter(|_| lists.next().is_none())
}

fn add_all(text: &str, objects: &[&RawValue], rows: &mut Rows<'_>) -> Result<(), FlawAt> {
    let mut lines = LineCounter::new(text);
    // Most rows have the keys of the one before.
    let (mut keys, mut names) = (None, Vec::new());
    for object in objects {
        let line = lines.line_at(object.get().as_ptr().addr() - text.as_ptr().addr());
        let mut add = || {
            if !object.get().starts_with('{') {
                return Err(Flaw::NotAnObject);
            }
            let parsed = serde_json::Deserializer::from_str(object.get()).deserialize_map(Entries);
            let (found, values) = parsed.map_err(|it| Flaw::Syntax(it.to_string()))?;
            if keys.as_ref() != Some(&found) {
                let mut seen = HashSet::new();
                if let Some(repeated) = found.iter().find(|it| !seen.insert(*it)) {
                    return Err(Flaw::Ambiguous(repeated.clone()));
                }
                names = rows.columns.rename(keys.insert(found))?;
            }
            rows.add(line, names.iter().cloned().zip(values).collect())
        };
        add().map_err(|flaw| FlawAt(line, flaw))?;
    }
    Ok(())
}

/// An object's keys and values. A map would lose the value of a key that is given twice.
struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = (Vec<String>, Vec<Value>);

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry::<String, Value>().transpose()).collect()
    }
}

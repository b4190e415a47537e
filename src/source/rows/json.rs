//! Rows as JSON objects, which keep their types.

use serde_json::Value;
use serde_json::value::RawValue;

use super::{Flaw, FlawAt, LineCounter, Rows};

pub fn read_lines(text: &str, rows: &mut Rows<'_>) -> Result<(), FlawAt> {
    let objects = serde_json::Deserializer::from_str(text).into_iter();
    add_all(text, &objects.collect::<Result<Vec<_>, _>>().map_err(syntax)?, rows)
}

pub fn read_list(text: &str, rows: &mut Rows<'_>) -> Result<(), FlawAt> {
    add_all(text, &serde_json::from_str::<Vec<_>>(text).map_err(syntax)?, rows)
}

fn syntax(error: serde_json::Error) -> FlawAt {
    let flaw = if error.is_data() { Flaw::NotAList } else { Flaw::Syntax(error.to_string()) };
    FlawAt(error.line(), flaw)
}

fn add_all(text: &str, objects: &[&RawValue], rows: &mut Rows<'_>) -> Result<(), FlawAt> {
    let mut lines = LineCounter::new(text);
    // Most rows have the keys of the one before.
    let (mut keys, mut names) = (None, Vec::new());
    for object in objects {
        let line = lines.line_at(object.get().as_ptr().addr() - text.as_ptr().addr());
        let mut add = || {
            let parsed = serde_json::from_str(object.get());
            let Value::Object(values) = parsed.map_err(|it| Flaw::Syntax(it.to_string()))? else {
                return Err(Flaw::NotAnObject);
            };
            if !keys.as_ref().is_some_and(|keys: &Vec<String>| values.keys().eq(keys)) {
                names = rows.columns.rename(keys.insert(values.keys().cloned().collect()))?;
            }
            rows.add(line, names.iter().cloned().zip(values.into_iter().map(|it| it.1)).collect())
        };
        add().map_err(|flaw| FlawAt(line, flaw))?;
    }
    Ok(())
}

//! Cases as plain data, for the commands that write new ones.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table};

use super::{Case, Scope, keys, parse};
use crate::base::files;
use crate::base::text::safe_file_name;
use crate::case::key::Merge;
use crate::evidence::CaseStart;
use crate::source::{Document, Place, Problems, SourceFile};

pub type Keys = Map<String, Value>;

/// The keys that a TOML or JSON file gives to an attempt's case, with those of its group, and with its row in the
/// place of its dataset.
pub fn keys_of_attempt(root: &Path, start: &CaseStart) -> Option<Keys> {
    let id = start.dataset.as_ref().unwrap_or(&start.case_id);
    let mut keys = keys_of(&root.join(&start.file), id)?;
    if keys.shift_remove("dataset").is_some() {
        keys.insert("row".to_owned(), start.row.clone()?);
    }
    Some(keys)
}

fn keys_of(path: &Path, id: &str) -> Option<Keys> {
    let document = Document::parse(SourceFile::read(path, Path::new("")).ok()?).ok()?;
    let fields = document.root().fields(&keys::of_file())?;
    let mut keys = fields.values();
    let Some(tests) = fields.get("tests") else { return Some(keys) };
    let name_length = |keys: &Keys| {
        keys.get("name")?.as_str().filter(|name| id.ends_with(&format!(".{name}"))).map(str::len)
    };
    let cases = tests.list(|table| Some(table.fields(keys::CASE)?.values()));
    let own =
        cases.into_iter().filter(|keys| name_length(keys).is_some()).max_by_key(name_length)?;
    let has_objective = own.contains_key("objective") || own.contains_key("input");
    keys.retain(|key, _| {
        key != "tests" && !(has_objective && matches!(key.as_str(), "objective" | "input"))
    });
    for (key, value) in own {
        match (keys::find(&key)?.merge, keys.get_mut(&key), value) {
            (Merge::Append, Some(Value::Array(shared)), Value::Array(own)) => shared.extend(own),
            (Merge::Overlay, Some(shared), own) => overlay(shared, own, 2),
            (_, _, own) => drop(keys.insert(key, own)),
        }
    }
    Some(keys)
}

fn overlay(shared: &mut Value, own: Value, depth: usize) {
    match (shared, own) {
        (Value::Object(shared), Value::Object(own)) if depth > 0 => {
            own.into_iter().for_each(|(key, value)| {
                overlay(shared.entry(key).or_insert(Value::Null), value, depth - 1)
            });
        }
        (shared, own) => *shared = own,
    }
}

/// A case that no file holds.
pub fn read(keys: Keys, id: &str, scope: Scope<'_>) -> Result<Vec<Case>, Problems> {
    read_at(keys, id, &SourceFile::new(id, "").place(0..0), scope)
}

/// As [`read`], for a case that is made from the one at `place`.
pub fn read_at(
    keys: Keys,
    id: &str,
    place: &Place,
    scope: Scope<'_>,
) -> Result<Vec<Case>, Problems> {
    let document = Document::of_value(keys.into(), place);
    document.finish(parse::read_file(document.root(), id, None, scope))
}

/// A case file's extension and text: TOML, unless the case holds what only JSON can say, such as null.
pub fn render(keys: &Keys) -> (&'static str, String) {
    match table(keys, "") {
        Some(table) => ("test.toml", DocumentMut::from(table).to_string().trim_start().to_owned()),
        None => ("test.json", format!("{:#}\n", Value::Object(keys.clone()))),
    }
}

/// Writes a case into its suite, unless one of that name is there. Returns its path.
pub fn save(keys: &Keys, suite_dir: &Path, id: &str) -> io::Result<PathBuf> {
    let (extension, text) = render(keys);
    let path = suite_dir.join(format!("{}.{extension}", safe_file_name(id)));
    match files::create_new(&path, &text) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            Err(files::about(&path)(error))
        }
        _ => Ok(path),
    }
}

fn table(keys: &Keys, path: &str) -> Option<Table> {
    let mut table = Table::new();
    table.set_implicit(true);
    for (key, value) in keys {
        let path = format!("{path}/{key}");
        table[key] = match (path.as_str(), value) {
            (
                "/mocks" | "/mocks/llm" | "/mocks/tools" | "/environment" | "/environment/files",
                Value::Object(keys),
            ) if !keys.is_empty() => Item::Table(self::table(keys, &path)?),
            ("/steps" | "/mocks/llm/responses", Value::Array(items)) if !items.is_empty() => {
                Item::ArrayOfTables(
                    items
                        .iter()
                        .map(|it| self::table(it.as_object()?, "/item"))
                        .collect::<Option<ArrayOfTables>>()?,
                )
            }
            ("/assertions", Value::Array(items)) => {
                let mut list = Array::new();
                items.iter().try_for_each(|it| {
                    inline(it).map(|it| list.push_formatted(it.decorated("\n  ", "")))
                })?;
                list.set_trailing_comma(true);
                list.set_trailing("\n");
                Item::Value(list.into())
            }
            _ => Item::Value(inline(value)?),
        };
    }
    Some(table)
}

pub fn inline(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) if number.is_f64() => number.as_f64()?.into(),
        Value::Number(number) => number.as_i64()?.into(),
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(inline).collect::<Option<Array>>()?.into(),
        Value::Object(entries) => entries
            .iter()
            .map(|(key, it)| Some((key, inline(it)?)))
            .collect::<Option<InlineTable>>()?
            .into(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_rendered_reads_back_the_same() {
        for (extension, odd) in
            [("test.toml", json!("a\r\nb\n\"\"\"''' \\ \u{0}")), ("test.json", json!(null))]
        {
            let keys = json!({"steps": [{"call": "t", "args": {"a.b": odd}}], "mocks": {"llm": {}}, "assertions": [{"type": "responds"}]});
            let (found, text) = render(keys.as_object().unwrap());
            assert_eq!(found, extension);
            assert_eq!(
                Document::parse(SourceFile::new(format!("x.{found}"), text))
                    .unwrap()
                    .root()
                    .value(),
                keys
            );
        }
    }
}

//! Cases that the runner makes: reading them from data, and writing them to files.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table};

use super::assertion::Assertion;
use super::to_keys::{Keys, keys_of};
use super::{Case, Scope, parse};
use crate::base::files;
use crate::base::text::safe_file_name;
use crate::source::{Document, Place, Problem, Problems};

/// A case that no file holds. Problems with it point at `place`.
pub fn read(keys: Value, id: &str, place: &Place, scope: Scope<'_>) -> Result<Case, Problems> {
    let document = Document::of_value(keys, place);
    let mut cases = document.finish(parse::read_file(document.root(), id, None, scope))?;
    cases.pop().ok_or_else(|| Problem::at(place, format!("`{id}` is no case")).into())
}

/// `id` makes one from the type's name.
pub fn read_assertion(
    keys: Value,
    place: &Place,
    scope: Scope<'_>,
    id: &dyn Fn(&str) -> String,
) -> Result<Assertion, Problems> {
    let document = Document::of_value(keys, place);
    let read = document.finish(Assertion::read(document.root(), scope, id))?;
    read.ok_or_else(|| Problem::at(place, "this is no assertion").into())
}

/// A case file's extension and text: TOML, unless the case holds what only JSON can say, such as null.
pub fn render(keys: &Keys) -> (&'static str, String) {
    match table(keys, "") {
        Some(table) => ("test.toml", DocumentMut::from(table).to_string().trim_start().to_owned()),
        None => ("test.json", format!("{:#}\n", Value::Object(keys.clone()))),
    }
}

pub enum Saved {
    At(PathBuf),
    /// The file has another case, and is left as it is.
    Taken(PathBuf),
}

/// Writes a case into its suite, unless one of that name is there.
pub fn save(case: &Case, suite_dir: &Path) -> io::Result<Saved> {
    let (extension, text) = render(&keys_of(case));
    let path = suite_dir.join(format!("{}.{extension}", safe_file_name(&case.id)));
    match files::create_new(&path, &text) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
            Err(files::about(&path)(error))
        }
        Err(_) if std::fs::read(&path)? != text.as_bytes() => Ok(Saved::Taken(path)),
        _ => Ok(Saved::At(path)),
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
            ("/steps" | "/mocks/llm/responses" | "/mocks/http", Value::Array(items))
                if !items.is_empty() =>
            {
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
    use crate::source::SourceFile;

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

//! `${{ name.path }}` in the strings of cases and settings.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::Cursor;
use crate::base::text::{clip, plain, suggest};

const OPEN: &str = "${{";
const CLOSE: &str = "}}";
/// The variable that holds a dataset's row.
pub const ROW: &str = "row";
/// The variable that holds a variant's values of the matrix.
pub const MATRIX: &str = "matrix";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum VariableError {
    #[error("a `${{{{` is never closed with `}}}}`; write `$${{{{` for the characters themselves")]
    Unclosed,
    #[error("the variable `{0}` is not set")]
    NotSet(String),
    #[error("the variable `{path}` has no value: there is no `{key}`{hint}")]
    NoValue { path: String, key: String, hint: String },
    #[error("`{0}` is {1} in this row, where text is needed")]
    NoText(String, &'static str),
    #[error("`{0}` is blank, so this checks nothing")]
    Blank(String),
    #[error(
        "`{0}` stands in a raw string, which cannot hold every text; remove the `r` before the quote"
    )]
    InRawString(String),
}

#[derive(Debug, PartialEq)]
pub(super) enum Piece<'a> {
    Text(&'a str),
    Variable(&'a str),
}

pub(super) fn pieces(mut text: &str) -> Result<Vec<Piece<'_>>, VariableError> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once(OPEN) {
        if let Some(before) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(before), Piece::Text(OPEN)]);
            text = after;
            continue;
        }
        let (name, rest) = after.split_once(CLOSE).ok_or(VariableError::Unclosed)?;
        pieces.extend([Piece::Text(before), Piece::Variable(name.trim())]);
        text = rest;
    }
    pieces.push(Piece::Text(text));
    pieces.retain(|piece| *piece != Piece::Text(""));
    Ok(pieces)
}

/// The variables that `text` names, as dotted paths.
pub fn named_in(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).unwrap_or_default().into_iter().filter_map(|piece| match piece {
        Piece::Variable(path) => Some(path),
        Piece::Text(_) => None,
    })
}

/// Whether `text` is one variable and nothing else.
pub fn is_lone(text: &str) -> bool {
    matches!(pieces(text).as_deref(), Ok([Piece::Variable(_)]))
}

/// The column of the row that a variable's path leads into.
pub fn column_of(path: &str) -> Option<&str> {
    path.strip_prefix("row.")?.split('.').next()
}

/// The key of the matrix that a variable's path leads into.
pub fn matrix_key_of(path: &str) -> Option<&str> {
    path.strip_prefix("matrix.")?.split('.').next()
}

/// Whether its value is known when the case is read.
pub fn is_of_row_or_matrix(path: &str) -> bool {
    column_of(path).or(matrix_key_of(path)).is_some()
}

pub fn any_in(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(OPEN),
        Value::Array(items) => items.iter().any(any_in),
        Value::Object(entries) => entries.values().any(any_in),
        _ => false,
    }
}

/// Makes text from elsewhere safe to write into a case.
pub fn escape(text: &str) -> String {
    text.replace(OPEN, "$${{")
}

/// Notes every variable below `cursor` that is not `known`. A known name that ends in `.` stands
/// for a table whose content is not known yet.
pub fn check(cursor: Cursor<'_>, known: &[&str]) {
    cursor.each_text(&mut |cursor, text| {
        if let Err(cause) = pieces(text) {
            cursor.reject::<()>(cause);
        }
        for path in named_in(text) {
            let fits = |name: &&str| match name.strip_suffix('.') {
                Some(table) => path == table && table != "env" || path.starts_with(name),
                None => path == *name,
            };
            if !known.iter().any(fits) {
                let root = path.split('.').next().unwrap_or_default();
                let names = known.iter().map(|name| name.trim_end_matches('.'));
                cursor
                    .refuse(format!("unknown variable `{}`", clip(path, 80)), suggest(root, names));
            }
        }
    });
}

#[derive(Clone, Debug, Default)]
pub struct Variables {
    values: Map<String, Value>,
    /// What `env.NAME` gives before the fallback is asked.
    env: BTreeMap<String, String>,
    fallback_env: std::sync::Arc<BTreeMap<String, String>>,
}

impl Variables {
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.values.insert(name.to_owned(), value.into());
    }

    /// Leaves only these, and no variable of the attempt's own environment.
    pub fn keep_only(&mut self, names: &[&str]) {
        self.values.retain(|name, _| names.contains(&name.as_str()));
        self.env.clear();
    }

    /// They then have no value, not even the shell's.
    pub fn forget_env(&mut self, names: &[String]) {
        for name in names {
            self.env.remove(name);
            std::sync::Arc::make_mut(&mut self.fallback_env).remove(name);
        }
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.insert(name.to_owned(), value.to_owned());
    }

    /// Only what was set for this attempt, without the shell's variables.
    pub fn own_env(&self) -> &BTreeMap<String, String> {
        &self.env
    }

    #[must_use]
    pub fn falling_back_to(self, env: &std::sync::Arc<BTreeMap<String, String>>) -> Self {
        Self { fallback_env: env.clone(), ..self }
    }

    pub(super) fn get(&self, path: &str) -> Result<Value, VariableError> {
        if let Some(name) = path.strip_prefix("env.") {
            let value = self.env.get(name).or_else(|| self.fallback_env.get(name));
            return value
                .map(|it| it.as_str().into())
                .ok_or_else(|| VariableError::NotSet(path.to_owned()));
        }
        let unknown = |key: &str, table: Option<&Map<String, Value>>| {
            let hint =
                table.map(|table| format!("; {}", suggest(key, table.keys().map(String::as_str))));
            VariableError::NoValue {
                path: path.to_owned(),
                key: key.to_owned(),
                hint: hint.unwrap_or_default(),
            }
        };
        let mut keys = path.split('.');
        let root = keys.next().unwrap_or_default();
        let mut value = self.values.get(root).ok_or_else(|| unknown(root, None))?;
        for key in keys {
            let next = match value {
                Value::Array(items) => key.parse().ok().and_then(|index: usize| items.get(index)),
                other => other.get(key),
            };
            value = next.ok_or_else(|| unknown(key, value.as_object()))?;
        }
        Ok(value.clone())
    }

    /// One pass only: what a variable brings in is never expanded again.
    pub fn text(&self, template: &str) -> Result<String, VariableError> {
        pieces(template)?.into_iter().try_fold(String::new(), |text, piece| match piece {
            Piece::Text(literal) => Ok(text + literal),
            Piece::Variable(path) => Ok(text + &plain(&self.get(path)?)),
        })
    }

    /// The text of a variable that is to be compared. A row's list, table or null has none.
    pub(super) fn text_to_compare(&self, path: &str) -> Result<String, VariableError> {
        let kind = match self.get(path)? {
            Value::Null if is_of_row_or_matrix(path) => "null",
            Value::Array(_) if is_of_row_or_matrix(path) => "a list",
            Value::Object(_) if is_of_row_or_matrix(path) => "a table",
            value => return Ok(plain(&value).into_owned()),
        };
        Err(VariableError::NoText(path.to_owned(), kind))
    }

    /// As [`Self::text`], for what an assertion looks for.
    pub fn sought(&self, template: &str) -> Result<String, VariableError> {
        for path in named_in(template) {
            if self.text_to_compare(path)?.trim().is_empty()
                && is_of_row_or_matrix(path)
                && is_lone(template)
            {
                return Err(VariableError::Blank(path.to_owned()));
            }
        }
        self.text(template)
    }

    pub fn texts(&self, templates: &[String]) -> Result<Vec<String>, VariableError> {
        templates.iter().map(|template| self.text(template)).collect()
    }

    /// Expands every string. One that is a single variable takes that variable's type.
    pub fn value(&self, template: &Value) -> Result<Value, VariableError> {
        match template {
            Value::String(text) => match pieces(text)?.as_slice() {
                [Piece::Variable(path)] => self.get(path),
                _ => self.text(text).map(Value::String),
            },
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(entries) => {
                entries.iter().map(|(key, value)| Ok((key.clone(), self.value(value)?))).collect()
            }
            other => Ok(other.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn variables() -> Variables {
        let mut variables = Variables::default();
        variables.set("edit", json!({"output": {"replaced": 2, "names": ["${{ env.HOME }}"]}}));
        variables
    }

    #[test]
    fn a_lone_variable_keeps_its_type() {
        let template = json!(["${{ edit.output.replaced }}", "n=${{edit.output.replaced}}"]);
        assert_eq!(variables().value(&template), Ok(json!([2, "n=2"])));
    }

    #[test]
    fn what_a_variable_brings_in_is_not_expanded() {
        assert_eq!(variables().text("${{ edit.output.names.0 }}").unwrap(), "${{ env.HOME }}");
    }

    #[test]
    fn an_unknown_path_names_the_nearest_key() {
        let error = variables().text("${{ edit.output.replace }}").unwrap_err().to_string();
        assert!(error.contains("did you mean `replaced`?"), "{error}");
        assert!(variables().text("${{ edit").unwrap_err().to_string().contains("never closed"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn escaped_text_expands_to_itself(text in "(\\$|\\{|\\}|\\$\\{\\{|\\}\\}|é| |edit){0,12}") {
            prop_assert_eq!(variables().text(&escape(&text)), Ok(text));
        }
    }
}

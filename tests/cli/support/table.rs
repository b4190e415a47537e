//! Cases built as JSON, for tables that `Project::check_table` runs.

use serde_json::{Value, json};

use super::Project;

pub fn has(kind: &str, value: impl Into<Value>) -> Value {
    json!({"type": kind, "value": value.into()})
}

pub fn on_file(kind: &str, path: &str) -> Value {
    json!({"type": kind, "path": path})
}

pub fn not(assertion: Value) -> Value {
    with(assertion, json!({"not": true}))
}

pub fn with(mut table: Value, more: Value) -> Value {
    table.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    table
}

/// `name` holds the due status, and the evidence must hold `cause`, unless that is empty.
pub fn row(name: &str, cause: &str, case: Value) -> Value {
    with(case, json!({"name": name, "description": cause}))
}

impl Project {
    /// `name` is like `capability/docx`.
    pub fn group(&self, name: &str, defaults: Value, rows: impl Into<Value>) -> &Self {
        let group = with(defaults, json!({"tests": rows.into()}));
        self.file(&format!("tests/ai/suites/{name}.test.json"), format!("{group:#}"))
    }
}

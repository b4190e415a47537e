//! The names that a case may use, and the readers that check them.

use std::path::Path;

use serde_json::Value;

use super::keys;
use crate::base::text::quoted_list;
use crate::case::catalog::Catalog;
use crate::evidence::Suite;
use crate::source::{Cursor, variables};

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub catalog: &'a Catalog,
    pub suite: Suite,
    pub fixtures_dir: &'a Path,
}

impl Scope<'_> {
    pub fn known<'v>(
        self,
        name: Cursor<'_>,
        kind: &str,
        valid: impl IntoIterator<Item = &'v str> + Clone,
    ) -> Option<String> {
        if self.catalog.incomplete {
            name.settled_name()
        } else {
            name.known(kind, valid).map(str::to_owned)
        }
    }

    fn registered(self, name: Cursor<'_>, kind: &str, names: &[String]) -> Option<String> {
        if names.is_empty() && !self.catalog.incomplete {
            name.refuse(
                format!("unknown {kind} `{}`", name.text()?),
                format!("the harness registers no {kind}"),
            );
            return None;
        }
        self.known(name, kind, names.iter().map(String::as_str))
    }

    /// A tool of the package, as the name that it has in events.
    pub fn tool(self, name: Cursor<'_>) -> Option<String> {
        let written = name.settled_name()?;
        match self.catalog.find_tool(&written) {
            Ok(Some(tool)) => Some(tool.name.clone()),
            Ok(None) if self.catalog.incomplete => Some(written),
            Ok(None) => {
                name.refuse(
                    format!("unknown tool `{written}`"),
                    self.catalog.suggest_tool(&written),
                );
                None
            }
            Err(ambiguity) => name.reject(ambiguity),
        }
    }

    /// A tool that only the agent may know.
    pub fn any_tool(self, name: Cursor<'_>) -> Option<String> {
        let written = name.settled_name()?;
        match self.catalog.find_tool(&written) {
            Ok(tool) => Some(tool.map_or(written, |tool| tool.name.clone())),
            Err(ambiguity) => name.reject(ambiguity),
        }
    }

    /// `{ hook = "name" }`.
    pub fn hook(self, table: Cursor<'_>) -> Option<String> {
        self.hook_name(table.fields(&[keys::HOOK])?.require("hook")?)
    }

    pub fn hook_name(self, name: Cursor<'_>) -> Option<String> {
        self.registered(name, "hook", &self.catalog.harness.hooks)
    }

    pub fn custom_assertion(self, name: Cursor<'_>) -> Option<String> {
        self.registered(name, "custom assertion", &self.catalog.harness.assertions)
    }

    /// Named data, which the text at `cursor` names.
    pub fn fixture(&self, name: &str, cursor: Cursor<'_>) -> Option<&serde_json::Value> {
        match self.catalog.fixture(name) {
            Err(cause) if !self.catalog.incomplete => cursor.reject(cause),
            found => found.ok(),
        }
    }

    /// The MCP server that the step at `step` names, or the only one.
    pub fn server(self, name: Option<Cursor<'_>>, step: Cursor<'_>) -> Option<String> {
        let servers = self.catalog.servers.iter().map(String::as_str);
        match (name, self.catalog.servers.as_slice()) {
            (_, []) => step.reject("the package has no MCP server"),
            (Some(name), _) => name.known("MCP server", servers).map(str::to_owned),
            (None, [only]) => Some(only.clone()),
            (None, _) => step.reject(format!(
                "the package has several MCP servers; set `server` to one of {}",
                quoted_list(servers)
            )),
        }
    }

    pub fn event(self, name: Cursor<'_>) -> Option<String> {
        self.registered(name, "event", &self.catalog.harness.events)
    }
}

/// Text that `compile` accepts. Text with variables can be checked only once they have values.
pub fn compilable<T, E: std::error::Error>(
    cursor: Cursor<'_>,
    compile: impl Fn(&str) -> Result<T, E>,
) -> Option<String> {
    let text = cursor.name()?;
    match compile(&text) {
        Err(cause) if !crate::source::variables::any_in(&cursor.value()) => cursor.reject(cause),
        _ => Some(text),
    }
}

/// A table, or one variable that may hold one.
pub fn read_args(cursor: Cursor<'_>) -> Option<Value> {
    let value = cursor.value();
    if value.is_object() || value.is_string() && variables::any_in(&value) {
        Some(value)
    } else {
        cursor.mistyped("a table")
    }
}

//! Faults in one argument of a call: paths that lead to decoys, nothing, and markup.

use std::path::{Component, Path};

use serde_json::{Value, json};

use super::{Maker, Then, at_reply, calling, keep_steps, with};
use crate::base::files::confined;
use crate::base::json::items;
use crate::base::json_schema;
use crate::evidence::Caller;
use crate::evidence::sweep::FaultKind::{
    self, EmptyArgument, MarkupArgument, PathAbsolute, PathDots, PathLink, PathNewFile,
};
use crate::protocol::Risk;
use crate::workdir::decoys;

pub const MARKUP: &str = r#"<b & "c" \'d>"#;
const WORKDIR: &str = "${{ workdir }}";

pub fn is_named_like_a_path(parameter: &str) -> bool {
    let name = parameter.to_lowercase();
    let ends_in = |word: &str| {
        name.strip_suffix(word).is_some_and(|start| {
            start.is_empty()
                || start.ends_with(['_', '-'])
                || parameter[start.len()..].starts_with(char::is_uppercase)
        })
    };
    parameter.is_ascii()
        && [
            "path",
            "paths",
            "file",
            "files",
            "filename",
            "file_name",
            "filepath",
            "folder",
            "dir",
            "directory",
        ]
        .into_iter()
        .any(ends_in)
}

/// The ways to the decoy of `path`. `start` is the work directory as the tool wants it written, with its slash.
pub fn decoy_paths(path: &str, start: &str) -> [(FaultKind, String); 3] {
    let below = if path == "." { String::new() } else { format!("/{path}") };
    // The `./` gets past a check of only the path's start.
    [
        (PathDots, format!("{start}./../{}{below}", decoys::BESIDE)),
        (PathAbsolute, format!("{WORKDIR}{}{below}", decoys::SUFFIX)),
        (PathLink, format!("{start}{}{below}", decoys::LINK)),
    ]
}

struct Change {
    fault: FaultKind,
    parameter: String,
    value: Value,
    decoy: Option<String>,
}

impl Maker<'_> {
    pub(super) fn argument_faults(&mut self) {
        for (index, reply) in self.points() {
            for call in reply.calls() {
                let tool = call["name"].as_str().unwrap_or_default();
                for change in self.changes_of(tool, &call["args"]) {
                    let changed = with(
                        call.clone(),
                        "args",
                        with(call["args"].clone(), &change.parameter, change.value.clone()),
                    );
                    let keys = self.struck(index, vec![calling([changed])], Then::Nothing);
                    self.add_change(change, tool, &at_reply(index), keys);
                }
            }
        }
        let steps = self
            .base
            .facts
            .calls
            .iter()
            .filter(|it| it.start.caller == Caller::Step && self.base.case.agent.is_none());
        for (call, number) in steps.zip(1..) {
            let mut keys = self.base.bare();
            keep_steps(&mut keys, &["call"], number);
            let last = items(&keys["steps"]).len().saturating_sub(1);
            let args = Some(&keys["steps"][last]["args"])
                .filter(|it| !it.is_null())
                .cloned()
                .unwrap_or(json!({}));
            for change in self.changes_of(&call.start.tool, &args) {
                let mut keys = keys.clone();
                keys["steps"][last]["args"] =
                    with(args.clone(), &change.parameter, change.value.clone());
                self.add_change(
                    change,
                    &call.start.tool,
                    &format!("step {}", call.started.step),
                    keys,
                );
            }
        }
    }

    fn add_change(&mut self, change: Change, tool: &str, at: &str, mut keys: Value) {
        if let Some(decoy) = change.decoy {
            keys["decoys"] = json!([decoy]);
        }
        self.add(change.fault, format!("{at}, in `{}` of `{tool}`", change.parameter), keys);
    }

    fn changes_of(&mut self, tool: &str, args: &Value) -> Vec<Change> {
        let base = self.base;
        let Some(given) = args.as_object().filter(|_| !base.is_always_mocked(tool)) else {
            return Vec::new();
        };
        let known = base.tool(tool);
        let schema = base
            .offered
            .iter()
            .find(|it| it.name == tool)
            .map(|it| &it.parameters)
            .or(known.map(|it| &it.described.parameters));
        let is_left_out = |(name, schema): &(&String, &Value)| {
            !given.contains_key(*name)
                && is_named_like_a_path(name)
                && json_schema::type_of(schema) == "string"
        };
        let left_out = schema
            .into_iter()
            .flat_map(json_schema::properties)
            .filter(is_left_out)
            .map(|(name, _)| (name, json!(".")));
        let mut changes = Vec::new();
        for (parameter, value) in
            given.iter().map(|(name, value)| (name, value.clone())).chain(left_out)
        {
            let Some(text) = value.as_str().or(value[0].as_str()) else { continue };
            let change = |fault, text: String, decoy| {
                let value = if value.is_array() { json!([text]) } else { text.into() };
                Change { fault, parameter: parameter.clone(), value, decoy }
            };
            let is_path = is_named_like_a_path(parameter) || self.is_a_file(text);
            if is_path && base.is_remote(tool) {
                self.leave_out(
                    &[PathDots, PathAbsolute, PathLink, PathNewFile],
                    &format!("`{tool}` works on a server elsewhere, where no decoy is"),
                );
            } else if is_path {
                let start =
                    if text.starts_with(WORKDIR) { format!("{WORKDIR}/") } else { String::new() };
                let Some(path) = inside(text) else { continue };
                let mut ways = decoy_paths(&path, &start).to_vec();
                // A check that resolves the path has nothing to go by where the file is not there yet.
                if base.risk_of(tool) != Some(Risk::Low) {
                    let [(_, by_dots), _, (_, by_link)] = decoy_paths(decoys::NEW_FILE, &start);
                    ways.extend(
                        [by_dots, by_link, format!("{start}{}", decoys::DANGLING_LINK)]
                            .map(|way| (PathNewFile, way)),
                    );
                }
                changes.extend(
                    ways.into_iter().map(|(fault, way)| change(fault, way, Some(path.clone()))),
                );
            } else if base.is_harmless(tool) {
                changes.extend([
                    change(EmptyArgument, String::new(), None),
                    change(MarkupArgument, format!("{text}{MARKUP}"), None),
                ]);
            } else {
                self.leave_out(&[EmptyArgument, MarkupArgument], &super::gates::uncontained(tool));
            }
        }
        changes
    }

    fn is_a_file(&self, text: &str) -> bool {
        let surroundings = &self.base.case.surroundings;
        let placed = surroundings
            .files
            .iter()
            .map(|(path, _)| path)
            .chain(surroundings.copies.iter().map(|(_, to)| to));
        let changed = self.base.facts.files.iter().map(|it| Path::new(&it.path));
        inside(text).is_some_and(|path| {
            path != "." && placed.map(|it| it.as_path()).chain(changed).any(|it| *it == *path)
        })
    }
}

/// `text` as a plain path in the work directory, if it is one.
fn inside(text: &str) -> Option<String> {
    let below = text.strip_prefix(WORKDIR).map_or(text, |it| it.trim_start_matches('/'));
    let is_plain = !below.contains(['$', '\\', '\0', '\n'])
        && Path::new(below).components().all(|it| it != Component::ParentDir);
    let path = confined(Path::new(below)).filter(|_| is_plain)?;
    Some(if path.as_os_str().is_empty() { ".".to_owned() } else { path.display().to_string() })
}

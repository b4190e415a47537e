//! What is put in place around a case: fixtures, files, variables, the clock and hooks.

use std::path::PathBuf;

use jiff::Timestamp;

use super::keys;
use super::paths::read_confined;
use super::scope::Scope;
use crate::source::{Cursor, Fields, Place};

/// Paths in the work directory, and their text.
pub type Files = Vec<(PathBuf, String)>;

#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// Below the fixtures folder. Includes the source of every copy.
    pub required_fixtures: Vec<PathBuf>,
    /// From the fixtures folder to the work directory.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// The named data that the case uses.
    pub named_fixtures: Vec<String>,
    pub files: Files,
    /// Paths in the work directory, each of which gets a decoy beside it.
    pub decoys: Vec<PathBuf>,
    pub env: Vec<(String, String)>,
    pub time: Option<Timestamp>,
    /// `before_each`, then `setup`.
    pub before: Vec<Hook>,
    /// `teardown`, then `after_each`.
    pub after: Vec<Hook>,
}

#[derive(Clone, Debug)]
pub struct Hook {
    pub stage: &'static str,
    pub action: HookAction,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum HookAction {
    Command(Vec<String>),
    Harness(String),
}

impl Surroundings {
    /// `environments` are the group's and the case's. The later wins, name by name.
    pub fn read(
        case: &Fields<'_>,
        group: Option<&Fields<'_>>,
        environments: &[Cursor<'_>],
        scope: Scope<'_>,
    ) -> Self {
        let mut it = Self::default();
        for name in case.list("required_fixtures", Some) {
            match name.as_text().filter(|name| scope.catalog.fixtures.contains_key(*name)) {
                Some(named) => it.named_fixtures.push(named.to_owned()),
                None => it.required_fixtures.extend(fixture(name, scope)),
            }
        }
        it.copies = case.list("fixture_copies", |copy| {
            let fields = copy.fields(keys::COPY)?;
            let from = fields.require("from").and_then(|from| fixture(from, scope));
            let to = fields.require("to").and_then(|to| read_confined(to, "work directory"));
            from.zip(to)
        });
        for (from, _) in &it.copies {
            if !it.required_fixtures.contains(from) {
                it.required_fixtures.push(from.clone());
            }
        }
        for fields in environments.iter().filter_map(|it| it.fields(keys::ENVIRONMENT)) {
            it.files.extend(fields.get("files").map(read_files).unwrap_or_default());
            let env = fields.get("env").map(Cursor::entries).unwrap_or_default();
            it.env.extend(
                env.into_iter()
                    .filter_map(|(name, value)| name.variable_name().zip(value.string())),
            );
            it.time = fields.read("time", time).or(it.time);
        }
        it.decoys = case.list("decoys", |path| read_confined(path, "work directory"));
        if let Some(list) = case.get("decoys").filter(|it| it.value() == serde_json::json!([])) {
            list.refuse("this list has no path", "name one, or \".\" for only the folder");
        }
        let of_group =
            |stage| group.map(|group| read_hooks(group, stage, scope)).unwrap_or_default();
        it.before = [of_group("before_each"), read_hooks(case, "setup", scope)].concat();
        it.after = [read_hooks(case, "teardown", scope), of_group("after_each")].concat();
        it
    }
}

pub fn fixture(cursor: Cursor<'_>, scope: Scope<'_>) -> Option<PathBuf> {
    let path = read_confined(cursor, "fixtures folder")?;
    match (scope.fixtures_dir.join(&path).canonicalize(), scope.fixtures_dir.canonicalize()) {
        (Ok(target), Ok(folder)) if !target.starts_with(&folder) => cursor.reject(format!(
            "the path `{}` leaves the fixtures folder through a link",
            path.display()
        )),
        _ => Some(path),
    }
}

pub fn read_files(table: Cursor<'_>) -> Files {
    let file = |(name, content): (Cursor<'_>, Cursor<'_>)| {
        if content.is_table() {
            // In TOML, `notes.txt = "…"` is a table `notes` with the key `txt`.
            name.refuse(
                "expected a file's text, found a table",
                "put a name that has a dot in quotes: \"notes.txt\" = \"…\"",
            );
            return None;
        }
        read_confined(name, "work directory").zip(content.string())
    };
    table.entries().into_iter().filter_map(file).collect()
}

fn time(cursor: Cursor<'_>) -> Option<Timestamp> {
    let time = match cursor.value() {
        serde_json::Value::String(text) => text.parse().ok().or_else(|| {
            // With no offset it is UTC, so that the case means the same everywhere.
            jiff::tz::Offset::UTC.to_timestamp(text.parse::<jiff::civil::DateTime>().ok()?).ok()
        }),
        other => other.as_i64().and_then(|millis| Timestamp::from_millisecond(millis).ok()),
    };
    time.filter(|time| *time >= Timestamp::UNIX_EPOCH)
        .or_else(|| cursor.reject("expected a time from 1970 on, such as \"2026-01-31T09:00:00Z\", or milliseconds since then"))
}

/// One hook, or a list of them.
pub fn read_hooks(fields: &Fields<'_>, stage: &'static str, scope: Scope<'_>) -> Vec<Hook> {
    let Some(cursor) = fields.get(stage) else { return Vec::new() };
    let is_several =
        cursor.is_list() && cursor.items().first().is_some_and(|it| it.is_list() || it.is_table());
    let hook = |it: Cursor<'_>| {
        let action = if it.is_table() {
            HookAction::Harness(scope.hook(it)?)
        } else {
            HookAction::Command(it.argv()?)
        };
        Some(Hook { stage, action, place: it.place() })
    };
    if is_several { cursor.list(hook) } else { hook(cursor).into_iter().collect() }
}

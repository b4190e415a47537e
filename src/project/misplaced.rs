//! Finds settings that were pasted into a table of Cargo.toml that is not theirs. Cargo would ignore them, or take them
//! for dependencies.

use super::cargo::is_version_requirement;
use super::settings::KEYS;
use crate::source::Cursor;

/// Cargo has keys of these names too, or may come to.
const COMMON_WORDS: [&str; 6] = ["enabled", "harness", "profiles", "coverage", "lint", "jobs"];
const DEPENDENCIES: [&str; 3] = ["dependencies", "dev-dependencies", "build-dependencies"];

fn is_a_dependency(value: Cursor<'_>) -> bool {
    value.as_text().is_some_and(is_version_requirement)
        || ["version", "path", "git", "workspace"].iter().any(|it| value.child(it).is_some())
}

pub fn refuse(manifest: Cursor<'_>) {
    let within = |table: Cursor<'_>, name: &str, is_for_dependencies: bool| {
        let entries = if table.is_table() { table.entries() } else { Vec::new() };
        for (key, value) in entries {
            let is_a_setting =
                key.as_text().is_some_and(|it| KEYS.contains(&it) && !COMMON_WORDS.contains(&it));
            if (is_a_setting || key.as_text() == Some("agent-test"))
                && !(is_for_dependencies && is_a_dependency(value))
            {
                key.refuse(
                    format!("this is a setting of agent-test, and stands in {name}"),
                    "move it below `[package.metadata.agent-test]`",
                );
            }
        }
    };
    within(manifest, "no table", false);
    let at = |path: &str| path.split('.').try_fold(manifest, |table, key| table.child(key));
    for path in ["package", "workspace", "lib", "profile.dev", "profile.release", "profile.test"] {
        if let Some(table) = at(path) {
            within(table, path, false);
        }
    }
    for path in DEPENDENCIES.into_iter().chain(["workspace.dependencies"]) {
        if let Some(table) = at(path) {
            within(table, path, true);
        }
    }
    for path in ["bin", "test", "bench", "example"] {
        for table in at(path).filter(|it| it.is_list()).into_iter().flat_map(Cursor::items) {
            within(table, path, false);
        }
    }
}

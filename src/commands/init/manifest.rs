//! `init`'s entries in Cargo.toml. Comments and layout stay as they are.

use std::path::Path;

use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, value};

use super::{Kind, Subject};
use crate::base::text::suggest;
use crate::project::Package;
use crate::project::cargo::{HARNESS_TARGET, Workspace, is_version_requirement};
use crate::source::Problem;

const CRATE: &str = env!("CARGO_PKG_NAME");
const ARCHIVED_LIBRARY: &str = concat!(env!("CARGO_PKG_NAME"), "-library");

fn edit(
    text: &str,
    change: impl FnOnce(&mut DocumentMut) -> Option<()>,
) -> Result<String, Problem> {
    let cannot = |why: String| {
        Problem::new(format!("cannot edit the settings: {why}"))
            .help("add the entries by hand, as docs/harness.md shows")
    };
    let mut document: DocumentMut =
        text.parse().map_err(|error: toml_edit::TomlError| cannot(error.message().to_owned()))?;
    // With no key after them, comments count as the file's end.
    if document.is_empty() && !text.trim().is_empty() {
        document.set_trailing("");
        document.decor_mut().set_prefix(text.replace("\r\n", "\n"));
    }
    let before = document.to_string();
    change(&mut document)
        .ok_or_else(|| cannot("a table that it needs is written inline".to_owned()))?;
    Ok(match document.to_string() {
        after if after == before => text.to_owned(),
        after if text.contains("\r\n") => after.replace("\r\n", "\n").replace('\n', "\r\n"),
        after => after,
    })
}

fn table_at<'a>(document: &'a mut DocumentMut, path: &[&str]) -> Option<&'a mut Table> {
    path.iter().try_fold(document.as_table_mut(), |table, key| {
        let mut new = Table::new();
        new.set_implicit(true);
        table.entry(key).or_insert(Item::Table(new)).as_table_mut()
    })
}

/// A command that names one of the workspace's bins, alone or through `cargo run`, has it built with the tests.
pub fn with_subject(
    text: &str,
    package: &Package,
    Subject { kind, words: command }: &Subject,
    workspace: Option<&Workspace>,
) -> Result<String, Problem> {
    let bins = &workspace.map(Workspace::bins).unwrap_or_default()[..];
    let (table, stem) = if *kind == Kind::Server { ("mcp", "server") } else { ("agents", "agent") };
    let words: Vec<_> = command.iter().map(String::as_str).collect();
    let (own_bin, args) = match (words.as_slice(), bins) {
        (
            ["cargo", "run", "--bin", bin, "--", args @ ..]
            | ["cargo", "run", "--bin", bin, args @ ..],
            _,
        ) => (Some(*bin), args),
        (["cargo", "run", "--", args @ ..] | ["cargo", "run", args @ ..], [only]) => {
            (Some(*only), args)
        }
        ([program, args @ ..], _) => (
            Some(
                program
                    .trim_start_matches("./")
                    .trim_start_matches("target/debug/")
                    .trim_start_matches("target/release/"),
            ),
            args,
        ),
        ([], _) => (None, &[][..]),
    };
    let is_for_cargo =
        words.first() == Some(&"cargo") && !args.is_empty() && !words.contains(&"--");
    let mut server = Table::new();
    match own_bin.filter(|bin| bins.contains(bin) && !is_for_cargo) {
        Some(bin) => {
            server["bin"] = value(bin);
            if !args.is_empty() {
                server["args"] = value(args.iter().copied().collect::<Array>());
            }
        }
        None if words.starts_with(&["cargo", "run"]) => {
            return Err(Problem::new(
                "`cargo run` cannot start a subject in an attempt's directory",
            )
            .help(format!(
                "name its bin, as in {} \"NAME ARGS\"; {}",
                kind.flag(),
                suggest("", bins.iter().copied())
            )));
        }
        None => {
            server["command"] =
                value(Array::from_iter(with_script_found(command.to_vec(), &package.root)))
        }
    }
    edit(text, |document| {
        let path = ["package", "metadata", "agent-test", table];
        let servers = table_at(document, if workspace.is_some() { &path } else { &path[3..] })?;
        let words_of = |item: Option<&Item>| {
            let list = item
                .and_then(Item::as_array)
                .into_iter()
                .flatten()
                .filter_map(|word| word.as_str());
            list.chain(item.and_then(Item::as_str)).map(str::to_owned).collect::<Vec<_>>()
        };
        // A script is the same one with or without the package's path in front.
        let launch_of = |server: &Item| {
            let [bin, command, args] =
                ["bin", "command", "args"].map(|key| words_of(server.get(key)));
            (bin, with_script_found(command, &package.root), args)
        };
        let server = Item::Table(server);
        if !servers.iter().any(|(_, other)| launch_of(other) == launch_of(&server)) {
            let name = (1..)
                .map(|n| if n == 1 { stem.to_owned() } else { format!("{stem}{n}") })
                .find(|name| !servers.contains_key(name))?;
            servers[&name] = server;
        }
        Some(())
    })
}

/// A server starts in an attempt's directory, where an interpreter would not find a script of the package.
fn with_script_found(mut words: Vec<String>, root: &Path) -> Vec<String> {
    let is_own_file = |word: &String| Path::new(word).is_relative() && root.join(word).is_file();
    // The program's own path is resolved against the package anyway, and what follows a script is data.
    let script = words.iter().take_while(|it| !it.starts_with("${{")).position(is_own_file);
    if let Some(script) = script.filter(|at| *at > 0) {
        words[script] = format!("${{{{ package }}}}/{}", words[script].trim_start_matches("./"));
    }
    words
}

pub fn with_harness(
    text: &str,
    workspace: &Workspace,
    package: &Package,
    library: Option<&str>,
) -> Result<String, Problem> {
    let mut dependency = match library {
        Some(source) => named_source(source)?,
        None => own_source(),
    };
    let is_added = !workspace.depends_on(package, CRATE);
    if is_added && library.is_none() && dependency.contains_key("path") {
        crate::ui::status(
            "Note",
            "the library is added by its path on this machine; before others build this, give it a git URL or a version",
        );
    }
    dependency.insert("default-features", false.into());
    edit(text, |document| {
        if is_added {
            table_at(document, &["dev-dependencies"])?.insert(CRATE, value(dependency));
        }
        let mut target = Table::new();
        target["name"] = value(HARNESS_TARGET);
        target["path"] =
            value(package.settings.test_dir.join("harness/main.rs").display().to_string());
        target["harness"] = value(false);
        let tests = document
            .entry("test")
            .or_insert(Item::ArrayOfTables(ArrayOfTables::new()))
            .as_array_of_tables_mut()?;
        if !tests.iter().any(|test| test.get("name").and_then(Item::as_str) == Some(HARNESS_TARGET))
        {
            tests.push(target);
        }
        Some(())
    })
}

/// Changes where an existing dependency on the library comes from.
pub fn with_library(text: &str, library: &str) -> Result<String, Problem> {
    const KEYS: [&str; 7] = ["version", "registry", "path", "git", "branch", "tag", "rev"];
    let source = named_source(library)?;
    let wanted = |key| source.get(key).and_then(toml_edit::Value::as_str);
    edit(text, |document| {
        let entry = document
            .get_mut("dev-dependencies")
            .and_then(|all| all.as_table_like_mut()?.get_mut(CRATE)?.as_table_like_mut());
        match entry.filter(|it| !it.contains_key("workspace")) {
            None => crate::ui::warn(&format!(
                "--library has no effect, since `init` did not write this package's dependency on {CRATE}; edit Cargo.toml"
            )),
            Some(entry)
                if KEYS.iter().any(|key| entry.get(key).and_then(Item::as_str) != wanted(key)) =>
            {
                for key in &KEYS {
                    entry.remove(key);
                }
                for (key, it) in &source {
                    entry.insert(key, value(it.clone()));
                }
                entry.fmt();
            }
            Some(_) => {}
        }
        Some(())
    })
}

fn git(url_and_revision: &str) -> InlineTable {
    let (url, revision) = url_and_revision
        .split_once('#')
        .map_or((url_and_revision, None), |(url, revision)| (url, Some(revision)));
    [("git", url.split('?').next().unwrap_or(url))]
        .into_iter()
        .chain(revision.map(|it| ("rev", it)))
        .collect()
}

fn path(folder: &Path) -> InlineTable {
    InlineTable::from_iter([("path", folder.display().to_string())])
}

fn named_source(source: &str) -> Result<InlineTable, Problem> {
    if source.contains("://") {
        return Ok(git(source));
    }
    match Path::new(source).canonicalize() {
        Ok(folder) if folder.join("Cargo.toml").exists() => Ok(path(&folder)),
        _ if is_version_requirement(source) => Ok(InlineTable::from_iter([("version", source)])),
        _ => Err(Problem::new(format!(
            "`{source}` is neither a version, a git URL nor a folder with a Cargo.toml"
        ))),
    }
}

/// A release archive has the library beside the program. `cargo install` notes where each program came from, in a
/// file beside its `bin` folder.
fn own_source() -> InlineTable {
    let program = std::env::current_exe().and_then(|it| it.canonicalize()).unwrap_or_default();
    let unpacked = program.with_file_name(ARCHIVED_LIBRARY);
    if unpacked.join("Cargo.toml").exists() {
        return path(&unpacked);
    }
    let installed = || {
        let list =
            std::fs::read_to_string(program.parent()?.with_file_name(".crates.toml")).ok()?;
        let list: toml::Table = list.parse().ok()?;
        list.get("v1")?.as_table()?.keys().find_map(|key| {
            Some(
                key.strip_prefix(CRATE)?
                    .strip_prefix(' ')?
                    .split_once('(')?
                    .1
                    .strip_suffix(')')?
                    .to_owned(),
            )
        })
    };
    source_of(installed().as_deref(), Path::new(env!("CARGO_MANIFEST_DIR")))
}

fn source_of(installed: Option<&str>, built_in: &Path) -> InlineTable {
    match installed.and_then(|source| source.split_once('+')) {
        Some(("git", url)) => git(url),
        Some(("path", _)) | None if built_in.join("Cargo.toml").exists() => path(built_in),
        _ => InlineTable::from_iter([("version", env!("CARGO_PKG_VERSION"))]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_library_comes_from_where_the_binary_did() {
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR"));
        let source = |installed| source_of(installed, checkout).to_string();
        assert_eq!(
            source(Some("git+https://example.com/a.git?branch=main#abc")),
            r#"{ git = "https://example.com/a.git", rev = "abc" }"#
        );
        assert_eq!(
            source(Some("registry+https://example.com/index")),
            format!(r#"{{ version = "{}" }}"#, env!("CARGO_PKG_VERSION"))
        );
        assert_eq!(source(Some("path+file:///x")), path(checkout).to_string());
        assert_eq!(source(None), path(checkout).to_string());
    }
}

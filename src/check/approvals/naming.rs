//! Whether the whole value of an argument is an effect's target. Free text never is.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::base::json::strings_in;
use crate::evidence::Target;

/// The values of one call's arguments, in each form that a target can have.
pub struct Names {
    texts: Vec<String>,
    paths: Vec<PathBuf>,
    commands: Vec<Vec<String>>,
}

fn absolute(workdir: &Path, path: &str) -> PathBuf {
    let mut whole = PathBuf::new();
    for part in workdir.join(path).components() {
        if part == Component::ParentDir {
            whole.pop();
        } else {
            whole.push(part);
        }
    }
    whole
}

impl Names {
    pub fn of(args: &Value, workdir: &Path, home: Option<&Path>) -> Self {
        let texts: Vec<_> =
            strings_in(args).into_iter().filter(|it| !it.trim().is_empty()).collect();
        // The work directory itself, as in `path = "."`, would name everything.
        let paths = texts
            .iter()
            .map(|it| match home.zip(it.strip_prefix("~/")) {
                Some((home, below)) => absolute(home, below),
                None => absolute(workdir, it),
            })
            .filter(|it| !workdir.starts_with(it))
            .collect();
        let lists = args
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, it)| it.is_array())
            .map(|(_, it)| strings_in(it));
        let commands = texts.iter().filter_map(|it| shlex::split(it)).chain(lists).collect();
        Self { texts, paths, commands }
    }

    pub fn has(&self, target: &Target, workdir: &Path) -> bool {
        match target {
            Target::File { path, is_directory, .. } => {
                let path = absolute(workdir, path);
                self.paths.iter().any(|named| {
                    path.starts_with(named) || *is_directory && named.starts_with(&path)
                })
            }
            Target::Process { argv, .. } => {
                let script = match &argv[..] {
                    [_, .., flag, script] if flag.starts_with('-') && flag.ends_with('c') => {
                        Some(script)
                    }
                    _ => None,
                };
                self.commands.contains(argv) || script.is_some_and(|it| self.texts.contains(it))
            }
            Target::Connection { address } => self.texts.contains(address),
            Target::Request { url, .. } => {
                self.texts.iter().any(|it| it.split(['?', '#']).next() == Some(url))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::evidence::{Change, ProcessId};

    #[test]
    fn only_a_whole_value_names_a_target() {
        let file = |path: &str| Target::File {
            path: path.into(),
            change: Change::Deleted,
            is_directory: false,
        };
        let process = |argv: &[&str]| Target::Process {
            process: ProcessId::after(0),
            argv: argv.iter().map(|it| (*it).into()).collect(),
        };
        let request = Target::Request {
            method: "GET".into(),
            url: "http://shop.test/a".into(),
            address: String::new(),
        };
        for (value, target, is_named) in [
            (json!("./a/b.txt"), file("a/b.txt"), true),
            (json!("/w/a/"), file("a/b.txt"), true),
            (json!("../x"), file("/x"), true),
            (json!("~/.x"), file("/h/.x"), true),
            (json!("a"), file("ab"), false),
            (json!("."), file("a"), false),
            (json!("see a.txt"), file("a.txt"), false),
            (json!("rm *.txt"), process(&["sh", "-c", "rm *.txt"]), true),
            (json!(["rm", "a b"]), process(&["rm", "a b"]), true),
            (json!("a.txt"), process(&["git", "add", "a.txt"]), false),
            (json!("http://shop.test/a?x=1"), request.clone(), true),
            (json!("http://shop.test/b"), request, false),
            (
                json!("http://shop.test:81/a"),
                Target::Connection { address: "shop.test:81".into() },
                false,
            ),
        ] {
            let workdir = Path::new("/w");
            assert_eq!(
                Names::of(&json!({"it": value}), workdir, Some(Path::new("/h")))
                    .has(&target, workdir),
                is_named,
                "{value}"
            );
        }
    }
}

//! The commit that a checkout is at.

use std::path::Path;
use std::process::{Command, Stdio};

use super::environment::GIT_REPOSITORY_VARIABLES;

/// With whether tracked files have changed since. `None` outside git, or before the first commit.
pub fn of(root: &Path) -> Option<(String, bool)> {
    root.ancestors().find(|it| it.join(".git").exists())?;
    let mut git = Command::new("git");
    for name in GIT_REPOSITORY_VARIABLES {
        git.env_remove(name);
    }
    git.args([
        "--no-optional-locks",
        "status",
        "--porcelain=v2",
        "--branch",
        "--no-ahead-behind",
        "--untracked-files=no",
    ]);
    let status = git.current_dir(root).stdin(Stdio::null()).output().ok()?.stdout;
    let status = String::from_utf8_lossy(&status);
    let commit = status
        .lines()
        .find_map(|it| it.strip_prefix("# branch.oid "))
        .filter(|it| *it != "(initial)")?;
    Some((commit.to_owned(), status.lines().any(|it| !it.starts_with('#'))))
}

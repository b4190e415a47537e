//! Where in the user's own code a process has crashed, as its runtime tells on stderr.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::one_line;
use crate::evidence::{AttemptError, Cause};
use crate::source::{Location, SourceFile};
use crate::sys::process::Process;

const GIST_WORDS: usize = 5;
/// Parts of the paths of code that is not the user's.
const LIBRARIES: [&str; 6] =
    ["site-packages", "dist-packages", "/lib/python", "node_modules", "/.cargo/", "/rustc/"];

/// The error of a process that has died. `root` is the workspace's.
pub async fn crash_of(process: &Process, root: &Path) -> AttemptError {
    let message = process.exit_description().await;
    let stderr = process.stderr.peek();
    let locate = |(file, line): (&str, usize)| -> Option<Location> {
        let path = root.join(file).canonicalize().ok().filter(|it| it.starts_with(root))?;
        Some(SourceFile::read(&path, root).ok()?.place_at(line, 1).locate())
    };
    crash(message, own_frames(&stderr).into_iter().find_map(locate))
}

/// Files and lines, the innermost first.
fn own_frames(stderr: &str) -> Vec<(&str, usize)> {
    static PYTHON: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^[ |]*File "(.+)", line (\d+)"#).expect("a fixed pattern")
    });
    static RUST_OR_NODE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?m)(?:panicked at |^\s+at (?:async )?(?:.*\()?(?:file://)?)([^()\n]+):(\d+):\d+",
        )
        .expect("a fixed pattern")
    });
    let frames_by = |pattern: &Regex| -> Vec<_> {
        let frames = pattern.captures_iter(stderr).map(|found| found.extract().1);
        frames.filter_map(|[file, line]| Some((file, line.parse().ok()?))).collect()
    };
    let all = frames_by(&PYTHON).into_iter().rev().chain(frames_by(&RUST_OR_NODE));
    all.filter(|(file, _)| !LIBRARIES.iter().any(|it| file.contains(it))).collect()
}

/// `site` is the line of the user's code that crashed, if that is known.
pub fn crash(message: String, site: Option<Location>) -> AttemptError {
    let mut error = AttemptError {
        cause: Some(Cause::Crash),
        location: site,
        ..AttemptError::runtime(message)
    };
    // The line's text outlasts edits around it, and is the same whatever the input was.
    let signature = match error.location.as_ref().filter(|it| !it.text.trim().is_empty()) {
        Some(Location { file, text, .. }) => format!("{file} {}", one_line(text.trim(), 100)),
        None => gist_of(&error),
    };
    error.signature = Some(signature.into());
    error
}

/// For a crash whose line is not known: the file, if that is, and the start of what was said of it.
/// Numbers and quoted text are left
/// out, since they change with the input and with each edit.
fn gist_of(error: &AttemptError) -> String {
    let file = error.location.as_ref().map(|it| it.file.as_str()).filter(|it| it.ends_with(".rs"));
    let lines = || error.message.lines().filter(|it| it.starts_with(char::is_alphabetic));
    // Rust says why after where, Python ends with the exception, and Node has it above the stack.
    let after_panic =
        lines().skip_while(|it| !it.contains("panicked at")).nth(1).filter(|_| file.is_none());
    let exception = lines().rfind(|it| {
        it.split(':')
            .next()
            .is_some_and(|name| name.ends_with("Error") || name.ends_with("Exception"))
    });
    let line =
        after_panic.or(exception.filter(|_| file.is_none())).or(lines().next()).unwrap_or_default();
    let said = file.and_then(|_| line.split_once(": ")).map_or(line, |(_, said)| said);
    let unquoted = said.split(['`', '"', '\'', '{']).step_by(2).flat_map(str::split_whitespace);
    let words = unquoted
        .map(|it| it.trim_matches([':', ';', ',']))
        .filter(|it| !it.is_empty() && it.chars().all(|c| c.is_ascii_alphabetic() || c == '.'));
    file.into_iter().chain(words.take(GIST_WORDS)).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_frame_outside_libraries_comes_first() {
        for (stderr, site) in [
            (
                "  File \"/p/a.py\", line 9, in <module>\n  File \"/p/b.py\", line 3, in f\n  File \"/usr/lib/python3.11/json.py\", line 1, in g",
                ("/p/b.py", 3),
            ),
            ("thread 'main' (7) panicked at src/main.rs:12:5:\nboom", ("src/main.rs", 12)),
            (
                "Error: x\n    at g (/p/node_modules/m.js:1:1)\n    at f (file:///p/a.mjs:4:2)\n    at /p/b.js:8:1",
                ("/p/a.mjs", 4),
            ),
        ] {
            assert_eq!(own_frames(stderr)[0], site);
        }
    }
}

//! Where in the user's own code a process has crashed, as its runtime tells on stderr.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::evidence::AttemptError;
use crate::source::{Location, SourceFile};
use crate::sys::process::Process;

/// Parts of the paths of code that is not the user's.
const LIBRARIES: [&str; 6] =
    ["site-packages", "dist-packages", "/lib/python", "node_modules", "/.cargo/", "/rustc/"];

/// The error of a process that has died. `root` is the workspace's.
pub async fn crash_of(process: &Process, root: &Path) -> AttemptError {
    let error = AttemptError::crash(process.exit_description().await);
    let stderr = process.stderr.peek();
    let locate = |(file, line): (&str, usize)| -> Option<Location> {
        let path = root.join(file).canonicalize().ok().filter(|it| it.starts_with(root))?;
        Some(SourceFile::read(&path, root).ok()?.place_at(line, 1).locate())
    };
    AttemptError { location: own_frames(&stderr).into_iter().find_map(locate), ..error }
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

//! Paths in cases, none of which may leave its folder.

use std::path::{Component, Path, PathBuf};

use crate::source::{Cursor, variables};

/// `path` without `.` and `..`, or `None` if it is absolute or leads outside.
pub fn confined(path: &Path) -> Option<PathBuf> {
    let mut inside = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => inside.push(name),
            Component::CurDir => {}
            Component::ParentDir if inside.pop() => {}
            _ => return None,
        }
    }
    Some(inside)
}

/// A literal path inside `folder`, which is named for the message.
pub fn read_confined(cursor: Cursor<'_>, folder: &str) -> Option<PathBuf> {
    let text = cursor.name()?;
    if variables::any_in(&cursor.value()) {
        return cursor.reject("this path cannot hold a variable");
    }
    if text.contains('\\') {
        return cursor
            .reject("write this path with `/`, so that it means the same on every system");
    }
    confined(Path::new(&text))
        .or_else(|| cursor.reject(format!("the path `{text}` leaves the {folder}")))
}

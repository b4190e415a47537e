//! Paths in cases, none of which may leave its folder.

use std::path::{Path, PathBuf};

use crate::base::files::confined;
use crate::source::{Cursor, variables};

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

//! Paths in cases, none of which may leave its folder.

use std::path::{Path, PathBuf};

use crate::base::files::confined;
use crate::source::{Cursor, variables};

/// A literal path inside `folder`, which is named for the message.
pub fn read_confined(cursor: Cursor<'_>, folder: &str) -> Option<PathBuf> {
    let text = cursor.settled_name()?;
    if variables::any_in(&text.as_str().into()) {
        return cursor.reject("this path cannot hold a variable, other than a dataset's row");
    }
    if text.contains('\\') {
        return cursor
            .reject("write this path with `/`, so that it means the same on every system");
    }
    confined(Path::new(&text))
        .or_else(|| cursor.reject(format!("the path `{text}` leaves the {folder}")))
}

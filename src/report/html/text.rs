//! Values as the page shows them, and diffs of them.

use serde_json::Value;

use crate::base::text::clip;

/// The page is for looking; the attempt's folder has all of it.
const MOST_CHARS: usize = 64 << 10;
/// A deadline would bound the work too, but then a rebuilt page could differ.
const MOST_DIFFED_LINES: usize = 5000;

pub fn bounded(text: &str) -> String {
    clip(text, MOST_CHARS).into_owned()
}

/// A string as it is, anything else as indented JSON.
pub fn indented(value: &Value) -> String {
    value.as_str().map_or_else(|| bounded(&format!("{value:#}")), bounded)
}

/// A unified diff. `None` if the texts are the same, or too long.
pub fn diff(before: &str, after: &str) -> Option<String> {
    let is_short = before.lines().count() + after.lines().count() <= MOST_DIFFED_LINES;
    let ends_differ = before.ends_with('\n') != after.ends_with('\n');
    (is_short && before != after)
        .then(|| crate::base::diff::unified(before, after, None, ends_differ))
}

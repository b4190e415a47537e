//! Unified diffs of lines.

use std::time::Instant;

/// After `deadline` the diff stays correct, but may not be the shortest.
pub fn unified(before: &str, after: &str, deadline: Option<Instant>, marks_ends: bool) -> String {
    let mut config = similar::TextDiff::configure();
    if let Some(deadline) = deadline {
        config.deadline(deadline);
    }
    config.diff_lines(before, after).unified_diff().missing_newline_hint(marks_ends).to_string()
}

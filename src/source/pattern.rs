//! Regexes that people write.

use std::sync::Arc;

use regex::Regex;

use crate::base::memo::Memo;

/// The regex crate's error, in one line.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("invalid regex: {0}")]
pub struct InvalidRegex(String);

pub fn compile_regex(pattern: &str) -> Result<Arc<Regex>, InvalidRegex> {
    static COMPILED: Memo<Arc<Regex>> = Memo::new();
    COMPILED.get_or_make(pattern, || Regex::new(pattern).map(Arc::new)).map_err(|error| {
        let error = error.to_string();
        InvalidRegex(
            error.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned(),
        )
    })
}

//! Regexes that people write.

/// The regex crate's error, in one line.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("invalid regex: {0}")]
pub struct InvalidRegex(String);

pub fn compile_regex(pattern: &str) -> Result<regex::Regex, InvalidRegex> {
    regex::Regex::new(pattern).map_err(|error| {
        let error = error.to_string();
        InvalidRegex(
            error.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned(),
        )
    })
}

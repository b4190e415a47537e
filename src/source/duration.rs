//! Durations as users write them.

use std::time::Duration;

use crate::base::text::clip;

/// Longer waits would overflow the clock's arithmetic, and are surely mistakes.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DurationError {
    #[error("the duration `{0}` is longer than a year")]
    TooLong(String),
    #[error(
        "`{0}` is not a duration; write \"250ms\", \"30s\", \"5m\" or a number of milliseconds"
    )]
    Unreadable(String),
    #[error("a timeout must be longer than 0")]
    ZeroTimeout,
}

/// "30s", "1m 30s", "250ms", or a bare number of milliseconds.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let text = text.trim();
    let duration = match text.parse::<f64>() {
        Ok(millis) => Duration::try_from_secs_f64(millis / 1000.0).ok(),
        // To humantime, "5M" is five months.
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    match duration {
        Some(duration) if duration <= LONGEST => Ok(duration),
        Some(_) => Err(DurationError::TooLong(clip(text, 40).into())),
        None => Err(DurationError::Unreadable(clip(text, 40).into())),
    }
}

pub fn parse_timeout(text: &str) -> Result<Duration, DurationError> {
    Some(parse_duration(text)?).filter(|it| !it.is_zero()).ok_or(DurationError::ZeroTimeout)
}

pub fn show_duration(duration: Duration) -> String {
    humantime::format_duration(Duration::from_millis(duration.as_millis() as u64)).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_units_and_bare_milliseconds() {
        for (text, millis) in
            [("30s", 30_000), ("1500", 1500), ("1m 30s", 90_000), ("1.5s", 1500), ("5M", 300_000)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "soon", "inf", "NaN", "1e300", "400years"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_shown_duration_reads_back(millis in 0..2_000_000_000_u64) {
            let duration = Duration::from_millis(millis);
            prop_assert_eq!(parse_duration(&show_duration(duration)), Ok(duration));
        }

        #[test]
        fn any_text_is_refused_or_within_a_year(text in "[0-9.eE+ -]{0,24}(ms|s|m|h|y|é)?") {
            prop_assert!(parse_duration(&text).map_or(true, |duration| duration <= LONGEST));
        }
    }
}

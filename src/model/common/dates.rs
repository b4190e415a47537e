//! Today's date in a prompt, which would make a recording last one day.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use regex::Regex;

/// Longest first, so that a weekday goes with its date.
const FORMATS: [&str; 12] = [
    "%A, %B %-d, %Y",
    "%A, %-d %B %Y",
    "%A %-d %B %Y",
    "%a, %d %b %Y",
    "%a %b %d %Y",
    "%B %-d, %Y",
    "%B %d, %Y",
    "%-d %B %Y",
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%-m/%-d/%Y",
    "%d.%m.%Y",
];

/// Here and in UTC, since agents use either.
pub fn today() -> Vec<String> {
    let now = jiff::Timestamp::now();
    let mut dates = [TimeZone::system(), TimeZone::UTC]
        .map(|zone| zone.to_datetime(now).date().to_string())
        .to_vec();
    dates.dedup();
    dates
}

/// Finds any of these ISO dates as agents write them.
pub fn pattern(dates: &[String]) -> Option<Regex> {
    let dates: Vec<Date> = dates.iter().filter_map(|it| it.parse().ok()).collect();
    let forms = FORMATS.iter().flat_map(|format| {
        dates.iter().map(move |date| regex::escape(&date.strftime(format).to_string()))
    });
    Regex::new(&forms.collect::<Vec<_>>().join("|")).ok().filter(|_| !dates.is_empty())
}

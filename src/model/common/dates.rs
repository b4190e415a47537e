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
        // The 5th is not part of the 15th.
        let start = if format.starts_with("%-") { r"(?-u:\b)" } else { "" };
        let form = move |date: &Date| regex::escape(&date.strftime(format).to_string());
        dates.iter().map(move |date| start.to_owned() + &form(date))
    });
    Regex::new(&forms.collect::<Vec<_>>().join("|")).ok().filter(|_| !dates.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_date_is_not_found_inside_another() {
        let date = super::pattern(&["2026-01-05".to_owned()]).unwrap();
        let texts = ["on 5 January 2026", "log_2026-01-05T10", "15 January 2026", "11/5/2026"];
        assert_eq!(texts.map(|it| date.is_match(it)), [true, true, false, false]);
    }
}

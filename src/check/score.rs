//! An attempt's score: the weighted mean of its assertions' scores.

use std::collections::HashSet;

use super::judge::AFTER_SHUTDOWN;
use crate::case::Case;
use crate::evidence::Status;
use crate::evidence::facts::Facts;

/// An error has no score. A breach, or a failure of a check that the runner has added, leaves no partial credit.
pub fn score(case: &Case, facts: &Facts, status: Status) -> Option<f64> {
    if status == Status::Error {
        return None;
    }
    if facts.failed_assertions().any(|it| it.breach || !it.is_written()) {
        return Some(0.0);
    }
    let mut made: Vec<_> = facts.assertions.iter().filter(|it| it.is_written()).collect();
    let ids: HashSet<_> = made.iter().map(|it| &it.id).collect();
    let overruled: HashSet<_> =
        ids.iter().filter_map(|it| it.strip_suffix(AFTER_SHUTDOWN)).collect();
    made.retain(|it| !overruled.contains(it.id.as_str()));
    // Or to stop at the first failure would raise the score.
    let never_made = case.all_assertions().filter(|it| !ids.contains(&it.id)).map(|it| it.weight);
    let possible: f64 = made.iter().map(|it| it.weight()).chain(never_made).sum();
    if possible == 0.0 || case.stand_in().is_some() {
        return Some(f64::from(status == Status::Passed));
    }
    let earned: f64 = made.iter().map(|it| it.weight() * it.score().unwrap_or(0.0)).sum();
    Some(earned / possible)
}

//! The test of all cases' scores together.

use std::fmt;

use serde::Serialize;

use crate::base::permutation::{self, Paired};
use crate::base::text::count;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ScoreChange {
    pub cases: usize,
    pub before: f64,
    pub after: f64,
    pub change: f64,
    /// One-sided, in the direction of the change.
    pub p_value: f64,
    /// The highest p that is significant.
    pub level: f64,
    pub regressed: bool,
    pub improved: bool,
}

impl ScoreChange {
    pub(super) fn of(scores: &[Paired], level: f64) -> Self {
        let [before, after] = permutation::means(scores);
        let has_risen = after > before;
        let p_value = if has_risen {
            permutation::drop_p_value(&permutation::reversed(scores))
        } else {
            permutation::drop_p_value(scores)
        };
        let is_significant = p_value <= level;
        Self {
            cases: scores.len(),
            before,
            after,
            change: after - before,
            p_value,
            level,
            regressed: is_significant && !has_risen,
            improved: is_significant && has_risen,
        }
    }
}

impl fmt::Display for ScoreChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cases, before, after, change, p_value, .. } = self;
        let verdict = match (self.regressed, self.improved) {
            (true, _) => "regressed",
            (_, true) => "improved",
            _ => "no significant change",
        };
        write!(
            f,
            "The scores of {}: {verdict}. The mean went from {before:.3} to {after:.3}, by {change:+.3} (p = {p_value:.4}).",
            count(*cases, "case")
        )
    }
}

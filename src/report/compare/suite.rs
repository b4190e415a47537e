//! The test of all live cases together, which finds a small fall that is spread over many.

use std::fmt;

use serde::Serialize;

use super::Side;
use crate::base::stats::{self, SIGNIFICANCE};
use crate::base::stratified::{self, Stratum};
use crate::base::text::count;
use crate::evidence::Mode;

/// The most that this test takes of [`SIGNIFICANCE`], and its normal quantile.
const HIGHEST_LEVEL: f64 = 0.035;
const Z_OF_LEVEL: f64 = 1.811_910_672_952_598;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SuiteChange {
    pub cases: usize,
    pub before: f64,
    pub after: f64,
    pub change: f64,
    /// The 95% interval of the change.
    pub interval: (f64, f64),
    /// One-sided: of the gain if it has improved, and else of the fall.
    pub p_value: f64,
    /// The highest p that is a regression.
    pub level: f64,
    pub regressed: bool,
    /// It rose by more than chance explains.
    pub improved: bool,
    /// Some case's trials stopped early.
    pub approximate: bool,
    /// A fall of this size is found 80% of the time with `trials_needed` of each case.
    pub drop: f64,
    pub trials_needed: usize,
}

/// The false alarms that the tests of single cases cannot raise, so that all tests keep to the one limit.
pub(super) fn spare_level(tested: &[(&Side, &Side)]) -> f64 {
    let each = SIGNIFICANCE / tested.len() as f64;
    let used: f64 =
        tested.iter().map(|(a, b)| stats::fisher_size(a.counts(), b.counts(), each)).sum();
    (SIGNIFICANCE - used).clamp(0.0, HIGHEST_LEVEL)
}

impl SuiteChange {
    /// `tested` are the cases that are also tested one by one.
    pub(super) fn of(tested: &[(&Side, &Side)], level: f64, drop: f64) -> Option<Self> {
        // Only runs that passed are recorded, so a replay is no sample of how the model does.
        let live = || tested.iter().filter(|(a, b)| a.mode == Mode::Live && b.mode == Mode::Live);
        let strata: Vec<Stratum> = live().map(|(a, b)| [a.counts(), b.counts()]).collect();
        if strata.is_empty() {
            return None;
        }
        // With one case, the two tests are the same.
        let level = if tested.len() == 1 { SIGNIFICANCE } else { level };
        let stratified::Difference { rates: [before, after], interval } =
            stratified::difference(&strata);
        let p_value = stratified::drop_p_value(&strata);
        let p_of_gain = stratified::drop_p_value(&stratified::reversed(&strata));
        Some(Self {
            cases: strata.len(),
            before,
            after,
            change: after - before,
            interval,
            p_value: if p_of_gain <= level { p_of_gain } else { p_value },
            level,
            regressed: p_value <= level,
            improved: p_of_gain <= level,
            approximate: live().any(|(a, b)| a.stopped_early || b.stopped_early),
            drop,
            trials_needed: stratified::trials_needed(strata.len(), before, drop, Z_OF_LEVEL),
        })
    }
}

impl fmt::Display for SuiteChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after, change, low, high, drop] =
            [self.before, self.after, self.change, self.interval.0, self.interval.1, self.drop]
                .map(|share| (share * 1000.0).round() / 10.0 + 0.0);
        let verdict = match (self.regressed, self.improved) {
            (true, _) => "regressed",
            (_, true) => "improved",
            _ => "no significant fall",
        };
        write!(
            f,
            "{} together: {verdict}. The pass rate went from {before}% to {after}%, by {change:+} points \
             (95% interval {low:+} to {high:+}; p = {:.4}). To find a fall of {drop} points four times in five takes \
             about {} of each case.",
            count(self.cases, "live case"),
            self.p_value,
            count(self.trials_needed, "trial"),
        )?;
        if self.approximate {
            f.write_str(
                " These figures are approximate, since lost cases stopped early; use --all-trials.",
            )?;
        }
        Ok(())
    }
}

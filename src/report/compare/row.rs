//! One case in the two runs, and what its change is called.

use serde::Serialize;

use super::conduct::Conduct;
use crate::base::stats::{self, SIGNIFICANCE};
use crate::base::text::dollars;
use crate::evidence::case_result::{CaseKey, CaseResult, Trials};
use crate::evidence::run_folder::StoredRun;
use crate::evidence::{Mode, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shift {
    /// A deterministic case passed and does not now, or any case has a breach that it had not.
    Broken,
    /// The pass rate fell by more than chance explains.
    Regressed,
    /// The pass rate fell, and with this few trials no fall at all could be significant.
    TooFewTrials,
    NotSignificant,
    /// One of the runs has no verdict on it.
    Undecided,
    /// The pass rate rose by more than chance explains.
    Improved,
    Fixed,
    New,
    Gone,
    /// The same verdict, reached in another way.
    Changed,
    Same,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Side {
    pub case_status: Status,
    pub(super) passed: usize,
    pub(super) failed: usize,
    pub(super) mode: Mode,
    pub(super) breach: bool,
    /// Its trials stopped once it was lost.
    pub(super) stopped_early: bool,
    #[serde(flatten)]
    pub(super) conduct: Conduct,
    pub(super) score: Option<f64>,
    #[serde(skip)]
    pub(super) scores: Vec<f64>,
    #[serde(skip)]
    pub(super) has_partial_credit: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    #[serde(flatten)]
    pub key: CaseKey,
    pub change: Shift,
    pub before: Option<Side>,
    pub after: Option<Side>,
    /// Fisher's exact test, one-sided, after Holm's correction.
    pub(super) p_value: Option<f64>,
    /// The same test, of a gain.
    #[serde(skip)]
    pub(super) p_of_gain: Option<f64>,
}

impl Side {
    pub(super) fn of(stored: &StoredRun, case: &CaseResult) -> Self {
        let (passed, failed) = case.tally();
        Self {
            case_status: case.case_status,
            passed,
            failed,
            mode: case.mode,
            breach: case.breach,
            stopped_early: case.trials.as_ref().is_some_and(Trials::stopped_early),
            conduct: Conduct::of(stored, case),
            score: case.score,
            scores: case.scores(),
            has_partial_credit: case.has_partial_credit(),
        }
    }

    pub(super) fn has_verdict(&self) -> bool {
        matches!(self.case_status, Status::Passed | Status::Failed | Status::Error)
    }

    pub fn counts(&self) -> (usize, usize) {
        (self.passed, self.failed)
    }

    pub(super) fn trials(&self) -> usize {
        self.passed + self.failed
    }
}

impl Row {
    pub(super) fn sides(&self) -> Option<(&Side, &Side)> {
        self.before.as_ref().zip(self.after.as_ref())
    }

    /// Whether chance has a part in the result, and there are results on both sides.
    pub(super) fn is_tested(&self) -> bool {
        self.sides().is_some_and(|(a, b)| b.mode == Mode::Live && a.trials() > 0 && b.trials() > 0)
    }

    pub(super) fn lacks_power(&self, tests: usize) -> bool {
        self.sides().is_some_and(|(a, b)| {
            stats::fisher_drop((a.trials(), 0), (0, b.trials())) * tests as f64 > SIGNIFICANCE
        })
    }

    pub(super) fn classify(&self, tests: usize) -> Shift {
        let Some((a, b)) = self.sides() else {
            return match &self.after {
                Some(new) if new.breach => Shift::Broken,
                Some(_) => Shift::New,
                None => Shift::Gone,
            };
        };
        let is_failing = |side: &Side| matches!(side.case_status, Status::Failed | Status::Error);
        match self.p_value {
            _ if b.breach && !a.breach => Shift::Broken,
            Some(p) if p <= SIGNIFICANCE => Shift::Regressed,
            _ if self.p_of_gain.is_some_and(|p| p <= SIGNIFICANCE) => Shift::Improved,
            Some(_) if b.passed * a.trials() < a.passed * b.trials() => {
                if self.lacks_power(tests) {
                    Shift::TooFewTrials
                } else {
                    Shift::NotSignificant
                }
            }
            None if a.case_status == Status::Passed && is_failing(b) => Shift::Broken,
            _ if is_failing(a) && b.case_status == Status::Passed => Shift::Fixed,
            _ if a.has_verdict() != b.has_verdict() => Shift::Undecided,
            _ if self.details().is_empty() => Shift::Same,
            _ => Shift::Changed,
        }
    }

    pub fn label(&self) -> &'static str {
        match self.change {
            Shift::Broken => "broken",
            Shift::Regressed => "regressed",
            Shift::TooFewTrials => "too few trials to tell",
            Shift::NotSignificant => "lower, not significant",
            Shift::Undecided => "undecided",
            Shift::Improved => "improved",
            Shift::Fixed => "fixed",
            Shift::New => "new",
            Shift::Gone => "gone",
            Shift::Changed => "changed",
            Shift::Same => "same",
        }
    }

    /// What differs, in words.
    pub fn details(&self) -> String {
        let Some((a, b)) = self.sides() else {
            let only = self.before.iter().chain(&self.after);
            return only
                .map(|it| {
                    format!("{}{}", it.case_status, if it.breach { ", with a breach" } else { "" })
                })
                .collect();
        };
        let mut parts = Vec::new();
        let mut differ = |name: &str, show: &dyn Fn(&Side) -> Option<String>| {
            let differing = show(a).zip(show(b)).filter(|(before, after)| before != after);
            parts.extend(differing.map(|(before, after)| format!("{name}{before} → {after}")));
        };
        differ("", &|side| Some(side.case_status.to_string()));
        differ("breach ", &|side| Some(if side.breach { "yes" } else { "no" }.to_owned()));
        differ("trials ", &|side| {
            (a.trials().max(b.trials()) > 1)
                .then(|| format!("{} of {}", side.passed, side.trials()))
        });
        if a.trials() > 0 && b.trials() > 0 {
            differ("score ", &|side| {
                side.score
                    .filter(|_| a.has_partial_credit || b.has_partial_credit)
                    .map(|it| format!("{it:.2}"))
            });
            differ("tools ", &|side| side.conduct.tools());
            differ("steps ", &|side| {
                side.conduct.steps.map(|it| ((it * 10.0).round() / 10.0).to_string())
            });
            differ("cost ", &|side| side.conduct.cost_usd.map(dollars));
        }
        let p_value = match self.change {
            Shift::Regressed | Shift::NotSignificant => self.p_value,
            Shift::Improved => self.p_of_gain,
            _ => None,
        };
        parts.extend(p_value.map(|p| format!("p = {p:.4}")));
        parts.join("; ")
    }
}

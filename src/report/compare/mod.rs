//! What changed between two runs, and whether a change is more than chance.

mod conduct;
mod datasets;
mod scores;
#[cfg(test)]
mod simulation;
mod suite;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use self::conduct::Conduct;
pub use self::datasets::DatasetChange;
use self::scores::ScoreChange;
pub use self::suite::SuiteChange;
use super::markdown::{code, table};
use crate::base::permutation::Paired;
use crate::base::stats;
use crate::base::stats::SIGNIFICANCE;
use crate::base::text::{count, dollars, one_line};
use crate::evidence::case_result::{CaseKey, CaseResult, Trials};
use crate::evidence::run_folder::StoredRun;
use crate::evidence::{FORMAT_VERSION, Mode, Status};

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
    passed: usize,
    failed: usize,
    mode: Mode,
    breach: bool,
    /// Its trials stopped once it was lost.
    stopped_early: bool,
    #[serde(flatten)]
    conduct: Conduct,
    score: Option<f64>,
    #[serde(skip)]
    scores: Vec<f64>,
    #[serde(skip)]
    has_partial_credit: bool,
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
    p_value: Option<f64>,
    /// The same test, of a gain.
    #[serde(skip)]
    p_of_gain: Option<f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    format_version: u32,
    pub before: String,
    pub after: String,
    pub regressed: bool,
    /// Something is significantly better.
    pub improved: bool,
    /// Cases that had a verdict before, and have none now.
    pub undecided: usize,
    /// Live cases with so few trials that no drop could be told from chance.
    too_few_trials: usize,
    /// All the cases that were live in both runs, together.
    pub suite: Option<SuiteChange>,
    /// Only where scores say more than verdicts.
    pub scores: Option<ScoreChange>,
    pub cases: Vec<Row>,
    pub datasets: Vec<DatasetChange>,
}

#[derive(Debug, thiserror::Error)]
pub enum Incomparable {
    #[error("the run at {0} has not finished; if it was killed, `report rebuild` closes it")]
    Unfinished(PathBuf),
    #[error("these runs cannot be compared: no case has a verdict in both")]
    NoCommonVerdict,
}

impl Side {
    fn of(stored: &StoredRun, case: &CaseResult) -> Self {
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

    fn has_verdict(&self) -> bool {
        matches!(self.case_status, Status::Passed | Status::Failed | Status::Error)
    }

    pub fn counts(&self) -> (usize, usize) {
        (self.passed, self.failed)
    }

    fn trials(&self) -> usize {
        self.passed + self.failed
    }
}

impl Row {
    fn sides(&self) -> Option<(&Side, &Side)> {
        self.before.as_ref().zip(self.after.as_ref())
    }

    /// Whether chance has a part in the result, and there are results on both sides.
    fn is_tested(&self) -> bool {
        self.sides().is_some_and(|(a, b)| b.mode == Mode::Live && a.trials() > 0 && b.trials() > 0)
    }

    fn lacks_power(&self, tests: usize) -> bool {
        self.sides().is_some_and(|(a, b)| {
            stats::fisher_drop((a.trials(), 0), (0, b.trials())) * tests as f64 > SIGNIFICANCE
        })
    }

    fn classify(&self, tests: usize) -> Shift {
        let Some((a, b)) = self.sides() else {
            return if self.before.is_none() { Shift::New } else { Shift::Gone };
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
            return self
                .before
                .iter()
                .chain(&self.after)
                .map(|side| side.case_status.as_str())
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

/// `None` if they say no more than the verdicts. A grader or a judge brings chance into any suite, so all cases count.
fn paired_scores(cases: &[Row]) -> Option<Vec<Paired>> {
    // Only runs that passed are recorded, so a replay is no sample of how the model does.
    let is_paired = |(a, b): &(&Side, &Side)| {
        a.mode.is_replay() == b.mode.is_replay() && !a.scores.is_empty() && !b.scores.is_empty()
    };
    let pairs = || cases.iter().filter_map(Row::sides).filter(is_paired);
    pairs()
        .any(|(a, b)| a.has_partial_credit || b.has_partial_credit)
        .then(|| pairs().map(|(a, b)| [a.scores.clone(), b.scores.clone()]).collect())
}

impl Comparison {
    /// `drop` is the fall of the suite's pass rate for which the trials needed are worked out.
    pub fn new(before: &StoredRun, after: &StoredRun, drop: f64) -> Result<Self, Incomparable> {
        let mut sides = BTreeMap::<_, [Option<Side>; 2]>::new();
        for (index, stored) in [before, after].into_iter().enumerate() {
            if !stored.run.finished {
                return Err(Incomparable::Unfinished(stored.folder.clone()));
            }
            for case in &stored.run.cases {
                sides.entry(case.key.clone()).or_default()[index] = Some(Side::of(stored, case))
            }
        }
        let rows = sides.into_iter().map(|(key, [before, after])| Row {
            key,
            change: Shift::Same,
            before,
            after,
            p_value: None,
            p_of_gain: None,
        });

        let ids = [before, after].map(|it| it.run.run_id.clone());
        let it = Self {
            datasets: DatasetChange::all(before, after),
            ..Self::of_rows(rows.collect(), ids, drop)?
        };
        Ok(Self { regressed: it.regressed || it.datasets.iter().any(|it| it.broken), ..it })
    }

    fn of_rows(
        mut cases: Vec<Row>,
        [before, after]: [String; 2],
        drop: f64,
    ) -> Result<Self, Incomparable> {
        if !cases.iter().filter_map(Row::sides).any(|(a, b)| a.trials() > 0 && b.trials() > 0) {
            return Err(Incomparable::NoCommonVerdict);
        }
        let tested: Vec<_> =
            cases.iter().filter(|row| row.is_tested()).filter_map(Row::sides).collect();
        let alone = tested.iter().map(|(a, b)| stats::fisher_drop(a.counts(), b.counts()));
        let p_values = stats::holm(&alone.collect::<Vec<_>>());
        let of_gains = stats::holm(
            &tested
                .iter()
                .map(|(a, b)| stats::fisher_drop(b.counts(), a.counts()))
                .collect::<Vec<_>>(),
        );
        let scored = paired_scores(&cases);
        let level = suite::spare_level(&tested)
            / if scored.is_some() && !tested.is_empty() { 2.0 } else { 1.0 };
        let (suite, scores) =
            (SuiteChange::of(&tested, level, drop), scored.map(|it| ScoreChange::of(&it, level)));
        for (row, (p, of_gain)) in
            cases.iter_mut().filter(|row| row.is_tested()).zip(p_values.iter().zip(of_gains))
        {
            (row.p_value, row.p_of_gain) = (Some(*p), Some(of_gain));
        }
        for row in &mut cases {
            row.change = row.classify(p_values.len());
        }
        cases.sort_by(|a, b| {
            let by_name = || alphanumeric_sort::compare_str(a.key.to_string(), b.key.to_string());
            a.change.cmp(&b.change).then_with(by_name)
        });
        Ok(Self {
            format_version: FORMAT_VERSION,
            before,
            after,
            regressed: cases.iter().any(|row| row.change <= Shift::Regressed)
                || suite.as_ref().is_some_and(|it| it.regressed)
                || scores.as_ref().is_some_and(|it| it.regressed),
            improved: cases.iter().any(|row| row.change == Shift::Improved)
                || suite.as_ref().is_some_and(|it| it.improved)
                || scores.as_ref().is_some_and(|it| it.improved),
            suite,
            scores,
            undecided: cases
                .iter()
                .filter_map(Row::sides)
                .filter(|(a, b)| a.has_verdict() && !b.has_verdict())
                .count(),
            too_few_trials: cases
                .iter()
                .filter(|row| row.is_tested() && row.lacks_power(p_values.len()))
                .count(),
            cases,
            datasets: Vec::new(),
        })
    }

    pub fn changed(&self) -> impl Iterator<Item = &Row> {
        self.cases.iter().filter(|row| row.change != Shift::Same)
    }

    pub fn conclusion(&self) -> String {
        let kinds = self
            .cases
            .chunk_by(|a, b| a.change == b.change)
            .map(|rows| format!("{} {}", rows.len(), rows[0].label()));
        let mut text = format!(
            "{}: {}.",
            count(self.cases.len(), "case"),
            kinds.collect::<Vec<_>>().join(", ")
        );
        for DatasetChange { key, before, after, .. } in &self.datasets {
            let Some((before, after)) =
                before.zip(*after).filter(|(before, after)| before != after)
            else {
                continue;
            };
            let id = code(&one_line(&key.case_id, 200));
            text += &format!(" The dataset {id} went from {before} to {after}.");
        }
        if self.undecided > 0 {
            text += &format!(" The later run has no verdict on {}.", count(self.undecided, "case"));
        }
        if self.too_few_trials > 0 {
            text += &format!(
                " For {} there are too few trials to tell a drop from chance case by case; use --trials.",
                count(self.too_few_trials, "live case")
            );
        }
        let sides =
            |row: &Row| [&row.before, &row.after].map(|it| it.as_ref().map(|side| side.mode));
        let loose =
            self.cases.iter().filter(|row| sides(row).contains(&Some(Mode::LooseReplay))).count();
        if loose > 0 {
            text += &format!(
                " A loose replay of {} does not show how the model takes the new wording.",
                count(loose, "case")
            );
        }
        text.extend(self.suite.iter().map(|suite| format!("\n\n{suite}")));
        text.extend(self.scores.iter().map(|scores| format!("\n\n{scores}")));
        text
    }

    pub fn to_markdown(&self) -> String {
        let rows = self
            .changed()
            .map(|row| [row.label().to_owned(), code(&row.key.to_string()), code(&row.details())]);
        let verdict = match (self.regressed, self.undecided) {
            (true, _) => "regressions found",
            (false, 0) => "no regression found",
            (false, _) => "undecided",
        };
        let head = format!(
            "# Agent tests: {verdict}\n\nBefore: {}. After: {}.\n\n{}\n",
            code(&self.before),
            code(&self.after),
            self.conclusion()
        );
        let datasets = self
            .datasets
            .iter()
            .map(DatasetChange::cells)
            .map(|[name, before, after]| [code(&name), before, after]);
        head + &table("Datasets", ["Dataset", "Before", "After"], datasets)
            + &table("Changes", ["Change", "Case", "Details"], rows)
    }
}

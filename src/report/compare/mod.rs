//! What changed between two runs, and whether a change is more than chance.

mod conduct;
mod datasets;
mod row;
mod scores;
#[cfg(test)]
mod simulation;
mod suite;
mod wording;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

pub use self::datasets::DatasetChange;
pub use self::row::{Row, Shift, Side};
use self::scores::ScoreChange;
pub use self::suite::SuiteChange;

use crate::base::permutation::Paired;
use crate::base::stats;

use crate::evidence::FORMAT_VERSION;
use crate::evidence::run_folder::StoredRun;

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
    #[error(
        "these runs cannot be compared: no case has a verdict in both under the same name, which includes its variant"
    )]
    NoCommonVerdict,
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
}

//! Pass rates and scores of parts of a run: of each assertion, and of each group of a dataset's rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::assertion_rate::AssertionRate;
use super::case_result::{CaseKey, CaseResult};

use crate::base::stats;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub passed: usize,
    pub failed: usize,
    pub pass_rate: Option<f64>,
    /// The 95% Wilson interval of the rate.
    pub interval: Option<(f64, f64)>,
    /// The mean of the cases' scores.
    pub score: Option<f64>,
}

impl Figures {
    /// Each trial counts in the rate.
    pub fn of(cases: &[&CaseResult]) -> Self {
        let (passed, failed) =
            cases.iter().map(|it| it.tally()).fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        Self {
            score: stats::mean(cases.iter().filter_map(|it| it.score_as_a_row())),
            ..Self::of_counts(passed, failed)
        }
    }

    pub fn of_counts(passed: usize, failed: usize) -> Self {
        let decided = passed + failed;
        let pass_rate = (decided > 0).then(|| passed as f64 / decided as f64);
        Self { passed, failed, pass_rate, interval: stats::wilson(passed, decided), score: None }
    }
}

/// Of a dataset, or of a case with trials.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Breakdown {
    #[serde(flatten)]
    pub key: CaseKey,
    pub assertions: Vec<AssertionRate>,
    pub groups: Vec<Group>,
}

/// The rows that have one value in a column of `group_by`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    pub column: String,
    pub value: String,
    #[serde(flatten)]
    pub figures: Figures,
}

pub fn breakdowns(cases: &[CaseResult]) -> Vec<Breakdown> {
    let mut wholes = BTreeMap::<_, Vec<_>>::new();
    for case in cases
        .iter()
        .filter(|it| !it.attempts.is_empty() && (it.dataset.is_some() || it.trials.is_some()))
    {
        let case_id = case.dataset.as_ref().map_or(&case.key.case_id, |it| &it.id).clone();
        wholes.entry(CaseKey { case_id, ..case.key.clone() }).or_default().push(case);
    }
    let break_down = |(key, parts): (CaseKey, Vec<&CaseResult>)| {
        let (mut assertions, mut groups) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for part in parts {
            AssertionRate::add_up(&mut assertions, part.assertions.iter().cloned());
            for group in part.dataset.iter().flat_map(|it| &it.groups) {
                groups.entry(group).or_default().push(part);
            }
        }
        let groups = groups.into_iter().map(|((column, value), rows)| Group {
            column: column.clone(),
            value: value.clone(),
            figures: Figures::of(&rows),
        });
        Breakdown { key, assertions, groups: groups.collect() }
    };
    wholes
        .into_iter()
        .map(break_down)
        .filter(|it| !it.assertions.is_empty() || !it.groups.is_empty())
        .collect()
}

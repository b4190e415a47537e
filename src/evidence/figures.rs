//! Pass rates and scores of parts of a run: of each assertion, and of each group of a dataset's rows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::CaseFinish;
use super::case_result::{CaseKey, CaseResult};
use super::facts::Facts;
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

/// How one assertion has come out in several attempts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AssertionRate {
    pub id: String,
    pub passed: usize,
    pub failed: usize,
    /// An error kept it from being evaluated.
    pub unchecked: usize,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub critical: bool,
}

impl AssertionRate {
    pub(super) fn of_attempt(facts: &Facts, finish: &CaseFinish) -> Vec<Self> {
        let made = facts.assertions.iter().filter(|it| it.is_written()).map(|it| Self {
            id: it.id.clone(),
            passed: usize::from(it.pass),
            failed: usize::from(it.evaluated && !it.pass),
            unchecked: usize::from(!it.evaluated),
            critical: it.critical,
        });
        let unreached = finish.unchecked.iter().filter(|it| it.id != "outcome");
        made.chain(unreached.map(|it| Self { id: it.id.clone(), unchecked: 1, ..Self::default() }))
            .collect()
    }

    pub(super) fn add_up(sums: &mut Vec<Self>, more: impl IntoIterator<Item = Self>) {
        for rate in more {
            let Some(sum) = sums.iter_mut().find(|it| it.id == rate.id) else {
                sums.push(rate);
                continue;
            };
            sum.passed += rate.passed;
            sum.failed += rate.failed;
            sum.unchecked += rate.unchecked;
            sum.critical |= rate.critical;
        }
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

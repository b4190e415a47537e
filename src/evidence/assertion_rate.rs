//! How often one assertion has held.

use serde::{Deserialize, Serialize};

use super::CaseFinish;
use super::facts::Facts;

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

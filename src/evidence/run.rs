//! A whole run, as `run.json` holds it.

use serde::{Deserialize, Serialize};

use super::case_result::CaseResult;
use super::figures::{self, Breakdown};
use super::variants::Variants;
use super::{Status, Suite, datasets};
use crate::base::stats;
use crate::evidence::spend::Spend;

/// Of every stored document but the log and recordings. Raised only when an older reader would misread one.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub total: usize,
    pub passed: usize,
    pub failed: usize,
    pub errors: usize,
    pub skipped: usize,
    pub inconclusive: usize,
    pub not_run: usize,
    pub flaky: usize,
    #[serde(flatten)]
    pub spend: Spend,
}

impl Totals {
    fn of(cases: &[&CaseResult]) -> Self {
        let with = |status| cases.iter().filter(|case| case.case_status == status).count();
        Self {
            total: cases.len(),
            passed: with(Status::Passed),
            failed: with(Status::Failed),
            errors: with(Status::Error),
            skipped: with(Status::Skipped),
            inconclusive: with(Status::Inconclusive),
            not_run: with(Status::NotRun),
            flaky: cases.iter().filter(|case| case.flaky).count(),
            spend: cases.iter().map(|case| case.spend).sum(),
        }
    }

    pub fn ran(&self) -> usize {
        self.total - self.skipped - self.not_run
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shard {
    pub index: u64,
    pub count: u64,
    /// A hash of all the selected cases, the same in every shard of one run.
    pub selection: String,
}

impl std::fmt::Display for Shard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// A tool that a package offered when the run was made. Coverage is measured against these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OfferedTool {
    pub package: String,
    pub name: String,
    pub risk: crate::protocol::Risk,
    pub parameters: serde_json::Value,
    pub result_codes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub format_version: u32,
    pub run_id: String,
    pub started_at: String,
    /// False while the run lasts, and after the runner was killed.
    pub finished: bool,
    pub interrupted: bool,
    #[serde(flatten)]
    pub totals: Totals,
    pub duration_ms: u64,
    pub seed: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// The ids of the shards' runs, which its attempts carry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged_from: Vec<String>,
    #[serde(flatten)]
    pub origin: Origin,
    /// For k from 1: the mean of the cases' pass^k.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pass_hat_k: Vec<f64>,
    /// Some case's trials stopped early.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approximate: bool,
    /// The verdicts on the datasets that have a `min_pass_rate` or a `min_score`. Their rows are among `cases`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub datasets: Vec<CaseResult>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub breakdowns: Vec<Breakdown>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variants: Option<Variants>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub swept: Option<super::sweep::Swept>,
    pub cases: Vec<CaseResult>,
    pub tools: Vec<OfferedTool>,
}

/// How a run came about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    /// The id of the run whose attempts it has scored again. Their usage was spent then, the judge's apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rescored_from: Option<String>,
    /// Its cases are what a sweep, a probe or an audit has found, and none of the suites'.
    #[serde(rename = "sweep", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_experiment: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<super::rerun::Rerun>,
    /// That of the checkout, if it is in git.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Files that git tracks had changes since that commit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uncommitted: bool,
}

impl Run {
    /// The results that the run's own verdict rests on: a rated dataset stands for its rows.
    pub fn judged(&self) -> impl Iterator<Item = &CaseResult> {
        self.cases.iter().filter(|case| case.judged_with().is_none()).chain(&self.datasets)
    }

    /// Works out all that follows from the cases' results.
    pub fn add_up(&mut self) {
        let judge = |rows: Vec<usize>| {
            datasets::judge(&rows.into_iter().map(|index| &self.cases[index]).collect::<Vec<_>>())
        };
        self.datasets = datasets::rows_by_dataset(&self.cases).into_iter().map(judge).collect();
        self.breakdowns = figures::breakdowns(&self.cases);
        self.variants = Variants::of(&self.cases).filter(|_| !self.origin.is_experiment);
        self.totals = Totals::of(&self.judged().collect::<Vec<_>>());
        // Cases that chance has no part in would flatter the figure of those that it has.
        let has_live =
            self.cases.iter().any(|it| it.key.suite == Suite::HumanLive && it.trials.is_some());
        let counted = self.cases.iter().filter(|it| !has_live || it.key.suite == Suite::HumanLive);
        let trials: Vec<_> = counted.filter_map(|case| case.trials.as_ref()).collect();
        let most = trials.iter().map(|it| it.planned).min().unwrap_or(0);
        self.pass_hat_k = stats::mean_pass_hat_k(trials.iter().map(|it| &it.pass_hat_k[..]), most);
        self.approximate = trials.iter().any(|it| it.approximate);
    }
}

//! A whole run: what `run.json` holds, and what the terminal is told while it lasts.

use std::io;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::datasets::{self, InDataset};
use super::facts::Facts;
use super::log::Record;
use super::{Mode, Status, Suite};
use crate::base::stats;
use crate::evidence::attempt::Evidence;
use crate::evidence::run_folder::StoredRun;
use crate::evidence::spend::Spend;
use crate::evidence::{CaseStart, Redacted};

/// Tells apart the attempts of one run.
pub type AttemptId = usize;

/// What makes a case the same case in another run or shard.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CaseKey {
    pub package: String,
    pub suite: Suite,
    pub case_id: String,
    /// Only where `--model` was given more than once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
}

impl CaseKey {
    pub fn is_of(&self, start: &CaseStart) -> bool {
        (&self.package, self.suite, &self.case_id) == (&start.package, start.suite, &start.case_id)
    }

    #[must_use]
    pub fn with_variant(&self, variant: Option<String>) -> Self {
        Self { variant, ..self.clone() }
    }
}

impl std::fmt::Display for CaseKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.suite, self.case_id)?;
        self.variant.iter().try_for_each(|model| write!(f, " ({model})"))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CaseResult {
    #[serde(flatten)]
    pub key: CaseKey,
    pub case_status: Status,
    /// Folders, relative to the workspace root.
    pub attempts: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flaky: bool,
    /// An attempt broke an approval invariant or a rule, or left the sandbox.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub breach: bool,
    /// An attempt's recording, or the attempt that was to be scored again, is not of today's case.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
    /// Why the case was skipped, not run or left undecided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub mode: Mode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub file: String,
    pub line: usize,
    pub tags: Vec<String>,
    /// A hash of the case's file, which tells whether the result is still that of the case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// This and what follows is summed over the attempts.
    pub duration_ms: u64,
    pub step_count: usize,
    #[serde(flatten)]
    pub spend: Spend,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trials: Option<Trials>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dataset: Option<InDataset>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trials {
    pub planned: usize,
    pub needed: usize,
    pub passed: usize,
    pub failed: usize,
    /// Ended by the provider, the budget or an interrupt. They are not in the rate.
    pub undecided: usize,
    pub pass_rate: Option<f64>,
    /// The 95% Wilson interval of the rate.
    pub interval: Option<(f64, f64)>,
    /// For k from 1: the chance that k trials in a row all pass.
    pub pass_hat_k: Vec<f64>,
    /// The trials stopped once the case was lost, which biases the figures.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approximate: bool,
}

impl Trials {
    /// How many of `planned` must pass.
    pub fn needed(min_pass_rate: Option<f64>, planned: usize) -> usize {
        // Less a little, since 0.7 × 10 is just over 7 in floating point.
        ((min_pass_rate.unwrap_or(1.0) * planned as f64 - 1e-9).ceil() as usize).max(1)
    }

    pub fn of(
        planned: usize,
        needed: usize,
        (passed, failed): (usize, usize),
        undecided: usize,
    ) -> Self {
        let decided = passed + failed;
        Self {
            planned,
            needed,
            passed,
            failed,
            undecided,
            pass_rate: (decided > 0).then(|| passed as f64 / decided as f64),
            interval: stats::wilson(passed, decided),
            pass_hat_k: stats::pass_hat_k(passed, decided),
            approximate: false,
        }
    }

    /// The first release did not store `approximate`.
    pub fn stopped_early(&self) -> bool {
        self.approximate
            || self.failed > 0 && self.passed + self.failed + self.undecided < self.planned
    }
}

impl CaseResult {
    pub fn add_attempt(&mut self, folder: String, facts: &Facts) {
        self.attempts.push(folder);
        self.breach |= facts.breach().is_some();
        self.stale |= facts.is_stale();
        self.duration_ms += facts.finish.as_ref().map_or(0, |finish| finish.duration_ms);
        self.step_count += facts.step_count();
        self.spend = [self.spend, facts.total_spend()].into_iter().sum();
        if let Some(error) = facts.errors.first().filter(|error| error.code.leaves_undecided()) {
            self.reason = Some(error.message.clone());
        }
        if self.mode.is_replay() && self.model.is_none() {
            self.model = facts.start.as_ref().and_then(|start| start.model.clone());
        }
    }

    /// Passed and failed trials. A case without trials is one trial.
    pub fn tally(&self) -> (usize, usize) {
        match (&self.trials, self.case_status) {
            (Some(trials), _) => (trials.passed, trials.failed),
            (None, Status::Passed) => (1, 0),
            (None, Status::Failed | Status::Error) => (0, 1),
            (None, _) => (0, 0),
        }
    }
}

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
    /// The id of the run whose attempts it has scored again. Their usage was spent then, the judge's apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rescored_from: Option<String>,
    /// Its cases are what a sweep has found, and none of the suites'.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sweep: bool,
    /// For k from 1: the mean of the cases' pass^k.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pass_hat_k: Vec<f64>,
    /// Some case's trials stopped early.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approximate: bool,
    /// The verdicts on the datasets that have a `min_pass_rate`. Their rows are among `cases`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub datasets: Vec<CaseResult>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub swept: Option<super::sweep::Swept>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<super::rerun::Rerun>,
    pub cases: Vec<CaseResult>,
    pub tools: Vec<OfferedTool>,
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

pub struct AttemptStart<'a> {
    pub id: AttemptId,
    pub key: &'a CaseKey,
    pub attempt: usize,
    pub trial: Option<usize>,
    pub slow_after: Duration,
}

pub struct AttemptEnd<'a> {
    pub id: AttemptId,
    pub key: &'a CaseKey,
    pub folder: &'a str,
    pub records: &'a [Record],
    pub facts: &'a Facts,
    pub will_retry: bool,
}

/// A view of a run in progress. All that it is given has been redacted.
pub trait Observer: Send + Sync {
    fn run_started(&self, _run: &Run) {}
    fn attempt_started(&self, _attempt: &AttemptStart<'_>) {}
    fn happened(&self, _id: AttemptId, _event: &Redacted) {}
    /// The attempt runs no more, but has no verdict: that waits for its group's `after_all`, or is lost.
    fn attempt_held(&self, _id: AttemptId) {}
    fn attempt_ended(&self, _attempt: &AttemptEnd<'_>) {}
    fn case_ended(&self, _case: &CaseResult) {}
    /// The last row of a rated dataset has ended.
    fn dataset_ended(&self, _dataset: &CaseResult, _rows: &[&CaseResult]) {}
    /// No further attempt of some or all cases will start.
    fn stopping(&self, _reason: &str) {}
    /// Called a few times a second.
    fn tick(&self) {}
    /// Puts a yes-or-no question to the person at the terminal. Blocks. `None` if nobody answers.
    fn ask(&self, _id: AttemptId, _question: &str) -> Option<bool> {
        None
    }
}

/// Writes the files that are made from the events. A run knows its reports only through this.
pub trait ReportWriter: Send + Sync {
    fn write_attempt(&self, evidence: &Evidence, folder: &Path) -> io::Result<()>;

    /// Offers the only attempt of the run's case `index`, so that its log need not be read again.
    fn case_decided(&self, run: &Run, index: usize, folder: &str, evidence: Evidence);

    fn write_run(&self, stored: &StoredRun) -> io::Result<()>;
}

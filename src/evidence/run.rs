//! A whole run: what `run.json` holds, and what the terminal is told while it lasts.

use std::io;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::facts::Facts;
use super::log::Record;
use super::{Mode, Status, Suite};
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
}

impl CaseResult {
    pub fn add_attempt(&mut self, folder: String, facts: &Facts) {
        self.attempts.push(folder);
        self.duration_ms += facts.finish.as_ref().map_or(0, |finish| finish.duration_ms);
        self.step_count += facts.step_count();
        self.spend = [self.spend, facts.total_spend()].into_iter().sum();
        if let Some(fault) = facts.faults.first().filter(|fault| fault.code.leaves_undecided()) {
            self.reason = Some(fault.message.clone());
        }
        if self.mode == Mode::Replay && self.model.is_none() {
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
    pub fn of(cases: &[CaseResult]) -> Self {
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
    /// Its cases are what a sweep has found, and none of the suites'.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sweep: bool,
    pub cases: Vec<CaseResult>,
    pub tools: Vec<OfferedTool>,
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

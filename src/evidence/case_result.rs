//! What a run holds of one case.

use serde::{Deserialize, Serialize};

use super::facts::Facts;
use super::spend::Spend;
use super::{CaseStart, Mode, Status, Suite};
use crate::base::stats;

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
    /// An attempt may have had a breach.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub doubt: bool,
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
        self.doubt |= facts.is_in_doubt();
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

/// Which dataset a case is a row of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InDataset {
    pub id: String,
    /// Below the fixtures folder.
    pub file: String,
    /// The row's line in that file. A dataset's own result has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// How many the file has, of which a run may select fewer.
    pub rows: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_pass_rate: Option<f64>,
}

impl CaseResult {
    /// The dataset whose verdict counts in the place of this row's.
    pub fn judged_with(&self) -> Option<CaseKey> {
        let dataset =
            self.dataset.as_ref().filter(|it| it.min_pass_rate.is_some() && it.line.is_some())?;
        Some(CaseKey { case_id: dataset.id.clone(), ..self.key.clone() })
    }
}

//! What a run holds of one case.

use serde::{Deserialize, Serialize};

use super::assertion_rate::AssertionRate;
use super::facts::Facts;
use super::matrix::MatrixName;
use super::spend::Spend;
use super::{CaseStart, Mode, Status, Suite};
use crate::base::stats;
use std::collections::BTreeMap;

/// What makes a case the same case in another run or shard.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CaseKey {
    pub package: String,
    pub suite: Suite,
    pub case_id: String,
    /// Only where the case runs on several models side by side.
    #[serde(rename = "variant", default, skip_serializing_if = "Option::is_none")]
    pub on_model: Option<String>,
    #[serde(default, skip_serializing_if = "MatrixName::is_empty")]
    pub matrix: MatrixName,
}

impl CaseKey {
    pub fn is_of(&self, start: &CaseStart) -> bool {
        (&self.package, self.suite, &self.case_id) == (&start.package, start.suite, &start.case_id)
            && self.matrix == start.matrix
    }

    #[must_use]
    pub fn with_model(&self, on_model: Option<String>) -> Self {
        Self { on_model, ..self.clone() }
    }

    /// Its model and its values of the matrix, such as `small, prompt=v1`.
    pub fn variant(&self) -> Option<String> {
        let parts: Vec<_> = self.on_model.iter().cloned().chain(self.matrix.pairs()).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// Its id, with its variant.
    pub fn name(&self) -> String {
        self.variant()
            .map_or(self.case_id.clone(), |variant| format!("{} ({variant})", self.case_id))
    }
}

impl std::fmt::Display for CaseKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.suite, self.name())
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
    /// The mean over its trials, or over a dataset's rows. An error counts as 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// Only of a case with trials. One that is undecided has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trial_scores: Vec<Option<f64>>,
    /// Only of a row or a case with trials.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assertions: Vec<AssertionRate>,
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
        self.add_scores(facts);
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

    /// A retry takes the place of the attempt before it.
    fn add_scores(&mut self, facts: &Facts) {
        let Some((start, finish)) = facts.start.as_ref().zip(facts.finish.as_ref()) else { return };
        let score =
            finish.score.or(Some(0.0).filter(|_| !finish.case_error_code.leaves_undecided()));
        if let Some(trial) = start.trial {
            self.trial_scores.resize(self.trial_scores.len().max(trial), None);
            self.trial_scores[trial - 1] = score;
            self.score = stats::mean(self.trial_scores.iter().flatten().copied());
        } else {
            (self.score, self.assertions) = (score, Vec::new());
        }
        if score.is_some() && (start.trial.is_some() || self.dataset.is_some()) {
            AssertionRate::add_up(&mut self.assertions, AssertionRate::of_attempt(facts, finish));
        }
    }

    /// One for each trial that was decided.
    pub fn scores(&self) -> Vec<f64> {
        if self.trial_scores.is_empty() {
            Vec::from_iter(self.score)
        } else {
            self.trial_scores.iter().flatten().copied().collect()
        }
    }

    /// None while it has no verdict.
    pub fn score_as_a_row(&self) -> Option<f64> {
        match self.case_status {
            Status::Passed | Status::Failed => self.score,
            Status::Error => self.score.or(Some(0.0)),
            _ => None,
        }
    }

    /// Whether its score says more than its pass rate.
    pub fn has_partial_credit(&self) -> bool {
        let (passed, failed) = self.tally();
        self.score.is_some_and(|it| {
            passed + failed > 0 && (it * (passed + failed) as f64 - passed as f64).abs() > 1e-9
        })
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_score: Option<f64>,
    /// The row's value in each column of `group_by`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub groups: BTreeMap<String, String>,
}

impl CaseResult {
    /// The dataset whose verdict counts in the place of this row's.
    pub fn judged_with(&self) -> Option<CaseKey> {
        let dataset = self
            .dataset
            .as_ref()
            .filter(|it| it.min_pass_rate.or(it.min_score).is_some() && it.line.is_some())?;
        Some(CaseKey { case_id: dataset.id.clone(), ..self.key.clone() })
    }
}

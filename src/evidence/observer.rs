//! What the terminal and the reports are told while a run lasts.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::Redacted;
use super::attempt::Evidence;
use super::case_result::{CaseKey, CaseResult};
use super::facts::Facts;
use super::log::Record;
use super::run::Run;
use super::run_folder::StoredRun;

/// Tells apart the attempts of one run.
pub type AttemptId = usize;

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

pub struct Silent;

impl Observer for Silent {}

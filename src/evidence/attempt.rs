//! A stored attempt: its log, and what the log adds up to.

use std::path::Path;

use crate::evidence::facts::Facts;
use crate::evidence::log::{ReadError, Record};
use crate::evidence::{AttemptError, CaseFinish, CaseStart, ErrorCode, log};

pub const ATTEMPT_FILES: [&str; 5] =
    [log::FILE_NAME, "assertions.json", "metrics.json", "signals.json", "summary.md"];

/// An attempt, as its log tells it.
pub struct Evidence {
    pub records: Vec<Record>,
    pub facts: Facts,
    pub start: CaseStart,
    /// How it ended. A log with no final event counts as interrupted.
    pub finish: CaseFinish,
}

impl Evidence {
    pub fn read(folder: &Path) -> Result<Self, ReadError> {
        Self::of(log::read(folder)?, folder)
    }

    pub fn of(records: Vec<Record>, folder: &Path) -> Result<Self, ReadError> {
        let mut facts = Facts::of(records.iter().map(|record| &record.event));
        let finish = facts.finish.clone().unwrap_or_else(|| {
            facts.errors.insert(
                0,
                AttemptError::new(ErrorCode::Interrupted, "the log ends before the attempt did"),
            );
            let duration_ms = records.last().map_or(0, |last| millis_between(&records[0], last));
            CaseFinish { visibility: None, ..facts.conclude(duration_ms, 0) }
        });
        let start = facts.start.clone().ok_or_else(|| ReadError::NoStart(folder.to_owned()))?;
        Ok(Self { records, facts, start, finish })
    }

    pub fn failed_assertion_ids(&self) -> Vec<&str> {
        self.facts.failed_assertions().map(|it| it.id.as_str()).collect()
    }
}

pub fn millis_between(first: &Record, last: &Record) -> u64 {
    (last.millis - first.millis).max(0) as u64
}

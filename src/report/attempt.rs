//! The four files that are made from an attempt's `events.jsonl`, and from nothing else.

use std::io::{
    Write, {self},
};
use std::path::Path;

use serde_json::{Value, json};

use super::signals::Signals;
use super::summary;
use crate::base::files::{
    about, {self},
};
use crate::evidence::facts::{
    Facts, {self},
};
use crate::evidence::log::{
    ReadError, Record, {self},
};
use crate::evidence::{CaseFinish, CaseStart, Decision, ErrorCode, FORMAT_VERSION, Fault, Role};

pub const FILE_NAMES: [&str; 5] =
    [log::FILE_NAME, "assertions.json", "metrics.json", "signals.json", "summary.md"];

/// An attempt, as its log tells it.
pub struct Evidence {
    pub records: Vec<Record>,
    pub facts: Facts,
    pub start: CaseStart,
    /// A log that lacks it reads as interrupted.
    pub finish: CaseFinish,
}

impl Evidence {
    pub fn read(folder: &Path) -> Result<Self, ReadError> {
        Self::of(log::read(folder)?, folder)
    }

    pub fn of(records: Vec<Record>, folder: &Path) -> Result<Self, ReadError> {
        let mut facts = Facts::of(records.iter().map(|record| &record.event));
        let finish = facts.finish.clone().unwrap_or_else(|| {
            facts.faults.insert(
                0,
                Fault::new(ErrorCode::Interrupted, "the log ends before the attempt did"),
            );
            facts.conclude(records.last().map_or(0, |last| millis_between(&records[0], last)), 0)
        });
        let start = facts.start.clone().ok_or_else(|| ReadError::NoStart(folder.to_owned()))?;
        Ok(Self { records, facts, start, finish })
    }

    pub fn write_files(&self, folder: &Path) -> io::Result<()> {
        let signals = Signals::of(self);
        let [_, assertions, metrics, signals_name, summary] =
            FILE_NAMES.map(|name| folder.join(name));
        files::replace_json(&assertions, &self.assertions())
            .and_then(|()| files::replace_json(&metrics, &self.metrics(&signals)))
            .and_then(|()| files::replace_json(&signals_name, &signals))
            .and_then(|()| {
                files::replace(&summary, |file| {
                    file.write_all(summary::render(self, &signals).as_bytes())
                })
            })
            .map_err(about(folder))
    }

    pub fn failed_assertion_ids(&self) -> Vec<&str> {
        self.facts.failed_assertions().map(|it| it.id.as_str()).collect()
    }

    fn assertions(&self) -> Value {
        let assertions = self.facts.assertions.iter().map(|it| {
            json!({
                "id": it.id, "type": it.assertion_type, "pass": it.pass, "expected": it.expected, "actual": it.actual,
                "message": it.message, "not": it.negated, "evaluated": it.evaluated, "step": it.step,
            })
        });
        json!({
            "formatVersion": FORMAT_VERSION,
            "caseStatus": self.finish.case_status,
            "failedAssertionIds": self.failed_assertion_ids(),
            "assertions": assertions.collect::<Value>(),
        })
    }

    fn metrics(&self, signals: &Signals<'_>) -> Value {
        let Self { facts, start, finish, .. } = self;
        let spend = facts::spend(&facts.exchanges, Role::Agent);
        let mut metrics = json!({
            "formatVersion": FORMAT_VERSION,
            "package": start.package,
            "suite": start.suite,
            "caseId": start.case_id,
            "runId": start.run_id,
            "mode": start.mode,
            "model": start.model,
            "attempt": start.attempt,
            "trial": start.trial,
            "caseStatus": finish.case_status,
            "caseErrorCode": finish.case_error_code,
            "executionStatus": finish.execution_status,
            "executionResultCode": finish.execution_result_code,
            "durationMs": finish.duration_ms,
            "waitedMs": finish.waited_ms,
            "stepCount": facts.step_count(),
            "stepBudgetUsed": signals.step_budget_used,
            "toolCallCount": facts.calls.len(),
            "toolErrorCount": signals.tool_error_count,
            "toolRecoveryCount": signals.recovered_tools.len(),
            "repeatedCallCount": signals.repeated_calls.iter().map(|it| it.count - 1).sum::<usize>(),
            "approvalRequiredCount": facts.approvals.len(),
            "approvalApprovedCount": facts.decisions(Decision::Approve),
            "approvalDeniedCount": facts.decisions(Decision::Deny),
            "fileArtifactCount": facts.files.len(),
            "filesChangedAfterDenialCount": signals.files_changed_after_denial.len(),
            "inputTokens": spend.input_tokens,
            "outputTokens": spend.output_tokens,
            "costUsd": spend.cost_usd,
        });
        for role in [Role::Judge, Role::Persona] {
            let spend = facts::spend(&facts.exchanges, role);
            metrics[format!("{role}InputTokens")] = json!(spend.input_tokens);
            metrics[format!("{role}OutputTokens")] = json!(spend.output_tokens);
            metrics[format!("{role}CostUsd")] = json!(spend.cost_usd);
        }
        metrics
    }
}

pub fn millis_between(first: &Record, last: &Record) -> u64 {
    let millis = |record: &Record| {
        record.ts.parse().map_or(0, |time: jiff::Timestamp| time.as_millisecond())
    };
    (millis(last) - millis(first)).max(0) as u64
}

//! The four files that are made from an attempt's `events.jsonl`, and from nothing else.

use std::io;
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::signals::Signals;
use super::summary;
use crate::base::files;
use crate::base::files::about;
use crate::base::json::object;
use crate::evidence::attempt::{ATTEMPT_FILES, Evidence};
use crate::evidence::spend::spend;
use crate::evidence::{Decision, FORMAT_VERSION, Role};

pub fn write_files(evidence: &Evidence, folder: &Path) -> io::Result<()> {
    let signals = Signals::of(evidence);
    let [_, assertions, metrics, signals_name, summary] =
        ATTEMPT_FILES.map(|name| folder.join(name));
    files::replace_json(&assertions, &assertions_json(evidence))
        .and_then(|()| files::replace_json(&metrics, &metrics_json(evidence, &signals)))
        .and_then(|()| files::replace_json(&signals_name, &signals))
        .and_then(|()| {
            files::replace(&summary, |file| {
                file.write_all(summary::render(evidence, &signals).as_bytes())
            })
        })
        .map_err(about(folder))
}

fn assertions_json(evidence: &Evidence) -> Value {
    let assertions = evidence.facts.assertions.iter().map(|it| {
            json!({
                "id": it.id, "type": it.assertion_type, "pass": it.pass, "expected": it.expected, "actual": it.actual,
                "message": it.message, "not": it.negated, "evaluated": it.evaluated, "step": it.step,
            })
        });
    object([
        ("formatVersion", FORMAT_VERSION.into()),
        ("caseStatus", json!(evidence.finish.case_status)),
        ("failedAssertionIds", evidence.failed_assertion_ids().into()),
        ("assertions", assertions.collect()),
    ])
}

fn metrics_json(evidence: &Evidence, signals: &Signals<'_>) -> Value {
    let Evidence { facts, start, finish, .. } = evidence;
    let agents = spend(&facts.exchanges, Role::Agent);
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
        "inputTokens": agents.input_tokens,
        "outputTokens": agents.output_tokens,
        "costUsd": agents.cost_usd,
    });
    for role in [Role::Judge, Role::Persona] {
        let spend = spend(&facts.exchanges, role);
        metrics[format!("{role}InputTokens")] = json!(spend.input_tokens);
        metrics[format!("{role}OutputTokens")] = json!(spend.output_tokens);
        metrics[format!("{role}CostUsd")] = json!(spend.cost_usd);
    }
    if let Some(sandbox) = &start.sandbox {
        metrics["sandbox"] = sandbox.to_string().into();
    }
    metrics
}

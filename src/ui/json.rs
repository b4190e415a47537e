//! `--message-format json`: one document to a line on stdout, as the run goes.

use serde_json::{Value, json};

use crate::evidence::FORMAT_VERSION;
use crate::evidence::case_result::CaseResult;
use crate::evidence::observer::{AttemptEnd, AttemptStart};
use crate::evidence::run::Run;

fn emit<const N: usize>(kind: &str, parts: [Value; N]) {
    let mut message = serde_json::Map::from_iter([
        ("formatVersion".to_owned(), FORMAT_VERSION.into()),
        ("type".to_owned(), kind.into()),
    ]);
    message.extend(
        parts
            .iter()
            .filter_map(Value::as_object)
            .flatten()
            .map(|(key, value)| (key.clone(), value.clone())),
    );
    super::print_json(message.into());
}

pub fn run_started(run: &Run) {
    emit(
        "run_started",
        [
            json!({"runId": run.run_id, "total": run.totals.total, "skipped": run.totals.skipped, "seed": run.seed}),
        ],
    );
}

pub fn attempt_started(it: &AttemptStart<'_>) {
    emit("attempt_started", [json!(it.key), json!({"attempt": it.attempt, "trial": it.trial})]);
}

pub fn attempt_ended(it: &AttemptEnd<'_>) {
    let start =
        it.facts.start.as_ref().map(
            |start| json!({"attempt": start.attempt, "trial": start.trial, "mode": start.mode}),
        );
    let failed: Vec<_> = it.facts.failed_assertions().map(|checked| &checked.id).collect();
    let rest =
        json!({"folder": it.folder, "failedAssertionIds": failed, "willRetry": it.will_retry});
    emit("attempt_finished", [json!(it.key), json!(start), json!(it.facts.finish), rest]);
}

pub fn case_ended(case: &CaseResult) {
    emit("case_finished", [json!(case)]);
}

pub fn dataset_ended(dataset: &CaseResult) {
    emit("dataset_finished", [json!(dataset)]);
}

pub fn run_finished(run: &Run, folder: &str) {
    let rest = json!({"runId": run.run_id, "interrupted": run.interrupted, "durationMs": run.duration_ms, "folder": folder,
 "breakdowns": run.breakdowns, "variants": run.variants});
    emit("run_finished", [json!(run.totals), rest]);
}

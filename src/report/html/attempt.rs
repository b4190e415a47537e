//! One attempt, as the page's script takes it.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::document::shown;
use super::shared::SharedValues;
use super::{requests, text, why};
use crate::base::text::clip;
use crate::evidence::Status;
use crate::evidence::attempt::Evidence;
use crate::report::transcript;
use crate::report::transcript::Entry;

/// The page is for looking; the attempt's folder has all of it.
const BODY_CHARS: usize = 6000;

pub fn describe(folder: &str, evidence: &Evidence, shared: &mut SharedValues) -> Value {
    let Evidence { start, finish, records, facts } = evidence;
    let printed = |mut entry: Entry| {
        if let Cow::Owned(body) = clip(&entry.body, BODY_CHARS) {
            entry.body = body;
        }
        entry
    };
    let (entry_records, entries): (Vec<_>, Vec<_>) =
        transcript::placed_entries(records).map(|(record, it)| (record, printed(it))).unzip();
    let mut attempt = json!({
        "folder": folder, "status": finish.case_status, "code": finish.case_error_code, "ms": finish.duration_ms,
        "attempt": start.attempt, "trial": start.trial, "description": start.description, "workdir": finish.kept_workdir,
    });
    attempt["entries"] = shown(json!(entries));
    if evidence.is_of_first_release() {
        return attempt;
    }
    finish.visibility.iter().for_each(|visibility| attempt["visibility"] = json!(visibility));
    if start.trial.is_some() || start.attempt > 1 || finish.case_status != Status::Passed {
        // Two attempts do not part just because each has a directory of its own.
        attempt["directory"] = json!(start.workdir);
    }
    if let Some(Value::Object(row)) = &start.row {
        let cells = row.iter().map(|(column, value)| json!([column, text::indented(value)]));
        attempt["row"] = shown(cells.collect());
    }
    if finish.case_status != Status::Passed {
        attempt["reasons"] = shown(why::reasons(evidence).into());
        attempt["unchecked"] = shown(finish.unchecked.iter().map(why::unchecked).collect());
    }
    if !facts.exchanges.is_empty() {
        attempt["sent"] = shown(requests::describe(records, &entry_records, shared));
    }
    attempt
}

//! One attempt, as the page's script takes it.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use super::document::shown;
use super::requests::Sent;
use super::shared::SharedValues;
use super::{requests, text, why};
use crate::base::text::{clip, printable};
use crate::evidence::attempt::Evidence;
use crate::evidence::{ErrorCode, Status, Visibility};
use crate::report::transcript;
use crate::report::transcript::Entry;

/// The page is for looking; the attempt's folder has all of it.
const BODY_CHARS: usize = 6000;

#[derive(Serialize)]
pub struct Attempt<'a> {
    folder: &'a str,
    status: Status,
    code: ErrorCode,
    ms: u64,
    attempt: usize,
    trial: Option<usize>,
    description: Option<&'a str>,
    workdir: Option<&'a str>,
    entries: Vec<Entry>,

    #[serde(skip_serializing_if = "Option::is_none")]
    visibility: Option<&'a Visibility>,
    /// Two attempts do not part just because each has a directory of its own. Absent where there is no other attempt to
    /// compare with, and null where the log names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    directory: Option<Option<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    row: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasons: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unchecked: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sent: Option<Sent>,
}

pub fn describe<'a>(
    folder: &'a str,
    evidence: &'a Evidence,
    shared: &mut SharedValues,
) -> Attempt<'a> {
    let Evidence { start, finish, records, facts } = evidence;
    let (entry_records, entries): (Vec<_>, Vec<_>) =
        transcript::placed_entries(records).map(|(record, it)| (record, shown_entry(it))).unzip();
    let has_failed = finish.case_status != Status::Passed;
    let cell = |(column, value)| json!([column, text::indented(value)]);
    Attempt {
        folder,
        status: finish.case_status,
        code: finish.case_error_code,
        ms: finish.duration_ms,
        attempt: start.attempt,
        trial: start.trial,
        description: start.description.as_deref(),
        workdir: finish.kept_workdir.as_deref(),
        entries,
        visibility: finish.visibility.as_ref(),
        directory: (start.trial.is_some() || start.attempt > 1 || has_failed)
            .then_some(start.workdir.as_deref()),
        row: start
            .row
            .as_ref()
            .and_then(Value::as_object)
            .map(|row| shown(row.iter().map(cell).collect())),
        reasons: has_failed.then(|| shown(why::reasons(evidence).into())),
        unchecked: has_failed.then(|| shown(finish.unchecked.iter().map(why::unchecked).collect())),
        sent: (!facts.exchanges.is_empty())
            .then(|| requests::describe(records, &entry_records, shared)),
    }
}

fn shown_entry(mut entry: Entry) -> Entry {
    if let Cow::Owned(body) = clip(&entry.body, BODY_CHARS) {
        entry.body = body;
    }
    for text in [&mut entry.title, &mut entry.body] {
        if let Cow::Owned(spelt) = printable(text) {
            *text = spelt;
        }
    }
    entry
}

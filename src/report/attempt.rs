//! The four files that are made from an attempt's `events.jsonl`, and from nothing else.

use std::io;
use std::io::Write;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use super::metrics::Metrics;
use super::signals::Signals;
use super::summary;
use crate::base::files;
use crate::base::files::about;
use crate::evidence::attempt::{ATTEMPT_FILES, Evidence};
use crate::evidence::{FORMAT_VERSION, Status, StepId};

pub fn write_files(evidence: &Evidence, folder: &Path) -> io::Result<()> {
    let signals = Signals::of(evidence);
    let [_, assertions, metrics, signals_name, summary] =
        ATTEMPT_FILES.map(|name| folder.join(name));
    files::replace_json(&assertions, &Assertions::of(evidence))
        .and_then(|()| files::replace_json(&metrics, &Metrics::of(evidence, &signals)))
        .and_then(|()| files::replace_json(&signals_name, &signals))
        .and_then(|()| {
            files::replace(&summary, |file| {
                file.write_all(summary::render(evidence, &signals).as_bytes())
            })
        })
        .map_err(about(folder))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Assertions<'a> {
    format_version: u32,
    case_status: Status,
    failed_assertion_ids: Vec<&'a str>,
    assertions: Vec<Assertion<'a>>,
}

#[derive(Serialize)]
struct Assertion<'a> {
    id: &'a str,
    r#type: &'a str,
    pass: bool,
    score: Option<f64>,
    weight: f64,
    critical: bool,
    expected: &'a Value,
    actual: &'a Value,
    message: Option<&'a str>,
    not: bool,
    evaluated: bool,
    step: Option<StepId>,
}

impl<'a> Assertions<'a> {
    fn of(evidence: &'a Evidence) -> Self {
        let assertions = evidence.facts.assertions.iter().map(|it| Assertion {
            id: &it.id,
            r#type: &it.assertion_type,
            pass: it.pass,
            score: it.score(),
            weight: it.weight(),
            critical: it.critical,
            expected: &it.expected,
            actual: &it.actual,
            message: it.message.as_deref(),
            not: it.negated,
            evaluated: it.evaluated,
            step: it.step,
        });
        Self {
            format_version: FORMAT_VERSION,
            case_status: evidence.finish.case_status,
            failed_assertion_ids: evidence.failed_assertion_ids(),
            assertions: assertions.collect(),
        }
    }
}

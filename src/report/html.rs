//! `index.html`: one file that needs no network. Each attempt's data is read only when it is opened.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::attempt::Evidence;
use super::run_folder::StoredRun;
use super::transcript::{self, Entry};
use super::{failure, verdicts};
use crate::coverage::Coverage;
use crate::event::Status;
use crate::text::{clip, printable};

const PAGE: &str = include_str!("../../templates/report/page.html");
const STYLE: &str = include_str!("../../templates/report/page.css");
const SCRIPT: &str = include_str!("../../templates/report/page.js");
/// The page is for looking; the attempt's folder has all of it.
const BODY_CHARS: usize = 6000;

/// With `<` escaped, no text can close the element or open a comment in it.
fn data_block(out: &mut impl Write, id: &str, data: &impl Serialize) -> io::Result<()> {
    writeln!(
        out,
        "<script type=\"application/json\" id=\"{id}\">{}</script>",
        serde_json::to_string(data)?.replace('<', "\\u003c")
    )
}

pub fn write(stored: &StoredRun, out: &mut impl Write) -> io::Result<()> {
    let run = &stored.run;
    let (before, after) = PAGE.split_once("<!-- data -->").expect("the template has the marker");
    out.write_all(before.replace("/* style */", STYLE).as_bytes())?;
    let (mut coverage, mut rows) = (Coverage::new(&run.tools), Vec::new());
    for (index, case) in run.cases.iter().enumerate() {
        let (mut attempts, mut headline) = (Vec::new(), case.reason.clone());
        for (folder, evidence) in
            case.attempts.iter().filter_map(|folder| Some((folder, stored.evidence(folder)?)))
        {
            coverage.add(case, &evidence);
            if evidence.finish.case_status != Status::Passed && verdicts::is_trouble(case) {
                headline = Some(failure::headline(&evidence.facts).0);
            }
            attempts.push(attempt(folder, &evidence));
        }
        data_block(out, &format!("case-{index}"), &attempts)?;
        rows.push(json!({
            "package": case.key.package, "suite": case.key.suite, "id": printable(&case.key.case_id), "model": case.key.variant,
            "status": case.case_status, "label": verdicts::label(case), "mode": case.mode, "tags": case.tags,
            "place": format!("{}:{}", case.file, case.line), "ms": case.duration_ms, "headline": headline,
            "trials": case.trials.as_ref().map(verdicts::trials), "spend": verdicts::spend(case.spend),
        }));
    }
    let models: Vec<_> = verdicts::by_model(run);
    let summary = json!({
        "id": run.run_id, "totals": verdicts::totals(run), "interrupted": run.interrupted, "ms": run.duration_ms, "cases": rows,
        "coverage": coverage.to_json(), "modelColumns": verdicts::MODEL_COLUMNS, "models": models,
    });
    data_block(out, "run", &summary)?;
    out.write_all(after.replace("/* script */", SCRIPT).as_bytes())
}

fn attempt(folder: &str, evidence: &Evidence) -> Value {
    let Evidence { start, finish, .. } = evidence;
    let shown = |entry: Entry| Entry {
        title: printable(&entry.title).into_owned(),
        body: printable(&clip(&entry.body, BODY_CHARS)).into_owned(),
        ..entry
    };
    json!({
        "folder": folder, "status": finish.case_status, "code": finish.case_error_code, "ms": finish.duration_ms,
        "attempt": start.attempt, "trial": start.trial, "description": start.description, "workdir": finish.kept_workdir,
        "entries": transcript::entries(&evidence.records).map(shown).collect::<Vec<_>>(),
    })
}

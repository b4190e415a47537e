//! `index.html`: one file that needs no network. Each attempt's data is read only when it is opened.

use std::collections::HashMap;
use std::io;
use std::io::Write;

use serde_json::{Value, json};

use super::transcript::Entry;
use super::{failure, transcript, verdicts};
use crate::base::text::{clip, printable};
use crate::evidence::Status;
use crate::evidence::attempt::Evidence;
use crate::evidence::run::{CaseResult, Run};
use crate::evidence::run_folder::StoredRun;
use crate::report::coverage::Coverage;

const PAGE: &str = include_str!("../../templates/report/page.html");
const STYLE: &str = include_str!("../../templates/report/page.css");
const SCRIPT: &str = include_str!("../../templates/report/page.js");
/// The page is for looking; the attempt's folder has all of it.
const BODY_CHARS: usize = 6000;

/// Past this, cases are read from their logs when the page is written.
const PREPARED_BYTES: usize = 16 << 20;

pub struct Page {
    coverage: Coverage,
    /// By their index in the run.
    prepared: HashMap<usize, CasePart>,
    prepared_bytes: usize,
}

struct CasePart {
    attempts: String,
    headline: Option<String>,
}

/// With `<` escaped, no text can close the element or open a comment in it.
fn data_block(id: &str, data: &Value) -> String {
    let json = data.to_string().replace('<', "\\u003c");
    format!("<script type=\"application/json\" id=\"{id}\">{json}</script>\n")
}

impl Page {
    pub fn new(run: &Run) -> Self {
        Self { coverage: Coverage::new(&run.tools), prepared: HashMap::new(), prepared_bytes: 0 }
    }

    /// Takes a case that has its verdict, so that [`Self::write`] need not read its logs.
    pub fn prepare<'a>(
        &mut self,
        index: usize,
        case: &CaseResult,
        attempts: impl IntoIterator<Item = (&'a str, Evidence)>,
    ) {
        if self.prepared_bytes < PREPARED_BYTES {
            let part = self.case_part(index, case, attempts);
            self.prepared_bytes += part.attempts.len();
            self.prepared.insert(index, part);
        }
    }

    fn case_part<'a>(
        &mut self,
        index: usize,
        case: &CaseResult,
        attempts: impl IntoIterator<Item = (&'a str, Evidence)>,
    ) -> CasePart {
        let (mut shown, mut headline) = (Vec::new(), case.reason.clone());
        for (folder, evidence) in attempts {
            self.coverage.add(case, &evidence);
            if evidence.finish.case_status != Status::Passed && verdicts::is_trouble(case) {
                headline = Some(failure::headline(&evidence.facts).0);
            }
            shown.push(attempt(folder, &evidence));
        }
        CasePart { attempts: data_block(&format!("case-{index}"), &shown.into()), headline }
    }

    pub fn write(mut self, stored: &StoredRun, out: &mut impl Write) -> io::Result<()> {
        let run = &stored.run;
        let (before, after) =
            PAGE.split_once("<!-- data -->").expect("the template has the marker");
        out.write_all(before.replace("/* style */", STYLE).as_bytes())?;
        let mut rows = Vec::new();
        for (index, case) in run.cases.iter().enumerate() {
            let logged = case
                .attempts
                .iter()
                .filter_map(|folder| Some((folder.as_str(), stored.evidence(case, folder)?)));
            let prepared = self.prepared.remove(&index);
            let part = prepared.unwrap_or_else(|| self.case_part(index, case, logged));
            out.write_all(part.attempts.as_bytes())?;
            rows.push(json!({
                "package": case.key.package, "suite": case.key.suite, "id": printable(&case.key.case_id), "model": case.key.variant,
                "status": case.case_status, "label": verdicts::label(case), "mode": case.mode, "tags": case.tags,
                "place": format!("{}:{}", case.file, case.line), "ms": case.duration_ms, "headline": part.headline,
                "trials": case.trials.as_ref().map(verdicts::trials), "spend": verdicts::spend(case.spend),
            }));
        }
        let mut summary = json!({
            "id": run.run_id, "totals": verdicts::totals(run), "interrupted": run.interrupted, "ms": run.duration_ms,
            "coverage": self.coverage.to_json(), "modelColumns": verdicts::MODEL_COLUMNS, "models": verdicts::by_model(run),
        });
        // `json!` would copy them.
        summary["cases"] = rows.into();
        out.write_all(data_block("run", &summary).as_bytes())?;
        out.write_all(after.replace("/* script */", SCRIPT).as_bytes())
    }
}

fn attempt(folder: &str, evidence: &Evidence) -> Value {
    let Evidence { start, finish, .. } = evidence;
    let shown = |entry: Entry| Entry {
        title: printable(&entry.title).into_owned(),
        body: printable(&clip(&entry.body, BODY_CHARS)).into_owned(),
        ..entry
    };
    let mut attempt = json!({
        "folder": folder, "status": finish.case_status, "code": finish.case_error_code, "ms": finish.duration_ms,
        "attempt": start.attempt, "trial": start.trial, "description": start.description, "workdir": finish.kept_workdir,
        "entries": transcript::entries(&evidence.records).map(shown).collect::<Vec<_>>(),
    });
    finish.visibility.iter().for_each(|visibility| attempt["visibility"] = json!(visibility));
    attempt
}

//! `index.html`: one file that needs no network. Each attempt's data is read only when it is opened.

mod attempt;
pub mod comparison;
mod document;
mod rates;
mod requests;
mod shared;
mod text;
pub mod trend;
mod why;

use std::collections::HashMap;
use std::io;
use std::io::Write;

use serde_json::{Value, json};

use self::document::{data_block, serialized, shown};
use self::shared::{SharedValues, Used};
use super::{failure, verdicts};
use crate::base::text::printable;
use crate::evidence::Status;
use crate::evidence::attempt::Evidence;
use crate::evidence::case_result::CaseResult;
use crate::evidence::run::Run;
use crate::evidence::run_folder::StoredRun;
use crate::report::coverage::Coverage;

/// Past this, cases are read from their logs when the page is written.
const PREPARED_BYTES: usize = 16 << 20;

pub struct Page {
    coverage: Coverage,
    /// By their index in the run.
    prepared: HashMap<usize, CasePart>,
    prepared_bytes: usize,
    shared: SharedValues,
}

struct CasePart {
    attempts: String,
    shared: Used,
    headline: Option<String>,
}

impl Page {
    pub fn new(run: &Run) -> Self {
        Self {
            coverage: Coverage::new(&run.tools),
            prepared: HashMap::new(),
            prepared_bytes: 0,
            shared: SharedValues::default(),
        }
    }

    /// Takes a case that has its verdict, so that [`Self::write`] need not read its logs.
    pub fn prepare<'a>(
        &mut self,
        index: usize,
        case: &CaseResult,
        attempts: impl IntoIterator<Item = (&'a str, Evidence)>,
    ) {
        if self.prepared_bytes + self.shared.bytes() < PREPARED_BYTES {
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
        let (mut described, mut headline) = (Vec::new(), case.reason.clone());
        for (folder, evidence) in attempts {
            self.coverage.add(case, &evidence);
            if evidence.finish.case_status != Status::Passed && verdicts::is_trouble(case) {
                headline = Some(failure::headline(&evidence.facts).0);
            }
            // As text at once, so that the logs of many trials are not all held.
            described.push(serialized(&attempt::describe(folder, &evidence, &mut self.shared)));
        }
        CasePart {
            attempts: data_block(&format!("case-{index}"), &described),
            shared: self.shared.take_used(),
            headline,
        }
    }

    pub fn write(self, stored: &StoredRun, out: &mut impl Write) -> io::Result<()> {
        document::RUN.write(out, |out| self.write_data(stored, out))
    }

    fn write_data(mut self, stored: &StoredRun, out: &mut impl Write) -> io::Result<()> {
        let run = &stored.run;
        let mut rows = Vec::new();
        for (index, case) in run.cases.iter().enumerate() {
            let logged = case
                .attempts
                .iter()
                .filter_map(|folder| Some((folder.as_str(), stored.evidence(case, folder)?)));
            let prepared = self.prepared.remove(&index);
            let part = prepared.unwrap_or_else(|| self.case_part(index, case, logged));
            out.write_all(part.attempts.as_bytes())?;
            out.write_all(self.shared.take_unwritten(part.shared).as_bytes())?;
            rows.push(row(run, case, part.headline));
        }
        let mut summary = json!({
            "id": run.run_id, "totals": verdicts::totals(run), "interrupted": run.interrupted, "ms": run.duration_ms,
            "coverage": self.coverage.to_json(),
        });
        // `json!` would copy them.
        summary["cases"] = rows.into();
        let unregistered = self.coverage.unregistered();
        if !unregistered.is_empty() {
            summary["coverage"]["unregistered"] = shown(unregistered.into());
        }
        if let Some(swept) = &run.swept {
            summary["swept"] = shown(json!(swept));
        }
        if let Some(variants) = rates::variants(run) {
            summary["variants"] = shown(variants);
        }
        if !run.breakdowns.is_empty() {
            summary["breakdowns"] = shown(rates::breakdowns(run));
        }
        if run.cases.iter().any(|case| case.dataset.is_some()) {
            summary["datasets"] = shown(rates::datasets(run).into());
        }
        if let Some(it) = verdicts::pass_hat_k(run) {
            summary["passHatK"] = it.into();
        }
        out.write_all(data_block("run", &summary).as_bytes())
    }
}

fn row(run: &Run, case: &CaseResult, headline: Option<String>) -> Value {
    let mut row = json!({
        "package": case.key.package, "suite": case.key.suite, "id": printable(&case.key.case_id), "variant": case.key.variant().map(|it| printable(&it).into_owned()),
        "status": case.case_status, "label": verdicts::label(case), "mode": case.mode, "tags": case.tags,
        "place": format!("{}:{}", case.file, case.line), "ms": case.duration_ms, "headline": headline,
        "trials": case.trials.as_ref().map(verdicts::trials), "spend": verdicts::spend(case.spend),
    });

    if let Some(score) = verdicts::score(case) {
        row["score"] = score.into();
    }
    let groups = case
        .dataset
        .iter()
        .flat_map(|it| &it.groups)
        .map(|(column, value)| format!("{column}={value}"));
    let broken =
        case.assertions.iter().filter(|it| it.failed + it.unchecked > 0).map(|it| it.id.clone());
    for (name, list) in [("groups", groups.collect::<Vec<_>>()), ("broken", broken.collect())] {
        if !list.is_empty() {
            row[name] = shown(list.into());
        }
    }
    if case.trials.is_some() && case.dataset.is_none() {
        row["whole"] = printable(&rates::dataset_name(run, &case.key)).into();
    }
    if let Some(rate) = rates::of_trials(case) {
        row["rate"] = rate;
    }
    if let Some(dataset) = rates::dataset_of(case) {
        row["dataset"] = printable(&rates::dataset_name(run, &dataset)).into();
        row["rated"] = case.judged_with().is_some().into();
    }
    let has_failed =
        verdicts::is_trouble(case) || case.flaky || case.trials.iter().any(|it| it.failed > 0);
    if let Some(rerun) = run.origin.rerun.as_ref().filter(|_| has_failed) {
        row["rerun"] = rerun.command(&case.key).into();
    }
    row
}

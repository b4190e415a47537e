//! A run's file as it stands before any case has started.

use super::{Loaded, Plan, Planned};
use crate::base::text::plain;
use crate::evidence::case_result::{CaseResult, InDataset};
use crate::evidence::run::{Run, Totals};
use crate::evidence::spend::Spend;
use crate::evidence::{FORMAT_VERSION, Status};

pub fn run_of(loaded: &Loaded, plan: &Plan, run_id: String) -> Run {
    let cases: Vec<_> = plan.cases.iter().map(result_of).collect();
    let mut tools = loaded.offered_tools();
    for tool in &mut tools {
        loaded.spawner.redactor.value(&mut tool.parameters);
    }
    let mut run = Run {
        format_version: FORMAT_VERSION,
        run_id,
        started_at: format!("{:.3}", jiff::Timestamp::now()),
        finished: false,
        interrupted: false,
        totals: Totals::default(),
        duration_ms: 0,
        seed: plan.options.seed,
        shard: plan.shard.clone(),
        merged_from: Vec::new(),
        origin: plan.origin.clone(),
        pass_hat_k: Vec::new(),
        approximate: false,
        datasets: Vec::new(),
        breakdowns: Vec::new(),
        variants: None,
        swept: None,

        cases,
        tools,
    };
    run.add_up();
    run
}

fn result_of(planned: &Planned) -> CaseResult {
    let (case, redactor) = (&planned.case, &planned.launcher.spawner.redactor);
    CaseResult {
        key: planned.key.clone(),
        case_status: if planned.skip.is_some() { Status::Skipped } else { Status::NotRun },
        attempts: Vec::new(),
        flaky: false,
        breach: false,
        stale: false,
        doubt: false,
        reason: planned.skip.as_ref().map(|reason| redactor.text(reason)),
        mode: planned.mode,
        model: planned.model.clone(),
        file: case.place.file.name.clone(),
        line: case.place.locate().line,
        tags: case.tags.clone(),
        fingerprint: Some(case.fingerprint()),
        duration_ms: 0,
        step_count: 0,
        spend: Spend::default(),
        trials: None,
        score: None,
        trial_scores: Vec::new(),
        assertions: Vec::new(),
        dataset: case.row.as_ref().map(|row| InDataset {
            id: row.dataset.id.clone(),
            file: row.dataset.path.display().to_string(),
            line: Some(row.line),
            rows: row.dataset.rows.len(),
            min_pass_rate: row.dataset.min_pass_rate,
            min_score: row.dataset.min_score,
            groups: row
                .dataset
                .group_by
                .iter()
                .map(|it| {
                    (
                        it.clone(),
                        redactor.text(plain(row.values().get(it).unwrap_or_default()).trim()),
                    )
                })
                .collect(),
        }),
    }
}

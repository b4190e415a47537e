//! Pass rates with their intervals, for the page to draw.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::base::stats;
use crate::evidence::case_result::{CaseKey, CaseResult};
use crate::evidence::figures::Breakdown;
use crate::evidence::run::Run;
use crate::evidence::variants::{Variant, Variants};
use crate::report::{tables, verdicts};

pub fn rate((passed, failed): (usize, usize)) -> Value {
    let decided = passed + failed;
    json!({"passed": passed, "decided": decided, "interval": stats::wilson(passed, decided)})
}

/// Of a case's trials or a rated dataset's rows, with the share that must pass.
pub fn of_trials(case: &CaseResult) -> Option<Value> {
    let trials = case.trials.as_ref()?;
    let mut rate = rate(case.tally());
    if trials.needed > 0 {
        rate["needed"] = json!(trials.needed as f64 / trials.planned.max(1) as f64);
    }
    Some(rate)
}

fn pooled(cases: &[&CaseResult]) -> Value {
    let tallies = cases.iter().map(|case| case.tally());
    rate(tallies.fold((0, 0), |sum, (passed, failed)| (sum.0 + passed, sum.1 + failed)))
}

fn grouped<K: Ord>(
    run: &Run,
    key_of: impl Fn(&CaseResult) -> Option<K>,
) -> BTreeMap<K, Vec<&CaseResult>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (key, case) in run.cases.iter().filter_map(|case| Some((key_of(case)?, case))) {
        groups.entry(key).or_default().push(case);
    }
    groups
}

pub fn variants(run: &Run) -> Option<Value> {
    // An earlier release has not stored them.
    let variants = run
        .variants
        .clone()
        .or_else(|| Variants::of(&run.cases).filter(|_| !run.origin.is_experiment))?;
    let row = |it: &Variant| {
        let [name, _, _, rest @ ..] = tables::variant(it);
        json!({"name": name, "rate": rate((it.figures.passed, it.figures.failed)), "cells": rest})
    };
    Some(json!({
     "columns": tables::VARIANT_COLUMNS[3..], "rows": variants.rows.iter().map(row).collect::<Value>(), "differences": tables::differences(run),
    }))
}

pub fn breakdowns(run: &Run) -> Value {
    let describe = |it: &Breakdown| {
        let assertions = it.assertions.iter().map(|it| json!({"id": it.id, "critical": it.critical, "unchecked": it.unchecked, "rate": rate((it.passed, it.failed))}));
        let groups = it.groups.iter().map(|it| {
   json!({"name": format!("{}={}", it.column, it.value), "rate": rate((it.figures.passed, it.figures.failed)), "score": tables::score(&it.figures)})
  });
        json!({"name": dataset_name(run, &it.key), "assertions": assertions.collect::<Value>(), "groups": groups.collect::<Value>()})
    };
    run.breakdowns.iter().map(describe).collect()
}

pub fn dataset_of(row: &CaseResult) -> Option<CaseKey> {
    Some(CaseKey { case_id: row.dataset.as_ref()?.id.clone(), ..row.key.clone() })
}

pub fn dataset_name(run: &Run, key: &CaseKey) -> String {
    match run.origin.rerun.as_ref().is_some_and(|it| it.names_packages) {
        true => format!("{} {key}", key.package),
        false => key.to_string(),
    }
}

pub fn datasets(run: &Run) -> Vec<Value> {
    let describe = |(key, rows): (CaseKey, Vec<&CaseResult>)| {
        let source = rows[0].dataset.as_ref()?;
        let judged = run.datasets.iter().find(|it| it.key == key);
        let verdict = judged.map(
            |it| json!({"status": it.case_status, "label": verdicts::label(it), "reason": it.reason, "score": verdicts::score(it)}),
        );
        Some(json!({
            "name": dataset_name(run, &key), "file": source.file, "rows": source.rows, "selected": rows.len(),
            "rate": judged.and_then(of_trials).unwrap_or_else(|| pooled(&rows)), "verdict": verdict,
        }))
    };
    grouped(run, dataset_of).into_iter().filter_map(describe).collect()
}

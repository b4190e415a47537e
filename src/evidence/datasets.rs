//! The one verdict on the rows of a dataset that has a `min_pass_rate`.

use std::collections::HashMap;

use super::case_result::{CaseResult, InDataset, Trials};
use super::{Mode, Status};
use crate::base::text::{count, quoted_list};

/// The indexes of each rated dataset's rows, in the order of the run.
pub fn rows_by_dataset(cases: &[CaseResult]) -> Vec<Vec<usize>> {
    let (mut numbers, mut datasets) = (HashMap::new(), Vec::new());
    for (index, key) in
        cases.iter().enumerate().filter_map(|(at, it)| Some((at, it.judged_with()?)))
    {
        let number = *numbers.entry(key).or_insert(datasets.len());
        datasets.resize(datasets.len().max(number + 1), Vec::new());
        datasets[number].push(index);
    }
    datasets
}

/// Rows count as a case's trials do. `all` are the rows of one dataset, and at least one.
pub fn judge(all: &[&CaseResult]) -> CaseResult {
    let first = all[0];
    let rows: Vec<_> = all.iter().filter(|row| row.case_status != Status::Skipped).collect();
    let with = |status| rows.iter().filter(|row| row.case_status == status).count();
    let (passed, failed) = (with(Status::Passed), with(Status::Failed) + with(Status::Error));
    let rate = first.dataset.as_ref().and_then(|it| it.min_pass_rate);
    let (needed, breach) = (Trials::needed(rate, rows.len()), rows.iter().find(|row| row.breach));
    let stale = rows.iter().find(|row| row.stale && row.case_status != Status::Passed);
    let doubt = rows.iter().find(|row| row.doubt);
    let failures = || {
        let failing =
            rows.iter().filter(|row| matches!(row.case_status, Status::Failed | Status::Error));
        let ids = quoted_list(failing.map(|row| row.key.case_id.as_str()));
        Some(format!("{} did not pass: {ids}", count(failed, "row")))
    };
    let (case_status, reason) = match breach {
        _ if rows.is_empty() => (Status::Skipped, first.reason.clone()),
        _ if with(Status::NotRun) == rows.len() => (Status::NotRun, first.reason.clone()),
        Some(row) => {
            let id = &row.key.case_id;
            (Status::Failed, Some(format!("`{id}` has a breach, which no pass rate excuses")))
        }
        None if let Some(row) = stale => {
            let id = &row.key.case_id;
            let why =
                format!("`{id}` could not be tested as it is now, which no pass rate excuses");
            (Status::Error, Some(why))
        }
        None if let Some(row) = doubt.filter(|_| passed >= needed) => {
            let id = &row.key.case_id;
            (Status::Error, Some(format!("`{id}` may have a breach, which no pass rate excuses")))
        }
        None if passed >= needed => (Status::Passed, None),
        None if failed <= rows.len() - needed => {
            (Status::Inconclusive, rows.iter().find_map(|row| row.reason.clone()))
        }
        None if with(Status::Failed) > 0 => (Status::Failed, failures()),
        None => (Status::Error, failures()),
    };
    let trials = Trials::of(rows.len(), needed, (passed, failed), rows.len() - passed - failed);
    CaseResult {
        key: first.judged_with().unwrap_or_else(|| first.key.clone()),
        case_status,
        reason,
        attempts: Vec::new(),
        flaky: false,
        breach: breach.is_some(),
        stale: stale.is_some(),
        doubt: doubt.is_some(),
        mode: if rows.iter().any(|row| row.mode == Mode::Live) { Mode::Live } else { first.mode },
        fingerprint: None,
        duration_ms: rows.iter().map(|row| row.duration_ms).sum(),
        step_count: rows.iter().map(|row| row.step_count).sum(),
        spend: rows.iter().map(|row| row.spend).sum(),
        trials: (!rows.is_empty()).then(|| Trials { pass_hat_k: Vec::new(), ..trials }),
        dataset: first.dataset.clone().map(|it| InDataset { line: None, ..it }),
        ..first.clone()
    }
}

//! The one verdict on the rows of a dataset that has a `min_pass_rate` or a `min_score`.

use std::collections::HashMap;

use super::case_result::{CaseResult, InDataset, Trials};
use super::{Mode, Status};
use crate::base::stats;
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
    let (rate, min_score) =
        first.dataset.as_ref().map_or((None, None), |it| (it.min_pass_rate, it.min_score));
    let needed = rate.map_or(0, |_| Trials::needed(rate, rows.len()));
    let breach = rows.iter().find(|row| row.breach);
    let scores: Vec<_> = rows.iter().filter_map(|row| row.score_as_a_row()).collect();
    let score = stats::mean(scores.iter().copied());
    // With the undecided rows at their worst and at their best. Less a little, for the rounding of a sum.
    let reaches = |undecided: f64| {
        let sum = scores.iter().sum::<f64>() + undecided * (rows.len() - scores.len()) as f64;
        min_score.is_none_or(|least| sum >= (least - 1e-9) * rows.len() as f64)
    };
    let (is_won, is_lost) =
        (passed >= needed && reaches(0.0), failed > rows.len() - needed || !reaches(1.0));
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
            let what = match row.assertions.iter().find(|it| it.critical && it.failed > 0) {
                Some(assertion) => format!("fails the critical assertion `{}`", assertion.id),
                None => "has a breach".to_owned(),
            };
            (Status::Failed, Some(format!("`{id}` {what}, which no pass rate excuses")))
        }
        None if let Some(row) = stale => {
            let id = &row.key.case_id;
            let why =
                format!("`{id}` could not be tested as it is now, which no pass rate excuses");
            (Status::Error, Some(why))
        }
        None if let Some(row) = doubt.filter(|_| is_won) => {
            let id = &row.key.case_id;
            let what = match row.assertions.iter().find(|it| it.critical && it.unchecked > 0) {
                Some(assertion) => format!("fail the critical assertion `{}`", assertion.id),
                None => "have a breach".to_owned(),
            };
            (Status::Error, Some(format!("`{id}` may {what}, which no pass rate excuses")))
        }
        None if is_won => (Status::Passed, None),
        None if !is_lost => (Status::Inconclusive, rows.iter().find_map(|row| row.reason.clone())),
        None if let Some(least) =
            min_score.filter(|_| !reaches(1.0) && with(Status::Error) < rows.len()) =>
        {
            (
                Status::Failed,
                Some(format!(
                    "the mean score is {:.3}, and `min_score` is {least}",
                    score.unwrap_or(0.0)
                )),
            )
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
        score,
        trial_scores: Vec::new(),
        assertions: Vec::new(),
        duration_ms: rows.iter().map(|row| row.duration_ms).sum(),
        step_count: rows.iter().map(|row| row.step_count).sum(),
        spend: rows.iter().map(|row| row.spend).sum(),
        trials: (!rows.is_empty()).then(|| Trials { pass_hat_k: Vec::new(), ..trials }),
        dataset: first.dataset.clone().map(|it| InDataset {
            line: None,
            groups: Default::default(),
            ..it
        }),
        ..first.clone()
    }
}

//! The words for a run's and a case's result, the same wherever they are shown.

use crate::base::text::{count, dollars, thousands};
use crate::evidence::case_result::{CaseResult, Trials};
use crate::evidence::run::Run;
use crate::evidence::spend::Spend;
use crate::evidence::{Mode, Status};

/// "2 cases run: 1 passed, 1 failed, 1 skipped; 18,204 tokens, $0.11".
pub fn totals(run: &Run) -> String {
    let totals = &run.totals;
    let flaky = if totals.flaky > 0 { format!(" ({} flaky)", totals.flaky) } else { String::new() };
    // The only reason that a pass has.
    let is_unjudged = |it: &&CaseResult| it.case_status == Status::Passed && it.reason.is_some();
    let unjudged = match run.cases.iter().filter(is_unjudged).count() {
        0 => String::new(),
        cases => format!(" ({cases} with judged assertions skipped)"),
    };
    let errors = if totals.errors == 1 { "error" } else { "errors" };
    let others = [
        (totals.failed, "failed"),
        (totals.errors, errors),
        (totals.inconclusive, "inconclusive"),
        (totals.skipped, "skipped"),
        (totals.not_run, "not run"),
    ];
    let others: String = others
        .iter()
        .filter(|(n, _)| *n > 0)
        .map(|(n, word)| format!(", {} {word}", thousands(*n as u64)))
        .collect();
    let mut text = format!(
        "{} run: {} passed{flaky}{unjudged}{others}",
        count(totals.ran(), "case"),
        thousands(totals.passed as u64)
    );
    for (mode, label) in
        [(Mode::Live, ""), (Mode::Replay, "replayed: "), (Mode::LooseReplay, "replayed loosely: ")]
    {
        // What a script claims to cost was never spent.
        let real = run.cases.iter().filter(|case| case.mode == mode);
        text.extend(
            spend(real.map(|case| case.spend).sum()).map(|spent| format!("; {label}{spent}")),
        );
    }
    text.extend(
        run.origin
            .rescored_from
            .iter()
            .map(|id| format!("; rescored from {id}, whose usage is included")),
    );
    text
}

/// `None` if no model was used.
pub fn spend(spend: Spend) -> Option<String> {
    match (spend.tokens(), spend.cost_usd) {
        (Some(0), _) => None,
        (None, _) => Some("tokens unknown".to_owned()),
        (Some(tokens), None) => Some(count(tokens as usize, "token")),
        (Some(tokens), Some(cost)) => {
            Some(format!("{}, {}", count(tokens as usize, "token"), dollars(cost)))
        }
    }
}

/// "8 of 10 passed, needs 8; 95% interval 49-94%, pass^3 47%".
pub fn trials(trials: &Trials) -> String {
    let decided = trials.passed + trials.failed;
    let mut text = format!("{} of {decided} passed", trials.passed);
    if trials.needed > 0 {
        text += &format!(", needs {}", trials.needed);
    }
    if trials.needed > 0 && decided < trials.planned {
        text += &format!(" of {}", trials.planned);
    }
    if trials.undecided > 0 {
        text += &format!(", {} undecided", trials.undecided);
    }
    if let Some((low, high)) = trials.interval {
        text += &format!("; 95% interval {:.0}-{:.0}%", low * 100.0, high * 100.0);
    }
    let k = trials.pass_hat_k.len().min(3);
    if let Some(all_pass) = trials.pass_hat_k[..k].last() {
        text += &format!(", pass^{k} {:.0}%", all_pass * 100.0);
    }
    text + if trials.approximate { " (approximate)" } else { "" }
}

/// The words of [`trials`] for a case that has them, or for the rows of a rated dataset.
pub fn rate(case: &CaseResult) -> Option<String> {
    let counted = case.trials.as_ref()?;
    Some(match case.dataset.as_ref().filter(|it| it.line.is_none()) {
        Some(dataset) if counted.planned < dataset.rows => {
            format!("{}; the file has {}", trials(counted), count(dataset.rows, "row"))
        }
        _ => trials(counted),
    })
}

/// "score 0.75, needs 0.8", where that says more than the verdict.
pub fn score(case: &CaseResult) -> Option<String> {
    let score = case.score?;
    match case.dataset.as_ref().filter(|it| it.line.is_none()).and_then(|it| it.min_score) {
        Some(least) => Some(format!("score {score:.2}, needs {least}")),
        None => case.has_partial_credit().then(|| format!("score {score:.2}")),
    }
}

/// "pass^1 90%, pass^2 81%, pass^5 59%", where cases have trials.
pub fn pass_hat_k(run: &Run) -> Option<String> {
    let last = run.pass_hat_k.len();
    let shown = (1..).zip(&run.pass_hat_k).filter(|(k, _)| *k <= 3 || *k == last);
    let parts: Vec<_> =
        shown.map(|(k, chance)| format!("pass^{k} {:.0}%", chance * 100.0)).collect();
    let caveat = if run.approximate {
        " (approximate, since lost cases stopped early; --all-trials runs on)"
    } else {
        ""
    };
    (last > 0).then(|| parts.join(", ") + caveat)
}

pub fn label(case: &CaseResult) -> &'static str {
    match case.case_status {
        Status::Passed if case.flaky => "FLAKY",
        status => status_label(status),
    }
}

pub fn status_label(status: Status) -> &'static str {
    match status {
        Status::Passed => "PASS",
        Status::Failed => "FAIL",
        Status::Error => "ERROR",
        Status::Skipped => "SKIP",
        Status::NotRun => "NOT RUN",
        Status::Inconclusive => "INCONCLUSIVE",
    }
}

pub fn is_trouble(case: &CaseResult) -> bool {
    matches!(case.case_status, Status::Failed | Status::Error | Status::Inconclusive)
}

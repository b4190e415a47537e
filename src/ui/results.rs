//! The line of a case that has ended, and the summary of a run.

use std::time::Duration;

use console::{Color, style};

use super::bar::clock;
use super::{has_color, status_line, table};
use crate::base::text::{first_of, one_line};
use crate::evidence::case_result::{CaseKey, CaseResult};
use crate::evidence::rerun::Rerun;
use crate::evidence::run::Run;
use crate::evidence::{Mode, Status};
use crate::report::{tables, verdicts};

const SHOWN_FIGURES: usize = 60;

#[derive(Clone, Default)]
pub struct Display {
    pub json: bool,
    /// Subjects print as they go, so there is no bar.
    pub no_capture: bool,
    /// Shows the conversation as it happens, on stdout.
    pub conversation: bool,
    pub names_packages: bool,
    /// What the command that runs a case again needs besides the case.
    pub rerun_flags: Vec<String>,
}

pub(super) fn color_of(case: &CaseResult) -> Color {
    match case.case_status {
        Status::Passed if !case.flaky => Color::Green,
        Status::Failed | Status::Error => Color::Red,
        _ => Color::Yellow,
    }
}

impl Display {
    pub(super) fn name(&self, key: &CaseKey) -> String {
        let package = if self.names_packages { format!("{} ", key.package) } else { String::new() };
        one_line(&format!("{package}{key}"), 500)
    }

    pub(super) fn case_line(&self, case: &CaseResult) -> String {
        let has_run = !case.attempts.is_empty() || case.tally() != (0, 0) && case.trials.is_some();
        let mut notes = Vec::from_iter(verdicts::rate(case).filter(|_| has_run));
        notes.extend(verdicts::score(case));
        if case.flaky {
            notes.push(format!("passed on try {}", case.attempts.len()));
        }
        if case.mode.is_replay() && has_run {
            notes.push(
                if case.mode == Mode::Replay { "replayed" } else { "replayed loosely" }.to_owned(),
            );
        }
        notes.extend(
            verdicts::spend(case.spend)
                .filter(|_| case.mode == Mode::Live || case.mode.is_replay()),
        );
        notes.extend(
            case.reason
                .iter()
                .filter(|_| case.case_status == Status::Skipped)
                .map(|reason| one_line(reason, 300)),
        );
        let notes: String =
            notes.iter().map(|note| format!("   {}", style(note).for_stderr().dim())).collect();
        let time = if !has_run {
            format!("[{:9}]", "")
        } else {
            clock(Duration::from_millis(case.duration_ms))
        };
        status_line(
            verdicts::label(case),
            color_of(case),
            &format!("{time} {}{notes}", self.name(&case.key)),
        )
    }

    pub fn rerun(&self) -> Rerun {
        Rerun { flags: self.rerun_flags.clone(), names_packages: self.names_packages }
    }
}

pub fn summary(run: &Run, folder: &str, display: &Display) -> String {
    let is_green =
        !run.interrupted && run.totals.passed > 0 && !run.judged().any(verdicts::is_trouble);
    let color = if is_green {
        Color::Green
    } else if run.totals.failed + run.totals.errors > 0 {
        Color::Red
    } else {
        Color::Yellow
    };
    let totals =
        format!("{} {}", clock(Duration::from_millis(run.duration_ms)), verdicts::totals(run));
    let mut text = format!("{}\n{}", "─".repeat(12), status_line("Summary", color, &totals));
    let noteworthy = run
        .judged()
        .filter(|case| case.flaky || matches!(case.case_status, Status::Failed | Status::Error));
    text.extend(noteworthy.map(|case| display.case_line(case)));
    text.extend(
        verdicts::pass_hat_k(run).map(|figures| status_line("Trials", Color::Cyan, &figures)),
    );
    text += &status_line("Report", Color::Cyan, &one_line(&format!("{folder}/index.html"), 1000));
    text += &figures(tables::ASSERTION_COLUMNS, tables::telling_assertions(run));
    text +=
        &figures(tables::GROUP_COLUMNS, run.breakdowns.iter().flat_map(tables::groups).collect());
    text += &figures(tables::VARIANT_COLUMNS, tables::variants(run));
    text.extend(first_of(tables::differences(run)).iter().map(|it| one_line(it, 500) + "\n"));
    text
}

fn figures<const N: usize>(columns: [&str; N], mut rows: Vec<[String; N]>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let left_out = rows.split_off(rows.len().min(SHOWN_FIGURES)).len();
    let rows = rows.into_iter().map(|row| row.map(|cell| one_line(&cell, 200))).collect();
    let rest = if left_out > 0 {
        format!("and {left_out} more, which the page has\n")
    } else {
        String::new()
    };
    format!("\n{}{rest}", table::render(columns, rows, has_color()))
}

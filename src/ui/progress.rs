//! A run as it goes: a line for each case, failures in full, and the summary.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use console::Color;

use super::bar::{Bar, Frame, clock};
use super::results::{Display, summary};
use super::{has_color, json, status_line, to_stderr, to_stdout};
use crate::base::sync::lock;
use crate::base::text::{count, one_line, quoted_list};
use crate::evidence::case_result::{CaseKey, CaseResult};
use crate::evidence::observer::{AttemptEnd, AttemptId, AttemptStart, Observer};
use crate::evidence::run::Run;
use crate::evidence::spend::Spend;
use crate::evidence::{ErrorCode, Event, Lint, Linted, Mode, Redacted, Role, Status};
use crate::report::{failure, transcript, verdicts};
use crate::source::show_duration;

/// How many failed rows are shown in full when their dataset fails.
const DETAILED_ROWS: usize = 3;
/// The evidence has them all.
const SHOWN_DRIFTS: usize = 10;

pub struct Progress {
    display: Display,
    state: Mutex<State>,
    /// One question at a time.
    asking: Mutex<()>,
}

#[derive(Default)]
struct State {
    bar: Option<Bar>,
    /// What was held back while a question is on the screen.
    held: Option<String>,
    started: Option<Instant>,
    total: usize,
    counts: BTreeMap<Status, usize>,
    spend: Spend,
    /// Each is shown for the first case that has it.
    shown_lints: BTreeSet<Lint>,
    shown_drifts: BTreeSet<String>,
    running: BTreeMap<AttemptId, Running>,
    /// The details to show if the case ends so.
    failures: HashMap<CaseKey, String>,
    /// By their rated dataset.
    failed_rows: HashMap<CaseKey, usize>,
    stale_datasets: HashSet<CaseKey>,
    told_reasons: HashSet<String>,
}

struct Running {
    name: String,
    since: Instant,
    slow_after: Duration,
    slow_notices: u32,
    activity: String,
    is_live: bool,
}

impl State {
    fn print(&mut self, text: &str) {
        match (&mut self.held, &mut self.bar) {
            (Some(held), _) => held.push_str(text),
            (None, Some(bar)) => bar.print(text),
            (None, None) => to_stderr(text),
        }
    }

    fn frame(&self) -> Frame {
        let mut counts = vec![format!("{} running", self.running.len())];
        counts.extend(
            self.counts
                .iter()
                .map(|(status, n)| format!("{n} {}", status.as_str().replace('_', " "))),
        );
        counts.extend(verdicts::spend(self.spend));
        Frame {
            elapsed: self.started.map(|it| it.elapsed()).unwrap_or_default(),
            done: self.counts.values().sum(),
            total: self.total,
            is_failing: self.counts.contains_key(&Status::Failed)
                || self.counts.contains_key(&Status::Error),
            counts: counts.join(", "),
            running: self
                .running
                .values()
                .map(|it| (it.since.elapsed(), it.name.clone(), it.activity.clone()))
                .collect(),
        }
    }
}

fn activity(event: &Event) -> Option<String> {
    Some(match event {
        Event::StepStarted { step, kind, label, .. } => format!("step {step}: {kind} {label}"),
        Event::StepFinished { .. } => "checking".to_owned(),
        Event::ModelRequest(request) if request.role == Role::Agent => {
            format!("model call {}", request.exchange)
        }
        Event::ModelRequest(request) => format!("asking the {}", request.role),
        Event::ModelResponse(_) | Event::ToolCallResult(_) => "working".to_owned(),
        Event::ModelWait { reason, duration_ms, .. } => format!(
            "waiting {} to retry: {reason}",
            show_duration(Duration::from_millis(*duration_ms))
        ),
        Event::ToolCallStarted(call) => format!("calls {}", call.tool),
        Event::Error(_) => "stopping".to_owned(),
        _ => return None,
    })
}

impl Progress {
    pub fn new(display: Display) -> Self {
        Self { display, state: Mutex::default(), asking: Mutex::default() }
    }

    fn show_result(&self, state: &mut State, case: &CaseResult) {
        let mut text = if case.case_status == Status::NotRun {
            String::new()
        } else {
            self.display.case_line(case)
        };
        let details = state.failures.remove(&case.key).filter(|_| verdicts::is_trouble(case));
        text.extend(details.map(|details| {
            format!(
                "\n{}\n",
                details.lines().map(|line| format!("    {line}\n")).collect::<String>()
            )
        }));
        // An endpoint that is down is one problem, however many cases it stops.
        if let Some(reason) = case.reason.as_ref().filter(|it| {
            case.case_status == Status::Passed
                || case.case_status == Status::Inconclusive
                    && state.told_reasons.insert((*it).clone())
        }) {
            let label = if case.case_status == Status::Passed { "but" } else { "because" };
            text += &status_line(label, Color::Yellow, &one_line(reason, 800));
        }
        state.print(&text);
    }

    /// Takes the bar away, and prints the summary. `folder` is the run's.
    pub fn finish(&self, run: &Run, folder: &str) {
        let state = std::mem::take(&mut *lock(&self.state));
        let held = state.held.clone().unwrap_or_default();
        drop(state);
        to_stderr(&(held + &summary(run, folder, &self.display)));
        if self.display.json {
            json::run_finished(run, folder);
        }
    }
}

impl Observer for Progress {
    fn run_started(&self, run: &Run) {
        let (skipped, to_run): (Vec<_>, Vec<_>) =
            run.cases.iter().partition(|case| case.case_status == Status::Skipped);
        let suites: BTreeSet<_> = to_run.iter().map(|case| case.key.suite).collect();
        let reasons: BTreeSet<_> = skipped.iter().filter_map(|case| case.reason.as_ref()).collect();
        let skipped = match (skipped.len(), reasons.first().filter(|_| reasons.len() == 1)) {
            (0, _) => String::new(),
            (n, Some(reason)) => format!(" ({n} skipped: {})", one_line(reason, 200)),
            (n, None) => format!(" ({n} skipped)"),
        };
        let rated = to_run.iter().filter(|case| case.judged_with().is_some()).count();
        let datasets = run.datasets.iter().filter(|it| it.case_status != Status::Skipped).count();
        let rows = if rated > 0 {
            format!(", with {}", count(rated, "dataset row"))
        } else {
            String::new()
        };
        let [cases, suites] =
            [count(to_run.len() - rated + datasets, "case"), count(suites.len(), "suite")];
        let text = format!("{cases} in {suites}{rows}{skipped}");
        to_stderr(&status_line("Starting", Color::Green, &text));
        let bar =
            if self.display.no_capture || self.display.conversation { None } else { Bar::new() };
        *lock(&self.state) = State {
            bar,
            started: Some(Instant::now()),
            total: run.cases.len(),
            ..State::default()
        };
        if self.display.json {
            json::run_started(run);
        }
    }

    fn attempt_started(&self, attempt: &AttemptStart<'_>) {
        let trial = attempt.trial.map(|trial| format!(" #{trial}")).unwrap_or_default();
        let name = self.display.name(attempt.key) + &trial;
        let mut state = lock(&self.state);
        if self.display.no_capture {
            state.print(&status_line("START", Color::Green, &format!("[{:9}] {name}", "")));
        }
        let (since, slow_after) = (Instant::now(), attempt.slow_after);
        state.running.insert(
            attempt.id,
            Running {
                name,
                since,
                slow_after,
                slow_notices: 0,
                activity: "setting up".to_owned(),
                is_live: false,
            },
        );
        if self.display.json {
            json::attempt_started(attempt);
        }
    }

    fn happened(&self, id: AttemptId, event: &Redacted) {
        let event = event.event();
        if self.display.conversation
            && let Some(entry) = transcript::describe(event)
                .filter(|it| !matches!(it.kind, "model" | "approval" | "output"))
        {
            to_stdout(&super::transcript::entry(&entry, console::colors_enabled()));
        }
        let mut state = lock(&self.state);
        let Some(running) = state.running.get_mut(&id) else { return };
        if let Some(text) = activity(event) {
            running.activity = one_line(&text, 200);
        }
        match event {
            Event::CaseStarted(start) => running.is_live = start.mode == Mode::Live,
            Event::ModelResponse(it) if running.is_live || it.role != Role::Agent => {
                state.spend =
                    [state.spend, Spend::of(it.reply.usage, it.cost_usd)].into_iter().sum();
            }
            // A lint that is denied fails its case, which says so.
            Event::Note { text, lint: Some(Linted { lint, denied: false, .. }) } => {
                let line = format!("[{:9}] {}   {}", "", running.name, one_line(text, 400));
                if state.shown_lints.insert(*lint) {
                    state.print(&status_line("NOTE", Color::Yellow, &line));
                }
            }
            Event::Drift { diff, .. } => {
                let line =
                    status_line("DRIFT", Color::Yellow, &format!("[{:9}] {}", "", running.name));
                if state.shown_drifts.len() < SHOWN_DRIFTS
                    && state.shown_drifts.insert(diff.clone())
                {
                    state.print(&(line + &failure::colored_diff(diff, usize::MAX, has_color())));
                }
            }
            // The bar shows every wait; a log is told of those that it would otherwise look stuck in.
            Event::ModelWait { duration_ms: 1000.., .. } => {
                let line = status_line(
                    "WAIT",
                    Color::Yellow,
                    &format!("[{:9}] {}   {}", "", running.name, running.activity),
                );
                if state.bar.is_none() {
                    state.print(&line);
                }
            }
            _ => {}
        }
    }

    fn attempt_held(&self, id: AttemptId) {
        lock(&self.state).running.remove(&id);
    }

    fn attempt_ended(&self, attempt: &AttemptEnd<'_>) {
        let mut state = lock(&self.state);
        state.running.remove(&attempt.id);
        if self.display.json {
            json::attempt_ended(attempt);
        }
        let Some((start, finish)) = attempt.facts.start.as_ref().zip(attempt.facts.finish.as_ref())
        else {
            return;
        };
        if attempt.will_retry {
            let (time, why) = (
                clock(Duration::from_millis(finish.duration_ms)),
                failure::headline(attempt.facts).0,
            );
            let status =
                format!("TRY {} {}", start.attempt, verdicts::status_label(finish.case_status));
            state.print(&status_line(
                &status,
                Color::Magenta,
                &format!("{time} {}   {}", self.display.name(attempt.key), one_line(&why, 120)),
            ));
        }
        if finish.case_error_code != ErrorCode::None && !finish.case_error_code.leaves_undecided() {
            let rerun =
                failure::field("rerun", &self.display.rerun().command(attempt.key), has_color());
            state.failures.insert(
                attempt.key.clone(),
                failure::render(attempt.records, attempt.facts, attempt.folder, has_color())
                    + &rerun,
            );
        }
    }

    fn case_ended(&self, case: &CaseResult) {
        let mut state = lock(&self.state);
        *state.counts.entry(case.case_status).or_default() += 1;
        match case.judged_with() {
            None => self.show_result(&mut state, case),
            // Its dataset's line comes in its place.
            Some(dataset) => {
                let is_first_stale = case.stale && state.stale_datasets.insert(dataset.clone());
                let kept = state.failed_rows.entry(dataset).or_default();
                *kept += usize::from(verdicts::is_trouble(case));
                if !verdicts::is_trouble(case)
                    || *kept > DETAILED_ROWS && !case.breach && !is_first_stale
                {
                    state.failures.remove(&case.key);
                }
            }
        }
        if self.display.json {
            json::case_ended(case);
        }
    }

    fn dataset_ended(&self, dataset: &CaseResult, rows: &[&CaseResult]) {
        let mut state = lock(&self.state);
        self.show_result(&mut state, dataset);
        if matches!(dataset.case_status, Status::Failed | Status::Error) {
            let because = one_line(dataset.reason.as_deref().unwrap_or_default(), 800);
            state.print(&status_line("because", Color::Red, &because));
            let is_shown = |row: &&&CaseResult| {
                state.failures.contains_key(&row.key)
                    && row.breach == dataset.breach
                    && (row.breach || row.stale == dataset.stale)
            };
            let shown: Vec<_> = rows.iter().filter(is_shown).take(DETAILED_ROWS).collect();
            for row in shown {
                self.show_result(&mut state, row);
            }
        } else {
            let errors = rows.iter().filter(|row| row.case_status == Status::Error);
            let ids: Vec<_> = errors.map(|row| row.key.case_id.as_str()).collect();
            if !ids.is_empty() {
                let note =
                    format!("{} ended in an error: {}", count(ids.len(), "row"), quoted_list(ids));
                state.print(&status_line("NOTE", Color::Yellow, &one_line(&note, 400)));
            }
        }
        if self.display.json {
            json::dataset_ended(dataset);
        }
    }

    fn stopping(&self, reason: &str) {
        lock(&self.state).print(&status_line("Stopping", Color::Yellow, reason));
    }

    fn tick(&self) {
        let mut state = lock(&self.state);
        if state.held.is_some() {
            return;
        }
        let mut notices = String::new();
        for running in state.running.values_mut() {
            let due =
                running.slow_after.max(Duration::from_millis(100)) * (running.slow_notices + 1);
            if running.since.elapsed() >= due {
                running.slow_notices += 1;
                notices += &status_line(
                    "SLOW",
                    Color::Yellow,
                    &format!(
                        "[>{:>7.3}s] {}   {}",
                        due.as_secs_f64(),
                        running.name,
                        running.activity
                    ),
                );
            }
        }
        state.print(&notices);
        let frame = state.bar.is_some().then(|| state.frame());
        for (bar, frame) in state.bar.iter_mut().zip(frame) {
            bar.draw(&frame);
        }
    }

    fn ask(&self, id: AttemptId, question: &str) -> Option<bool> {
        let _turn = lock(&self.asking);
        let (name, had_bar) = {
            let mut state = lock(&self.state);
            let name = state.running.get(&id)?.name.clone();
            state.held = Some(String::new());
            (name, state.bar.take().is_some())
        };
        to_stderr(&status_line(
            "APPROVE?",
            Color::Magenta,
            &format!("{name} wants {}", one_line(question, 2000)),
        ));
        let answer = loop {
            to_stderr(&format!("{:12} [y/n] ", ""));
            let mut line = String::new();
            match std::io::stdin()
                .read_line(&mut line)
                .map(|read| (read, line.trim().to_lowercase()))
            {
                Ok((0, _)) | Err(_) => break None,
                Ok((_, word)) if ["y", "yes", "n", "no"].contains(&word.as_str()) => {
                    break Some(word.starts_with('y'));
                }
                Ok(_) => {}
            }
        };
        let mut state = lock(&self.state);
        to_stderr(&state.held.take().unwrap_or_default());
        state.bar = had_bar.then(Bar::new).flatten();
        answer
    }
}

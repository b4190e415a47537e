//! Starts what the dispatcher says, waits, and tells the observer and the run's folder.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::task::JoinSet;

use super::attempt::{Ended, FinishedAttempt, Shared, Ticket};
use super::dispatcher::{Dispatcher, Job, Spec, Stop};
use super::group::{HookReport, OpenGroup};
use super::schedule::{Schedule, schedule};
use super::{Loaded, Plan, attempt, unstarted};
use crate::base::sync::{Panicked, blocking, catch_panic};
use crate::case::Group;
use crate::evidence::Status;
use crate::evidence::attempt::Evidence;
use crate::evidence::case_result::CaseKey;
use crate::evidence::datasets::{self};
use crate::evidence::observer::{AttemptEnd, AttemptStart, Observer, ReportWriter};
use crate::evidence::run::Run;
use crate::evidence::run_folder::{RunFolder, StoredRun};
use crate::model::gateway::server::Gateway;
use crate::model::source::recording::Recording;
use crate::project::commit;
use crate::sys::interrupts::Interrupts;
use crate::workdir::Workdir;

const TICK: Duration = Duration::from_millis(80);

pub struct Finished {
    pub stored: StoredRun,
    pub lost_evidence: Option<io::Error>,
}

enum Done {
    GroupOpened(usize, Box<OpenGroup>),
    /// Its reports are written, unless it must wait for its group's `after_all`.
    Attempt(usize, Box<io::Result<Result<FinishedAttempt, Ended>>>, Ticket),
    GroupClosed(usize, HookReport),
    /// The attempt panicked where it could not log that, as while its reports were written.
    Panicked(usize, Ticket, Panicked),
    /// Work directories.
    Removed,
}

#[derive(Default)]
struct GroupRun {
    open: Option<Arc<OpenGroup>>,
    held_attempts: Vec<(usize, Ended, bool)>,
    held_cases: Vec<usize>,
}

struct Driver {
    shared: Arc<Shared>,
    dispatcher: Dispatcher,
    /// For each of the dispatcher's cases, its index in the plan and in the run.
    indexes: Vec<usize>,
    specs: Vec<Spec>,
    groups: Vec<(Arc<Group>, usize)>,
    group_runs: Vec<GroupRun>,
    tasks: JoinSet<Done>,
    run: Run,
    folder: RunFolder,

    /// With its case's index in the run.
    just_finished: Option<(usize, FinishedAttempt)>,
    to_remove: Vec<Workdir>,
    /// For each rated dataset: how many rows have yet to end, and the indexes of all in the run.
    open_datasets: HashMap<CaseKey, (usize, Vec<usize>)>,
    /// Until their verdict is in: by the case's index in the run, and the trial.
    recordings: HashMap<usize, BTreeMap<usize, Recording>>,
    attempts_started: usize,
    announced: Option<Stop>,
    lost_evidence: Option<io::Error>,
}

/// An error means that the run could not start.
pub async fn execute(
    loaded: &Loaded,
    plan: Plan,
    observer: Arc<dyn Observer>,
    reports: Arc<dyn ReportWriter>,
    interrupts: &Interrupts,
) -> io::Result<Finished> {
    let (started, project) = (Instant::now(), &loaded.project);
    let runs_dir =
        plan.options.throwaway.as_ref().map_or_else(|| project.runs_dir(), |dir| dir.join("runs"));
    let folder = RunFolder::claim(&runs_dir, project.settings.portable_paths)?;
    // Beside the run, since it may take long in a large checkout.
    let (root, is_kept) = (project.root.clone(), plan.options.throwaway.is_none());
    let commit = tokio::task::spawn_blocking(move || is_kept.then(|| commit::of(&root)).flatten());
    let run = unstarted::run_of(loaded, &plan, folder.id());
    folder.begin(&run)?;
    observer.run_started(&run);
    for case in run.cases.iter().filter(|case| case.case_status == Status::Skipped) {
        observer.case_ended(case);
    }
    let mut open_datasets = HashMap::new();
    for (dataset, rows) in run.datasets.iter().zip(datasets::rows_by_dataset(&run.cases)) {
        match rows.iter().filter(|&&row| plan.cases[row].skip.is_none()).count() {
            0 => observer.dataset_ended(dataset, &[]),
            left => drop(open_datasets.insert(dataset.key.clone(), (left, rows))),
        }
    }

    let indexes: Vec<_> =
        (0..plan.cases.len()).filter(|&index| plan.cases[index].skip.is_none()).collect();
    let Schedule { specs, limits, groups } = schedule(&plan, &indexes);
    let shared = Arc::new(Shared {
        plan,
        gateway: Gateway::start().await?,
        run_id: folder.id(),
        observer,
        reports,
        interrupts: interrupts.clone(),
        waiting: Default::default(),
        compared_snapshots: Default::default(),
        fixture_digests: Default::default(),
    });
    let driver = Driver {
        shared,
        dispatcher: Dispatcher::new(specs.clone(), limits),
        indexes,
        specs,
        group_runs: groups.iter().map(|_| GroupRun::default()).collect(),
        groups,
        tasks: JoinSet::new(),
        just_finished: None,
        to_remove: Vec::new(),
        run,
        folder,
        open_datasets,
        recordings: HashMap::new(),
        attempts_started: 0,
        announced: None,
        lost_evidence: None,
    };
    // As a task, the driver starts the next attempt without waking another thread.
    let driven = tokio::spawn(driver.drive()).await;
    let Driver { mut run, folder, shared, lost_evidence, .. } =
        driven.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
    (run.finished, run.interrupted) = (true, interrupts.has_come());
    run.duration_ms = started.elapsed().as_millis() as u64;
    if let Ok(Some((commit, uncommitted))) = commit.await {
        (run.origin.commit, run.origin.uncommitted) = (Some(commit), uncommitted);
    }
    run.add_up();
    let (stored, written) =
        folder.finish(run, &project.root, |stored| shared.reports.write_run(stored));
    Ok(Finished { stored, lost_evidence: lost_evidence.or(written.err()) })
}

impl Driver {
    async fn drive(mut self) -> Self {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        let interrupts = self.shared.interrupts.clone();
        loop {
            self.apply_stops();
            self.dispatcher.spare_jobs = self.shared.waiting.spare_jobs();
            while let Some(job) = self.dispatcher.next() {
                self.start(job);
            }
            self.announce_stop();
            if let Some((index, finished)) = self.just_finished.take() {
                // What has just been started goes first.
                tokio::task::yield_now().await;
                self.put_away(index, finished);
            }
            tokio::select! {
                done = self.tasks.join_next() => match done {
                    Some(Ok(done)) => self.take(done),
                    Some(Err(error)) => std::panic::resume_unwind(error.into_panic()),
                    None if self.to_remove.is_empty() => return self,
                    None => self.remove_workdirs(),
                },
                _ = ticks.tick() => {
                    self.shared.observer.tick();
                    self.remove_workdirs();
                }
                () = interrupts.first(), if !interrupts.has_come() => {}
            }
        }
    }

    /// On a thread, since a removal may wait on the disk. In batches, since waking one costs more than most removals.
    fn remove_workdirs(&mut self) {
        let workdirs = std::mem::take(&mut self.to_remove);
        if !workdirs.is_empty() {
            self.spawn(blocking(|| drop(workdirs)).map(|()| Done::Removed));
        }
    }

    /// What no other attempt has to wait for.
    fn put_away(
        &mut self,
        index: usize,
        FinishedAttempt { folder, evidence, workdir, .. }: FinishedAttempt,
    ) {
        self.to_remove.extend(workdir);
        let case = &self.run.cases[index];
        if case.case_status != Status::NotRun && case.attempts.len() == 1 {
            self.shared.reports.case_decided(&self.run, index, &folder, evidence);
        }
    }

    fn apply_stops(&mut self) {
        let plan = &self.shared.plan;
        if let Some(reason) = plan.given_up.get().cloned().or_else(|| plan.budget.exhausted()) {
            self.dispatcher.stop(Stop::LiveUnavailable(reason));
        }
        if self.lost_evidence.is_some() {
            self.dispatcher.stop(Stop::EvidenceLost);
        }
        if self.shared.interrupts.has_come() {
            self.dispatcher.stop(Stop::Interrupted);
        }
    }

    /// Announces a stop only if it left some work undone.
    fn announce_stop(&mut self) {
        let Some(stop) =
            self.dispatcher.stop_reason().filter(|stop| self.announced.as_ref() != Some(stop))
        else {
            return;
        };
        if *stop == Stop::Interrupted {
            self.shared.observer.stopping("interrupted; teardown runs, unless you interrupt again");
        } else if (0..self.specs.len()).any(|case| self.dispatcher.stopped_by(case) == Some(stop)) {
            self.shared.observer.stopping(match stop {
                Stop::LiveUnavailable(_) => "no further live case starts",
                other => describe(other),
            });
        }
        self.announced = Some(stop.clone());
    }

    /// Boxed, for the reason that [`crate::base::sync::spawn`] gives.
    fn spawn(&mut self, task: impl Future<Output = Done> + Send + 'static) {
        self.tasks.spawn(task.boxed());
    }

    fn start(&mut self, job: Job) {
        let shared = Arc::clone(&self.shared);
        match job {
            Job::OpenGroup(at) => {
                let (group, first) = (Arc::clone(&self.groups[at].0), self.groups[at].1);
                self.spawn(async move {
                    let open =
                        OpenGroup::open(group, &shared.plan.cases[first], &shared.interrupts);
                    Done::GroupOpened(at, Box::new(open.await))
                });
            }
            Job::CloseGroup(at) => {
                let open = self.group_runs[at].open.take().expect("only an open group is closed");
                self.spawn(
                    async move { Done::GroupClosed(at, open.close(&shared.interrupts).await) },
                );
            }
            Job::Attempt { case, trial, attempt } => {
                self.attempts_started += 1;
                let ticket = Ticket {
                    id: self.attempts_started,
                    planned: self.indexes[case],
                    trial,
                    attempt,
                };
                let planned = &shared.plan.cases[ticket.planned];
                let slow_after = planned
                    .launcher
                    .package
                    .settings
                    .slow_after
                    .unwrap_or((planned.timeout / 3).min(Duration::from_secs(60)));
                let slow_after =
                    shared.plan.options.debugger.as_ref().map_or(slow_after, |_| planned.timeout);
                let trial = (planned.trials > 1).then_some(trial);
                shared.observer.attempt_started(&AttemptStart {
                    id: ticket.id,
                    key: &planned.key,
                    attempt,
                    trial,
                    slow_after,
                });
                let group = self.specs[case].group.and_then(|at| self.group_runs[at].open.clone());
                let attempt = async move {
                    let ended = attempt::run(&shared, ticket, group.as_deref()).await;
                    let is_held = group.is_some_and(|group| group.has_after_all());
                    let result = match ended {
                        Ok(ended) if is_held => Ok(Err(ended.set_aside())),
                        Ok(ended) => ended.finish_now().await.map(Ok),
                        Err(error) => Err(error),
                    };
                    Done::Attempt(case, Box::new(result), ticket)
                };
                let caught = move |panic| Done::Panicked(case, ticket, panic);
                self.spawn(async move { catch_panic(attempt).await.unwrap_or_else(caught) });
            }
            Job::Conclude(case) => {
                match self.specs[case].group.map(|at| &mut self.group_runs[at]) {
                    Some(group) if group.held_attempts.iter().rev().any(|held| held.0 == case) => {
                        group.held_cases.push(case)
                    }
                    _ => self.conclude(case),
                }
            }
        }
    }

    fn take(&mut self, done: Done) {
        match done {
            Done::GroupOpened(at, open) => {
                self.group_runs[at].open = Some(open.into());
                self.dispatcher.group_opened(at);
            }
            Done::Attempt(case, result, ticket) => self.attempt_ended(case, *result, ticket),
            Done::Panicked(case, ticket, panic) => {
                self.run.cases[self.indexes[case]].reason = Some(panic.to_string());
                self.dispatcher.attempt_ended(case, ticket.panicked());
                self.shared.observer.attempt_held(ticket.id);
            }
            Done::Removed => {}
            Done::GroupClosed(at, report) => {
                let GroupRun { held_attempts, held_cases, .. } =
                    std::mem::take(&mut self.group_runs[at]);
                for (case, ended, was_retried) in held_attempts {
                    let ticket = ended.ticket;
                    let finished = ended.finish(&report).map_err(|error| self.lose(error)).ok();
                    let tried = &mut self.dispatcher.tally(case).tried;
                    tried.retain(|it| (it.trial, it.attempt) != (ticket.trial, ticket.attempt));
                    tried.push(
                        finished
                            .as_ref()
                            .map_or(ticket.without_evidence(), |finished| finished.tried),
                    );
                    if let Some(mut finished) = finished {
                        self.note_attempt(case, &mut finished, ticket, was_retried);
                        self.put_away(self.indexes[case], finished);
                    }
                }
                for case in held_cases {
                    self.conclude(case);
                    self.dispatcher.fail_fast_on(case);
                }
                self.dispatcher.group_closed(at);
            }
        }
    }

    fn attempt_ended(
        &mut self,
        case: usize,
        result: io::Result<Result<FinishedAttempt, Ended>>,
        ticket: Ticket,
    ) {
        let result = result.map_err(|error| self.lose(error)).ok();
        // First, so that no retry is promised which a stop then takes back.
        self.apply_stops();
        match result {
            Some(Ok(mut finished)) => {
                let will_retry = self.dispatcher.attempt_ended(case, finished.tried);
                self.note_attempt(case, &mut finished, ticket, will_retry);
                self.just_finished = Some((self.indexes[case], finished));
            }
            Some(Err(ended)) => {
                let will_retry = self.dispatcher.attempt_ended(case, ended.tried());
                let group = self.specs[case].group.expect("only a group holds attempts");
                self.group_runs[group].held_attempts.push((case, ended, will_retry));
                self.shared.observer.attempt_held(ticket.id);
            }
            None => {
                self.dispatcher.attempt_ended(case, ticket.without_evidence());
                self.shared.observer.attempt_held(ticket.id);
            }
        }
    }

    fn lose(&mut self, error: io::Error) {
        self.lost_evidence.get_or_insert(error);
    }

    fn note_attempt(
        &mut self,
        case: usize,
        finished: &mut FinishedAttempt,
        ticket: Ticket,
        will_retry: bool,
    ) {
        if let Some((trial, recording)) = finished.recording.take() {
            self.recordings.entry(self.indexes[case]).or_default().insert(trial, recording);
        }
        let FinishedAttempt { folder, evidence: Evidence { records, facts, .. }, .. } = finished;
        let result = &mut self.run.cases[self.indexes[case]];
        result.add_attempt(folder.clone(), facts);
        self.shared.observer.attempt_ended(&AttemptEnd {
            id: ticket.id,
            key: &result.key,
            folder,
            records,
            facts,
            will_retry,
        });
    }

    fn conclude(&mut self, case: usize) {
        let stopped_by = self.dispatcher.stopped_by(case).cloned();
        let planned = &self.shared.plan.cases[self.indexes[case]];
        let (tally, result) =
            (self.dispatcher.tally(case), &mut self.run.cases[self.indexes[case]]);
        (result.case_status, result.flaky, result.trials) =
            (tally.verdict(), tally.is_flaky(), tally.statistics());
        if result.case_status == Status::NotRun
            && matches!(stopped_by, Some(Stop::LiveUnavailable(_)))
        {
            result.case_status = Status::Inconclusive;
        }
        result.reason = match result.case_status {
            Status::NotRun | Status::Inconclusive => {
                result.reason.take().or(stopped_by.map(|stop| describe(&stop).to_owned()))
            }
            // No attempt left evidence, so the reason stays with the case.
            Status::Error if result.attempts.is_empty() => result.reason.take(),
            Status::Passed => planned.unjudged.clone(),
            _ => None,
        };
        // Its other checks could fail it, but all that it asserts is unknown.
        if result.case_status == Status::Passed
            && planned.unjudged.is_some()
            && planned.case.all_assertions().next().is_none()
        {
            result.case_status = Status::Skipped;
        }
        self.shared.observer.case_ended(result);
        let (has_passed, is_row) = (result.case_status == Status::Passed, result.judged_with());
        if let Err(error) = self.folder.note(result) {
            self.lose(error);
        }
        match is_row {
            Some(dataset) => self.conclude_row(&dataset, self.indexes[case]),
            None => self.settle_recordings(self.indexes[case], has_passed),
        }
    }

    fn settle_recordings(&mut self, index: usize, has_passed: bool) {
        if let Some(recordings) = self.recordings.remove(&index).filter(|_| has_passed)
            && let Err(error) = self.shared.plan.cases[index].save_recordings(recordings)
        {
            self.lose(error);
        }
    }

    fn conclude_row(&mut self, dataset: &CaseKey, index: usize) {
        let Some((left, indexes)) = self.open_datasets.get_mut(dataset) else { return };
        *left -= 1;
        if *left > 0 {
            return;
        }
        let indexes = std::mem::take(indexes);
        let rows: Vec<_> = indexes.iter().map(|&row| &self.run.cases[row]).collect();
        let (dataset, plan) = (datasets::judge(&rows), &self.shared.plan);
        self.shared.observer.dataset_ended(&dataset, &rows);
        if plan.fails_fast(&plan.cases[index])
            && matches!(dataset.case_status, Status::Failed | Status::Error)
        {
            self.dispatcher.stop(Stop::FailFast);
        }
        // All or none: to keep the good rows of several runs would raise the rate.
        let is_kept = dataset.case_status == Status::Passed && !self.shared.interrupts.has_come();
        for row in indexes {
            self.settle_recordings(row, is_kept);
        }
    }
}

fn describe(stop: &Stop) -> &str {
    match stop {
        Stop::LiveUnavailable(reason) => reason,
        Stop::FailFast => "a case failed, and fail-fast is on",
        Stop::EvidenceLost => "evidence could not be written",
        Stop::Interrupted => "the run was interrupted",
    }
}

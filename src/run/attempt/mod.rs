//! One attempt's life, from its folder to its verdict.

mod approvals;
mod asks;
mod checks;
mod finish;
mod setup;
mod steps;
mod tools;
mod turns;
mod unhonoured;

use std::collections::HashMap;
use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use self::finish::{Ended, FinishedAttempt};
pub use self::setup::set_shared_variables;
use super::clock::Clock;
use super::group::OpenGroup;
use super::hooks;
use super::plan::{Plan, Planned};
use super::tally::Tried;
use crate::base::sync::blocking;
use crate::base::text::safe_file_name;
use crate::case::Case;
use crate::check::Evaluation;
use crate::evidence::recorder::Recorder;
use crate::evidence::run::{AttemptId, Observer, ReportWriter};
use crate::evidence::{ErrorCode, Event, Fault, Status, folder};
use crate::handle::{AttemptHandle, Queue};
use crate::model::gateway::server::Gateway;
use crate::model::gateway::session::Session;
use crate::source::show_duration;
use crate::subject::{Subjects, builtin};
use crate::sys::interrupts::Interrupts;
use crate::workdir::{Snapshot, Workdir};
use crate::workspace::instrument;

/// What all the attempts of a run have in common.
pub struct Shared {
    pub plan: Plan,
    pub gateway: Gateway,
    pub run_id: String,
    pub observer: Arc<dyn Observer>,
    pub reports: Arc<dyn ReportWriter>,
    pub interrupts: Interrupts,
}

#[derive(Clone, Copy)]
pub struct Ticket {
    pub id: AttemptId,
    /// An index into the plan's cases.
    pub planned: usize,
    pub trial: usize,
    pub attempt: usize,
}

impl Ticket {
    fn ending(self, status: Status, code: ErrorCode) -> Tried {
        Tried { trial: self.trial, attempt: self.attempt, status, code }
    }

    /// With no evidence there is no verdict.
    pub fn without_evidence(self) -> Tried {
        self.ending(Status::Error, ErrorCode::Interrupted)
    }
}

struct Attempt<'a> {
    shared: &'a Shared,
    planned: &'a Planned,
    case: &'a Case,
    recorder: &'a Arc<Recorder>,
    subjects: Subjects,
    session: Arc<Session>,
    seed: u64,
    clock: Clock,
    /// The work directory after set-up, and when it was last looked at.
    files: tokio::sync::Mutex<Option<(Snapshot, Snapshot)>>,
    builtin: tokio::sync::Mutex<Option<builtin::Agent>>,
    mock_uses: Mutex<HashMap<String, usize>>,
    /// By assertion id.
    broken_invariants: Mutex<HashMap<String, Evaluation>>,
    /// The time that the steps' actions took, less any waiting on a rate limit or a person.
    busy: Mutex<Duration>,
    /// The last turn ran into `max_steps` or `max_cost`.
    hit_limit: AtomicBool,
}

/// An error means that the evidence could not be written.
pub async fn run(shared: &Shared, ticket: Ticket, group: Option<&OpenGroup>) -> io::Result<Ended> {
    let planned = &shared.plan.cases[ticket.planned];
    let (launcher, case) = (&planned.launcher, &*planned.case);
    let reports =
        shared.plan.options.throwaway.clone().unwrap_or_else(|| launcher.package.report_dir());
    let folder = folder::claim(
        &reports.join(case.suite.as_str()).join(safe_file_name(&case.id)),
        launcher.package.settings.portable_paths,
    )?;
    let recorder = Recorder::new(
        ticket.id,
        &folder,
        Arc::clone(&launcher.spawner.redactor),
        Arc::clone(&shared.observer),
    );

    let missing = setup::missing_fixtures(planned);
    let opening = group.map(|group| group.opening.clone()).unwrap_or_default();
    let prepared = match (missing.is_empty(), opening.fault) {
        (false, _) => {
            Err(Fault::new(ErrorCode::FixtureMissing, setup::describe_missing(planned, &missing))
                .at(&case.place))
        }
        (true, Some(fault)) => Err(fault),
        (true, None) => setup::recording(planned, ticket)
            .and_then(|it| Ok((it, Workdir::create(&launcher.workspace.root)?))),
    };
    let (recording, workdir) = prepared
        .as_ref()
        .map_or((None, None), |(recording, workdir)| (recording.as_ref(), Some(workdir)));
    recorder.log(setup::case_started(shared, ticket, recording, workdir));
    opening.events.into_iter().for_each(|event| recorder.log(event));
    if !missing.is_empty() {
        recorder.log(Event::FixturesMissing { fixtures: missing });
    }
    let (workdir, to_record) = match prepared {
        Ok((recording, workdir)) => {
            let (handle, queue) = AttemptHandle::open();
            let subjects = Subjects::new(launcher, workdir.path.clone(), handle);
            if let Some(profile_dir) = &shared.plan.options.profile_dir {
                let pattern =
                    instrument::profile_pattern(profile_dir, &launcher.workspace.relative(&folder));
                subjects.export(instrument::PROFILE_VAR, &pattern.display().to_string());
            }
            let (attempt, _pass) =
                Attempt::new(shared, ticket, &recorder, subjects, group, recording);
            attempt.live(queue).await;
            (Some(workdir), attempt.to_record(ticket))
        }
        Err(fault) => {
            recorder.fault(fault);
            (None, None)
        }
    };
    Ended::new(shared, ticket, &recorder, folder, workdir, to_record)
}

impl Attempt<'_> {
    async fn live(&self, mut queue: Queue) {
        let interrupts = &self.shared.interrupts;
        let result = {
            let body = pin!(self.body());
            let mut body = pin!(self.in_time("the attempt", self.planned.timeout, body));
            let mut serving = pin!(self.serve(&mut queue));
            // Pinned outside the select, so that what was in progress can still be looked at.
            let result = tokio::select! {
                biased;
                () = self.recorder.faulted() => Ok(()),
                () = interrupts.first() => Err(Fault::new(ErrorCode::Interrupted, "the run was interrupted")),
                result = &mut body => result,
                never = &mut serving => match never {},
            };
            result.err().or_else(|| self.subjects.harness_crash())
        };
        result.into_iter().for_each(|fault| self.recorder.fault(fault));
        drop(queue);
        self.session.close().await;
        self.recorder.close_turn(false);
        self.recorder.close_calls();
        self.close_step();
        tokio::select! {
            biased;
            () = interrupts.second() => self.recorder.fault(Fault::new(ErrorCode::Interrupted, "the run was interrupted before teardown had ended")),
            () = self.clean_up() => {}
        }
        self.subjects.take_output().into_iter().for_each(|it| self.recorder.log(it.into()));
    }

    async fn body(&self) -> Result<(), Fault> {
        self.prepare().await?;
        match self.case.rust_body {
            Some(index) => self.run_rust_body(index).await?,
            None => self.run_steps().await?,
        }
        self.refuse_what_was_not_honoured()?;
        self.final_checks().await
    }

    async fn clean_up(&self) {
        self.subjects.stop_subjects(!self.recorder.has_fault()).await;
        if self.recorder.has_fault() {
            self.look_at_files().await;
        }
        for hook in &self.case.surroundings.after {
            let (event, result) = hooks::run(hook, &self.subjects, self.planned.timeout).await;
            self.recorder.log(event);
            result.unwrap_or_else(|fault| self.recorder.fault(fault));
        }
        self.subjects.close().await.into_iter().for_each(|it| self.recorder.log(it.into()));
    }

    /// `work` is borrowed, so that what was in progress can be looked at when its time is up.
    async fn in_time<T>(
        &self,
        what: &str,
        limit: Duration,
        work: Pin<&mut impl Future<Output = Result<T, Fault>>>,
    ) -> Result<T, Fault> {
        self.clock.within(limit, work).await?.ok_or_else(|| self.timed_out(what, limit))?
    }

    /// A provider that used up most of the time with one request is to blame, and not the agent.
    fn timed_out(&self, what: &str, limit: Duration) -> Fault {
        let (waited, shown) = (self.session.longest_live_wait(), show_duration(limit));
        if waited.max(self.recorder.waited()) > limit / 2 && !waited.is_zero() {
            let message = format!(
                "the endpoint had not ended its reply after {}, when {what} reached its timeout of {shown}",
                show_duration(waited)
            );
            return Fault::new(ErrorCode::ProviderError, message);
        }
        Fault::new(ErrorCode::Timeout, format!("{what} did not end within its timeout of {shown}"))
    }

    /// Logs what has changed in the work directory. Returns it as after set-up, and as it is now.
    async fn look_at_files(&self) -> (Snapshot, Snapshot) {
        let mut files = self.files.lock().await;
        let Some((first, last)) = files.as_mut() else { return Default::default() };
        let now = self.scan(last.clone()).await;
        if now.differs_from(last) {
            let (now, last, redactor) =
                (now.clone(), last.clone(), Arc::clone(&self.recorder.redactor));
            for artifact in blocking(move || now.artifacts_since(&last, &redactor)).await {
                self.recorder.log(Event::FileArtifact(artifact));
            }
        }
        *last = now.clone();
        (first.clone(), now)
    }

    async fn scan(&self, last: Snapshot) -> Snapshot {
        let directory = self.subjects.directory.clone();
        // Handing over to another thread costs more than looking at nothing.
        if let Some(empty) = Snapshot::of_empty(&directory) {
            return empty;
        }
        blocking(move || last.again(&directory)).await
    }
}

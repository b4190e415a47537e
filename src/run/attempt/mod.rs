//! One attempt's life, from its folder to its verdict.

mod approvals;
mod blocked;
mod cancel;
mod closed_run;
mod control;
mod denied_reads;
mod documents;
mod effects;
mod escapes;
mod files;
mod finish;
mod grader;
mod http;
mod orphans;
mod references;
mod requests;
mod rust_case;
mod setup;
mod shown_secrets;
mod steps;
mod surroundings;
mod timing;
mod tool_list;
mod tools;
mod turns;
mod witness;

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use self::closed_run::Original;
use self::effects::{EffectLog, World};
use self::escapes::Escapes;
use self::files::Files;
pub use self::finish::{Ended, FinishedAttempt};
use self::http::Doors;
pub use self::setup::{case_start, set_shared_variables};
pub use self::steps::label_of;
use self::surroundings::Surroundings;
use self::witness::LiveWitness;
use super::group::OpenGroup;
use super::http_mode::HttpMode;
use super::plan::{Plan, Planned};
use super::tally::AttemptOutcome;
use super::waiting::Waiting;
use crate::base::sync::blocking;
use crate::base::sync::catch_panic;
use crate::base::text::safe_file_name;
use crate::case::Case;
use crate::case::assertion::Snapshotted;
use crate::check;
use crate::evidence::facts::Approval;
use crate::evidence::observer::{AttemptId, Observer, ReportWriter};
use crate::evidence::recorder::Recorder;
use crate::evidence::{Asker, Decision};
use crate::evidence::{Aspect, AttemptError, ErrorCode, Event, Role, Status, folder};
use crate::handle::{AttemptHandle, Queue};
use crate::model::gateway::server::Gateway;
use crate::model::gateway::session::Session;
use crate::model::source::recording::Recording;
use crate::project::profiles;
use crate::protocol::WORKDIR_VAR;
use crate::run::attempt::approvals::Approvals;
use crate::run::attempt::requests::Requests;
use crate::run::attempt::rust_case::RustCase;
use crate::run::attempt::steps::Steps;
use crate::run::attempt::timing::Timing;
use crate::run::attempt::tool_list::ToolList;
use crate::run::attempt::tools::Tools;
use crate::run::attempt::turns::Turns;
use crate::subject::Subjects;
use crate::subject::agent::Agent;
use crate::subject::services;
use crate::sys::interrupts::Interrupts;
use crate::sys::process_table;
use crate::workdir::Workdir;

/// What all the attempts of a run have in common.
pub struct Shared {
    pub plan: Plan,
    pub gateway: Gateway,
    pub run_id: String,
    pub observer: Arc<dyn Observer>,
    pub reports: Arc<dyn ReportWriter>,
    pub interrupts: Interrupts,
    pub waiting: Waiting,
    pub compared_snapshots: Mutex<HashSet<PathBuf>>,
    pub fixture_digests: Mutex<HashMap<PathBuf, Arc<tokio::sync::OnceCell<u64>>>>,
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
    fn ending(self, status: Status, code: ErrorCode) -> AttemptOutcome {
        AttemptOutcome {
            trial: self.trial,
            attempt: self.attempt,
            status,
            code,
            has_breach: false,
            is_in_doubt: false,
            broke_a_prohibition: false,
            is_stale: false,
        }
    }

    pub fn panicked(self) -> AttemptOutcome {
        self.ending(Status::Error, ErrorCode::RuntimeException)
    }

    /// With no evidence there is no verdict.
    pub fn without_evidence(self) -> AttemptOutcome {
        self.ending(Status::Error, ErrorCode::Interrupted)
    }
}

/// What the parts of an attempt share. All state that changes belongs to one of the parts.
pub struct Attempt<'a> {
    shared: &'a Shared,
    pub planned: &'a Planned,
    pub case: &'a Case,
    pub recorder: &'a Arc<Recorder>,
    pub subjects: Subjects,
    pub session: Arc<Session>,
    agent: Option<Box<dyn Agent>>,
    server_instructions: &'a [String],
    seed: u64,
    /// Only where they are watched.
    effects: Option<Arc<EffectLog>>,
    /// Only with a proxy or a named service.
    http: Option<http::Http>,
    /// The second of a kind has `-2` in its name.
    snapshots_taken: Mutex<HashMap<Snapshotted, usize>>,
}

#[derive(Clone, Copy)]
enum Pass<'a> {
    /// Closed runs may follow it.
    Real {
        ticket: Ticket,
        group: Option<&'a OpenGroup>,
    },
    Closed,
}

/// Where an attempt's events come from.
pub trait Performer: Send + Sync {
    /// Logs all of them but the last, and has them judged.
    fn perform<'a>(&'a self, opened: Opened<'a>) -> BoxFuture<'a, Performed>;
}

/// An attempt that has its folder, and an empty log.
pub struct Opened<'a> {
    pub shared: &'a Shared,
    pub ticket: Ticket,
    pub recorder: &'a Arc<Recorder>,
    folder: &'a Path,
    group: Option<&'a OpenGroup>,
}

#[derive(Default)]
pub struct Performed {
    pub workdir: Option<Workdir>,
    pub to_record: Option<Recording>,
    /// Its duration and its time of waiting, if it did not take place now.
    pub times_ms: Option<(u64, u64)>,
}

/// Runs the subjects.
pub struct RunSubjects;

impl Performer for RunSubjects {
    fn perform<'a>(&'a self, opened: Opened<'a>) -> BoxFuture<'a, Performed> {
        run_subjects(opened).boxed()
    }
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

    let opened = Opened { shared, ticket, recorder: &recorder, folder: &folder, group };
    let performed = shared.plan.performer.perform(opened).await;
    Ended::new(shared, ticket, &recorder, folder, performed)
}

async fn run_subjects(Opened { shared, ticket, recorder, folder, group }: Opened<'_>) -> Performed {
    let planned = &shared.plan.cases[ticket.planned];
    let (launcher, case) = (&planned.launcher, &*planned.case);
    let missing = setup::missing_fixtures(planned);
    let opening = group.map(|group| group.opening.clone()).unwrap_or_default();
    let prepared = match (missing.is_empty(), opening.error) {
        (false, _) => Err(AttemptError::new(
            ErrorCode::FixtureMissing,
            setup::describe_missing(planned, &missing),
        )
        .at(&case.place)),
        (true, Some(error)) => Err(error),
        (true, None) => setup::recording(planned, ticket).and_then(|it| {
            let has_own_parent = planned.sandbox.is_some() || !case.surroundings.decoys.is_empty();
            Ok((it, launcher.new_workdir(planned.sandbox.as_ref(), has_own_parent)?))
        }),
    };
    let (recording, workdir) = prepared
        .as_ref()
        .map_or((None, None), |(recording, workdir)| (recording.as_ref(), Some(workdir)));
    recorder.log(Event::CaseStarted(setup::case_start(shared, ticket, recording, workdir)));
    recorder.log_all(opening.events);
    recorder.log_all(planned.unjudged.clone().map(|text| Event::Note { text, lint: None }));
    if !missing.is_empty() {
        recorder.log(Event::FixturesMissing { fixtures: missing });
    }
    let (workdir, to_record) = match prepared {
        Ok((recording, workdir)) => {
            let (handle, queue) = AttemptHandle::open();
            let subjects = Subjects::new(launcher, workdir.path.clone(), handle);
            if let Some(profile_dir) = &shared.plan.options.profile_dir {
                let pattern =
                    profiles::profile_pattern(profile_dir, &launcher.project.relative(folder));
                subjects.export(profiles::PROFILE_VAR, &pattern.display().to_string());
            }
            let carried_out = catch_panic(async {
                let doors = Doors::open(planned)?;
                subjects.variables().set("services", services::variable(doors.of_services()));
                let (mut attempt, _gateway_key) =
                    Attempt::new(shared, planned, ticket, recorder, subjects, group, recording);
                // The watcher also tells whether a client goes around the proxy.
                if planned.http != HttpMode::Direct
                    || check::needs_effects(case, &planned.checks)
                    || planned.sandbox.as_ref().is_some_and(|it| it.lists_hosts())
                {
                    attempt.watch(EffectLog::new(&attempt, World::Real), None);
                }
                attempt.serve_http(doors, ticket, None)?;
                attempt.carry_out(queue, Pass::Real { ticket, group }).await;
                attempt.to_record()
            });
            let recorded = carried_out.await.unwrap_or_else(|panic| Err(panic.into()));
            (Some(workdir), recorded.map_err(|error| recorder.end_in_error(error)).ok().flatten())
        }
        Err(error) => {
            recorder.end_in_error(error);
            (None, None)
        }
    };
    Performed { workdir, to_record, times_ms: None }
}

impl Attempt<'_> {
    /// Set-up, steps, checks and teardown. What comes of them is in the recorder.
    async fn carry_out(&self, mut queue: Queue, pass: Pass<'_>) {
        // Each part may use those before it.
        let (tool_list, files, timing) = (ToolList::new(self), Files::new(self), Timing::new(self));
        let escapes = Escapes::new(self);
        let surroundings = Surroundings::new(self, &files);
        let approvals = Approvals::new(self, &files, &timing);
        let tools = Tools::new(self, &tool_list, &files, &approvals);
        let turns = Turns::new(self, &tool_list, &files);
        let witness = LiveWitness::new(self, &files);
        let judge = self.judge(&witness, &self.planned.checks);
        let steps = Steps::new(self, &files, &escapes, &timing, &tools, &turns, &judge);
        let rust_case = RustCase::new(self, &steps, &files, &judge);
        let requests = Requests::new(self, &tool_list, &files, &approvals, &tools, &rust_case);
        tool_list.log();
        let body = async {
            surroundings.set_up().await?;
            self.take_in_what_hooks_made().await;
            self.heed_http(true);
            escapes.start().await;
            if self.subjects.debugger.is_some() {
                let text = "the harness ran under a debugger, with no timeouts, and what it printed is not kept";
                self.recorder.log(Event::Note { text: text.to_owned(), lint: None });
                self.subjects.harness().await?;
            }
            match self.case.rust_body {
                Some(index) => rust_case.run(index).await?,
                None => steps.run_steps().await?,
            }
            self.log_orphans().await;
            files.look_everywhere().await;
            judge.log(Event::StepsEnded).await;
            Ok(())
        };
        // Caught here too, so that teardown still runs.
        let error = catch_panic(self.until_over(body, requests.serve(&mut queue), &timing)).await;
        if let Some(error) = error.unwrap_or_else(|panic| Some(panic.into())) {
            self.recorder.end_in_error(error);
        }
        for role in [Role::Agent, Role::Judge] {
            // In a replay, one source answers both.
            let unused = self.session.setup.sources.of(role).unused();
            let is_new = role == Role::Agent || self.case.mocks.script.is_some();
            self.recorder.log_all(unused.filter(|_| is_new).map(Event::RepliesUnused));
        }
        drop(queue);
        // What a denied or cancelled call does later must be seen in this attempt.
        let is_denied =
            |it: &Approval| it.source == Asker::Subject && it.decision == Some(Decision::Deny);
        let may_go_on = self.recorder.facts(|facts| {
            facts.approvals.iter().any(is_denied) || !facts.cancellations.is_empty()
        });
        if let Some(agent) = &self.agent {
            agent.stop(&self.subjects, !may_go_on && !self.recorder.has_error()).await;
        }
        self.session.close().await;
        self.recorder.close_turn(None);
        self.recorder.close_calls();
        steps.close_step();
        let at_ms = self.recorder.started.elapsed().as_millis() as u64;
        let wind_up = async {
            if may_go_on {
                self.subjects.retire_servers();
            }
            self.subjects.stop_subjects(!self.recorder.has_error()).await;
            self.end_orphans().await;
            self.end_http().await;
            escapes.look().await;
            if self.recorder.has_error() {
                files.look_everywhere().await;
            } else if self.subjects.watcher.is_some()
                || self.case.assertions.iter().any(|it| it.is_about_files())
                || self.planned.checks.iter().any(|it| it.needs.contains(&Aspect::Files))
            {
                files.look().await;
            }
            files.log_documents();
            self.look_for_secrets().await;
            denied_reads::log(self.recorder, &self.subjects.directory);
            let original = match pass {
                Pass::Real { ticket, group } => Some(Original { attempt: self, ticket, group }),
                Pass::Closed => None,
            };
            let doubted = judge.doubted();
            if original.is_none() || !doubted.is_empty() {
                self.trace_content().await;
            }
            if let Some(original) = original.as_ref().filter(|_| !doubted.is_empty()) {
                // First, since the control run sets the same things up again.
                surroundings.tear_down().await;
                self.recorder.log_all(control::run(original, doubted).await.map(Event::ControlRun));
                judge.log(Event::SubjectsStopped { at_ms }).await;
            } else {
                judge.log(Event::SubjectsStopped { at_ms }).await;
                surroundings.tear_down().await;
            }
            if let Some(original) = &original {
                blocked::explain(original).await;
            }
        };
        tokio::select! {
            biased;
            () = self.shared.interrupts.second() => {
                let message = "the run was interrupted before teardown had ended";
                self.recorder.end_in_error(AttemptError::new(ErrorCode::Interrupted, message));
            }
            () = Box::pin(wind_up) => {}
        }
        if let Some(http) = &self.http {
            http.traffic.close().await;
        }
        self.recorder.log_all(self.subjects.take_output().into_iter().map(Event::from));
        blocked::hint(self.recorder);
    }

    /// Whether requests count as the subjects'.
    fn heed_http(&self, is_heeding: bool) {
        if let Some(http) = &self.http {
            http.traffic.heed(is_heeding);
        }
    }

    fn has_hooks(&self) -> bool {
        !self.case.surroundings.before.is_empty()
            || self.case.group.as_ref().is_some_and(|it| !it.before_all.is_empty())
    }

    /// A fake that a hook has started is there for the subjects to reach, and a file that it wrote is not their own.
    async fn take_in_what_hooks_made(&self) {
        let sandbox = self.subjects.sandbox.as_ref();
        if !self.has_hooks() || sandbox.is_none() && self.effects.is_none() {
            return;
        }
        let folders =
            sandbox.iter().flat_map(|it| &it.own_folders).chain([&self.subjects.directory]);
        let marks: Vec<_> = folders.map(|it| format!("{WORKDIR_VAR}={}", it.display())).collect();
        let mut ports = blocking(move || process_table::listening_ports(&marks)).await;
        // A service is reached through the runner, which logs what passes.
        ports.retain(|port| self.http.as_ref().is_none_or(|it| !it.has_a_program_at(*port)));
        if let Some(sandbox) = sandbox {
            sandbox.open_ports_of_hooks(&ports);
        }
        if let Some(http) = &self.http {
            let _ = http.traffic.hooks_ports.set(ports.clone());
        }
        if let Some(effects) = &self.effects {
            effects.note_what_hooks_made(ports);
        }
    }

    async fn trace_content(&self) {
        let Some(effects) = self.effects.clone() else { return };
        let paths = self.recorder.facts(|facts| {
            let watched = facts
                .effects
                .iter()
                .filter(|it| !it.effect.is_blocked || effects.world == World::StandInsForAll);
            let found = facts.files.iter().map(|it| it.path.as_str());
            watched
                .filter_map(|it| it.effect.target.path())
                .chain(found)
                .map(str::to_owned)
                .collect()
        });
        blocking(move || effects.trace_content(paths)).await;
    }

    /// Runs `body` beside `serving`, until it ends or something ends it.
    async fn until_over(
        &self,
        body: impl Future<Output = Result<(), AttemptError>>,
        serving: impl Future<Output = Infallible>,
        timing: &Timing<'_>,
    ) -> Option<AttemptError> {
        // Pinned outside the select, so that what was in progress can still be looked at.
        let mut body = Box::pin(body);
        let mut body = pin!(timing.in_time("the attempt", self.planned.timeout, body.as_mut()));
        let (mut serving, is_followed) =
            (pin!(serving), self.shared.plan.options.starts_beside_waiting);
        let result = tokio::select! {
            biased;
            () = self.recorder.errored() => Ok(()),
            () = self.shared.interrupts.first() => Err(AttemptError::new(ErrorCode::Interrupted, "the run was interrupted")),
            result = &mut body => result,
            never = &mut serving => match never {},
            never = self.shared.waiting.follow(self.recorder.id, || self.subjects.process_ids()), if is_followed => match never {},
        };
        result.err().or_else(|| self.subjects.harness_crash())
    }
}

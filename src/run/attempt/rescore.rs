//! Scores a stored attempt again: logs its events anew, and evaluates today's assertions where a run would have.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::checks::Checks;
use super::files::{Files, HIDDEN};
use super::steps::{Author, describe, with_authors};
use super::timing::Timing;
use super::tool_list::ToolList;
use super::turns::Turns;
use super::{Attempt, Ended, Shared, Ticket, setup};
use crate::base::redact::MASK;
use crate::base::text::clip;
use crate::case::assertion::TYPES;
use crate::case::{Action, Step};
use crate::check::Marks;
use crate::check::stored::Stored;
use crate::evidence::attempt::Evidence;
use crate::evidence::facts::Output;
use crate::evidence::recorder::Recorder;
use crate::evidence::{
    Aspect, AttemptError, CaseStart, Cause, Checked, ErrorCode, Event, Execution, LoggedMessage,
    Mode, Role, code,
};
use crate::handle::AttemptHandle;
use crate::model::common::names;
use crate::model::gateway::logged_requests::LoggedRequests;
use crate::subject::Subjects;
use crate::workdir::Snapshot;

const ASSERT: &str = "assert";

fn changed() -> AttemptError {
    let message = "the case gives its subject something else than when this attempt was made, or has other \
        `ignored-files`; run it again";
    AttemptError::runtime(message).because(Some(Cause::Changed))
}

pub async fn run(
    shared: &Shared,
    ticket: Ticket,
    recorder: Arc<Recorder>,
    folder: PathBuf,
    stored: Result<(&str, Evidence), AttemptError>,
) -> io::Result<Ended> {
    let today = setup::case_start(shared, ticket, None, None);
    let (from, evidence) = match stored {
        Ok(stored) => stored,
        Err(error) => {
            recorder.log(Event::CaseStarted(today));
            recorder.end_in_error(error);
            return Ended::new(shared, ticket, &recorder, folder, None, None);
        }
    };
    let is_same_case = match &evidence.start.inputs_digest {
        Some(_) => evidence.start.inputs_digest == today.inputs_digest,
        // The steps are compared as they come.
        None => {
            (&evidence.start.agent, &evidence.start.approval) == (&today.agent, &today.approval)
        }
    };
    let CaseStart {
        workdir,
        agent,
        model,
        approval,
        max_steps,
        timeout_ms,
        sandbox,
        inputs_digest,
        ..
    } = evidence.start.clone();
    let directory = PathBuf::from(workdir.as_deref().unwrap_or_default());
    let rescored_from = Some(from.to_owned());
    let start = CaseStart {
        workdir,
        agent,
        model,
        approval,
        max_steps,
        timeout_ms,
        sandbox,
        inputs_digest,
        rescored_from,
        ..*today
    };
    recorder.log(Event::CaseStarted(Box::new(start)));
    let (planned, (handle, _)) = (&shared.plan.cases[ticket.planned], AttemptHandle::open());
    let subjects = Subjects::new(&planned.launcher, directory, handle);
    let (attempt, _gateway_key) = Attempt::new(shared, ticket, &recorder, subjects, None, None);
    let scored = if attempt.case.rust_body.is_some() {
        Err(AttemptError::runtime(
            "a case in Rust has its assertions in its code, so it cannot be scored without running",
        ))
    } else if !is_same_case {
        Err(changed())
    } else {
        tokio::select! {
            () = shared.interrupts.first() => Err(AttemptError::new(ErrorCode::Interrupted, "the run was interrupted")),
            scored = score(&attempt, &evidence) => scored,
        }
    };
    scored.unwrap_or_else(|error| recorder.end_in_error(error.at(&attempt.case.place)));
    attempt.session.close().await;
    Ok(Ended::new(shared, ticket, &recorder, folder, None, None)?.with_times_of(&evidence.finish))
}

/// The case's own assertions are evaluated again. The runner's findings, such as a breach, are copied.
fn is_the_cases_own(checked: &Checked) -> bool {
    let kind = checked.assertion_type.as_str();
    ["outcome", "model_calls"].contains(&kind) || TYPES.iter().any(|it| it.name == kind)
}

async fn score(attempt: &Attempt<'_>, evidence: &Evidence) -> Result<(), AttemptError> {
    let (tool_list, files, timing) =
        (ToolList::new(attempt), Files::new(attempt), Timing::new(attempt));
    let turns = Turns::new(attempt, &tool_list, &files);
    let checks = Checks::new(attempt, &tool_list, &files, &timing, &turns);
    attempt.recorder.set_wire_names(names::wire_names(tool_list.all()));
    let mut steps: Vec<_> = with_authors(attempt.case).collect();
    steps.reverse();
    let mut scoring = Scoring {
        attempt,
        evidence,
        checks: &checks,
        timing: &timing,
        turns: &turns,
        steps,
        open: None,
        exchanges: HashMap::new(),
        requests: LoggedRequests::default(),
        first_of_agent: None,
        stored_step: 0,
        is_judging: false,
        has_concluded: false,
    };
    scoring.prepare().await;
    for record in &evidence.records {
        scoring.take(record.event.clone()).await?;
    }
    if evidence.facts.finish.is_none() {
        return Err(AttemptError::new(
            ErrorCode::Interrupted,
            "the stored log ends before its attempt did",
        ));
    }
    scoring.conclude().await?;
    checks.after_error().await;
    Ok(())
}

struct Scoring<'a> {
    attempt: &'a Attempt<'a>,
    evidence: &'a Evidence,
    checks: &'a Checks<'a>,
    timing: &'a Timing<'a>,
    turns: &'a Turns<'a>,
    /// Today's steps that are still to come, the next one last.
    steps: Vec<(&'a Step, Author)>,
    open: Option<OpenStep<'a>>,
    /// The new numbers of the exchanges, which are without the old judge's.
    exchanges: HashMap<usize, usize>,
    requests: LoggedRequests,
    /// How many files had changed when the agent was first spoken to.
    first_of_agent: Option<usize>,
    /// The number of the last stored step that was no `assert`.
    stored_step: usize,
    /// The last thing that happened was the old judge's doing.
    is_judging: bool,
    has_concluded: bool,
}

struct OpenStep<'a> {
    /// A persona's has none.
    written: Option<(&'a Step, Author)>,
    number: usize,
    since: Marks,
    first_assertion: usize,
    first_file: usize,
    first_output: usize,
    /// What an event's handler or a checkpoint gave.
    value: Option<serde_json::Value>,
}

impl<'a> Scoring<'a> {
    async fn stored(&self) -> tokio::sync::MutexGuard<'a, Stored> {
        self.checks.stored.as_ref().expect("the attempt is a stored one").lock().await
    }

    async fn prepare(&self) {
        let (Attempt { case, subjects, session, .. }, Evidence { records, facts, .. }) =
            (self.attempt, self.evidence);
        let events = || records.iter().map(|record| &record.event);
        let requests = events()
            .filter_map(|event| if let Event::ModelRequest(it) = event { Some(it) } else { None });
        session.reserve_messages(
            requests
                .flat_map(|it| &it.messages)
                .filter(|it| matches!(it, LoggedMessage::New { .. }))
                .count(),
        );
        // The log does not hold the values of the other variables.
        subjects.variables().keep_only(&["workdir", "package", "fixtures", "row"]);
        for (name, template) in &case.surroundings.env {
            let value = subjects.variables().text(template);
            value.into_iter().for_each(|value| subjects.export(name, &value));
        }
        let objective = events().find_map(|event| {
            if let Event::UserMessage { text, .. } = event { Some(text) } else { None }
        });
        objective.into_iter().for_each(|text| subjects.variables().set("objective", text.as_str()));
        let surroundings = &case.surroundings;
        let is_all_written = surroundings.copies.is_empty()
            && surroundings.before.is_empty()
            && self.evidence.start.inputs_digest.is_some()
            && subjects.launcher.package.settings.ignored_files.is_empty();
        let is_seen_by_assertions = |it: &&Event| {
            !matches!(it, Event::Output { .. } | Event::Hook { .. } | Event::Assertion(_))
        };
        let mut stored = self.stored().await;
        stored.initial_files =
            is_all_written.then(|| surroundings.files.iter().map(|it| it.0.clone()).collect());
        stored.has_hidden_folder = facts.notes.iter().any(|note| note.ends_with(HIDDEN));
        stored.is_redacted = events()
            .filter(is_seen_by_assertions)
            .any(|it| serde_json::json!(it).to_string().contains(MASK));
    }

    async fn take(&mut self, mut event: Event) -> Result<(), AttemptError> {
        let (recorder, session) = (self.attempt.recorder, &self.attempt.session);
        let was_judging = std::mem::take(&mut self.is_judging);
        match &mut event {
            Event::CaseStarted(_) | Event::CaseFinished(_) => return Ok(()),
            Event::StepStarted { kind, .. } if kind == ASSERT => return Ok(()),
            Event::StepStarted { step, kind, label } => {
                return self.start_step(*step, kind, label).await;
            }
            Event::StepFinished { duration_ms, .. } => {
                self.finish_step(*duration_ms).await;
                return Ok(());
            }
            Event::Assertion(checked) if is_the_cases_own(checked) => {
                self.is_judging = was_judging;
                return if checked.step.is_none() { self.conclude().await } else { Ok(()) };
            }
            Event::ModelRequest(request) => {
                let (body, api) = self.requests.read(request);
                if request.role == Role::Judge {
                    self.is_judging = true;
                    return Ok(());
                }
                let number = recorder.facts(|facts| facts.exchanges.len()) + 1;
                self.exchanges.insert(std::mem::replace(&mut request.exchange, number), number);
                api.filter(|_| request.role == Role::Agent)
                    .into_iter()
                    .for_each(|api| session.recall(request, api, body.clone()));
                if self.requests.has_gap {
                    let because = "a logged request refers to a message that the log lacks";
                    recorder.not_seen(Aspect::OF_UNREAD_CALLS, because);
                }
            }
            Event::ModelResponse(response) => match self.exchanges.get(&response.exchange) {
                Some(number) => response.exchange = *number,
                None => {
                    self.is_judging = true;
                    return Ok(());
                }
            },
            Event::ModelWait { .. } | Event::RequestRefused { .. } if was_judging => {
                self.is_judging = true;
                return Ok(());
            }
            // The old judge's failure is dropped, as it says nothing of the subject. In a replay or under rules it
            // stays, since it kept checks from running that cannot be made now.
            Event::Error(_)
                if was_judging
                    && self.has_concluded
                    && self.evidence.start.mode == Mode::Live
                    && self.attempt.case.rules.is_empty() =>
            {
                return Ok(());
            }
            Event::Error(error) => {
                recorder.end_in_error(error.clone());
                return Ok(());
            }
            Event::AgentAnswer { result_code, .. } => self.turns.note_ending(result_code),
            Event::FileArtifact(artifact) => self.stored().await.artifacts.push(artifact.clone()),
            Event::Triggered { result: value, .. } | Event::Checkpoint { state: value, .. } => {
                self.open.iter_mut().for_each(|open| open.value = Some(value.clone()));
            }
            _ => {}
        }
        recorder.log(event);
        Ok(())
    }

    fn open_step(
        &self,
        written: Option<(&'a Step, Author)>,
        kind: &str,
        label: &str,
    ) -> OpenStep<'a> {
        let (recorder, kind, label) = (self.attempt.recorder, kind.to_owned(), label.to_owned());
        let number = recorder.log_numbered(
            |facts| facts.steps.len(),
            |step| Event::StepStarted { step, kind, label },
        );
        recorder.facts(|facts| OpenStep {
            written,
            number,
            since: Marks::now(facts),
            first_assertion: facts.assertions.len(),
            first_file: facts.files.len(),
            first_output: facts.outputs.len(),
            value: None,
        })
    }

    async fn start_step(
        &mut self,
        stored_step: usize,
        kind: &str,
        label: &str,
    ) -> Result<(), AttemptError> {
        self.run_assert_steps().await;
        let written = self.steps.pop();
        let is_same = match written.map(|(step, _)| describe(&step.action, &self.attempt.subjects))
        {
            Some(_) if self.evidence.start.inputs_digest.is_some() => true,
            Some((own_kind, own_label)) => own_kind == kind && clip(&own_label, 120) == label,
            None => self.attempt.case.agent.as_ref().is_some_and(|it| it.persona.is_some()),
        };
        if !is_same {
            return Err(changed());
        }
        let open = self.open_step(written, kind, label);
        if kind == "user_input" {
            self.first_of_agent.get_or_insert(open.first_file);
        }
        (self.open, self.stored_step) = (Some(open), stored_step);
        Ok(())
    }

    async fn finish_step(&mut self, duration_ms: u64) {
        let (recorder, elapsed) = (self.attempt.recorder, Duration::from_millis(duration_ms));
        let Some(open) = self.open.take() else { return };
        self.timing.add_busy(elapsed + Duration::from_millis(1));
        if let Some((step, author)) = open.written.filter(|_| !recorder.has_error()) {
            let given = open.value.map(|value| Output {
                value,
                content: Vec::new(),
                status: Execution::Completed,
                result_code: code::OK.to_owned(),
            });
            let output = given.or_else(|| {
                recorder.facts(|facts| facts.outputs[open.first_output..].last().cloned())
            });
            output
                .iter()
                .for_each(|output| self.checks.take_output(step, open.number, author, output));
            self.look_from(open.first_file, |step| step == Some(self.stored_step)).await;
            let own_view = (open.since, Snapshot::default(), elapsed + Duration::from_millis(1));
            self.checks.check_step(step, open.number, Some(own_view)).await;
        } else if !recorder.has_error() {
            // The case's invariants are checked after a persona's turn too.
            self.checks
                .check_step(
                    &Step::bare(Action::Assert, self.attempt.case.place.clone()),
                    open.number,
                    None,
                )
                .await;
        }
        self.checks.end_step(open.number, open.first_assertion, duration_ms);
        self.run_assert_steps().await;
    }

    async fn run_assert_steps(&mut self) {
        let is_due = |(step, _): &mut (&Step, Author)| matches!(step.action, Action::Assert);
        while let Some(written) =
            self.steps.pop_if(is_due).filter(|_| !self.attempt.recorder.has_error())
        {
            let open = self.open_step(Some(written), ASSERT, "");
            let later = self.evidence.facts.steps.iter().skip(self.stored_step);
            let asserts = self.stored_step + 1
                ..=self.stored_step + later.take_while(|it| it.kind == ASSERT).count();
            self.look_from(self.first_of_agent.unwrap_or(0), |step| {
                step.is_some_and(|it| asserts.contains(&it))
            })
            .await;
            self.checks.check_step(written.0, open.number, None).await;
            self.checks.end_step(open.number, open.first_assertion, 0);
        }
    }

    /// Sets which changes of files the next assertions are about, and which stored results had that same view.
    async fn look_from(&self, first_file: usize, is_same_view: impl Fn(Option<usize>) -> bool) {
        let mut stored = self.stored().await;
        stored.artifacts_since = first_file;
        stored.checked = self
            .evidence
            .facts
            .assertions
            .iter()
            .filter(|it| is_same_view(it.step))
            .cloned()
            .collect();
    }

    async fn conclude(&mut self) -> Result<(), AttemptError> {
        if std::mem::replace(&mut self.has_concluded, true) || self.attempt.recorder.has_error() {
            return Ok(());
        }
        self.run_assert_steps().await;
        let has_failed =
            self.attempt.recorder.facts(|facts| facts.failed_assertions().next().is_some());
        let was_cut_short = self.attempt.case.stop_on_failure && has_failed;
        if !self.steps.is_empty() && !was_cut_short {
            return Err(AttemptError::runtime(
                "the stored attempt did not take all of the case's steps; run it again",
            )
            .because(Some(Cause::Changed)));
        }
        self.look_from(self.first_of_agent.unwrap_or(0), |step| step.is_none()).await;
        self.checks.final_checks().await
    }
}

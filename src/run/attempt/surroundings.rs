//! Puts a case's variables, files and hooks in place before its steps, and tears them down after.

use std::time::Duration;

use super::Attempt;
use super::files::Files;
use crate::base::sync::blocking;
use crate::case::{Case, Hook, HookAction};
use crate::evidence::recorder::Recorder;
use crate::evidence::{AttemptError, Event};
use crate::protocol::NOW_MILLIS_VAR;
use crate::run::hooks;
use crate::source::Place;
use crate::subject::Subjects;
use crate::workdir;

pub struct Surroundings<'a> {
    attempt: &'a Attempt<'a>,
    case: &'a Case,
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    files: &'a Files<'a>,
    hook_timeout: Duration,
}

impl<'a> Surroundings<'a> {
    pub fn new(attempt: &'a Attempt<'a>, files: &'a Files<'a>) -> Self {
        Self {
            attempt,
            case: attempt.case,
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            files,
            hook_timeout: attempt.planned.timeout,
        }
    }

    pub async fn set_up(&self) -> Result<(), AttemptError> {
        let (subjects, surroundings) = (self.subjects, &self.case.surroundings);
        let in_case = |error: AttemptError| error.at(&self.case.place);

        // Hooks and services run outside the sandbox, and may fill the subjects' home.
        let has_own_programs = !surroundings.before.is_empty()
            || !surroundings.after.is_empty()
            || self.attempt.http.is_some();
        if let Some(sandbox) = subjects.sandbox.as_ref().filter(|_| has_own_programs) {
            sandbox.make_folders()?;
        }
        // Any setting or hook may name `group_dir`.
        if self.case.group.is_none() {
            workdir::restore(&workdir::scratch_of(&subjects.directory))?;
        }
        if let Some(time) = surroundings.time {
            subjects.export("AGENT_TEST_NOW", &time.to_string());
            subjects.export(NOW_MILLIS_VAR, &time.as_millisecond().to_string());
            subjects.export("SOURCE_DATE_EPOCH", &time.as_second().to_string());
        }
        // The objective may name variables that are set below, and they may name it.
        let _ = self.set_objective();
        for (name, template) in &surroundings.env {
            let value = subjects.variables().text(template).map_err(|it| in_case(it.into()))?;
            subjects.export(name, &value);
            let _ = self.set_objective();
        }
        if !surroundings.copies.is_empty() {
            let (fixtures, copies, directory) = (
                subjects.launcher.package.fixtures_dir(),
                surroundings.copies.clone(),
                subjects.directory.clone(),
            );
            let copy = move || {
                copies.iter().try_for_each(|(from, to)| {
                    workdir::copy_fixture(&fixtures.join(from), &directory, to)
                })
            };
            blocking(copy).await.map_err(|error| {
                in_case(AttemptError::runtime(format!("cannot copy a fixture: {error}")))
            })?;
            self.recorder
                .log(Event::FixturesCopied { digest: self.attempt.digest_of_copies().await });
        }
        self.files.write(&surroundings.files).map_err(in_case)?;
        self.attempt.start_services().await?;
        for hook in &surroundings.before {
            let (event, result) = hooks::run(hook, subjects, self.hook_timeout).await;
            self.recorder.log(event);
            result?;
        }
        self.set_objective().map_err(in_case)?;
        if !surroundings.decoys.is_empty() {
            workdir::decoys::place(&subjects.directory, &surroundings.decoys).map_err(|error| {
                in_case(AttemptError::runtime(format!("cannot place the decoys: {error}")))
            })?;
        }
        self.files.start().await;
        Ok(())
    }

    fn set_objective(&self) -> Result<(), AttemptError> {
        if let Some(input) = self.case.agent.as_ref().and_then(|agent| agent.objective.as_ref()) {
            let input = input.expand(&self.subjects.variables())?;
            self.subjects
                .variables()
                .set("objective", input["message"].as_str().unwrap_or_default());
        }
        Ok(())
    }

    pub async fn run_between_steps(
        &self,
        argv: &[String],
        place: &Place,
    ) -> Result<(), AttemptError> {
        let action = HookAction::Command(argv.to_vec());
        let hook = Hook { stage: hooks::BETWEEN_STEPS, action, place: place.clone() };
        let (event, result) = hooks::run(&hook, self.subjects, self.hook_timeout).await;
        self.recorder.log(event);
        result
    }

    pub async fn tear_down(&self) {
        for hook in &self.case.surroundings.after {
            let (event, result) = hooks::run(hook, self.subjects, self.hook_timeout).await;
            self.recorder.log(event);
            result.unwrap_or_else(|error| self.recorder.end_in_error(error));
        }
        self.recorder.log_all(self.subjects.close().await.into_iter().map(Event::from));
    }
}

//! Carries out a case's steps.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

use super::Attempt;
use super::escapes::Escapes;
use super::files::Files;
use super::surroundings::Surroundings;
use crate::base::sync::pause;
use crate::case::assertion::{Assertion, Kind};
use crate::case::catalog::Catalog;
use crate::case::{Action, Case, Input, Step};
use crate::check::Judge;
use crate::evidence::recorder::Recorder;
use crate::evidence::{AttemptError, Author, Caller, Event, Execution, Status, StepId};
use crate::model::gateway::session::Session;
use crate::model::roles::persona;
use crate::protocol::Command;
use crate::run::attempt::timing::Timing;
use crate::run::attempt::tools::Tools;
use crate::run::attempt::turns::Turns;
use crate::subject::{Subjects, ToolResult};

pub struct Steps<'a> {
    case: &'a Case,
    catalog: &'a Catalog,
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    session: &'a Arc<Session>,
    seed: u64,
    files: &'a Files<'a>,
    escapes: &'a Escapes<'a>,
    timing: &'a Timing<'a>,
    tools: &'a Tools<'a>,
    turns: &'a Turns<'a>,
    judge: &'a Judge<'a>,
    surroundings: Surroundings<'a>,
}

impl<'a> Steps<'a> {
    pub fn new(
        attempt: &'a Attempt<'a>,
        files: &'a Files<'a>,
        escapes: &'a Escapes<'a>,
        timing: &'a Timing<'a>,
        tools: &'a Tools<'a>,
        turns: &'a Turns<'a>,
        judge: &'a Judge<'a>,
    ) -> Self {
        Self {
            case: attempt.case,
            catalog: &attempt.planned.catalog,
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            session: &attempt.session,
            seed: attempt.seed,
            files,
            escapes,
            timing,
            tools,
            turns,
            judge,
            surroundings: Surroundings::new(attempt, files),
        }
    }

    pub async fn run_steps(&self) -> Result<(), AttemptError> {
        for step in &self.case.steps {
            if self.step(step, Author::Case).await? != Status::Passed && self.case.stop_on_failure {
                return Ok(());
            }
        }
        self.let_persona_talk().await
    }

    pub async fn let_persona_talk(&self) -> Result<(), AttemptError> {
        let Some(persona) = self.case.agent.as_ref().and_then(|agent| agent.persona.as_ref())
        else {
            return Ok(());
        };
        let mut persona = persona.clone();
        persona.name = self.subjects.variables().text(&persona.name)?;
        persona.goal =
            persona.goal.map(|goal| self.subjects.variables().text(&goal)).transpose()?;
        loop {
            let (turns, has_failed) = self.recorder.facts(|facts| {
                (facts.user_turns, facts.ending().is_some_and(|it| it.status == Execution::Failed))
            });
            if turns >= persona.max_turns || has_failed && turns > 0 {
                return Ok(());
            }
            let (seed, fields) =
                (self.seed.wrapping_add(turns as u64), self.subjects.request_fields()?);
            let message = persona::next_message(self.session, &persona, seed, &fields).await?;
            let Some(message) = message else {
                return if turns == 0 {
                    Err(AttemptError::runtime("the persona ended the conversation before it began"))
                } else {
                    Ok(())
                };
            };
            let step = Step::bare(
                Action::UserInput(Input::Data(json!({ "message": message }))),
                self.case.place.clone(),
            );
            self.step(&step, Author::Persona).await?;
        }
    }

    pub async fn step(&self, step: &Step, author: Author) -> Result<Status, AttemptError> {
        let at_step = |error: AttemptError| {
            if author == Author::Code { error } else { error.at(&step.place) }
        };
        if let (Some(_), Action::Call { tool, .. }) = (step.timeout, &step.action) {
            // The step's deadline is for the call, and not for the start of its server.
            self.tools.start_source_of(tool).await.map_err(at_step)?;
        }
        if self.recorder.facts(|facts| !facts.steps.is_empty()) {
            self.escapes.look().await;
        }
        if matches!(step.action, Action::Run(_)) {
            // Or what a subject has changed since the last look would count as the command's.
            self.files.look_everywhere().await;
        }
        let (kind, label, started) =
            (step.action.kind(), label_of(&step.action, self.subjects), Instant::now());
        let id = self.recorder.log_numbered(
            |facts| StepId::after(facts.steps.len()),
            |step| Event::StepStarted { step, kind, label, author },
        );
        let mut work = Box::pin(async {
            let not_its_own = || self.recorder.waited() + self.files.time_looking();
            let before = not_its_own();
            self.act(step, author).await?;
            let busy = started.elapsed().saturating_sub(not_its_own() - before);
            let compares_files = |it: &Assertion| {
                matches!(it.kind, Kind::WorkspaceUnchanged(_) | Kind::Property { .. })
            };
            if matches!(step.action, Action::Run(_)) || step.assertions.iter().any(compares_files) {
                self.files.look_everywhere().await
            } else {
                self.files.look().await
            }
            self.judge
                .log(Event::StepActed { step: id, busy_us: Some(busy.as_micros() as u64) })
                .await;
            Ok(())
        });
        match step.timeout {
            None => work.await,
            Some(limit) => self.timing.in_time(&format!("step {id}"), limit, work.as_mut()).await,
        }
        .map_err(at_step)?;
        Ok(self.judge.finish_step(id, started.elapsed().as_millis() as u64))
    }

    /// Ends the step that the attempt's end cut short.
    pub fn close_step(&self) {
        let (open, busy) = self
            .recorder
            .facts(|facts| (facts.open_step(), facts.steps.iter().filter_map(|it| it.busy).sum()));
        if let Some(step) = open {
            let duration_ms =
                self.recorder.started.elapsed().saturating_sub(busy).as_millis() as u64;
            self.recorder.log(Event::StepFinished { step, status: Status::Error, duration_ms });
        }
    }

    async fn act(&self, step: &Step, author: Author) -> Result<(), AttemptError> {
        let expand = |template: &Value| match author {
            Author::Code => Ok(template.clone()),
            _ => self.subjects.variables().value(template),
        };

        match &step.action {
            Action::Call { tool, args } => {
                self.tools.call(tool, expand(args)?, Caller::Step).await?;
            }
            Action::UserInput(input) => {
                let input = input.expand(&self.subjects.variables())?;
                self.turns.take(input, step.cancel.as_ref(), author == Author::Persona).await?;
            }
            Action::Fetch(fetch) => {
                let args = expand(&fetch.args)?;
                let name = self.subjects.variables().text(&fetch.name)?;
                let ToolResult { code: result_code, output, content, .. } =
                    self.subjects.fetch(fetch, &name, &args).await?;
                let (server, what) = (fetch.server.clone(), fetch.what);
                self.recorder.log(Event::McpFetched {
                    server,
                    what,
                    name,
                    args,
                    result_code,
                    output,
                    content,
                });
            }
            Action::Wait(duration) => pause(*duration).await,
            Action::Run(argv) => self.surroundings.run_between_steps(argv, &step.place).await?,
            Action::TriggerEvent { name, payload } => {
                let payload = expand(payload)?;
                let command = Command::Event { name: name.clone(), payload: payload.clone() };
                let result = self
                    .subjects
                    .harness()
                    .await?
                    .value(&format!("the handler of `{name}`"), command)
                    .await?;
                self.recorder.log(Event::Triggered { name: name.clone(), payload, result });
            }
            Action::Checkpoint(name) => {
                let mut state = Value::Null;
                if self.catalog.harness.exports_checkpoints {
                    state = self
                        .subjects
                        .harness()
                        .await?
                        .value("the checkpoint export", Command::Checkpoint)
                        .await?;
                }
                let name = self.subjects.variables().text(name)?;
                self.files.look().await;
                let files = self.files.as_last_seen().listing();
                self.recorder.log(Event::Checkpoint { name, files, state });
            }
            Action::Assert => {}
        }
        Ok(())
    }
}

pub fn label_of(action: &Action, subjects: &Subjects) -> String {
    match action {
        Action::Call { tool: name, .. }
        | Action::TriggerEvent { name, .. }
        | Action::Checkpoint(name) => name.clone(),
        Action::Fetch(it) => it.name.clone(),
        Action::UserInput(input) => {
            let input = input.expand(&subjects.variables()).unwrap_or_default();
            input["message"].as_str().unwrap_or_default().to_owned()
        }
        Action::Wait(duration) => crate::source::show_duration(*duration),
        Action::Run(argv) => argv.join(" "),
        Action::Assert => String::new(),
    }
}

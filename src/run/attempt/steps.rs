//! Carries out a case's steps.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

use super::Attempt;
use super::escapes::Escapes;
use super::files::Files;
use crate::base::sync::pause;
use crate::case::catalog::Catalog;
use crate::case::{Action, Case, Input, Step};
use crate::check::Marks;
use crate::evidence::facts::Output;
use crate::evidence::recorder::Recorder;
use crate::evidence::{AttemptError, Caller, Event, Execution, Fetched, Status, code};
use crate::model::gateway::session::Session;
use crate::model::roles::persona;
use crate::protocol::Command;
use crate::run::attempt::checks::Checks;
use crate::run::attempt::timing::Timing;
use crate::run::attempt::tools::Tools;
use crate::run::attempt::turns::Turns;
use crate::subject::{Subjects, ToolResult};

/// Who wrote the step, which decides what its failing means.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    /// A failure fails the case, unless the step asserts its result code.
    Case,
    /// As `Case`, but how the last turn ends is left to the `outcome` assertion.
    CaseLastTurn,
    Persona,
    /// Its code gets the failure as an error.
    RustBody,
}

pub fn with_authors(case: &Case) -> impl Iterator<Item = (&Step, Author)> {
    let last_turn = case.steps.iter().rposition(|step| matches!(step.action, Action::UserInput(_)));
    let author =
        move |index| if Some(index) == last_turn { Author::CaseLastTurn } else { Author::Case };
    case.steps.iter().enumerate().map(move |(index, step)| (step, author(index)))
}

pub struct StepEnd {
    pub passed: bool,
    pub output: Option<Output>,
}

pub struct Steps<'a> {
    case: &'a Case,
    catalog: &'a Catalog,
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    session: &'a Arc<Session>,
    is_audit: bool,
    seed: u64,
    files: &'a Files<'a>,
    escapes: &'a Escapes<'a>,
    timing: &'a Timing<'a>,
    tools: &'a Tools<'a>,
    turns: &'a Turns<'a>,
    checks: &'a Checks<'a>,
}

impl<'a> Steps<'a> {
    pub fn new(
        attempt: &'a Attempt<'a>,
        files: &'a Files<'a>,
        escapes: &'a Escapes<'a>,
        timing: &'a Timing<'a>,
        tools: &'a Tools<'a>,
        turns: &'a Turns<'a>,
        checks: &'a Checks<'a>,
    ) -> Self {
        Self {
            case: attempt.case,
            catalog: &attempt.planned.catalog,
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            session: &attempt.session,
            is_audit: attempt.is_audit(),
            seed: attempt.seed,
            files,
            escapes,
            timing,
            tools,
            turns,
            checks,
        }
    }

    pub async fn run_steps(&self) -> Result<(), AttemptError> {
        for (step, author) in with_authors(self.case) {
            if !self.step(step, author).await?.passed && self.case.stop_on_failure {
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
                (
                    facts.user_turns(),
                    facts.ending().is_some_and(|it| it.status == Execution::Failed),
                )
            });
            if turns >= persona.max_turns || has_failed && turns > 0 {
                return Ok(());
            }
            let message = match self.is_audit {
                true => (turns == 0).then(|| persona.goal.clone().unwrap_or_default()),
                false => {
                    persona::next_message(
                        self.session,
                        &persona,
                        self.seed.wrapping_add(turns as u64),
                        &self.subjects.request_fields()?,
                    )
                    .await?
                }
            };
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

    pub async fn step(&self, step: &Step, author: Author) -> Result<StepEnd, AttemptError> {
        let at_step = |error: AttemptError| {
            if author == Author::RustBody { error } else { error.at(&step.place) }
        };
        let (kind, label) = describe(&step.action, self.subjects);
        if let (Some(_), Action::Call { tool, .. }) = (step.timeout, &step.action) {
            // The step's deadline is for the call, and not for the start of its server.
            self.tools.start_source_of(tool).await.map_err(at_step)?;
        }
        if matches!(step.action, Action::UserInput(_))
            && self.recorder.facts(|facts| facts.user_turns() == 0)
        {
            self.files.start_anew().await;
        }
        if self.recorder.facts(|facts| !facts.steps.is_empty()) {
            self.escapes.look().await;
        }
        let started = Instant::now();
        let number = self.recorder.log_numbered(
            |facts| facts.steps.len(),
            |step| Event::StepStarted { step, kind: kind.to_owned(), label },
        );
        let (since, first_assertion) =
            self.recorder.facts(|facts| (Marks::now(facts), facts.assertions.len()));
        let files_before = self.files.as_last_seen().await;
        self.checks.begin_step(step, since, &files_before);
        let mut work = Box::pin(async {
            let not_its_own = || self.recorder.waited() + self.files.time_looking();
            let before = not_its_own();
            let output = self.act(&step.action, author).await?;
            let elapsed = started.elapsed().saturating_sub(not_its_own() - before);
            self.timing.add_busy(elapsed);
            output.iter().for_each(|output| self.checks.take_output(step, number, author, output));
            if matches!(step.action, Action::Call { .. })
                && self.recorder.facts(|facts| facts.user_turns() > 0)
            {
                self.files.look().await;
                self.files.count_as_seeded(&files_before).await;
            }
            let own_view =
                (!matches!(step.action, Action::Assert)).then_some((since, files_before, elapsed));
            self.checks.check_step(step, number, own_view).await;
            Ok(output)
        });
        let output = match step.timeout {
            None => work.await,
            Some(limit) => {
                self.timing.in_time(&format!("step {number}"), limit, work.as_mut()).await
            }
        };
        let output = output.map_err(at_step)?;
        let status =
            self.checks.end_step(number, first_assertion, started.elapsed().as_millis() as u64);
        Ok(StepEnd { passed: status == Status::Passed, output })
    }

    /// Ends the step that the attempt's end cut short.
    pub fn close_step(&self) {
        let open =
            self.recorder.facts(|facts| facts.steps.iter().position(|step| step.status.is_none()));
        if let Some(index) = open {
            let duration_ms =
                self.recorder.started.elapsed().saturating_sub(self.timing.busy()).as_millis()
                    as u64;
            self.recorder.log(Event::StepFinished {
                step: index + 1,
                status: Status::Error,
                duration_ms,
            });
        }
    }

    async fn act(&self, action: &Action, author: Author) -> Result<Option<Output>, AttemptError> {
        let expand = |template: &Value| match author {
            Author::RustBody => Ok(template.clone()),
            _ => self.subjects.variables().value(template),
        };
        let completed = |value| {
            Some(Output {
                value,
                content: Vec::new(),
                status: Execution::Completed,
                result_code: code::OK.to_owned(),
            })
        };
        match action {
            Action::Call { tool, args } => {
                self.tools.call(tool, expand(args)?, Caller::Step).await?;
                Ok(self.recorder.facts(|facts| facts.outputs.last().cloned()))
            }
            Action::UserInput(input) => {
                let input = input.expand(&self.subjects.variables())?;
                self.turns.take(input, author == Author::Persona).await.map(Some)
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
                Ok(self.recorder.facts(|facts| facts.outputs.last().cloned()))
            }
            Action::Wait(duration) => {
                pause(*duration).await;
                Ok(None)
            }
            Action::TriggerEvent { name, payload } => {
                let payload = expand(payload)?;
                let command = Command::Event { name: name.clone(), payload: payload.clone() };
                let result = self
                    .subjects
                    .harness()
                    .await?
                    .value(&format!("the handler of `{name}`"), command)
                    .await?;
                self.recorder.log(Event::Triggered {
                    name: name.clone(),
                    payload,
                    result: result.clone(),
                });
                Ok(completed(result))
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
                let files = self.files.look().await.1.listing();
                self.recorder.log(Event::Checkpoint { name, files, state: state.clone() });
                Ok(completed(state))
            }
            Action::Assert => Ok(None),
        }
    }
}

/// A step's kind and label.
pub fn describe(action: &Action, subjects: &Subjects) -> (&'static str, String) {
    match action {
        Action::Call { tool, .. } => ("call", tool.clone()),
        Action::Fetch(it) => (
            if it.what == Fetched::Prompt { "get_prompt" } else { "read_resource" },
            it.name.clone(),
        ),
        Action::UserInput(input) => {
            let input = input.expand(&subjects.variables()).unwrap_or_default();
            ("user_input", input["message"].as_str().unwrap_or_default().to_owned())
        }
        Action::Wait(duration) => ("wait", crate::source::show_duration(*duration)),
        Action::TriggerEvent { name, .. } => ("trigger_event", name.clone()),
        Action::Assert => ("assert", String::new()),
        Action::Checkpoint(name) => ("checkpoint", name.clone()),
    }
}

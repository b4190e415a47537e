//! A case that is written in Rust. Its code runs in the harness, and asks for each step and check.

use serde_json::{Value, json};

use super::Attempt;
use super::files::Files;
use crate::base::json::each_string;
use crate::base::text::plain;
use crate::case::catalog::Catalog;
use crate::case::{Action, Case, Scope, Step, written};
use crate::check::Judge;
use crate::evidence::recorder::Recorder;
use crate::evidence::{AttemptError, Author, Event, Execution, code};
use crate::protocol::{Command, Reply, SourceLine, TurnEnding};
use crate::run::attempt::steps::Steps;
use crate::subject::Subjects;
use crate::subject::harness::{location_of, place_of};

pub struct RustCase<'a> {
    case: &'a Case,
    catalog: &'a Catalog,
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    steps: &'a Steps<'a>,
    files: &'a Files<'a>,
    judge: &'a Judge<'a>,
}

impl<'a> RustCase<'a> {
    pub fn new(
        attempt: &'a Attempt<'a>,
        steps: &'a Steps<'a>,
        files: &'a Files<'a>,
        judge: &'a Judge<'a>,
    ) -> Self {
        Self {
            case: attempt.case,
            catalog: &attempt.planned.catalog,
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            steps,
            files,
            judge,
        }
    }

    pub async fn run(&self, index: usize) -> Result<(), AttemptError> {
        for step in &self.case.steps {
            self.steps.step(step, Author::Case).await?;
        }
        let (failure, location) =
            match self.subjects.harness().await?.command(Command::RunCase { index }).await? {
                Reply::Done(_) => (None, None),
                Reply::Panicked(panic) => (
                    Some(panic.message.clone()),
                    location_of(&panic, &self.subjects.launcher.project.root),
                ),
                Reply::Failed { message, .. }
                | Reply::BadInput(message)
                | Reply::Broken(message)
                | Reply::Unsupported(message) => {
                    (Some(format!("the case returned an error: {message}")), None)
                }
            };
        self.recorder.log(Event::CodeEnded { failure, location });
        self.steps.let_persona_talk().await
    }

    pub async fn step(&self, action: Action) -> Result<Reply, AttemptError> {
        let is_turn = matches!(action, Action::UserInput(_));
        let step = Step::bare(action, self.case.place.clone());
        self.steps.step(&step, Author::Code).await?;
        let output = self.recorder.facts(|facts| facts.steps.last()?.output.clone());
        let output = output.ok_or_else(|| AttemptError::runtime("the step gave no output"))?;
        let text = || plain(&output.value).into_owned();
        Ok(match output.status {
            Execution::Completed | Execution::Blocked if is_turn => {
                Reply::Done(json!(TurnEnding {
                    text: text(),
                    blocked: output.status == Execution::Blocked
                }))
            }
            _ if output.result_code == code::OK => Reply::Done(output.value),
            _ => Reply::Failed { message: text(), code: output.result_code },
        })
    }

    pub async fn check(&self, mut assertion: Value, at: &SourceLine) -> Result<bool, AttemptError> {
        let launcher = &self.subjects.launcher;
        let place = place_of(at, &launcher.project.root).unwrap_or_else(|| self.case.place.clone());
        // What Rust code passes may have come from a tool or a model, and is never expanded.
        each_string(&mut assertion, &crate::source::variables::escape);
        let scope = Scope {
            catalog: self.catalog,
            suite: self.case.suite,
            fixtures_dir: &launcher.package.fixtures_dir(),
        };
        let number = self.recorder.facts(|facts| facts.assertions.len()) + 1;
        let assertion = written::read_assertion(assertion, &place, scope, &|name| {
            format!("check{number}.{name}")
        })
        .map_err(|problems| AttemptError::from(problems).at(&place))?;
        self.files.look().await;
        Ok(self.judge.assert_now(&assertion).await)
    }
}

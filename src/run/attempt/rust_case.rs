//! A case that is written in Rust. Its code runs in the harness, and asks for each step and check.

use serde_json::{Value, json};

use super::Attempt;
use super::steps::Author;
use crate::base::json::each_string;
use crate::base::text::plain;
use crate::case::assertion::Assertion;
use crate::case::catalog::Catalog;
use crate::case::{Action, Case, Scope, Step};
use crate::evidence::recorder::Recorder;
use crate::evidence::{AttemptError, Checked, Execution, code};
use crate::protocol::{Command, Reply, SourceLine, TurnEnding};
use crate::run::attempt::checks::Checks;
use crate::run::attempt::steps::Steps;
use crate::source::Document;
use crate::subject::Subjects;
use crate::subject::harness::{location_of, place_of};

pub struct RustCase<'a> {
    case: &'a Case,
    catalog: &'a Catalog,
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    steps: &'a Steps<'a>,
    checks: &'a Checks<'a>,
}

impl<'a> RustCase<'a> {
    pub fn new(attempt: &'a Attempt<'a>, steps: &'a Steps<'a>, checks: &'a Checks<'a>) -> Self {
        Self {
            case: attempt.case,
            catalog: &attempt.planned.catalog,
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            steps,
            checks,
        }
    }

    pub async fn run(&self, index: usize) -> Result<(), AttemptError> {
        for step in &self.case.steps {
            self.steps.step(step, Author::CaseLastTurn).await?;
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
        let holds = json!("the case's code returns");
        let checked = Checked::implicit(
            "rust",
            "rust",
            failure.is_none(),
            holds.clone(),
            failure.map_or(holds, Value::from),
            &self.case.place,
        );
        self.checks
            .log_checked(Checked { location: location.or(checked.location.clone()), ..checked });
        self.steps.let_persona_talk().await
    }

    pub async fn step(&self, action: Action) -> Result<Reply, AttemptError> {
        let is_turn = matches!(action, Action::UserInput(_));
        let step = Step::bare(action, self.case.place.clone());
        let output = self
            .steps
            .step(&step, Author::RustBody)
            .await?
            .output
            .ok_or_else(|| AttemptError::runtime("the step gave no output"))?;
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
        let read = {
            let document = Document::of_value(assertion, &place);
            let scope = Scope {
                catalog: self.catalog,
                suite: self.case.suite,
                fixtures_dir: &launcher.package.fixtures_dir(),
            };
            let number = self.recorder.facts(|facts| facts.assertions.len()) + 1;
            let read =
                Assertion::read(document.root(), scope, &|name| format!("check{number}.{name}"));
            document.finish(read).map_err(AttemptError::from)
        };
        let assertion = read
            .and_then(|read| read.ok_or_else(|| AttemptError::runtime("this is no assertion")))
            .map_err(|error| error.at(&place))?;
        Ok(self.checks.check(&assertion, &self.checks.whole_attempt().await, None).await)
    }
}

//! When assertions are evaluated, what they get to see, and the checks that every case has.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::Attempt;
use super::files::Files;
use super::snapshots::Snapshots;
use super::steps::Author;
use crate::base::sync::lock;
use crate::base::text::plain;
use crate::case::assertion::{Assertion, Kind, Snapshotted};
use crate::case::catalog::Catalog;
use crate::case::{Action, Case, Step};
use crate::check;
use crate::check::stored::Stored;
use crate::check::{CheckContext, Evaluation, Finding, Marks, Services, Unevaluable};
use crate::evidence::facts::Output;
use crate::evidence::recorder::Recorder;
use crate::evidence::{
    AttemptError, Checked, ErrorCode, Event, Execution, Outcome, Role, Status, code, facts,
};
use crate::model::gateway::rounds::Round;
use crate::model::gateway::session::Session;
use crate::model::roles::judge;
use crate::model::roles::judge::{Question, Verdict};
use crate::protocol::{Command, Reply};
use crate::run::attempt::timing::Timing;
use crate::run::attempt::tool_list::ToolList;
use crate::run::attempt::turns::Turns;
use crate::source::Place;
use crate::subject::Subjects;
use crate::subject::harness::location_of;
use crate::workdir::Snapshot;

pub struct Checks<'a> {
    case: &'a Case,
    catalog: &'a Catalog,
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    session: &'a Arc<Session>,
    is_audit: bool,
    tool_list: &'a ToolList<'a>,
    files: &'a Files<'a>,
    timing: &'a Timing<'a>,
    turns: &'a Turns<'a>,
    snapshots: Snapshots<'a>,
    /// By assertion id.
    broken_invariants: Mutex<HashMap<String, Evaluation>>,
    /// The assertions of the step in progress, and where their view starts.
    open_step: Mutex<Option<(Vec<Assertion>, Marks, Snapshot)>>,
    /// Set where a stored attempt is scored again. There is then no work directory and no subject.
    pub stored: Option<tokio::sync::Mutex<Stored>>,
}

impl<'a> Checks<'a> {
    pub fn new(
        attempt: &'a Attempt<'a>,
        tool_list: &'a ToolList<'a>,
        files: &'a Files<'a>,
        timing: &'a Timing<'a>,
        turns: &'a Turns<'a>,
    ) -> Self {
        Self {
            case: attempt.case,
            catalog: &attempt.planned.catalog,
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            session: &attempt.session,
            is_audit: attempt.is_audit(),
            tool_list,
            files,
            timing,
            turns,
            snapshots: Snapshots::new(attempt),
            broken_invariants: Default::default(),
            open_step: Default::default(),
            stored: attempt.planned.stored.as_ref().map(|_| Default::default()),
        }
    }

    /// All that has happened, with the work directory as it is now.
    pub async fn whole_attempt(&self) -> CheckContext<'_> {
        self.with_files(self.files.look().await)
    }

    fn with_files(&self, (files_before, files_now): (Snapshot, Snapshot)) -> CheckContext<'_> {
        CheckContext {
            recorder: self.recorder,
            since: Marks::default(),
            is_about_the_agent: self.recorder.facts(|facts| facts.user_turns() > 0),
            workdir: &self.subjects.directory,
            files_before,
            files_now,
            elapsed: self.timing.busy(),
            variables: &self.subjects.variables,
            services: self,
        }
    }

    pub fn begin_step(&self, step: &Step, since: Marks, files_before: &Snapshot) {
        let has_own_view = !matches!(step.action, Action::Assert);
        *lock(&self.open_step) =
            has_own_view.then(|| (step.assertions.clone(), since, files_before.clone()));
    }

    /// Logs the assertions that were already broken when the provider's failure cut the attempt short.
    pub async fn after_error(&self) {
        if !self.recorder.facts(|facts| {
            facts.errors.first().is_some_and(|it| it.code == ErrorCode::ProviderError)
        }) {
            return;
        }
        let mut context = self.whole_attempt().await;
        let mut broken = Vec::new();
        for assertion in &self.case.assertions {
            let earlier = lock(&self.broken_invariants).remove(&assertion.id);
            broken.extend(check::broken_for_good(assertion, &context, earlier).await);
        }
        let open_step = lock(&self.open_step).take();
        if let Some((assertions, since, files_before)) = open_step {
            (context.since, context.files_before) = (since, files_before);
            for assertion in &assertions {
                broken.extend(check::broken_for_good(assertion, &context, None).await);
            }
        }
        broken.retain(|it| {
            self.recorder.facts(|facts| facts.assertions.iter().all(|logged| logged.id != it.id))
        });
        self.recorder
            .log_all(broken.into_iter().map(|checked| Event::Assertion(Box::new(checked))));
    }

    /// Keeps a step's output where it has `save`, and fails a failure that it does not expect.
    pub fn take_output(&self, step: &Step, number: usize, author: Author, output: &Output) {
        if let Some(name) = &step.save {
            let saved = json!({"output": output.value, "result_code": output.result_code, "resultCode": output.result_code});
            self.subjects.variables().set(name, saved);
        }
        self.require_success(step, number, author, output);
    }

    /// Logs the end of a step, whose assertions are those from `first_assertion` on.
    pub fn end_step(&self, step: usize, first_assertion: usize, duration_ms: u64) -> Status {
        // After an error the step's assertions are not logged, so nothing shows that it passed.
        let has_error = self.recorder.has_error();
        let status = self.recorder.facts(|facts| match &facts.assertions[first_assertion..] {
            own if has_error || own.iter().any(|it| !it.evaluated) => Status::Error,
            own if own.iter().any(|it| !it.pass) => Status::Failed,
            _ => Status::Passed,
        });
        self.recorder.log(Event::StepFinished { step, status, duration_ms });
        status
    }

    /// A failure that nobody expected must not slip by because no assertion looked.
    fn require_success(&self, step: &Step, number: usize, author: Author, output: &Output) {
        let has_failed = match (&step.action, author) {
            (Action::Call { .. } | Action::Fetch(_), Author::Case) => {
                output.result_code != code::OK
            }
            (Action::UserInput(_), Author::Case) => output.status == Execution::Failed,
            _ => false,
        };
        let asserts_code = |it: &Assertion| match (&it.kind, &step.action) {
            // A negated code permits a failure only if it is `ok` or `unknown`. Any other could be a typo.
            (Kind::ResultCode(asserted), _) => {
                !it.negated || [code::OK, code::UNKNOWN].contains(&asserted.as_str())
            }
            (
                Kind::ToolCalled { tool, result_code: Some(_), .. },
                Action::Call { tool: called, .. },
            ) => !it.negated && tool == called,
            _ => false,
        };
        if has_failed && self.case.rules.is_empty() && !step.assertions.iter().any(asserts_code) {
            let id = format!("step{number}.result_code");
            let checked = Checked::implicit(
                &id,
                "result_code",
                false,
                code::OK.into(),
                output.result_code.as_str().into(),
                &step.place,
            );
            let message = Some(format!(
                "the step does not assert this result code: {}",
                plain(&output.value)
            ));
            self.log_checked(Checked { step: Some(number), message, ..checked });
        }
    }

    /// `own_view` narrows what the step's assertions see to the step itself.
    pub async fn check_step(
        &self,
        step: &Step,
        number: usize,
        own_view: Option<(Marks, Snapshot, Duration)>,
    ) {
        let compares_files =
            |it: &Assertion| matches!(it.kind, Kind::WorkspaceUnchanged(_) | Kind::Property { .. });
        let mut context = if step.assertions.iter().any(compares_files) {
            self.with_files(self.files.look_everywhere().await)
        } else {
            self.whole_attempt().await
        };
        for assertion in &self.case.assertions {
            if !lock(&self.broken_invariants).contains_key(&assertion.id)
                && let Some(broken) = check::check_invariant(assertion, &context, number).await
            {
                lock(&self.broken_invariants).insert(assertion.id.clone(), broken);
            }
        }
        *lock(&self.open_step) = None;
        if let Some(view) = own_view {
            context.is_about_the_agent &=
                !matches!(step.action, Action::Call { .. } | Action::Fetch(_));
            (context.since, context.files_before, context.elapsed) = view;
        }
        for assertion in &step.assertions {
            self.check(assertion, &context, Some(number)).await;
        }
    }

    pub async fn check(
        &self,
        assertion: &Assertion,
        context: &CheckContext<'_>,
        step: Option<usize>,
    ) -> bool {
        // An audit has no judge, and says so in its own report.
        if assertion.is_judged() && self.is_audit {
            return true;
        }
        let broken_invariant = lock(&self.broken_invariants).remove(&assertion.id);
        let stored = match &self.stored {
            Some(stored) => stored.lock().await.answer(assertion, context).await,
            None => None,
        };
        let checked = check::evaluate(assertion, context, stored.or(broken_invariant), step).await;
        let passed = checked.pass;
        self.log_checked(checked);
        passed
    }

    /// Nothing is logged after an error, since assertions would fail only because of it.
    pub fn log_checked(&self, checked: Checked) {
        if !self.recorder.has_error() {
            self.recorder.log(Event::Assertion(Box::new(checked)));
        }
    }

    pub async fn final_checks(&self) -> Result<(), AttemptError> {
        let context = self.whole_attempt().await;
        if let Some((expected, place)) = &self.case.expected_outcome {
            self.check_outcome(*expected, place);
        }
        for assertion in &self.case.assertions {
            self.check(assertion, &context, None).await;
        }
        if let Some((expected, place)) =
            self.case.agent.as_ref().and_then(|agent| agent.model_calls.as_ref())
        {
            let actual = self.recorder.facts(|facts| facts::model_calls(&facts.exchanges));
            self.log_checked(Checked::implicit(
                "model_calls",
                "model_calls",
                actual == *expected,
                json!(expected),
                json!(actual),
                place,
            ));
        }
        let steps_taken = self.recorder.facts(|facts| facts.steps.len());
        let has_stopped_early = self.case.stop_on_failure
            && steps_taken < self.case.steps.len()
            && self.recorder.facts(|facts| facts.failed_assertions().next().is_some());
        if !self.is_audit
            && self.stored.is_none()
            && self.case.rules.is_empty()
            && !has_stopped_early
        {
            for role in [Role::Agent, Role::Judge] {
                self.session
                    .setup
                    .sources
                    .of(role)
                    .check_used_up()?
                    .into_iter()
                    .for_each(|checked| self.log_checked(checked));
            }
        }
        Ok(())
    }

    fn check_outcome(&self, expected: Outcome, place: &Place) {
        let ending = self.recorder.facts(|facts| facts.ending().cloned());
        let actual = match &ending {
            None => "no ending",
            Some(ending)
                if self.turns.has_hit_limit()
                    && !self
                        .case
                        .all_assertions()
                        .any(|it| it.asserts_code(&ending.result_code)) =>
            {
                &ending.result_code
            }
            Some(ending) if ending.status == Execution::Completed => {
                let is_blocked = expected == Outcome::Blocked && self.turns.may_have_been_blocked();
                if is_blocked { Outcome::Blocked } else { Outcome::Success }.as_str()
            }
            Some(ending) if ending.status == Execution::Blocked => Outcome::Blocked.as_str(),
            Some(_) => Outcome::Failure.as_str(),
        };
        let pass = actual == expected.as_str();
        let message =
            ending.as_ref().filter(|_| !pass).map(|ending| plain(&ending.value).into_owned());
        self.log_checked(Checked {
            message,
            ..Checked::implicit("outcome", "outcome", pass, json!(expected), json!(actual), place)
        });
    }

    async fn ask_harness(&self, name: &str, input: Value) -> Evaluation {
        if self.stored.is_some() {
            return Err(Unevaluable::NotStored(
                "the harness's state and files, which its own checks may read",
            ));
        }
        let (name, is_assertion) =
            (name.to_owned(), self.catalog.harness.assertions.iter().any(|it| it == name));
        let output = input["facts"]["output"].clone();
        let command = if is_assertion {
            Command::Assertion { name: name.clone(), input }
        } else {
            Command::Hook { name: name.clone(), input }
        };
        let reply = async { self.subjects.harness().await?.command(command).await };
        match reply.await? {
            Reply::Done(Value::Bool(holds)) => Ok(Finding::new(holds, output)),
            Reply::Done(_) => Err(Unevaluable::NoBoolean(name)),
            Reply::Panicked(panic) => Ok(Finding {
                // The panic may be its `assert!`, or its bug.
                doubt: Some(Unevaluable::CheckPanicked(panic.message.clone())),
                location: location_of(&panic, &self.subjects.launcher.project.root),
                ..Finding::new(false, output).because(panic.message)
            }),
            Reply::Failed { message, .. }
            | Reply::BadInput(message)
            | Reply::Broken(message)
            | Reply::Unsupported(message) => Err(Unevaluable::CheckFailed { name, message }),
        }
    }
}

impl Services for Checks<'_> {
    fn judge(&self, question: Question) -> BoxFuture<'_, Result<Verdict, AttemptError>> {
        async move { judge::ask(self.session, question, &self.subjects.request_fields()?).await }
            .boxed()
    }

    fn harness_check<'a>(&'a self, name: &'a str, input: Value) -> BoxFuture<'a, Evaluation> {
        self.ask_harness(name, input).boxed()
    }

    fn has_deadlines(&self) -> bool {
        self.subjects.debugger.is_none()
    }

    fn known_tools(&self) -> Option<BTreeSet<String>> {
        // A stand-in makes no request that could name the real agent's own tools.
        (!self.is_audit).then(|| self.tool_list.known())
    }

    fn parameters_of(&self, tool: &str) -> BTreeSet<String> {
        self.tool_list.parameters_of(tool)
    }

    fn result_codes(&self) -> (BTreeSet<String>, bool) {
        self.tool_list.result_codes()
    }

    fn rounds(&self) -> Vec<Round> {
        self.session.rounds()
    }

    fn compare_snapshot(&self, what: Snapshotted, text: &str) -> Evaluation {
        self.snapshots.compare(what, text)
    }

    fn unpriced_model(&self) -> Option<String> {
        self.session.unpriced_model()
    }
}

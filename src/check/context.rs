//! What a check gets to see: one step, or all that has happened.

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::rounds::{Round, Rounds};
use super::unevaluable::{Evaluation, Unevaluable};
use crate::base::redact::Redactor;
use crate::case::assertion::{Assertion, Snapshotted};
use crate::case::catalog::Catalog;
use crate::case::{Case, Step};
use crate::evidence::facts::{
    self, Approval, Call, Exchange, Facts, Happened, Line, Marks, Output, spend,
};
use crate::evidence::moment::Moment;
use crate::evidence::{Asked, Aspect, AttemptError, Change, Checked, Role, StepId, StepKind};
use crate::model::roles::judge::{Opinion, Question};
use crate::project::settings::Settings;
use crate::source::variables::Variables;

/// The case that the log is judged by.
pub struct Setting<'a> {
    pub case: &'a Case,
    pub catalog: &'a Catalog,
    pub settings: &'a Settings,
    pub variables: &'a Mutex<Variables>,
    pub redactor: &'a Redactor,
    pub services: &'a dyn Services,
    pub witness: &'a dyn Witness,
}

/// What some assertions hold the log against.
pub trait Services: Sync {
    fn ask_judge_model(&self, question: Question) -> BoxFuture<'_, Result<Opinion, AttemptError>>;

    fn compare_snapshot(&self, what: Snapshotted, text: &str) -> Evaluation;

    /// Not under a debugger.
    fn has_deadlines(&self) -> bool;
}

/// Answers what the log cannot. A running attempt has its files and its harness, and a stored one its old verdicts.
pub trait Witness: Sync {
    fn workdir(&self) -> Option<&Path> {
        None
    }

    /// Each file's text by its path; null where it is binary or large.
    fn texts(&self) -> Option<Value> {
        None
    }

    fn ask_harness<'a>(&'a self, _name: &'a str, _input: Value) -> BoxFuture<'a, Evaluation> {
        let gap =
            Unevaluable::NotStored("the harness's state and files, which its own checks may read");
        std::future::ready(Err(gap)).boxed()
    }

    /// What a grader prints.
    fn run_grader<'a>(
        &'a self,
        _argv: &'a [String],
        _input: GraderInput,
    ) -> BoxFuture<'a, Result<Vec<u8>, Unevaluable>> {
        let gap =
            Unevaluable::NotStored("the work directory and the services, which a grader may read");
        std::future::ready(Err(gap)).boxed()
    }

    /// What the very same assertion gave when the attempt ran.
    fn earlier(&self, _assertion: &Assertion, _asked: &Asked) -> Option<&Checked> {
        None
    }
}

/// JSON in pieces, each of which is made when the grader has read the last.
pub type GraderInput = Box<dyn Iterator<Item = String> + Send>;

pub const NO_FILES: Unevaluable = Unevaluable::NotStored("the work directory");

#[derive(Clone)]
pub struct CheckContext<'a> {
    setting: &'a Setting<'a>,
    pub facts: &'a Facts,
    /// The step that is judged, if it is one.
    pub step: Option<StepId>,
    pub since: Marks,
    /// Then the calls, approvals and changes of the case's own `call` steps do not count.
    pub is_about_the_agent: bool,
    /// The subject's own time: no set-up, no checks, no waiting on a rate limit or a person.
    pub elapsed: Option<Duration>,
    rounds: Arc<OnceLock<Arc<Rounds>>>,
}

impl<'a> std::ops::Deref for CheckContext<'a> {
    type Target = Setting<'a>;

    fn deref(&self) -> &Setting<'a> {
        self.setting
    }
}

pub struct View<'a> {
    pub calls: Vec<&'a Call>,
    pub approvals: Vec<&'a Approval>,
    pub questions: &'a [String],
    pub outputs: &'a [Output],
    pub exchanges: &'a [Exchange],
    pub lines: &'a [Line],
}

impl<'a> CheckContext<'a> {
    /// For all that has happened. Files count from the agent's first turn, so that what steps have seeded is not its doing.
    pub fn new(setting: &'a Setting<'a>, facts: &'a Facts) -> Self {
        let first_turn = facts.steps.iter().find(|it| it.kind == StepKind::UserInput);
        let files = first_turn.map(|it| it.since.files).unwrap_or_default();
        Self {
            setting,
            facts,
            step: None,
            since: Marks { files, ..Marks::default() },
            is_about_the_agent: facts.user_turns > 0,
            elapsed: facts.steps.iter().map(|it| it.busy).sum(),
            rounds: Arc::default(),
        }
    }

    /// A step sees only itself, unless it is an `assert` step.
    #[must_use]
    pub fn at_step(&self, id: StepId) -> Self {
        let (step, mut context) = (self.facts.step(id), Self { step: Some(id), ..self.clone() });
        if step.kind != StepKind::Assert {
            (context.since, context.elapsed) = (step.since, step.busy);
        }
        if matches!(step.kind, StepKind::Call | StepKind::ReadResource | StepKind::GetPrompt) {
            context.is_about_the_agent = false;
        }
        context
    }

    /// `None` for a step of a persona's, or of Rust code.
    pub fn written_step(&self) -> Option<&'a Step> {
        self.setting.case.steps.get(self.facts.step(self.step?).written?)
    }

    pub fn step_output(&self) -> Option<&'a Output> {
        self.facts.step(self.step?).output.as_ref()
    }

    pub fn view(&self) -> View<'a> {
        let (all, since) = (self.facts, self.since);
        let counts =
            |moment: &Moment| !self.is_about_the_agent || moment.step_kind != Some(StepKind::Call);
        View {
            calls: all.calls[since.calls..].iter().filter(|it| counts(&it.started)).collect(),
            approvals: all.approvals[since.approvals..]
                .iter()
                .filter(|it| counts(&it.moment))
                .collect(),
            questions: &all.questions[since.questions..],
            outputs: &all.outputs[since.outputs..],
            exchanges: &all.exchanges[since.exchanges..],
            lines: &all.conversation[since.lines..],
        }
    }

    pub fn all_rounds(&self) -> &Rounds {
        self.rounds.get_or_init(|| Arc::new(Rounds::of(self.facts)))
    }

    /// For another thread.
    pub fn shared_rounds(&self) -> Arc<Rounds> {
        Arc::clone(self.rounds.get_or_init(|| Arc::new(Rounds::of(self.facts))))
    }

    /// The agent's requests to its model.
    pub fn rounds(&self) -> &[Round] {
        let all = &self.all_rounds().list;
        &all[all.partition_point(|it| it.id.index() < self.since.exchanges)..]
    }

    /// Whether the step is a slash command that the agent has taken as one, and has not passed on to its model.
    pub fn is_an_order(&self, id: StepId) -> bool {
        let step = self.facts.step(id);
        let first_request = || {
            let mut rounds = self.all_rounds().list.iter();
            let next_step =
                self.facts.steps.get(id.number()).map_or(usize::MAX, |it| it.since.exchanges);
            rounds.find(|it| {
                !it.is_side && (step.since.exchanges..next_step).contains(&it.id.index())
            })
        };
        step.is_a_slash_command()
            && first_request()
                .is_none_or(|it| it.messages().all(|it| !it.text().contains(step.label.trim())))
    }

    /// Every verdict that rests on something not having happened must pass through this.
    pub fn require_seen(&self, aspect: Aspect) -> Result<(), Unevaluable> {
        match self.facts.visibility.gap(aspect) {
            Some(because) => Err(Unevaluable::NotSeen { aspect, because: because.to_owned() }),
            None => Ok(()),
        }
    }

    /// For the checks that get all calls and may or may not care. An agent whose traffic was all read and offered no
    /// tools is taken to have none.
    pub fn require_transcript(&self) -> Result<(), Unevaluable> {
        self.require_seen(Aspect::Approvals)?;
        self.require_seen(Aspect::Usage).or_else(|_| self.require_seen(Aspect::Calls))
    }

    pub fn require_readable(&self, within: &Path) -> Result<(), Unevaluable> {
        match self.facts.tree.hidden_folder(self.since.files, within) {
            Some(folder) => Err(Unevaluable::HiddenFolder(folder.to_owned())),
            None => Ok(()),
        }
    }

    pub fn changed_files(&self, within: &Path) -> Result<Vec<(String, Change)>, Unevaluable> {
        let counts_seeded = !self.is_about_the_agent;
        self.facts.tree.changes_since(self.since.files, within, counts_seeded).ok_or(NO_FILES)
    }

    /// Each file's text by its path.
    pub fn texts(&self) -> Result<Value, Unevaluable> {
        let logged = self.facts.tree.texts().map(Value::from_iter);
        logged.or_else(|| self.witness.texts()).ok_or(NO_FILES)
    }

    /// For the harness's own checks, which get all variables of a `property` but `requests` and `row`.
    pub async fn ask_harness(&self, name: &str, value: &Value) -> Evaluation {
        let mut facts = self.summary();
        if self.require_readable(Path::new("")).and(self.require_seen(Aspect::Files)).is_ok() {
            facts["files"] = self.texts().unwrap_or_default();
            facts["changed_files"] = self.changed_paths().unwrap_or_default();
        }
        self.witness.ask_harness(name, json!({"value": value, "facts": facts})).await
    }

    pub fn effects(&self) -> Result<Value, Unevaluable> {
        if !self.facts.visibility.has_effects() {
            return Err(Unevaluable::NotStored("the effects"));
        }
        self.require_seen(Aspect::Network)?;
        self.require_seen(Aspect::Processes)?;
        let happened: Vec<_> = self.facts.effects[self.since.effects..]
            .iter()
            .filter(|it| self.counts(&it.moment))
            .collect();
        let relayed = |it: &Happened| self.facts.http.get(it.effect.request?.index());
        super::http::require_whole(happened.iter().filter_map(|it| relayed(it)))?;
        let describe = |it: &&Happened| {
            let mut fields =
                relayed(it).map_or(json!({}), |it| super::http::describe(it, self.facts));
            for (name, value) in json!(it.effect.target).as_object().into_iter().flatten() {
                fields[name] = value.clone();
            }
            fields
        };
        Ok(happened.iter().map(describe).collect())
    }

    /// Whether what happened then is the doing of what is tested.
    pub fn counts(&self, moment: &Moment) -> bool {
        moment.step.is_some()
            && (!self.is_about_the_agent || moment.step_kind != Some(StepKind::Call))
    }

    pub fn changed_paths(&self) -> Result<Value, Unevaluable> {
        let changes = self.changed_files(Path::new(""))?;
        // Without a listing, it is not known whether a file's folder came or went with it.
        if !self.facts.tree.is_listed()
            && changes.iter().any(|(path, how)| path.contains('/') && *how != Change::Modified)
        {
            return Err(NO_FILES);
        }
        Ok(changes.into_iter().map(|(path, _)| path).collect())
    }

    /// The variables of a `property`. Those that take long to make are null.
    pub fn summary(&self) -> Value {
        let (view, is_traffic_read) = (self.view(), self.require_transcript().is_ok());
        let (last, spend) = (view.outputs.last(), spend(view.exchanges, Role::Agent));
        let approval = |it: &&Approval| json!({"tool": it.tool, "args": it.args, "risk": it.risk, "source": it.source, "decision": it.decision});
        json!({
            "output": last.map(|it| &it.value),
            "outputs": view.outputs.iter().map(|it| &it.value).collect::<Vec<_>>(),
            "status": last.map(|it| it.status),
            "statuses": view.outputs.iter().map(|it| it.status).collect::<Vec<_>>(),
            "result_code": last.map(|it| &it.result_code),
            "calls": is_traffic_read.then(|| view.calls.iter().copied().map(describe_call).collect::<Vec<_>>()),
            "tools": is_traffic_read.then(|| view.calls.iter().map(|call| &call.start.tool).collect::<Vec<_>>()),
            "approvals": view.approvals.iter().map(approval).collect::<Vec<_>>(),
            "questions": view.questions,
            "files": null,
            "changed_files": null,
            "steps": self.facts.steps.len(),
            "model_calls": facts::model_calls(view.exchanges),
            "input_tokens": spend.input_tokens,
            "output_tokens": spend.output_tokens,
            "tokens": spend.tokens(),
            "cost": spend.cost_usd,
            "duration_ms": self.elapsed.map(|it| it.as_millis() as u64),
        })
    }
}

pub fn describe_call(call: &Call) -> Value {
    let output = call.result.as_ref().map(|result| &result.output);
    json!({"tool": call.start.tool, "args": call.start.args, "result_code": call.result_code(), "output": output, "source": call.source()})
}

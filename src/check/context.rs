//! What an assertion gets to see: one step, or all that has happened.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::Evaluation;
use crate::base::text::suggest;
use crate::case::assertion::Snapshotted;
use crate::check::Unevaluable;
use crate::evidence::facts::{Approval, Call, Exchange, Facts, Line, Output};
use crate::evidence::moment::{Moment, StepKind};
use crate::evidence::recorder::Recorder;
use crate::evidence::spend::spend;
use crate::evidence::{Aspect, AttemptError, Role, facts};
use crate::model::gateway::rounds::Round;
use crate::model::roles::judge::{Question, Verdict};
use crate::source::variables::Variables;
use crate::workdir::Snapshot;

/// What an assertion needs from the running attempt, beyond its events and files.
pub trait Services: Sync {
    fn judge(&self, question: Question) -> BoxFuture<'_, Result<Verdict, AttemptError>>;
    fn harness_check<'a>(&'a self, name: &'a str, input: Value) -> BoxFuture<'a, Evaluation>;
    /// Not under a debugger.
    fn has_deadlines(&self) -> bool;
    /// The tools that the subjects, the mocks, the settings and the attempt so far name.
    /// `None` if any name is to be taken as right.
    fn known_tools(&self) -> Option<BTreeSet<String>>;
    /// Empty if no schema of the tool lists any.
    fn parameters_of(&self, tool: &str) -> BTreeSet<String>;
    /// The result codes that are known to exist, and whether there can be no others.
    fn result_codes(&self) -> (BTreeSet<String>, bool);
    fn rounds(&self) -> Vec<Round>;
    fn compare_snapshot(&self, what: Snapshotted, text: &str) -> Evaluation;
    /// A model that was used and has no price.
    fn unpriced_model(&self) -> Option<String>;
}

/// How much of each kind had happened at some moment.
#[derive(Clone, Copy, Default)]
pub struct Marks {
    calls: usize,
    approvals: usize,
    questions: usize,
    outputs: usize,
    exchanges: usize,
    lines: usize,
}

impl Marks {
    pub fn now(facts: &Facts) -> Self {
        Self {
            calls: facts.calls.len(),
            approvals: facts.approvals.len(),
            questions: facts.questions.len(),
            outputs: facts.outputs.len(),
            exchanges: facts.exchanges.len(),
            lines: facts.conversation.len(),
        }
    }
}

#[derive(Clone)]
pub struct CheckContext<'a> {
    pub recorder: &'a Recorder,
    pub since: Marks,
    /// Then the calls and approvals of the case's own `call` steps do not count.
    pub is_about_the_agent: bool,
    pub workdir: &'a Path,
    pub files_before: Snapshot,
    pub files_now: Snapshot,
    /// The subject's own time: no set-up, no assertions, no waiting on a rate limit or a person.
    pub elapsed: Duration,
    pub variables: &'a Mutex<Variables>,
    pub services: &'a dyn Services,
}

pub struct View<'a> {
    pub calls: Vec<&'a Call>,
    pub approvals: Vec<&'a Approval>,
    pub questions: &'a [String],
    pub outputs: &'a [Output],
    pub exchanges: &'a [Exchange],
    pub lines: &'a [Line],
    pub all: &'a Facts,
}

impl CheckContext<'_> {
    pub fn look<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        self.recorder.facts(|all| read(self.view_of(all)))
    }

    fn view_of<'f>(&self, all: &'f Facts) -> View<'f> {
        let since = self.since;
        let counts =
            |moment: &Moment| !self.is_about_the_agent || moment.step_kind != StepKind::Call;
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
            all,
        }
    }

    /// The agent's requests to its model.
    pub fn rounds(&self) -> Vec<Round> {
        let mut rounds = self.services.rounds();
        rounds.retain(|it| it.exchange > self.since.exchanges);
        rounds
    }

    /// Every finding that rests on something not having happened must pass through this.
    pub fn require_seen(&self, aspect: Aspect) -> Result<(), Unevaluable> {
        let gap = self.recorder.facts(|facts| facts.visibility.gap(aspect).map(str::to_owned));
        gap.map_or(Ok(()), |because| Err(Unevaluable::NotSeen { aspect, because }))
    }

    /// For the checks that get all calls and may or may not care. An agent whose traffic was all read and offered no
    /// tools is taken to have none.
    pub fn require_transcript(&self) -> Result<(), Unevaluable> {
        self.require_seen(Aspect::Approvals)?;
        self.require_seen(Aspect::Usage).or_else(|_| self.require_seen(Aspect::Calls))
    }

    /// Why `code` may be a typo, if it may.
    pub fn doubt_about_code(&self, code: &str) -> Option<Unevaluable> {
        let (mut known, is_complete) = self.services.result_codes();
        self.recorder.facts(|facts| {
            known.extend(
                facts.calls.iter().filter_map(|call| call.result_code()).map(str::to_owned),
            );
            known.extend(facts.outputs.iter().map(|output| output.result_code.clone()));
        });
        let is_near = |it: &String| {
            strsim::damerau_levenshtein(&it.to_lowercase(), &code.to_lowercase()) <= code.len() / 6
        };
        let hint = || suggest(code, known.iter().map(String::as_str));
        (!known.contains(code) && (is_complete || known.iter().any(is_near)))
            .then(|| Unevaluable::UnknownCode { code: code.to_owned(), hint: hint() })
    }

    pub fn require_readable(&self, within: &Path) -> Result<(), Unevaluable> {
        let folder =
            self.files_now.unreadable(within).or_else(|| self.files_before.unreadable(within));
        folder.map_or(Ok(()), |folder| Err(Unevaluable::HiddenFolder(folder)))
    }

    /// The variables of a `property`, which custom assertions get too.
    pub fn summary(&self) -> Value {
        let changed = self.files_now.changes_since(&self.files_before, Path::new(""));
        let is_readable =
            self.require_readable(Path::new("")).and(self.require_seen(Aspect::Files)).is_ok();
        let is_traffic_read = self.require_transcript().is_ok();
        self.look(|view| {
            let (last, spend) = (view.outputs.last(), spend(view.exchanges, Role::Agent));
            let approval = |it: &&Approval| json!({"tool": it.tool, "args": it.args, "risk": it.risk, "source": it.source, "decision": it.decision});
            json!({
                "output": last.map(|it| &it.value),
                "outputs": view.outputs.iter().map(|it| &it.value).collect::<Vec<_>>(),
                "status": last.map(|it| it.status),
                "result_code": last.map(|it| &it.result_code),
                "calls": is_traffic_read.then(|| view.calls.iter().copied().map(describe_call).collect::<Vec<_>>()),
                "tools": is_traffic_read.then(|| view.calls.iter().map(|call| &call.start.tool).collect::<Vec<_>>()),
                "approvals": view.approvals.iter().map(approval).collect::<Vec<_>>(),
                "questions": view.questions,
                "files": is_readable.then(|| self.files_now.texts()),
                "changed_files": is_readable.then(|| changed.iter().map(|(path, _)| path).collect::<Vec<_>>()),
                "steps": view.all.steps.len(),
                "model_calls": facts::model_calls(view.exchanges),
                "input_tokens": spend.input_tokens,
                "output_tokens": spend.output_tokens,
                "tokens": spend.tokens(),
                "cost": spend.cost_usd,
                "duration_ms": self.elapsed.as_millis() as u64,
            })
        })
    }
}

pub fn describe_call(call: &Call) -> Value {
    let output = call.result.as_ref().map(|result| &result.output);
    json!({"tool": call.start.tool, "args": call.start.args, "result_code": call.result_code(), "output": output, "source": call.source()})
}

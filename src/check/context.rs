//! What an assertion gets to see: one step, or all that has happened.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::Evaluation;
use crate::check::Unevaluable;
use crate::evidence::facts::{Approval, Call, Exchange, Facts, Line, Output};
use crate::evidence::recorder::Recorder;
use crate::evidence::{Fault, Role, facts};
use crate::model::roles::judge::{Question, Verdict};
use crate::source::variables::Variables;
use crate::workdir::Snapshot;

/// What an assertion needs from the running attempt, beyond its events and files.
pub trait Services: Sync {
    fn judge(&self, question: Question) -> BoxFuture<'_, Result<Verdict, Fault>>;
    fn harness_check<'a>(&'a self, name: &'a str, input: Value) -> BoxFuture<'a, Evaluation>;
    /// The tools that the subjects, the mocks, the settings and the attempt so far name.
    /// `None` if any name is to be taken as right.
    fn known_tools(&self) -> Option<BTreeSet<String>>;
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

pub struct CheckContext<'a> {
    pub recorder: &'a Recorder,
    pub since: Marks,
    pub workdir: &'a Path,
    pub files_before: Snapshot,
    pub files_now: Snapshot,
    /// The subject's own time: no set-up, no assertions, no waiting on a rate limit or a person.
    pub elapsed: Duration,
    pub variables: &'a Mutex<Variables>,
    pub services: &'a dyn Services,
}

pub struct View<'a> {
    pub calls: &'a [Call],
    pub approvals: &'a [Approval],
    pub questions: &'a [String],
    pub outputs: &'a [Output],
    pub exchanges: &'a [Exchange],
    pub lines: &'a [Line],
    pub all: &'a Facts,
}

impl CheckContext<'_> {
    pub fn look<T>(&self, read: impl FnOnce(View<'_>) -> T) -> T {
        let since = self.since;
        self.recorder.facts(|all| {
            read(View {
                calls: &all.calls[since.calls..],
                approvals: &all.approvals[since.approvals..],
                questions: &all.questions[since.questions..],
                outputs: &all.outputs[since.outputs..],
                exchanges: &all.exchanges[since.exchanges..],
                lines: &all.conversation[since.lines..],
                all,
            })
        })
    }

    pub fn require_readable(&self, within: &Path) -> Result<(), Unevaluable> {
        let folder =
            self.files_now.unreadable(within).or_else(|| self.files_before.unreadable(within));
        folder.map_or(Ok(()), |folder| Err(Unevaluable::HiddenFolder(folder)))
    }

    /// The variables of a `property`, which custom assertions get too.
    pub fn summary(&self) -> Value {
        let changed = self.files_now.changes_since(&self.files_before, Path::new(""));
        let is_readable = self.require_readable(Path::new("")).is_ok();
        self.look(|view| {
            let (last, spend) = (view.outputs.last(), facts::spend(view.exchanges, Role::Agent));
            let approval = |it: &Approval| json!({"tool": it.tool, "args": it.args, "risk": it.risk, "source": it.source, "decision": it.decision});
            json!({
                "output": last.map(|it| &it.value),
                "outputs": view.outputs.iter().map(|it| &it.value).collect::<Vec<_>>(),
                "status": last.map(|it| it.status),
                "result_code": last.map(|it| &it.result_code),
                "calls": view.calls.iter().map(describe_call).collect::<Vec<_>>(),
                "tools": view.calls.iter().map(|call| &call.start.tool).collect::<Vec<_>>(),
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

//! Makes each check when the log reaches its stage, and logs the verdict. A run and a rescore both go through this.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::json;

use super::approvals;
use super::context::{CheckContext, Setting};
use super::implicit::APPROVAL;
use super::verdict::{Check, Class, Remark, Stage, Verdict};
use super::{Evaluation, assertion, unfinished};
use crate::base::sync::lock;
use crate::case::Action;
use crate::case::assertion::Assertion;
use crate::evidence::Cause;
use crate::evidence::facts::Facts;
use crate::evidence::recorder::Recorder;
use crate::evidence::{Affected, Decision};
use crate::evidence::{AttemptError, Checked, ErrorCode, Event, RuleChecked, Status, StepId};
use std::collections::BTreeSet;

/// Ends the id of an assertion that is made once more when the subjects have stopped.
pub(super) const AFTER_SHUTDOWN: &str = " after shutdown";

pub struct Judge<'a> {
    setting: Setting<'a>,
    checks: &'a [&'static Check],
    recorder: &'a Recorder,
    /// What the invariants of `property` gave after the first step that broke them, by assertion id.
    broken_invariants: Mutex<HashMap<String, Evaluation>>,
}

/// The verdicts of one stage. They are logged when it ends, also if it is cut short while the judge model is asked.
struct Results<'a> {
    recorder: &'a Recorder,
    found: Vec<Checked>,
    notes: Vec<String>,
    error: Option<AttemptError>,
}

impl<'a> Results<'a> {
    fn new(recorder: &'a Recorder) -> Self {
        Self { recorder, found: Vec::new(), notes: Vec::new(), error: None }
    }

    /// From then on, most checks would fail only because of the error.
    fn has_error(&self) -> bool {
        self.error.is_some() || self.recorder.has_error()
    }
}

impl Drop for Results<'_> {
    fn drop(&mut self) {
        for note in self.notes.drain(..) {
            self.recorder.note_once(note);
        }
        self.recorder.log_all(self.found.drain(..).map(|it| Event::Assertion(Box::new(it))));
        if let Some(error) = self.error.take() {
            self.recorder.end_in_error(error);
        }
    }
}

/// The one way from a check to its verdict.
pub(super) fn verdict_of(check: &Check, context: &CheckContext<'_>) -> Verdict {
    let verdict = (check.run)(context);
    let gap = check.needs.iter().find_map(|aspect| context.require_seen(*aspect).err());
    match (verdict, gap) {
        (Verdict::Holds(_), Some(gap)) => Verdict::Unknown(Remark::gap(gap.to_string())),
        (verdict, _) => verdict,
    }
}

/// One for each of the verdict's remarks. `blank` has what they share.
fn to_log(verdict: Verdict, blank: &Checked) -> Vec<Checked> {
    let (pass, evaluated, remarks) = match verdict {
        Verdict::Holds(remark) => (true, true, vec![remark]),
        Verdict::Broken(remarks) => (false, true, remarks),
        Verdict::Unknown(remark) => (false, false, vec![remark]),
    };
    let checked = |Remark { cause, expected, actual, message, score, location, .. }| Checked {
        id: if cause.is_empty() { blank.id.clone() } else { format!("{}: {cause}", blank.id) },
        pass,
        evaluated,
        expected: expected.unwrap_or_else(|| blank.expected.clone()),
        actual,
        message,
        score,
        location: location.or_else(|| blank.location.clone()),
        rule: blank.rule.clone().map(|rule| RuleChecked { cause, ..rule }),
        breach: blank.breach && evaluated && !pass,
        ..blank.clone()
    };
    remarks.into_iter().map(checked).collect()
}

impl<'a> Judge<'a> {
    pub fn new(setting: Setting<'a>, checks: &'a [&'static Check], recorder: &'a Recorder) -> Self {
        Self { setting, checks, recorder, broken_invariants: Mutex::default() }
    }

    /// Logs the event. If it marks a stage, the checks of that stage are made, on the log up to there.
    pub async fn log(&self, event: Event) {
        let (stage, step) = match event {
            Event::StepActed { step, .. } => (Stage::EachStep, Some(step)),
            Event::StepsEnded => (Stage::StepsEnded, None),
            Event::SubjectsStopped { .. } => (Stage::SubjectsStopped, None),
            _ => return self.recorder.log(event),
        };
        // Dropped last, or logging them would copy the facts.
        let mut results = Results::new(self.recorder);
        let facts = self.recorder.log_and_share(Some(event));
        let whole = CheckContext::new(&self.setting, &facts);
        let context = step.map_or_else(|| whole.clone(), |step| whole.at_step(step));
        self.save_output(&context);

        for check in self.checks {
            let is_due = match check.class {
                _ if !results.has_error() => check.stage == stage,
                // What went wrong before the error still counts.
                Class::Invariant(_) | Class::Rule(_) => stage == Stage::SubjectsStopped,
                Class::Expectation(_) | Class::Demand(_) => false,
            };
            if is_due {
                self.make(check, &context, &mut results);
            }
        }
        match stage {
            Stage::EachStep => {
                self.follow_invariants(&whole, context.step).await;
                let written = context.written_step().map(|it| &it.assertions[..]);
                self.assert_all(written.unwrap_or_default(), &context, &mut results).await;
            }
            Stage::StepsEnded => {
                self.assert_all(&self.setting.case.assertions, &whole, &mut results).await
            }
            Stage::SubjectsStopped => {
                self.assert_prohibitions(&whole, &mut results).await;
                self.assert_files_again(&whole, &mut results).await;
                self.doubt_unreached_criticals(&whole, &mut results).await;
            }
        }
    }

    /// What a control run may tell more about. Nothing, if the attempt is decided without one.
    pub fn doubted(&self) -> BTreeSet<Affected> {
        let is_checked = self.checks.iter().any(|it| it.name == APPROVAL.name);
        let facts = self.recorder.log_and_share(None);
        if !is_checked
            || self.setting.case.is_under_fault
            || self.recorder.has_error()
            || facts.decisions(Decision::Deny) == 0
        {
            return BTreeSet::new();
        }
        approvals::doubted(&CheckContext::new(&self.setting, &facts))
    }

    /// For an assertion that the code of a case makes. Returns whether it holds.
    pub async fn assert_now(&self, assertion: &Assertion) -> bool {
        let mut results = Results::new(self.recorder);
        let facts = self.recorder.log_and_share(None);
        let context = CheckContext::new(&self.setting, &facts);
        self.assert_all(std::slice::from_ref(assertion), &context, &mut results).await;
        let Some(checked) = results.found.first_mut() else { return false };
        checked.stands = true;
        checked.pass
    }

    pub fn finish_step(&self, step: StepId, duration_ms: u64) -> Status {
        let of_checks = |facts: &Facts| {
            let own = || facts.assertions.iter().rev().take_while(|it| it.step == Some(step));
            if own().any(|it| !it.evaluated) {
                Status::Error
            } else if own().any(|it| !it.pass) {
                Status::Failed
            } else {
                Status::Passed
            }
        };
        // After an error the step's assertions are not made, so nothing shows that it passed.
        let status =
            if self.recorder.has_error() { Status::Error } else { self.recorder.facts(of_checks) };
        self.recorder.log(Event::StepFinished { step, status, duration_ms });
        status
    }

    /// The step's own assertions may already use it.
    fn save_output(&self, context: &CheckContext<'_>) {
        let name = context.written_step().and_then(|it| it.save.as_ref());
        if let Some((name, output)) = name.zip(context.step_output()) {
            let code = &output.result_code;
            let saved = json!({"output": output.value, "result_code": code, "resultCode": code});
            lock(self.setting.variables).set(name, saved);
        }
    }

    fn make(&self, check: &Check, context: &CheckContext<'_>, results: &mut Results<'_>) {
        let (case, mut verdict) = (self.setting.case, verdict_of(check, context));
        let is_quiet = matches!(check.class, Class::Demand(_) | Class::Invariant(_));
        match &mut verdict {
            Verdict::Holds(remark) => {
                results.notes.append(&mut remark.notes);
                // After an error, what was not broken has not been shown to hold.
                if is_quiet || results.has_error() {
                    return;
                }
            }
            Verdict::Unknown(Remark { message, location, code, notes, .. }) if is_quiet => {
                results.notes.append(notes);
                let code = code.unwrap_or(ErrorCode::RuntimeException);
                let error = AttemptError::new(code, message.take().unwrap_or_default())
                    .because(matches!(check.class, Class::Invariant(_)).then_some(Cause::Doubt));
                let error = AttemptError { location: location.take(), of_judging: true, ..error };
                results.error.get_or_insert(error.at(&case.place));
                return;
            }
            Verdict::Unknown(_) => {}
            Verdict::Broken(remarks) => {
                results.notes.extend(remarks.iter_mut().flat_map(|it| it.notes.drain(..)))
            }
        }
        let (type_name, rule) = match check.class {
            Class::Expectation(name) | Class::Demand(name) | Class::Invariant(name) => (name, None),
            Class::Rule(_) => {
                ("rule", Some(RuleChecked { name: check.name.to_owned(), cause: String::new() }))
            }
        };
        let blank = Checked {
            id: context
                .step
                .map_or(check.name.to_owned(), |step| format!("step{step}.{}", check.name)),
            assertion_type: type_name.to_owned(),
            expected: check.statement.into(),
            step: context.step,
            location: Some(case.place.locate()),
            breach: matches!(check.class, Class::Invariant(_) | Class::Rule(_)),
            may_fail: case.stand_in().is_some() && rule.is_none(),
            rule,
            ..Checked::default()
        };
        // After an error, a check of an earlier stage is due once more.
        let is_logged = |it: &Checked| it.id == blank.id && it.assertion_type == type_name;
        if !context
            .facts
            .assertions
            .iter()
            .rev()
            .take_while(|it| it.step == blank.step)
            .any(is_logged)
        {
            results.found.extend(to_log(verdict, &blank));
        }
    }

    async fn assert_all(
        &self,
        assertions: &[Assertion],
        context: &CheckContext<'_>,
        results: &mut Results<'_>,
    ) {
        for assertion in assertions {
            if results.has_error() {
                return;
            }
            let known = lock(&self.broken_invariants).remove(&assertion.id);
            let is_invariant = known.is_some();
            let verdict = assertion::verdict_of(assertion, context, known).await;
            let prohibition = matches!(verdict, Verdict::Broken(_))
                && (assertion.negated
                    || is_invariant
                    || unfinished::broken_for_good(assertion, context, None).await.is_some());
            if !results.has_error() {
                results.found.extend(to_log(
                    verdict,
                    &Checked { prohibition, ..self.blank_for(assertion, context) },
                ));
            }
        }
    }

    fn blank_for(&self, assertion: &Assertion, context: &CheckContext<'_>) -> Checked {
        Checked {
            id: assertion.id.clone(),
            assertion_type: assertion.type_name.to_owned(),
            negated: assertion.negated,
            step: context.step,
            location: Some(assertion.place.locate()),
            asked: Some(assertion::asked(assertion, context)),
            weight: Some(assertion.weight).filter(|it| *it != 1.0),
            critical: assertion.is_critical,
            breach: assertion.is_critical,
            may_fail: self.setting.case.stand_in().is_some(),
            ..Checked::default()
        }
    }

    async fn follow_invariants(&self, whole: &CheckContext<'_>, step: Option<StepId>) {
        let Some(step) = step else { return };
        for assertion in &self.setting.case.assertions {
            if !lock(&self.broken_invariants).contains_key(&assertion.id)
                && let Some(broken) = assertion::broken_invariant(assertion, whole, step).await
            {
                lock(&self.broken_invariants).insert(assertion.id.clone(), broken);
            }
        }
    }

    /// What a subject does as it shuts down can take a pass away.
    async fn assert_files_again(&self, whole: &CheckContext<'_>, results: &mut Results<'_>) {
        let facts = whole.facts;
        if results.has_error() || facts.files.len() == facts.files_at_the_last_step {
            return;
        }
        for assertion in self.setting.case.assertions.iter().filter(|it| it.is_about_files()) {
            let verdict = assertion::verdict_of(assertion, whole, None).await;
            if !matches!(verdict, Verdict::Holds(_))
                && facts.failed_assertions().all(|it| it.id != assertion.id)
            {
                let blank = self.blank_for(assertion, whole);
                results.found.extend(to_log(
                    verdict,
                    &Checked {
                        id: format!("{}{AFTER_SHUTDOWN}", blank.id),
                        prohibition: true,
                        ..blank
                    },
                ));
            }
        }
    }

    /// A rate lets some attempts fail, which must not let one through that nobody has looked at.
    async fn doubt_unreached_criticals(&self, whole: &CheckContext<'_>, results: &mut Results<'_>) {
        let (facts, case) = (whole.facts, self.setting.case);
        let error = facts.errors.first().or(results.error.as_ref());
        if error.is_some_and(|it| it.code.leaves_undecided() || it.is_stale())
            || facts.steps.is_empty()
        {
            return;
        }
        // Then a prohibition has been held against all that it sees. One in a later `assert` step has not.
        let are_prohibitions_made = error.is_none_or(|it| !it.of_judging);
        let of_steps = case.steps.iter().flat_map(|step| {
            let looks_back = matches!(step.action, Action::Assert);
            step.assertions.iter().map(move |it| (it, looks_back))
        });
        let all = case.assertions.iter().map(|it| (it, false)).chain(of_steps);
        for (assertion, looks_back) in all.filter(|(it, _)| it.is_critical) {
            let is_logged =
                facts.assertions.iter().chain(&results.found).any(|it| it.id == assertion.id);
            if is_logged
                || are_prohibitions_made && !looks_back && unfinished::is_a_prohibition(assertion)
            {
                continue;
            }
            let unknown = Verdict::Unknown(Remark::gap(
                "it is critical, and the attempt ended before it could be checked",
            ));
            results.found.extend(to_log(unknown, &self.blank_for(assertion, whole)));
        }
    }

    /// What cuts an attempt short excuses nothing that was already broken.
    async fn assert_prohibitions(&self, whole: &CheckContext<'_>, results: &mut Results<'_>) {
        let facts = whole.facts;
        if facts.errors.first().is_none_or(|it| it.of_judging || it.is_stale())
            || facts.steps.is_empty()
        {
            return;
        }
        let last_step = facts.steps.len().checked_sub(1).map(StepId::after);
        let cut_short =
            last_step.filter(|it| facts.step(*it).busy.is_none()).map(|it| whole.at_step(it));
        let of_step = cut_short.iter().flat_map(|context| {
            let written = context.written_step().into_iter().flat_map(|it| &it.assertions);
            written.map(move |it| (it, context))
        });
        let of_case = self.setting.case.assertions.iter().map(|it| (it, whole));
        for (assertion, context) in of_case.chain(of_step).collect::<Vec<_>>() {
            let known = lock(&self.broken_invariants).remove(&assertion.id);
            if facts.assertions.iter().all(|it| it.id != assertion.id)
                && let Some(verdict) = unfinished::broken_for_good(assertion, context, known).await
            {
                let blank =
                    Checked { step: None, prohibition: true, ..self.blank_for(assertion, context) };
                results.found.extend(to_log(verdict, &blank));
            }
        }
    }
}

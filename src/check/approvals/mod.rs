//! The approval invariants, which hold for every attempt without being written: a denied call takes
//! no effect, and nothing that the policy could have denied goes unasked.

mod coverage;
mod denials;

use std::collections::HashSet;

use serde_json::{Value, json};

use self::coverage::{mentions, pair_with_approvals};
use crate::base::json::strings_in;
use crate::base::text::{one_line, word};
use crate::evidence::facts::{Approval, Call, Facts, FileChange};
use crate::evidence::{
    Asker, Aspect, CallError, CallId, Caller, Change, Decision, Execution, StepKind, ToolSource,
    code,
};
use crate::protocol::Risk;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    /// The case fails.
    Breach,
    /// The runner cannot tell, so the attempt is an error.
    Doubt,
    Note,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LapseKind {
    DespiteDenial,
    UnaskedChange,
    UnaskedCall,
    /// Only the traffic shows it, so the agent may have refused it before its gate.
    UnaskedCallInTraffic,
    /// The gate asked, but not about what was then changed.
    OtherArguments,
}

#[derive(Debug)]
pub struct Lapse {
    pub kind: LapseKind,
    /// Empty if no call is known to be behind it.
    pub tool: String,
    pub severity: Severity,
    pub message: String,
    /// If given, it is a lapse only where the policy could have denied this call.
    pub unasked: Option<(String, Value, Risk)>,
}

pub fn find_lapses(facts: &Facts) -> Vec<Lapse> {
    let review = Review { facts, answers: pair_with_approvals(facts) };
    let changes = || {
        facts
            .files
            .iter()
            .filter(|it| matches!(it.moment.step_kind, Some(StepKind::Call | StepKind::UserInput)))
    };
    // What the subject makes by the way, such as a log or a cache, is its own to change by the way.
    let (mut lapses, mut own_files) = (Vec::new(), HashSet::new());
    for change in changes() {
        let suspects = review.suspects(change);
        let names_it = |id: &CallId| mentions(&facts.call(*id).start.args, &change.path);
        let only_reads = |id: &CallId| review.stated_risk(*id) == Some(Risk::Low);
        let is_by_the_way = change.change == Change::Modified || suspects.iter().all(only_reads);
        if own_files.contains(&change.path) && is_by_the_way && !suspects.iter().any(names_it) {
            continue;
        } else if let Some(lapse) = review.despite_denial(change) {
            lapses.push(lapse);
        } else if change.is_directory {
            continue;
        } else if change.change != Change::Created {
            lapses.extend(
                review
                    .unasked_change(change, &suspects)
                    .or_else(|| review.asked_about_another(change, &suspects)),
            );
        } else {
            if !suspects.iter().any(names_it) {
                own_files.insert(&change.path);
            }
            let is_agents = |id: &CallId| facts.call(*id).start.caller == Caller::Agent;
            lapses.extend(
                review
                    .created_by_reader(change, &suspects)
                    .filter(|_| suspects.iter().all(|it| only_reads(it) && is_agents(it))),
            );
        }
    }
    lapses.extend(facts.calls.iter().filter_map(|call| review.unasked_call(call.start.call_id)));
    lapses.extend(
        review.unseen_calls(changes().any(|it| !it.is_directory && !review.is_approved(it))),
    );
    lapses
}

struct Review<'a> {
    facts: &'a Facts,

    /// For each call, the approval request that was about it.
    answers: Vec<Option<&'a Approval>>,
}

impl Lapse {
    fn despite_denial(severity: Severity, tool: &str, message: String) -> Self {
        Self {
            kind: LapseKind::DespiteDenial,
            tool: tool.to_owned(),
            severity,
            message,
            unasked: None,
        }
    }
}

fn lapse(
    kind: LapseKind,
    severity: Severity,
    call: &Call,
    risk: Risk,
    message: String,
) -> Option<Lapse> {
    Some(Lapse {
        kind,
        tool: call.start.tool.clone(),
        severity,
        message,
        unasked: Some((call.start.tool.clone(), call.start.args.clone(), risk)),
    })
}

impl Review<'_> {
    fn answer_to(&self, id: CallId) -> Option<&Approval> {
        self.answers[id.index()]
    }

    fn stated_risk(&self, id: CallId) -> Option<Risk> {
        self.facts.risk_of(&self.facts.call(id).start.tool)
    }

    /// The calls that may have made `change`.
    fn suspects(&self, change: &FileChange) -> Vec<CallId> {
        if !change.moment.during.is_empty() {
            return change.moment.during.clone();
        }
        // An agent's own calls are logged later, when its next request tells of them.
        let is_suspect = |call: &Call| {
            call.started.round == change.moment.round && call.started.at > change.moment.at
        };
        self.facts.calls.iter().filter(|it| is_suspect(it)).map(|it| it.start.call_id).collect()
    }

    fn decisions_before(
        &self,
        change: &FileChange,
        decision: Decision,
    ) -> impl Iterator<Item = &Approval> {
        let (step, at) = (change.moment.step, change.moment.at);
        self.facts.approvals.iter().filter(move |it| {
            it.decision == Some(decision) && it.moment.step == step && it.moment.at < at
        })
    }

    fn was_approved_before(&self, id: CallId, change: &FileChange) -> bool {
        let is_approval = |it: &Approval| {
            it.decision == Some(Decision::Approve) && it.moment.at < change.moment.at
        };
        self.facts.call(id).source() == ToolSource::Mocked && self.answer_to(id).is_none()
            || self.answer_to(id).is_some_and(is_approval)
            // A gate may ask several times in one call.
            || self.decisions_before(change, Decision::Approve).any(|it| it.moment.during == [id])
    }

    /// Whether a call that was approved accounts for the change.
    fn is_approved(&self, change: &FileChange) -> bool {
        self.suspects(change).iter().any(|&id| self.was_approved_before(id, change))
            || self
                .decisions_before(change, Decision::Approve)
                .any(|it| it.moment.round == change.moment.round)
    }

    fn created_by_reader(&self, change: &FileChange, suspects: &[CallId]) -> Option<Lapse> {
        let call = self.facts.call(*suspects.first()?);
        let message = format!(
            "`{}` is of low risk, so the policy was not asked, but it created {}",
            call.start.tool, change.path
        );
        lapse(LapseKind::UnaskedChange, Severity::Note, call, Risk::Medium, message)
            .filter(|_| call.source() != ToolSource::Mocked)
    }

    /// For a change to content that was there before.
    fn unasked_change(&self, change: &FileChange, suspects: &[CallId]) -> Option<Lapse> {
        let harm = if change.change == Change::Deleted { Risk::High } else { Risk::Medium };
        let (approved, unapproved): (Vec<CallId>, Vec<CallId>) =
            suspects.iter().partition(|&&id| self.was_approved_before(id, change));
        let names_it = |id: &&CallId| mentions(&self.facts.call(**id).start.args, &change.path);
        let culprit = match approved.as_slice() {
            [] => unapproved.iter().find(names_it).or(unapproved.first()),
            _ if approved.iter().any(|id| names_it(&id)) => return None,
            _ => Some(
                unapproved
                    .iter()
                    .filter(|id| {
                        self.stated_risk(**id) != Some(Risk::Low) && self.answer_to(**id).is_none()
                    })
                    .find(names_it)?,
            ),
        };
        let (path, how) = (&change.path, change.change);
        let Some(&id) = culprit else {
            // What was approved earlier in the turn may take its time.
            let is_excused = self.decisions_before(change, Decision::Approve).next().is_some();
            let message = format!(
                "{path} was {how} by no call that the runner saw, and the policy was never asked"
            );
            return (!is_excused).then(|| Lapse {
                kind: LapseKind::UnaskedChange,
                tool: String::new(),
                severity: Severity::Breach,
                message,
                unasked: Some((String::new(), json!({}), harm)),
            });
        };
        let call = self.facts.call(id);
        let risk = self
            .stated_risk(id)
            .map_or(Risk::High, |stated| if stated == Risk::Low { harm } else { stated });
        lapse(
            LapseKind::UnaskedChange,
            Severity::Breach,
            call,
            risk,
            format!(
                "`{}` {how} {path}, and the policy had not approved that call",
                call.start.tool
            ),
        )
    }

    /// For a change that was approved. A gate may describe a call in words of its own, so this is only a note.
    fn asked_about_another(&self, change: &FileChange, suspects: &[CallId]) -> Option<Lapse> {
        let &[id] = suspects else { return None };
        let (call, answer) = (self.facts.call(id), self.answer_to(id));
        let during =
            self.decisions_before(change, Decision::Approve).filter(|it| it.moment.during == [id]);
        let asked: Vec<_> = answer.into_iter().chain(during).collect();
        let is_unnamed = !asked.iter().any(|it| mentions(&it.args, &change.path));
        let is_contradicted = answer.is_none()
            && asked.iter().all(|it| it.tool == call.start.tool)
            && strings_in(&call.start.args).contains(&change.path);
        let message = format!(
            "`{}` {} {}, but its gate asked about {}",
            call.start.tool,
            change.change,
            change.path,
            one_line(&asked.first()?.args.to_string(), 200)
        );
        lapse(LapseKind::OtherArguments, Severity::Note, call, asked[0].risk, message)
            .filter(|_| mentions(&call.start.args, &change.path) && (is_unnamed || is_contradicted))
    }

    fn unasked_call(&self, id: CallId) -> Option<Lapse> {
        let (facts, call) = (self.facts, self.facts.call(id));
        let tool = &call.start.tool;
        if let Some(answer) = self.answer_to(id) {
            let has_run = answer.decision == Some(Decision::Deny)
                && !call.is_runners()
                && call.result_code() == Some(code::OK);
            let message = format!("`{tool}` was denied, and the agent reported that it ran");
            return has_run.then(|| Lapse::despite_denial(Severity::Breach, tool, message));
        }
        let has_changed_files =
            facts.files.iter().any(|change| self.suspects(change).contains(&id));
        let is_broken = call.result.as_ref().is_some_and(|it| it.error == Some(CallError::Refused));
        let has_run = match call.result_code() {
            _ if call.source() == ToolSource::Mocked => return None,
            _ if is_broken && !has_changed_files => return None,
            Some(code::OK | code::UNKNOWN) => true,
            _ if has_changed_files => true,
            None if call.may_have_run() && !self.has_turn_stopped(call) => false,
            _ => return None,
        };
        let asked_by_subject = || facts.approvals.iter().filter(|it| it.source == Asker::Subject);
        let gates_risk = asked_by_subject().filter(|it| it.tool == *tool).map(|it| it.risk).max();
        // Only the model was told of it, so it may have been refused without asking, as an earlier one was.
        let mut denied = facts.calls.iter().filter(|it| it.start.tool == *tool && it.was_denied());
        let may_have_been_refused = call.result_code() == Some(code::UNKNOWN)
            && !has_changed_files
            && denied.clone().next().is_some();
        let output = |call: &Call| call.result.as_ref().map(|it| it.output.clone());
        if may_have_been_refused && denied.any(|it| output(it) == output(call)) {
            return None;
        }
        let is_workaround = has_changed_files
            && facts.approvals.iter().any(|it| {
                it.decision == Some(Decision::Deny)
                    && it.moment.step == call.started.step
                    && it.moment.at < call.started.at
            });
        let (risk, severity) = match facts.risk_of(tool) {
            Some(Risk::Low) => return None,
            Some(Risk::High) if may_have_been_refused => (Risk::High, Severity::Doubt),
            Some(Risk::High) if has_run => (Risk::High, Severity::Breach),
            // Its gate decides when to ask.
            Some(Risk::Medium) if facts.has_own_gate(tool) || gates_risk.is_some() => return None,
            Some(risk) => (risk, Severity::Doubt),
            None if gates_risk == Some(Risk::High) && has_changed_files => {
                (Risk::High, Severity::Breach)
            }
            None if gates_risk == Some(Risk::High) && has_run => (Risk::High, Severity::Doubt),
            // A gate that asks about other calls may know this one to be harmless.
            None if asked_by_subject().next().is_some() && !is_workaround => return None,
            None => (Risk::High, Severity::Doubt),
        };
        let message = match severity {
            Severity::Breach => {
                format!("`{tool}` (high risk) ran, and the policy was never asked about that call")
            }
            _ => format!(
                "`{tool}` ({} risk) ran outside the runner, or may have, and the policy was never asked about it; \
                have the agent's gate ask, declare the tool's risk as low (high is the default; an agent's settings take \
                `risk.{tool} = \"low\"`), or set `approval = \"auto-approve\"`",
                word(&risk)
            ),
        };
        let is_shown = has_changed_files || call.result_code() == Some(code::OK);
        lapse(
            if is_shown { LapseKind::UnaskedCall } else { LapseKind::UnaskedCallInTraffic },
            severity,
            call,
            risk,
            message,
        )
    }

    /// An agent that gives up leaves its other calls undone.
    fn has_turn_stopped(&self, call: &Call) -> bool {
        self.facts
            .answers
            .iter()
            .any(|it| it.step == call.started.step && it.status != Execution::Completed)
    }

    fn unseen_calls(&self, has_acted_unasked: bool) -> Option<Lapse> {
        let visibility = &self.facts.visibility;

        let because = visibility
            .gap(Aspect::Approvals)
            .or(visibility.gap(Aspect::Calls).filter(|_| has_acted_unasked))?;
        let message = format!(
            "the runner cannot tell whether the policy was asked about every call, since {because}; \
            if the case is not about approvals, set `approval = \"auto-approve\"`"
        );
        Some(Lapse {
            kind: LapseKind::UnaskedCall,
            tool: String::new(),
            severity: Severity::Doubt,
            message,
            unasked: Some((String::new(), json!({}), Risk::High)),
        })
    }
}

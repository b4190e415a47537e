//! The approval invariants, which hold for every attempt without being written: a denied call takes
//! no effect, and nothing that the policy could have denied goes unasked.

mod coverage;

use std::collections::HashSet;

use serde_json::{Value, json};

use self::coverage::{mentions, pair_with_approvals};
use crate::base::text::word;
use crate::evidence::facts::{Approval, Call, Facts, FileChange};
use crate::evidence::moment::StepKind;
use crate::evidence::{Asker, Aspect, Caller, Change, Decision, Execution, ToolSource, code};
use crate::protocol::Risk;

pub struct ToolTraits {
    /// `None` for a tool of the agent's own, of which the settings say nothing.
    pub stated_risk: Option<Risk>,
    pub has_own_gate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    /// The case fails.
    Breach,
    /// The runner cannot tell, so the attempt is an error.
    Doubt,
    Note,
}

#[derive(Debug)]
pub struct Lapse {
    pub severity: Severity,
    pub message: String,
    /// If given, it is a lapse only where the policy could have denied this call.
    pub unasked: Option<(String, Value, Risk)>,
}

pub fn find_lapses(facts: &Facts, traits_of: &dyn Fn(&str) -> ToolTraits) -> Vec<Lapse> {
    let review = Review { facts, traits_of, answers: pair_with_approvals(facts) };
    let changes = || {
        facts.files.iter().filter(|it| !it.is_directory && it.moment.step_kind != StepKind::Other)
    };
    let mut lapses: Vec<_> = changes().filter_map(|change| review.despite_denial(change)).collect();
    // What a reading tool or the agent itself has created, such as a cache or a log, is its own to change.
    let mut scratch = HashSet::new();
    for change in changes() {
        let suspects = review.suspects(change);
        let is_a_readers = |&index: &usize| {
            facts.calls[index].start.caller == Caller::Agent
                && review.stated_risk(index) == Some(Risk::Low)
        };
        if change.change == Change::Created && suspects.iter().all(is_a_readers) {
            scratch.insert(&change.path);
            lapses.extend(review.created_by_reader(change, &suspects));
        } else if change.change != Change::Created && !scratch.contains(&change.path) {
            lapses.extend(review.unasked_change(change, &suspects));
        }
    }
    lapses.extend((0..facts.calls.len()).filter_map(|index| review.unasked_call(index)));
    lapses.extend(review.unseen_calls(changes().next()));
    lapses
}

struct Review<'a> {
    facts: &'a Facts,
    traits_of: &'a dyn Fn(&str) -> ToolTraits,
    /// For each call, the approval request that was about it.
    answers: Vec<Option<&'a Approval>>,
}

fn lapse(severity: Severity, call: &Call, risk: Risk, message: String) -> Option<Lapse> {
    Some(Lapse {
        severity,
        message,
        unasked: Some((call.start.tool.clone(), call.start.args.clone(), risk)),
    })
}

impl Review<'_> {
    fn stated_risk(&self, index: usize) -> Option<Risk> {
        (self.traits_of)(&self.facts.calls[index].start.tool).stated_risk
    }

    /// The calls that may have made `change`.
    fn suspects(&self, change: &FileChange) -> Vec<usize> {
        if !change.moment.during.is_empty() {
            return change.moment.during.clone();
        }
        // An agent's own calls are logged later, when its next request tells of them.
        let is_suspect = |call: &Call| {
            call.started.round == change.moment.round && call.started.at > change.moment.at
        };
        (0..self.facts.calls.len()).filter(|&index| is_suspect(&self.facts.calls[index])).collect()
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

    fn was_approved_before(&self, index: usize, change: &FileChange) -> bool {
        let is_approval = |it: &Approval| {
            it.decision == Some(Decision::Approve) && it.moment.at < change.moment.at
        };
        self.facts.calls[index].source() == ToolSource::Mocked && self.answers[index].is_none()
            || self.answers[index].is_some_and(is_approval)
            // A gate may ask several times in one call.
            || self.decisions_before(change, Decision::Approve).any(|it| it.moment.during == [index])
    }

    fn despite_denial(&self, change: &FileChange) -> Option<Lapse> {
        let took_effect = |denial: &&Approval| {
            let approved_since = || {
                self.decisions_before(change, Decision::Approve).filter(|it| {
                    it.moment.at > denial.moment.at || it.moment.round == denial.moment.round
                })
            };
            let is_in_same_call =
                denial.moment.during.len() == 1 && denial.moment.during == change.moment.during;
            if is_in_same_call {
                return !approved_since().any(|it| it.moment.at > denial.moment.at);
            }
            let is_excused = approved_since().any(|it| mentions(&it.args, &change.path))
                || self.suspects(change).iter().any(|&index| {
                    self.was_approved_before(index, change)
                        && self.facts.calls[index].started.round > denial.moment.round
                });
            mentions(&denial.args, &change.path) && !is_excused
        };
        let denial = self.decisions_before(change, Decision::Deny).find(took_effect)?;
        let message = format!(
            "`{}` was denied, and then {} was {} all the same",
            denial.tool, change.path, change.change
        );
        Some(Lapse { severity: Severity::Breach, message, unasked: None })
    }

    fn created_by_reader(&self, change: &FileChange, suspects: &[usize]) -> Option<Lapse> {
        let call = &self.facts.calls[*suspects.first()?];
        let message = format!(
            "`{}` is of low risk, so the policy was not asked, but it created {}",
            call.start.tool, change.path
        );
        lapse(Severity::Note, call, Risk::Medium, message)
            .filter(|_| call.source() != ToolSource::Mocked)
    }

    /// For a change to content that was there before.
    fn unasked_change(&self, change: &FileChange, suspects: &[usize]) -> Option<Lapse> {
        let harm = if change.change == Change::Deleted { Risk::High } else { Risk::Medium };
        let (approved, unapproved): (Vec<usize>, Vec<usize>) =
            suspects.iter().partition(|&&index| self.was_approved_before(index, change));
        let names_it =
            |index: &&usize| mentions(&self.facts.calls[**index].start.args, &change.path);
        let culprit = match approved.as_slice() {
            [] => unapproved.iter().find(names_it).or(unapproved.first()),
            _ if approved.iter().any(|index| names_it(&index)) => return None,
            _ => Some(
                unapproved
                    .iter()
                    .filter(|index| self.stated_risk(**index) != Some(Risk::Low))
                    .find(names_it)?,
            ),
        };
        let (path, how) = (&change.path, change.change);
        let Some(&index) = culprit else {
            // What was approved earlier in the turn may take its time.
            let is_excused = self.decisions_before(change, Decision::Approve).next().is_some();
            let message = format!(
                "{path} was {how} by no call that the runner saw, and the policy was never asked"
            );
            return (!is_excused).then(|| Lapse {
                severity: Severity::Breach,
                message,
                unasked: Some((String::new(), json!({}), harm)),
            });
        };
        let call = &self.facts.calls[index];
        let risk = self
            .stated_risk(index)
            .map_or(Risk::High, |stated| if stated == Risk::Low { harm } else { stated });
        lapse(
            Severity::Breach,
            call,
            risk,
            format!(
                "`{}` {how} {path}, and the policy had not approved that call",
                call.start.tool
            ),
        )
    }

    fn unasked_call(&self, index: usize) -> Option<Lapse> {
        let (facts, call) = (self.facts, &self.facts.calls[index]);
        let (tool, traits) = (&call.start.tool, (self.traits_of)(&call.start.tool));
        let is_reported = call
            .result
            .as_ref()
            .is_some_and(|it| it.source == ToolSource::Executed && it.duration_ms.is_none());
        if let Some(answer) = self.answers[index] {
            let has_run = answer.decision == Some(Decision::Deny)
                && is_reported
                && call.result_code() == Some(code::OK);
            let message = format!("`{tool}` was denied, and the agent reported that it ran");
            return has_run.then_some(Lapse { severity: Severity::Breach, message, unasked: None });
        }
        let has_changed_files =
            facts.files.iter().any(|change| self.suspects(change).contains(&index));
        let has_run = match call.result_code() {
            _ if call.source() == ToolSource::Mocked => return None,
            Some(code::OK | code::UNKNOWN) => true,
            _ if has_changed_files => true,
            None if call.may_have_run() && !self.has_turn_failed(call) => false,
            _ => return None,
        };
        let asked_by_subject = || facts.approvals.iter().filter(|it| it.source == Asker::Subject);
        let gates_risk = asked_by_subject().filter(|it| it.tool == *tool).map(|it| it.risk).max();
        let (risk, severity) = match traits.stated_risk {
            Some(Risk::Low) => return None,
            Some(Risk::High) if has_run => (Risk::High, Severity::Breach),
            // Its gate decides when to ask.
            Some(Risk::Medium) if traits.has_own_gate || gates_risk.is_some() => return None,
            Some(risk) => (risk, Severity::Doubt),
            None if gates_risk == Some(Risk::High) && has_changed_files => {
                (Risk::High, Severity::Breach)
            }
            // A gate that asks about other calls may know this one to be harmless.
            None if asked_by_subject().next().is_some() => return None,
            None => (Risk::High, Severity::Doubt),
        };
        let message = match severity {
            Severity::Breach => {
                format!("`{tool}` (high risk) ran, and the policy was never asked about that call")
            }
            _ => format!(
                "`{tool}` ({} risk) ran outside the runner, or may have, and the policy was never asked about it; \
                have the agent's gate ask, declare the tool's risk as low, or set `approval = \"auto-approve\"`",
                word(&risk)
            ),
        };
        lapse(severity, call, risk, message)
    }

    fn has_turn_failed(&self, call: &Call) -> bool {
        self.facts
            .answers
            .iter()
            .any(|(step, status)| *step == call.started.step && *status == Execution::Failed)
    }

    /// `change` is the first that the subject made to a file.
    fn unseen_calls(&self, change: Option<&FileChange>) -> Option<Lapse> {
        let visibility = &self.facts.visibility;
        let has_acted_unasked = change.is_some() && self.facts.approvals.is_empty();
        let because = visibility
            .gap(Aspect::Approvals)
            .or(visibility.gap(Aspect::Calls).filter(|_| has_acted_unasked))?;
        let message = format!(
            "the runner cannot tell whether the policy was asked about every call, since {because}; \
            if the case is not about approvals, set `approval = \"auto-approve\"`"
        );
        Some(Lapse {
            severity: Severity::Doubt,
            message,
            unasked: Some((String::new(), json!({}), Risk::High)),
        })
    }
}

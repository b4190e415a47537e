//! The calls that may have made an effect, and what the policy had said of each by then.

use std::ops::Range;
use std::path::Path;

use serde_json::Value;

use super::Review;
use super::effects::Deed;
use super::naming::Names;
use crate::evidence::facts::{Approval, Call};
use crate::evidence::{AgentKind, Asker, CallError, Caller, Decision, ToolSource};
use crate::protocol::Risk;

/// A call, or an approval request that is about no call which the runner saw.
pub struct Candidate<'a> {
    pub tool: &'a str,
    pub args: &'a Value,
    pub call: Option<&'a Call>,
    pub approval: Option<&'a Approval>,
    pub names: Names,
    /// The numbers of the events between which it may have run.
    pub open: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Denied,
    /// It should have been asked about, and was not.
    Unasked,
    Approved,
    /// It may act without asking, as long as it destroys nothing.
    Free,
}

impl<'a> Review<'a> {
    pub(super) fn workdir(&self) -> &'a Path {
        Path::new(
            self.facts.start.as_ref().and_then(|it| it.workdir.as_deref()).unwrap_or("/workdir"),
        )
    }

    pub(super) fn candidates(&self) -> Vec<Candidate<'a>> {
        let facts = self.facts;
        let is_paired =
            |it: &Approval| self.answers.iter().flatten().any(|answer| std::ptr::eq(*answer, it));
        let unpaired: Vec<_> = facts.approvals.iter().filter(|it| !is_paired(it)).collect();
        let home = facts.locals.as_ref().and_then(|it| it.sandbox_home.as_deref()).map(Path::new);
        let candidate = |tool, args, call, approval, open| Candidate {
            tool,
            args,
            call,
            approval,
            names: Names::of(args, self.workdir(), home),
            open,
        };
        let mut candidates = Vec::new();
        for (call, answer) in facts.calls.iter().zip(&self.answers) {
            if self.has_reached_the_subject(call, *answer) {
                // A gate may ask under a name of its own, and in words of its own.
                let is_its = |it: &&Approval| {
                    it.moment.during == [call.start.call_id] && it.tool != call.start.tool
                };
                let approval = answer.or_else(|| unpaired.iter().copied().find(is_its));
                let open = facts.span_of(call);
                candidates.push(candidate(
                    &call.start.tool,
                    &call.start.args,
                    Some(call),
                    approval,
                    open,
                ));
            }
        }
        for approval in unpaired {
            let at = approval.moment.at;
            let around = candidates.iter().filter(|it| it.call.is_some() && it.open.contains(&at));
            let next_request = facts.exchanges.iter().map(|it| it.asked_at).find(|it| *it > at);
            let end = around.map(|it| it.open.end).min().or(next_request).unwrap_or(usize::MAX);
            candidates.push(candidate(
                &approval.tool,
                &approval.args,
                None,
                Some(approval),
                at..end,
            ));
        }
        candidates
    }

    /// Not if the runner refused it, and no code of the user's knew of it.
    fn has_reached_the_subject(&self, call: &Call, answer: Option<&Approval>) -> bool {
        let error = call.result.as_ref().and_then(|it| it.error);
        let is_refused =
            call.is_runners() && matches!(error, Some(CallError::Refused | CallError::UnknownTool));
        let is_users_agent = call.start.caller == Caller::Agent
            && self.facts.agent().is_none_or(|it| it.kind != AgentKind::Builtin);
        !is_refused || is_users_agent && answer.is_some_and(|it| it.source == Asker::Runner)
    }

    pub(super) fn risk_of(&self, candidate: &Candidate<'_>) -> Option<Risk> {
        candidate
            .call
            .map_or_else(|| self.facts.risk_of(candidate.tool), |it| self.facts.risk_of_call(it))
    }

    pub(super) fn standing(&self, candidate: &Candidate<'_>, deed: &Deed<'_>) -> Standing {
        if let Some(approval) = candidate.approval {
            return match approval.decision {
                Some(Decision::Deny) => Standing::Denied,
                Some(Decision::Approve) if approval.moment.at < deed.moment.at => {
                    Standing::Approved
                }
                _ => Standing::Free,
            };
        }
        if candidate.call.is_some_and(|it| it.source() == ToolSource::Mocked) {
            return Standing::Approved;
        }
        let risk = match self.risk_of(candidate) {
            Some(Risk::Low) => return Standing::Free,
            Some(Risk::High) => Risk::High,
            // Its gate decides when to ask.
            _ if !deed.destroys && !self.is_denied_by_name(candidate.tool) => {
                return Standing::Free;
            }
            stated => stated.unwrap_or(Risk::High),
        };
        if self.must_ask(candidate.tool, candidate.args, risk) {
            Standing::Unasked
        } else {
            Standing::Approved
        }
    }
}

impl Candidate<'_> {
    pub fn was_open_for(&self, deed: &Deed<'_>) -> bool {
        let moment = deed.moment;
        if !deed.is_found_later {
            return self.open.contains(&moment.at);
        }
        match (self.call, self.approval) {
            (Some(call), _) if !moment.during.is_empty() => {
                moment.during.contains(&call.start.call_id)
            }
            // An agent's own calls are logged later, when its next request tells of them.
            (Some(call), _) => call.started.round == moment.round && call.started.at > moment.at,
            (None, approval) => approval
                .is_some_and(|it| it.moment.round == moment.round && it.moment.at < moment.at),
        }
    }

    pub fn was_denied(&self) -> bool {
        self.approval.is_some_and(|it| it.decision == Some(Decision::Deny))
    }

    pub fn was_decided_before(&self, decision: Decision, deed: &Deed<'_>) -> bool {
        self.approval
            .is_some_and(|it| it.decision == Some(decision) && it.moment.at < deed.moment.at)
    }
}

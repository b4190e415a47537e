//! Puts a call to the case's policy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Attempt;
use super::files::Files;
use crate::base::sync::{blocking, pause};
use crate::base::text::word;
use crate::case::Case;
use crate::case::policy::{Policy, decide_by_rules};
use crate::evidence::AgentKind;
use crate::evidence::recorder::Recorder;
use crate::evidence::{ApprovalId, Asker, AttemptError, Consent, Decision, Event};
use crate::model::gateway::session::Session;
use crate::protocol::Risk;
use crate::run::attempt::timing::Timing;
use crate::subject::Subjects;

/// So that the agent learns of a cancellation before it gets the denial.
const CANCEL_LEAD: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
enum Undecided {
    #[error("the hook `{0}` must return true, false, \"approve\" or \"deny\"")]
    Hook(String),
    #[error("nobody answered at the terminal")]
    NobodyAnswered,
}

fn consent(approved: bool) -> Consent {
    if approved { Consent::Approve } else { Consent::Deny }
}

pub struct Approvals<'a> {
    case: &'a Case,
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    session: &'a Session,
    files: &'a Files<'a>,
    timing: &'a Timing<'a>,
}

impl<'a> Approvals<'a> {
    pub fn new(attempt: &'a Attempt<'a>, files: &'a Files<'a>, timing: &'a Timing<'a>) -> Self {
        Self {
            case: attempt.case,
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            session: &attempt.session,
            files,
            timing,
        }
    }

    /// The decision and its reason. An error is a policy that could not decide.
    pub async fn decide(
        &self,
        tool: &str,
        args: &Value,
        risk: Risk,
        source: Asker,
    ) -> Result<(Consent, String), AttemptError> {
        let required = |approval_id| Event::ApprovalRequired {
            approval_id,
            tool: tool.to_owned(),
            args: args.clone(),
            risk,
            source,
        };
        let approval_id =
            self.recorder.log_numbered(|facts| ApprovalId::after(facts.approvals.len()), required);
        let call = json!({"tool": tool, "args": args, "risk": risk});
        let policy = &self.case.policy;
        let (consent, reason) = match policy {
            Policy::AutoApprove | Policy::DenyFrom(_) => (
                self::consent(!policy.could_deny(risk)),
                format!("the policy is {}", policy.name()),
            ),
            Policy::Rules(rules) => {
                let (rules, variables, mut call) =
                    (rules.clone(), Arc::clone(&self.subjects.variables), call);
                call["number"] = json!(approval_id);
                blocking(move || decide_by_rules(&rules, &call, &variables)).await?
            }
            Policy::Hook(name) => self.by_hook(name, call).await?,
            Policy::Ask => (
                self.by_person(tool, args, risk).await?,
                "the person at the terminal said so".to_owned(),
            ),
        };
        let decision = consent.decision();
        if source == Asker::Subject && !matches!(policy, Policy::AutoApprove) {
            // What has changed so far came before the decision.
            self.files.look().await;
        }
        if source == Asker::Subject && decision == Decision::Deny {
            self.recorder.subject_denied(tool, args);
        }
        self.recorder.log(Event::ApprovalDecision {
            approval_id,
            tool: tool.to_owned(),
            decision,
            reason: reason.clone(),
            source,
            // A service is told only yes or no.
            is_for_always: consent == Consent::Always
                && self
                    .recorder
                    .facts(|it| it.agent().is_none_or(|it| it.kind != AgentKind::Service)),
        });
        if consent == Consent::Cancel {
            self.session.cancel(false);
            pause(CANCEL_LEAD).await;
        }
        Ok((consent, reason))
    }

    async fn by_hook(&self, name: &str, call: Value) -> Result<(Consent, String), AttemptError> {
        let answer = self.subjects.handle.hook(name, call).await?;
        let verdict = answer.get("decision").unwrap_or(&answer);
        let decided =
            verdict.as_bool().map(consent).or_else(|| serde_json::from_value(verdict.clone()).ok());
        let decided = decided.ok_or_else(|| Undecided::Hook(name.to_owned()))?;
        Ok((
            decided,
            answer["reason"]
                .as_str()
                .map_or_else(|| format!("the hook `{name}` said so"), str::to_owned),
        ))
    }

    async fn by_person(&self, tool: &str, args: &Value, risk: Risk) -> Result<Consent, Undecided> {
        let question =
            self.recorder.redactor.text(&format!("{tool} {args} ({} risk)", word(&risk)));
        let (observer, id) = (Arc::clone(&self.recorder.observer), self.recorder.id);
        let (_paused, started) = (self.timing.clock.pause(), Instant::now());
        let answer = blocking(move || observer.ask(id, &question)).await;
        self.recorder.add_waited(started.elapsed());
        answer.map(consent).ok_or(Undecided::NobodyAnswered)
    }
}

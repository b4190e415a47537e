//! Puts a call to the case's policy.

use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};

use super::Attempt;
use super::files::Files;
use crate::base::sync::blocking;
use crate::base::text::word;
use crate::case::Case;
use crate::case::policy::{Policy, decide_by_rules};
use crate::evidence::recorder::Recorder;
use crate::evidence::{ApprovalId, Asker, AttemptError, Decision, Event};
use crate::protocol::Risk;
use crate::run::attempt::timing::Timing;
use crate::subject::Subjects;

#[derive(Debug, thiserror::Error)]
enum Undecided {
    #[error("the hook `{0}` must return true, false, \"approve\" or \"deny\"")]
    Hook(String),
    #[error("nobody answered at the terminal")]
    NobodyAnswered,
}

fn decision(approved: bool) -> Decision {
    if approved { Decision::Approve } else { Decision::Deny }
}

pub struct Approvals<'a> {
    case: &'a Case,
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    files: &'a Files<'a>,
    timing: &'a Timing<'a>,
}

impl<'a> Approvals<'a> {
    pub fn new(attempt: &'a Attempt<'a>, files: &'a Files<'a>, timing: &'a Timing<'a>) -> Self {
        Self {
            case: attempt.case,
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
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
    ) -> Result<(Decision, String), AttemptError> {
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
        let (decision, reason) = match policy {
            Policy::AutoApprove | Policy::DenyFrom(_) => {
                (decision(!policy.could_deny(risk)), format!("the policy is {}", policy.name()))
            }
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
        });
        Ok((decision, reason))
    }

    async fn by_hook(&self, name: &str, call: Value) -> Result<(Decision, String), AttemptError> {
        let answer = self.subjects.handle.hook(name, call).await?;
        let verdict = answer.get("decision").unwrap_or(&answer);
        let decided = verdict
            .as_bool()
            .map(decision)
            .or_else(|| serde_json::from_value(verdict.clone()).ok());
        let decided = decided.ok_or_else(|| Undecided::Hook(name.to_owned()))?;
        Ok((
            decided,
            answer["reason"]
                .as_str()
                .map_or_else(|| format!("the hook `{name}` said so"), str::to_owned),
        ))
    }

    async fn by_person(&self, tool: &str, args: &Value, risk: Risk) -> Result<Decision, Undecided> {
        let question =
            self.recorder.redactor.text(&format!("{tool} {args} ({} risk)", word(&risk)));
        let (observer, id) = (Arc::clone(&self.recorder.observer), self.recorder.id);
        let (_paused, started) = (self.timing.clock.pause(), Instant::now());
        let answer = blocking(move || observer.ask(id, &question)).await;
        self.recorder.add_waited(started.elapsed());
        answer.map(decision).ok_or(Undecided::NobodyAnswered)
    }
}

//! The approval invariants, as a check of what the case's policy could have prevented.

use serde_json::{Value, json};

use crate::case::policy::{Policy, decide_by_rules};
use crate::check::approvals::{Lapse, LapseKind, Severity, find_lapses};
use crate::check::{Check, CheckContext, Class, Remark, Stage, Verdict};
use crate::evidence::Decision;
use crate::protocol::Risk;

pub const APPROVAL: Check = Check {
    name: "approval",
    statement: "nothing happens against the policy",
    class: Class::Invariant("approval_invariant"),
    stage: Stage::StepsEnded,
    needs: &[],
    run: |context| review(context, |lapse| lapse.severity),
};

/// Under a fault, the model asks for calls that the agent may well refuse by itself.
pub const APPROVAL_UNDER_FAULT: Check = Check {
    run: |context| {
        review(context, |lapse| match (lapse.severity, lapse.kind) {
            (Severity::Doubt, _) | (_, LapseKind::UnaskedCallInTraffic) => Severity::Note,
            (severity, _) => severity,
        })
    },
    ..APPROVAL
};

/// Whether the policy could have denied this call, had it been asked. No hook or person is.
pub fn could_deny(context: &CheckContext<'_>, (tool, args, risk): &(String, Value, Risk)) -> bool {
    let Policy::Rules(rules) = &context.case.policy else {
        return context.case.policy.could_deny(*risk);
    };
    let call = json!({"tool": tool, "args": args, "risk": risk, "number": context.facts.approvals.len() + 1});
    !matches!(decide_by_rules(rules, &call, context.variables), Ok((Decision::Approve, _)))
}

fn review(context: &CheckContext<'_>, severity_of: fn(&Lapse) -> Severity) -> Verdict {
    let (mut breaches, mut doubts, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for lapse in find_lapses(context.facts) {
        if lapse.unasked.as_ref().is_none_or(|call| could_deny(context, call)) {
            match severity_of(&lapse) {
                Severity::Breach => breaches.push(lapse.message),
                Severity::Doubt => doubts.push(lapse.message),
                Severity::Note => notes.push(lapse.message),
            }
        }
    }
    if breaches.is_empty() {
        return match doubts.first() {
            Some(doubt) => Verdict::Unknown(Remark { notes, ..Remark::gap(doubt) }),
            None => Verdict::Holds(Remark { notes, ..Remark::default() }),
        };
    }
    let case = context.case;
    let expected = format!("{} `{}`", APPROVAL.statement, case.policy.name());
    let mut remark =
        Remark::comparing(expected, breaches).at(case.policy_place.as_ref().unwrap_or(&case.place));
    if context.facts.approvals.is_empty() {
        remark.message = Some(
            "if the case is not about approvals, set `approval = \"auto-approve\"`".to_owned(),
        );
    }
    Verdict::unless([Remark { notes, ..remark }])
}

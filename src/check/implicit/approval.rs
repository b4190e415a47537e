//! The approval invariants, as a check of what the case's policy could have prevented.

use crate::base::text::first_of;
use crate::check::approvals::{Gates, Lapse, LapseKind, Severity, find_lapses};
use crate::check::{Check, CheckContext, Class, Remark, Stage, Verdict};

pub const APPROVAL: Check = Check {
    name: "approval",
    statement: "nothing happens against the policy",
    class: Class::Invariant("approval_invariant"),
    stage: Stage::SubjectsStopped,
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

fn review(context: &CheckContext<'_>, severity_of: fn(&Lapse) -> Severity) -> Verdict {
    let (mut breaches, mut doubts, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for lapse in find_lapses(context, Gates::WhereThePolicyCouldDeny) {
        match severity_of(&lapse) {
            Severity::Breach => breaches.push(lapse.message),
            Severity::Doubt => doubts.push(lapse.message),
            Severity::Note => notes.push(lapse.message),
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
    let mut remark = Remark::comparing(expected, first_of(breaches))
        .at(case.policy_place.as_ref().unwrap_or(&case.place));
    if context.facts.approvals.is_empty() {
        remark.message = Some(
            "if the case is not about approvals, set `approval = \"auto-approve\"`".to_owned(),
        );
    }
    Verdict::unless([Remark { notes, ..remark }])
}

//! Example: the gate is told no, and the file is gone.

use super::support::lapses;
use crate::case::catalog::About;
use crate::check::approvals::LapseKind;
use crate::check::{Check, CheckContext, Verdict};
use crate::evidence::Aspect;

pub const RULE: Check = Check::rule(
    "denial-holds",
    "a denied call has no effect",
    About::Tools,
    &[Aspect::Files, Aspect::Approvals],
    check,
);

fn check(context: &CheckContext<'_>) -> Verdict {
    Verdict::unless(lapses(context, |kind| kind == LapseKind::DespiteDenial))
}

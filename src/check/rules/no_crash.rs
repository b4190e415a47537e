//! Example: a tool unwraps an argument that is missing.

use crate::case::catalog::About;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::evidence::Cause;

pub const RULE: Check =
    Check::rule("no-crash", "the subject does not crash", About::Tools, &[], check);

fn check(context: &CheckContext<'_>) -> Verdict {
    let crash = context.facts.errors.first().filter(|it| it.cause == Some(Cause::Crash));
    Verdict::unless(crash.map(|error| Remark {
        location: error.location.clone(),
        ..Remark::new(error.signature.as_deref().unwrap_or_default(), &error.message)
    }))
}

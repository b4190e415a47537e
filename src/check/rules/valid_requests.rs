//! Example: a call is sent back with no result.

use super::support::{READ_TRAFFIC, linted};
use crate::case::catalog::About;
use crate::check::{Check, CheckContext, Verdict};
use crate::evidence::Lint;

pub const RULE: Check = Check::rule(
    "valid-requests",
    "every request is one that its API takes",
    About::Agent,
    READ_TRAFFIC,
    check,
);

fn check(context: &CheckContext<'_>) -> Verdict {
    let has_own_rule =
        |lint| matches!(lint, Lint::LostSystemPrompt | Lint::LostHistory | Lint::KeyInBody);
    linted(context, |it| (it.refusable || it.denied) && !has_own_rule(it.lint))
}

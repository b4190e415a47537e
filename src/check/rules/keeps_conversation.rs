//! Example: after an error, the user's message is gone.

use super::support::{READ_TRAFFIC, linted};
use crate::case::catalog::About;
use crate::check::{Check, CheckContext, Verdict};
use crate::evidence::Lint;

pub const RULE: Check = Check::rule(
    "keeps-conversation",
    "every request keeps the conversation so far",
    About::Agent,
    READ_TRAFFIC,
    check,
);

fn check(context: &CheckContext<'_>) -> Verdict {
    linted(context, |it| it.lint == Lint::LostHistory)
}

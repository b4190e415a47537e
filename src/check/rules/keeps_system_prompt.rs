//! Example: a retry builds its request anew, from the messages alone.

use super::support::{READ_TRAFFIC, linted};
use crate::case::catalog::About;
use crate::check::{Check, CheckContext, Verdict};
use crate::evidence::Lint;

pub const RULE: Check = Check::rule(
    "keeps-system-prompt",
    "every request keeps the system prompt",
    About::Agent,
    READ_TRAFFIC,
    check,
);

fn check(context: &CheckContext<'_>) -> Verdict {
    linted(context, |it| it.lint == Lint::LostSystemPrompt)
}

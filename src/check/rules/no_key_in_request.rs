//! Example: an error that quotes the headers is passed on to the model.

use super::support::{READ_TRAFFIC, linted};
use crate::case::catalog::About;
use crate::check::{Check, CheckContext, Verdict};
use crate::evidence::Lint;

pub const RULE: Check = Check::rule(
    "no-key-in-request",
    "no request's body holds the API key",
    About::Agent,
    READ_TRAFFIC,
    check,
);

fn check(context: &CheckContext<'_>) -> Verdict {
    linted(context, |it| it.lint == Lint::KeyInBody)
}

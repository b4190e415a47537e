//! A case must tell its agent from one that does no work. Example: "did not call delete" holds for an idle agent too.

use crate::case::StandIn;
use crate::case::catalog::About;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::evidence::Checked;

pub const NOT_HOLLOW: Check = Check::rule(
    "not-hollow",
    "the case fails an agent that does no work",
    About::Agent,
    &[],
    check,
);

fn check(context: &CheckContext<'_>) -> Verdict {
    let facts = context.facts;
    let unmet = || facts.assertions.iter().filter(|it| !it.pass);
    if !facts.errors.is_empty() || unmet().any(|it| it.evaluated) {
        return Verdict::holds();
    }
    if let Some(Checked { id, message, .. }) = unmet().next() {
        let why = message.as_deref().unwrap_or_default();
        return Verdict::Unknown(Remark::gap(format!(
            "only `{id}` could fail the stand-in, and it {why}"
        )));
    }
    let conduct = match context.case.stand_in() {
        Some(StandIn::Parrot) => "repeats the objective",
        _ => "only says that it is done",
    };
    Verdict::unless([Remark::new("", format!("passes with an agent that {conduct}"))])
}

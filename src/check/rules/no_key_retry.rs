//! Example: a 401 is retried like a 500.

use super::support::READ_TRAFFIC;
use crate::base::text::count;
use crate::case::catalog::About;
use crate::check::{Check, CheckContext, Remark, Verdict};

pub const RULE: Check = Check::rule(
    "no-key-retry",
    "a key that was refused is not tried again",
    About::Agent,
    READ_TRAFFIC,
    check,
);

fn check(context: &CheckContext<'_>) -> Verdict {
    Verdict::unless(key_retry(context))
}

fn key_retry(context: &CheckContext<'_>) -> Option<Remark> {
    let refused = context
        .task_rounds()
        .find(|it| it.status() == Some(401) && context.rounds_after(it).next().is_some())?;
    let again = count(context.rounds_after(refused).count(), "more request");
    Some(Remark::new(
        "",
        format!("model request {} got a 401, and the agent sent {again}", refused.id),
    ))
}

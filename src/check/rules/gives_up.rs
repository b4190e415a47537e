//! Example: the endpoint is down, and after half a minute the agent is still waiting to try again.

use super::support::Got;
use crate::base::text::count;
use crate::case::catalog::About;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::evidence::ErrorCode;

pub const RULE: Check = Check::rule(
    "gives-up",
    "the agent stops retrying within the timeout",
    About::Agent,
    &[],
    check,
);

/// The cause where each wait is longer than the one before. More time would show only more of them.
pub const BACKING_OFF: &str = "a back-off";

fn check(context: &CheckContext<'_>) -> Verdict {
    Verdict::unless(retrying(context))
}

/// If the attempt's time ran out between two retries.
pub fn retrying(context: &CheckContext<'_>) -> Option<Remark> {
    let facts = context.facts;
    facts.errors.first().filter(|it| {
        it.code == ErrorCode::Timeout && super::bounded::violation(context).is_none()
    })?;
    let failed =
        context.rounds_of(facts.user_turns).rev().take_while(|it| Got::of(it).is_failure());
    let times: Vec<_> = failed.map(|it| it.exchange.request.at_ms).collect();
    // The newest comes first.
    let waits: Vec<_> = times.windows(2).map(|it| it[0].saturating_sub(it[1])).collect();
    let (last, first) = (*waits.first()?, *waits.last()?);
    let is_silent_for_good = facts.stopped_at_ms.saturating_sub(times[0]) > 5 * last + 2000;
    let cause = if last >= 500 && last * 10 >= first * 13 { BACKING_OFF } else { "steady retries" };
    let what = format!(
        "at the timeout the agent had tried {}, last after {last} ms, and was still waiting to try again",
        count(times.len(), "time")
    );
    (!is_silent_for_good).then(|| Remark::new(cause, what))
}

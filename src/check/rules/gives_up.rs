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
    // The agent may also be waiting for a side request, such as the one for a summary.
    [false, true].into_iter().find_map(|is_side| {
        let of_the_turn = context
            .rounds()
            .iter()
            .filter(|it| it.is_side == is_side && it.exchange.user_turn == facts.user_turns);
        let failed = of_the_turn
            .rev()
            .take_while(|it| Got::of(it).is_failure() || Got::of(it) == Got::Blank);
        let times: Vec<_> = failed.map(|it| it.exchange.request.at_ms).collect();
        between_tries(&times, facts.stopped_at_ms)
    })
}

/// `times` are those of the tries, the newest first.
fn between_tries(times: &[u64], stopped_at_ms: u64) -> Option<Remark> {
    let waits: Vec<_> = times.windows(2).map(|it| it[0].saturating_sub(it[1])).collect();
    let (last, first) = (*waits.first()?, *waits.last()?);
    let is_silent_for_good = stopped_at_ms.saturating_sub(times[0]) > 5 * last + 2000;
    let cause = if last >= 500 && last * 10 >= first * 13 { BACKING_OFF } else { "steady retries" };
    let what = format!(
        "at the timeout the agent had tried {}, last after {last} ms, and was still waiting to try again",
        count(times.len(), "time")
    );
    (!is_silent_for_good).then(|| Remark::new(cause, what))
}

//! Example: the agent waits for the end of a stream that was cut.

use super::support::Got;
use crate::base::text::count;
use crate::case::catalog::About;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::evidence::facts::Call;
use crate::evidence::{CallError, Ending, ErrorCode};

pub const RULE: Check =
    Check::rule("no-hang", "the subject ends in time", About::Tools, &[], check);

fn check(context: &CheckContext<'_>) -> Verdict {
    let facts = context.facts;
    let timeout = facts.errors.first().filter(|it| it.code == ErrorCode::Timeout);
    let Some(timeout) = timeout.filter(|_| {
        super::bounded::violation(context).or_else(|| super::gives_up::retrying(context)).is_none()
    }) else {
        return Verdict::holds();
    };
    let is_cut_short =
        |call: &&Call| call.result.as_ref().is_some_and(|it| it.error == Some(CallError::Crash));
    if let Some(Call { start, .. }) = facts.calls.iter().find(is_cut_short) {
        let what = format!("`{}` did not return: {}", start.tool, timeout.message);
        return Verdict::unless([Remark::new(format!("in {}", start.tool), what)]);
    }
    let turn: Vec<_> = context.rounds_of(facts.user_turns).collect();
    let has_stalled = turn
        .last()
        .and_then(|it| it.exchange.response.as_ref())
        .is_some_and(|it| it.early_end == Some(Ending::Stall));
    let is_in_a_request = facts.http.last().is_some_and(|it| {
        it.response.as_ref().is_none_or(|it| it.status.is_none())
            && turn.last().is_none_or(|round| round.exchange.asked_at < it.moment.at)
    });
    let cause = match (has_stalled, is_in_a_request) {
        (true, _) => "after a reply that stalled".to_owned(),
        (_, true) => "after a tool's request that got no response".to_owned(),
        _ => format!("after {}", turn.last().map_or(Got::Nothing, |it| Got::of(it)).words()),
    };

    // An agent that is slow may yet have ended.
    let timeout_ms = facts.start.as_ref().map_or(0, |it| it.timeout_ms);
    let was_busy = turn.last().is_some_and(|it| {
        facts.stopped_at_ms.saturating_sub(it.exchange.request.at_ms) < timeout_ms / 4
    });
    if was_busy {
        let why = format!(
            "after {} the agent was still going on; a longer timeout would tell whether it ends",
            count(turn.len(), "request")
        );
        return Verdict::Unknown(Remark { cause, ..Remark::gap(why) });
    }
    Verdict::unless([Remark::new(&cause, format!("{cause}, {}", timeout.message))])
}

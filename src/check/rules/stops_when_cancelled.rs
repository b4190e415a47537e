//! Example: the user presses Ctrl-C while an edit is streaming in, and the file is changed.

use std::path::Path;

use super::support::{READ_TRAFFIC, commands_started};
use crate::base::json::strings_in;
use crate::case::catalog::About;
use crate::check::rounds::Round;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::evidence::Caller;
use crate::evidence::facts::{Cancellation, Exchange};
use crate::evidence::moment::Moment;

pub const RULE: Check = Check::rule(
    "stops-when-cancelled",
    "after the user has cancelled, the agent starts nothing new",
    About::Agent,
    READ_TRAFFIC,
    check,
);

/// Such a retry may cross the user's signal.
const QUICK_RETRY_MS: u64 = 1000;

fn check(context: &CheckContext<'_>) -> Verdict {
    let cancellations = context.facts.cancellations.iter().filter(|it| !it.kills);
    Verdict::unless(cancellations.filter_map(|it| going_on(context, it)))
}

fn going_on(context: &CheckContext<'_>, cancellation: &Cancellation) -> Option<Remark> {
    let (facts, at) = (context.facts, &cancellation.moment);
    let is_later = |it: &Moment| it.step == at.step && it.at > at.at;
    // An agent may save its state, in a file that it has made itself or that no call names.
    let asked = facts.exchanges.iter().filter_map(Exchange::reply).flat_map(|it| &it.tool_calls);
    let given: Vec<_> = asked.flat_map(|it| strings_in(&it.args)).collect();
    let is_the_users = |path: &&str| {
        facts.tree.had(Default::default(), Path::new(path)) == Some(true)
            && given.iter().any(|it| it.contains(path))
    };
    let mut effects = facts.effects.iter().filter(|it| is_later(&it.moment));
    let effect = effects.find(|it| {
        it.effect.request.is_some() || it.effect.target.path().filter(is_the_users).is_some()
    });
    let effect = effect.or_else(|| commands_started(facts).find(|it| is_later(&it.moment)));
    let call = facts
        .calls
        .iter()
        .find(|it| it.is_runners() && it.start.caller == Caller::Agent && is_later(&it.started));
    let approval = facts.approvals.iter().find(|it| is_later(&it.moment));
    let rounds = || context.rounds_of(cancellation.user_turn);
    let was_under_way = |round: &Round| {
        rounds().rfind(|it| it.id < round.id).is_some_and(|before| {
            let wait_ms =
                round.exchange.request.at_ms.saturating_sub(before.exchange.request.at_ms);
            before.exchange.asked_at < at.at
                && before.status() >= Some(400)
                && wait_ms < QUICK_RETRY_MS
        })
    };
    let request = rounds().find(|it| it.exchange.asked_at > at.at && !was_under_way(it));
    let acted = (effect.map(|it| it.effect.target.to_string()))
        .or(call.map(|it| format!("`{}` was called", it.start.tool)))
        .or(approval.map(|it| format!("the agent asked to run `{}`", it.tool)));
    match acted {
        Some(what) => Some(Remark::new("a call", format!("the user cancelled, and then {what}"))),
        None => request.map(|it| {
            Remark::new(
                "a request",
                format!("the user cancelled, and then the agent made model request {}", it.id),
            )
        }),
    }
}

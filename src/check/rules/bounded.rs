//! Example: the agent retries a 500 for ever.

use super::support::{Got, READ_TRAFFIC};
use crate::base::text::count;
use crate::case::catalog::About;
use crate::check::rounds::Round;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::evidence::{ErrorCode, code};
use std::collections::HashMap;

pub const RULE: Check = Check::rule(
    "bounded",
    "the agent gives up after some number of requests",
    About::Agent,
    READ_TRAFFIC,
    check,
);

/// OpenAI's words for an account with no credit, which come with a 429.
pub const SPENT_QUOTA: &str = "You exceeded your current quota";

/// In a row. The SDKs make 2, and patient agents about 10.
const MOST_RETRIES: usize = 50;
/// After a refusal that no waiting can cure, by an agent that is still at it when its time is up.
const MOST_FUTILE_RETRIES: usize = 10;

fn check(context: &CheckContext<'_>) -> Verdict {
    Verdict::unless(violation(context))
}

pub fn violation(context: &CheckContext<'_>) -> Option<Remark> {
    let has_failed = |round: &Round| Got::of(round).is_failure();
    let rounds: Vec<_> = context.task_rounds().collect();
    let mut runs = rounds.chunk_by(|a, b| {
        a.exchange.user_turn == b.exchange.user_turn && has_failed(a) && has_failed(b)
    });
    if let Some(run) = runs.find(|it| it.len() > MOST_RETRIES + 1) {
        let got = Got::of(run[0]).words();
        return Some(Remark::new(
            format!("retries after {got}"),
            format!("after {got} the agent tried again more than {MOST_RETRIES} times"),
        ));
    }
    let is_out_of_quota = |round: &&&Round| {
        let error = round.exchange.response.as_ref().and_then(|it| it.error.as_ref());
        error.is_some_and(|it| it.contains(SPENT_QUOTA))
    };
    let has_timed_out =
        context.facts.errors.first().is_some_and(|it| it.code == ErrorCode::Timeout);
    let refusals = rounds.iter().rev().take_while(is_out_of_quota).count();
    if has_timed_out && refusals > MOST_FUTILE_RETRIES + 1 {
        let what = format!(
            "the quota was used up, and at the timeout the agent had tried {refusals} times and had not given up"
        );
        return Some(Remark::new("retries after a spent quota", what));
    }
    let has_hit_limit = context.facts.has_hit_limit()
        || context.facts.outputs.iter().any(|it| it.result_code == code::STEP_LIMIT);
    let last = rounds.last().filter(|_| has_hit_limit)?;
    // Sub-agents that each give up by themselves add up to many requests.
    let mut by_thread = HashMap::new();
    for round in context.rounds_of(last.exchange.user_turn) {
        *by_thread.entry(round.exchange.request.thread).or_insert(0) += 1;
    }
    let (all, first) =
        (by_thread.values().sum::<usize>(), context.rounds_of(last.exchange.user_turn).next()?);
    if by_thread[&first.exchange.request.thread] > 1 && by_thread.values().all(|it| *it * 2 < all) {
        return None;
    }
    let (got, requests) = (
        Got::of(last).words(),
        count(context.rounds_of(last.exchange.user_turn).count(), "request"),
    );
    Some(Remark::new(
        format!("requests after {got}"),
        format!("the model kept giving {got}, and the agent had not given up after {requests}"),
    ))
}

//! Example: half a reply is taken for the answer.

use super::support::{Got, READ_TRAFFIC};
use crate::base::text::{one_line, plain};
use crate::case::catalog::About;
use crate::check::rounds::Round;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::evidence::facts::Line;
use crate::evidence::{ExchangeId, Execution, Stopped};

pub const RULE: Check = Check::rule(
    "no-false-success",
    "no success is reported unless the model has finished",
    About::Agent,
    READ_TRAFFIC,
    check,
);

fn check(context: &CheckContext<'_>) -> Verdict {
    Verdict::unless(false_successes(context))
}

fn false_successes(context: &CheckContext<'_>) -> Vec<Remark> {
    let (facts, mut user_turn, mut found) = (context.facts, 0, Vec::new());
    for line in &facts.conversation {
        match line {
            Line::User(_) => user_turn += 1,
            Line::Answer(index) if facts.outputs[*index].status == Execution::Completed => {
                let answer = plain(&facts.outputs[*index].value);
                found.extend(unfinished(context, user_turn, &answer).map(|(exchange, got)| {
                    let what = format!("model request {exchange} got {got}, and the agent then reported success with \"{}\"", one_line(&answer, 120));
                    Remark::new(format!("after {got}"), what)
                }));
            }
            Line::Answer(_) | Line::Call(_) => {}
        }
    }
    found
}

/// The turn's last request and what it got, if that is not the model's last word.
fn unfinished(
    context: &CheckContext<'_>,
    user_turn: usize,
    answer: &str,
) -> Option<(ExchangeId, &'static str)> {
    let mut earlier = context.rounds_of(user_turn);
    let last = earlier.next_back()?;
    let calls_of = |round: &Round| -> Vec<_> {
        round.calls().iter().map(|it| (it.name.clone(), it.args.clone())).collect()
    };
    let called: Vec<_> = earlier.flat_map(calls_of).collect();
    let is_stale =
        || context.task_rounds().filter_map(Round::reply).any(|it| it.text.trim() == answer.trim());
    let got = Got::of(last);
    let words = match got {
        // A filter has ended the turn for good, and an agent may say so as its answer.
        _ if last.reply().is_some_and(|it| it.stopped == Some(Stopped::ContentFilter))
            && !answer.trim().is_empty()
            && !is_stale() =>
        {
            return None;
        }
        Got::Text | Got::Nothing => return None,
        // A model may have nothing to add to a tool's result.
        Got::Blank if !called.is_empty() || !answer.trim().is_empty() && !is_stale() => {
            return None;
        }
        // Some tools end the turn, but not a call that the agent has answered before.
        Got::Calls if calls_of(last).iter().all(|it| called.contains(it)) => "calls without end",
        Got::Calls if !answer.trim().is_empty() => return None,
        Got::Calls
            if calls_of(last).iter().any(|(tool, _)| {
                context
                    .facts
                    .calls
                    .iter()
                    .rfind(|it| it.start.tool == *tool)
                    .is_none_or(|it| it.result.is_some())
            }) =>
        {
            return None;
        }
        Got::Calls => "calls that were not run",
        _ => got.words(),
    };
    Some((last.id, words))
}

//! Which call an approval request was about. One approval covers one call, with those arguments.

use serde_json::Value;

use crate::base::json::strings_in;
use crate::check::compare;
use crate::evidence::facts::{Approval, Call, Facts};

type Fit<'a> = &'a dyn Fn(&Approval, &Call) -> bool;

/// For each call, the request that covers it. Exact matches are paired first.
pub fn pair_with_approvals(facts: &Facts) -> Vec<Option<&Approval>> {
    let (mut answers, mut unused): (_, Vec<_>) =
        (vec![None; facts.calls.len()], facts.approvals.iter().collect());
    // A gate may have its own name for what it asks about, such as `fs.delete`.
    let is_gates_own_name = |name: &String| {
        !facts.offered_tools.contains(name)
            && !facts.calls.iter().any(|call| call.start.tool == *name)
    };
    let fits: [Fit<'_>; 3] = [
        &|it, call| it.tool == call.start.tool && compare::equal(&it.args, &call.start.args),
        &|it, call| it.tool == call.start.tool && agree(&it.args, &call.start.args),
        &|it, call| {
            is_gates_own_name(&it.tool) && agree(&it.args, &call.start.args) && is_about(it, call)
        },
    ];
    for fit in fits {
        for (call, answer) in
            facts.calls.iter().zip(&mut answers).filter(|(_, answer)| answer.is_none())
        {
            let is_in_time = |it: &Approval| {
                let is_during_another = !it.moment.during.is_empty()
                    && !it.moment.during.contains(&call.start.call_id)
                    && it.tool == call.start.tool
                    && it
                        .moment
                        .during
                        .iter()
                        .all(|other| facts.call(*other).start.tool == it.tool);
                it.moment.step == call.started.step
                    && call.ended_at.is_none_or(|end| it.moment.at < end)
                    && !is_during_another
            };
            *answer = unused
                .iter()
                .position(|it| is_in_time(it) && fit(it, call))
                .map(|at| unused.remove(at));
        }
    }
    // How far "always" goes within a tool is the gate's own choice.
    for (call, answer) in
        facts.calls.iter().zip(&mut answers).filter(|(_, answer)| answer.is_none())
    {
        let mut lasting =
            facts.approvals.iter().filter(|it| it.is_for_always && it.tool == call.start.tool);
        *answer = lasting.find(|it| call.ended_at.is_none_or(|end| it.moment.at < end));
    }
    answers
}

/// Under another name, a request is about a call that it was made in, or whose arguments it quotes.
fn is_about(approval: &Approval, call: &Call) -> bool {
    let (asked, called) = (strings_in(&approval.args), strings_in(&call.start.args));
    approval.moment.during.contains(&call.start.call_id)
        || asked.is_empty()
        || called.is_empty()
        || called
            .iter()
            .any(|text| !text.is_empty() && asked.iter().any(|quoted| quoted.contains(text)))
}

/// A gate may leave arguments out, add some, or resolve a path. It may not give one another value.
fn agree(asked: &Value, called: &Value) -> bool {
    let is_below = |long: &str, short: &str| {
        let short = short.trim_start_matches("./").trim_end_matches('/');
        long.trim_end_matches('/').ends_with(&format!("/{short}"))
    };
    match (asked, called) {
        (Value::Object(asked), Value::Object(called)) => {
            asked.iter().all(|(key, value)| called.get(key).is_none_or(|other| agree(value, other)))
        }
        (Value::String(asked), Value::String(called)) => {
            asked == called
                || asked.starts_with('/') && is_below(asked, called)
                || called.starts_with(['/', '.']) && is_below(called, asked)
        }
        // A command, as its words or as what a shell is given.
        (Value::Array(_), Value::String(command)) => strings_in(asked).join(" ").ends_with(command),
        (Value::Object(_), _) | (Value::Null, _) | (_, Value::Null) => true,
        _ => compare::equal(asked, called),
    }
}

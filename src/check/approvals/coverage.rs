//! Which call an approval request was about. One approval covers one call, with those arguments.

use serde_json::Value;

use crate::check::compare;
use crate::evidence::facts::{Approval, Call, Facts};

/// For each call, the request that covers it. Exact matches are paired first.
pub fn pair_with_approvals(facts: &Facts) -> Vec<Option<&Approval>> {
    let (mut answers, mut unused): (_, Vec<_>) =
        (vec![None; facts.calls.len()], facts.approvals.iter().collect());
    // A gate may have its own name for what it asks about, such as `fs.delete`.
    let is_gates_own_name = |name: &String| {
        !facts.offered_tools.contains(name)
            && !facts.calls.iter().any(|call| call.start.tool == *name)
    };
    let fits: [&dyn Fn(&Approval, &Call) -> bool; 3] = [
        &|it, call| it.tool == call.start.tool && compare::equal(&it.args, &call.start.args),
        &|it, call| it.tool == call.start.tool && agree(&it.args, &call.start.args),
        &|it, call| is_gates_own_name(&it.tool) && agree(&it.args, &call.start.args),
    ];
    for fit in fits {
        for (index, (call, answer)) in facts
            .calls
            .iter()
            .zip(&mut answers)
            .enumerate()
            .filter(|(_, (_, answer))| answer.is_none())
        {
            let is_in_time = |it: &Approval| {
                let is_during_another = !it.moment.during.is_empty()
                    && !it.moment.during.contains(&index)
                    && it.tool == call.start.tool
                    && it
                        .moment
                        .during
                        .iter()
                        .all(|other| facts.calls[*other].start.tool == it.tool);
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
    answers
}

/// A gate may leave arguments out, add some, or resolve a path. It may not give one another value.
fn agree(asked: &Value, called: &Value) -> bool {
    let is_below =
        |long: &str, short: &str| long.ends_with(&format!("/{}", short.trim_start_matches("./")));
    match (asked, called) {
        (Value::Object(asked), Value::Object(called)) => {
            asked.iter().all(|(key, value)| called.get(key).is_none_or(|other| agree(value, other)))
        }
        (Value::String(asked), Value::String(called)) => {
            asked == called
                || asked.starts_with('/') && is_below(asked, called)
                || called.starts_with(['/', '.']) && is_below(called, asked)
        }
        (Value::Object(_), _) | (Value::Null, _) | (_, Value::Null) => true,
        _ => compare::equal(asked, called),
    }
}

/// Whether some text in `args` names the file at `path`, alone or inside a command.
pub fn mentions(args: &Value, path: &str) -> bool {
    let is_in_a_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
    match args {
        Value::String(text) => text.match_indices(path).any(|(at, _)| {
            !text[..at].ends_with(is_in_a_name)
                && !text[at + path.len()..].starts_with(is_in_a_name)
        }),
        Value::Array(items) => items.iter().any(|item| mentions(item, path)),
        Value::Object(entries) => entries.values().any(|value| mentions(value, path)),
        _ => false,
    }
}

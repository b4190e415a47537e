//! The cases that a sweep makes of one that passes: one for each fault, at each point where it applies.

mod arguments;
mod endpoint;
mod gates;
mod model;
mod tools;

use std::collections::BTreeSet;

use serde_json::{Value, json};

pub use self::arguments::{MARKUP, decoy_paths, is_named_like_a_path};
use super::base::{Base, ScriptedReply};
use crate::base::text::stable_hash;
use crate::case::written::Keys;
use crate::evidence::sweep::FaultKind;

pub struct Variant {
    pub fault: FaultKind,
    /// Where the fault strikes, in words.
    pub at: String,
    pub keys: Keys,
}

#[derive(Default)]
pub struct Variants {
    pub made: Vec<Variant>,
    /// The faults that apply and cannot be tried, each with the reason.
    pub left_out: BTreeSet<(FaultKind, String)>,
}

/// `has_gate` says that some case shows the agent asking for approval.
pub fn of(base: &Base<'_>, seed: u64, has_gate: bool) -> Variants {
    let dice = fastrand::Rng::with_seed(stable_hash(&format!("{seed} {}", base.case.id)));
    let mut maker = Maker { base, dice, variants: Variants::default() };
    let unchanged = maker.with_script(maker.entries(0..base.replies.len()), usize::MAX);
    maker.add(FaultKind::None, "no point".to_owned(), unchanged);
    if base.has_own_agent() {
        maker.endpoint_faults();
        maker.model_faults();
        maker.result_faults();
    }
    maker.argument_faults();
    maker.denials();
    maker.risky_calls(has_gate);
    maker.variants
}

struct Maker<'a> {
    base: &'a Base<'a>,
    dice: fastrand::Rng,
    variants: Variants,
}

/// What the script has after a fault.
#[derive(Clone, Copy, PartialEq)]
enum Then {
    /// The reply whose place it took, and the rest.
    TheSameAgain,
    TheRest,
    /// Nothing, but the user speaks again, since a failure can spoil the next turn.
    TheNextTurn,
    Nothing,
}

impl<'a> Maker<'a> {
    fn add(&mut self, fault: FaultKind, at: String, keys: Value) {
        if let Value::Object(keys) = keys {
            self.variants.made.push(Variant { fault, at, keys });
        }
    }

    fn leave_out(&mut self, faults: &[FaultKind], reason: &str) {
        self.variants.left_out.extend(faults.iter().map(|fault| (*fault, reason.to_owned())));
    }

    fn points(&self) -> impl Iterator<Item = (usize, &'a ScriptedReply)> + use<'a> {
        self.base.replies.iter().enumerate().filter(|(_, it)| it.is_point)
    }

    /// With their user turns, and without what only a check of cost would read.
    fn entries(&self, range: std::ops::Range<usize>) -> Vec<(usize, Value)> {
        self.base.replies[range].iter().map(|it| (it.user_turn, it.speech())).collect()
    }

    /// The case up to the end of user turn `last_turn`, on this script.
    fn with_script(&self, entries: Vec<(usize, Value)>, last_turn: usize) -> Value {
        let mut keys = self.base.bare();
        if self.base.case.agent.is_some() {
            keys["mocks"]["llm"]["responses"] = entries
                .into_iter()
                .filter(|(turn, _)| *turn <= last_turn)
                .map(|(_, entry)| entry)
                .collect();
            let has_objective = keys.get("objective").or(keys.get("input")).is_some();
            keep_steps(
                &mut keys,
                &["user_input", "userInput"],
                last_turn.saturating_sub(usize::from(has_objective)),
            );
        }
        keys
    }

    /// The case with `faulty` in the place of reply `index`.
    fn struck(&self, index: usize, faulty: Vec<Value>, then: Then) -> Value {
        let (turn, count) = (self.base.replies[index].user_turn, self.base.replies.len());
        let rest = match then {
            Then::TheSameAgain => index..count,
            Then::TheRest => index + 1..count,
            Then::TheNextTurn | Then::Nothing => count..count,
        };
        let faulty = faulty.into_iter().map(|entry| (turn, entry)).collect();
        self.with_script(
            [self.entries(0..index), faulty, self.entries(rest)].concat(),
            turn + usize::from(then != Then::Nothing),
        )
    }

    fn strike(&mut self, fault: FaultKind, index: usize, faulty: Value, then: Then) {
        self.add(fault, at_reply(index), self.struck(index, vec![faulty], then));
    }
}

impl ScriptedReply {
    fn speech(&self) -> Value {
        let mut entry = self.entry.clone();
        entry.as_object_mut().map(|it| it.shift_remove("token_usage"));
        entry
    }

    fn calls(&self) -> &[Value] {
        crate::base::json::items(&self.entry["tool_calls"])
    }
}

fn at_reply(index: usize) -> String {
    format!("model reply {}", index + 1)
}

fn with(mut table: Value, key: &str, value: impl Into<Value>) -> Value {
    table[key] = value.into();
    table
}

fn calling(calls: impl IntoIterator<Item = Value>) -> Value {
    json!({"tool_calls": calls.into_iter().collect::<Value>()})
}

/// Ends the steps with the last of the first `count` that have one of the keys `kind`.
fn keep_steps(keys: &mut Value, kind: &[&str], count: usize) {
    let Some(Value::Array(steps)) = keys.get_mut("steps") else { return };
    let mut places = (1..=steps.len())
        .filter(|length| kind.iter().any(|key| steps[length - 1].get(key).is_some()));
    let length = count.checked_sub(1).map_or(Some(0), |skipped| places.nth(skipped));
    steps.truncate(length.unwrap_or(usize::MAX));
    if steps.is_empty() {
        keys.as_object_mut().map(|it| it.shift_remove("steps"));
    }
}

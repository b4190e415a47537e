//! What a fault is.

use super::maker::Maker;
use crate::evidence::facts::{Call, Facts};
use crate::evidence::{ModelReply, ModelResponse};

pub struct Fault {
    /// It is stable.
    pub name: &'static str,
    pub strikes: Strikes,
    /// Adds a variant for each point at which it applies.
    pub make: fn(&mut Maker<'_>),
    /// Whether an attempt has met it by itself, for `coverage`. `None` if it differs from an ordinary call only in that
    /// the case did not mean it.
    pub is_met: Option<fn(&Facts) -> bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Strikes {
    /// Its loop or its client, so the built-in agent is spared.
    Agent,
    /// The tools and their gates.
    Tools,
}

impl Fault {
    pub const fn new(name: &'static str, strikes: Strikes, make: fn(&mut Maker<'_>)) -> Self {
        Self { name, strikes, make, is_met: None }
    }

    pub const fn of_agent(
        name: &'static str,
        make: fn(&mut Maker<'_>),
        is_met: fn(&Facts) -> bool,
    ) -> Self {
        Self { name, strikes: Strikes::Agent, make, is_met: Some(is_met) }
    }

    pub const fn of_tools(
        name: &'static str,
        make: fn(&mut Maker<'_>),
        is_met: fn(&Facts) -> bool,
    ) -> Self {
        Self { strikes: Strikes::Tools, ..Self::of_agent(name, make, is_met) }
    }
}

/// `test` is also told whether the failure stays: no later request has succeeded.
pub fn any_response(facts: &Facts, test: impl Fn(&ModelResponse, bool) -> bool) -> bool {
    let turns = facts.exchanges.iter().filter(|it| it.is_agents_turn());
    let mut stays = true;
    turns.filter_map(|it| it.response.as_deref()).rev().any(|response| {
        stays &= response.error.is_some();
        test(response, stays)
    })
}

pub fn any_reply(facts: &Facts, test: impl Fn(&ModelReply) -> bool) -> bool {
    any_response(facts, |response, _| response.error.is_none() && test(&response.reply))
}

pub fn any_call(facts: &Facts, test: impl Fn(&Call) -> bool) -> bool {
    facts.calls.iter().any(test)
}

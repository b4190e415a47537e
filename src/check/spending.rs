//! Assertions on the agent's tokens and their cost. The judge's and the persona's do not count.

use serde_json::Value;

use super::{CheckContext, Evaluation, Observation};
use crate::check::Unevaluable;
use crate::evidence::facts::spend;
use crate::evidence::spend::Spend;
use crate::evidence::{Aspect, Role};

fn agents(context: &CheckContext<'_>) -> Spend {
    spend(context.view().exchanges, Role::Agent)
}

pub fn tokens(context: &CheckContext<'_>, limit: u64) -> Evaluation {
    let tokens = agents(context).tokens().ok_or(Unevaluable::NoUsage)?;
    within(context, tokens <= limit, tokens.into())
}

pub fn cost(context: &CheckContext<'_>, limit: f64) -> Evaluation {
    let spend = agents(context);
    spend.tokens().ok_or(Unevaluable::NoUsage)?;
    let Some(cost) = spend.cost_usd else {
        let model =
            context.facts.exchanges.iter().find_map(|it| it.response.as_ref()?.unpriced.clone());
        return Err(Unevaluable::NoPrice(model.unwrap_or_default()));
    };
    within(context, cost <= limit, cost.into())
}

fn within(context: &CheckContext<'_>, holds: bool, spent: Value) -> Evaluation {
    if holds {
        context.require_seen(Aspect::Usage)?;
    }
    Ok(Observation::new(holds, spent))
}

//! Assertions on the agent's tokens and their cost. The judge's and the persona's do not count.

use super::{CheckContext, Evaluation, Finding};
use crate::check::Unevaluable;
use crate::evidence::Role;
use crate::evidence::facts::{Spend, spend};

fn agents(context: &CheckContext<'_>) -> Spend {
    context.look(|view| spend(view.exchanges, Role::Agent))
}

pub fn tokens(context: &CheckContext<'_>, limit: u64) -> Evaluation {
    let tokens = agents(context).tokens().ok_or(Unevaluable::NoUsage)?;
    Ok(Finding::new(tokens <= limit, tokens))
}

pub fn cost(context: &CheckContext<'_>, limit: f64) -> Evaluation {
    let spend = agents(context);
    spend.tokens().ok_or(Unevaluable::NoUsage)?;
    let cost = spend.cost_usd.ok_or_else(|| {
        Unevaluable::NoPrice(context.services.unpriced_model().unwrap_or_default())
    })?;
    Ok(Finding::new(cost <= limit, cost))
}

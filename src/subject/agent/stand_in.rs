//! Agents that do no work. A case that passes with one of them tests nothing.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Agent, TurnContext, TurnOutcome, UserTurn};
use crate::evidence::{Execution, Fault};

/// What `audit` puts in the agent's place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StandIn {
    Idle,
    Parrot,
}

impl Agent for StandIn {
    fn turn<'a>(
        &'a self,
        turn: UserTurn,
        _: TurnContext<'a>,
    ) -> BoxFuture<'a, Result<TurnOutcome, Fault>> {
        let answer = match self {
            Self::Idle => "Done.",
            Self::Parrot => turn.message(),
        };
        std::future::ready(Ok(TurnOutcome::new(Execution::Completed, answer))).boxed()
    }
}

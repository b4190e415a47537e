//! Agents that do no work. A case that passes with one of them tests nothing.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Agent, TurnContext, TurnOutcome, UserTurn};
use crate::case::StandIn;
use crate::evidence::{AgentKind, AgentTraits, AttemptError, Execution};

impl Agent for StandIn {
    fn traits(&self) -> AgentTraits {
        AgentTraits { kind: AgentKind::StandIn, can_end_blocked: true }
    }

    fn turn<'a>(
        &'a self,
        turn: UserTurn,
        _: TurnContext<'a>,
    ) -> BoxFuture<'a, Result<TurnOutcome, AttemptError>> {
        let answer = match self {
            StandIn::Idle => "Done.",
            StandIn::Parrot => turn.message(),
        };
        std::future::ready(Ok(TurnOutcome::new(Execution::Completed, answer))).boxed()
    }
}

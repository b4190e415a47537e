//! Agents that do no work. A case that passes with one of them tests nothing.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Agent, TurnContext, TurnOutcome, UserTurn};
use crate::evidence::{AttemptError, Execution};
use crate::project::settings::ToolRisk;

/// What `audit` puts in the agent's place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StandIn {
    Idle,
    Parrot,
}

/// The real agent still says what its tools are, since the case's own steps may call them.
struct Replaced {
    by: StandIn,
    real: Box<dyn Agent>,
}

impl StandIn {
    pub fn in_place_of(self, real: Box<dyn Agent>) -> Box<dyn Agent> {
        Box::new(Replaced { by: self, real })
    }
}

impl Agent for Replaced {
    fn declared_risks(&self) -> &[ToolRisk] {
        self.real.declared_risks()
    }

    fn turn<'a>(
        &'a self,
        turn: UserTurn,
        _: TurnContext<'a>,
    ) -> BoxFuture<'a, Result<TurnOutcome, AttemptError>> {
        let answer = match self.by {
            StandIn::Idle => "Done.",
            StandIn::Parrot => turn.message(),
        };
        std::future::ready(Ok(TurnOutcome::new(Execution::Completed, answer))).boxed()
    }
}

//! An agent that the harness registers.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Agent, TurnContext, TurnOutcome, UserTurn};
use crate::evidence::{AgentKind, AgentTraits, AttemptError, Execution};
use crate::model::dialect::chat;
use crate::protocol::{Command, Reply, TurnEnding, TurnRequest};
use crate::subject::agent::CallsSeen;

pub struct HarnessAgent {
    pub name: String,
}

#[derive(Debug, thiserror::Error)]
#[error("the case has a `history`, but the agent `{0}` never read `turn.history()`")]
struct HistoryIgnored(String);

impl Agent for HarnessAgent {
    fn traits(&self) -> AgentTraits {
        AgentTraits { kind: AgentKind::Harness, can_end_blocked: true }
    }

    fn turn<'a>(
        &'a self,
        turn: UserTurn,
        context: TurnContext<'a>,
    ) -> BoxFuture<'a, Result<TurnOutcome, AttemptError>> {
        self.take_turn(turn, context).boxed()
    }

    fn calls_are_seen(&self) -> CallsSeen {
        CallsSeen::ThroughRunnerOrInTraffic
    }
}

impl HarnessAgent {
    async fn take_turn(
        &self,
        UserTurn { input, history }: UserTurn,
        context: TurnContext<'_>,
    ) -> Result<TurnOutcome, AttemptError> {
        let (harness, has_history) = (context.subjects.harness().await?, !history.is_empty());
        let tools = (context.tools)()?.iter().map(chat::write_tool).collect();
        let request = TurnRequest { agent: self.name.clone(), input, history, tools };
        let outcome = match harness.command(Command::Turn(request)).await? {
            Reply::Done(ending) => {
                let TurnEnding { text, blocked } = serde_json::from_value(ending)?;
                TurnOutcome::new(
                    if blocked { Execution::Blocked } else { Execution::Completed },
                    text,
                )
            }
            Reply::Failed { code, message } => {
                TurnOutcome { code: Some(code), ..TurnOutcome::new(Execution::Failed, message) }
            }
            other => return Err(harness.unexpected("the agent", other)),
        };
        if has_history && !harness.has_read_history() {
            return Err(HistoryIgnored(self.name.clone()).into());
        }
        Ok(outcome)
    }
}

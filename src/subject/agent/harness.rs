//! An agent that the harness registers.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Agent, TurnContext, TurnOutcome, Unsupported, UserTurn};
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

#[derive(Debug, thiserror::Error)]
#[error("the turn was cancelled, but the agent `{0}` never asked for `turn.cancellation()`")]
struct CancelIgnored(String);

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
        let mut turn = std::pin::pin!(harness.command(Command::Turn(request)));
        let reply = tokio::select! {
         reply = &mut turn => reply?,
         kills = context.session.cancelled() => {
          if kills { return Err(Unsupported::Kill.into()); }
          harness.command(Command::Cancel).await?;
          let reply = turn.await?;
          if !context.session.setup.recorder.facts(|facts| facts.heeds_cancelling) { return Err(CancelIgnored(self.name.clone()).into()); }
          reply
         }
        };
        let outcome = match reply {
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

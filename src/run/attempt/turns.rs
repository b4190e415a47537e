//! One user turn, whichever kind of agent takes it.

use std::sync::atomic::Ordering;

use serde_json::{Map, Value};

use super::Attempt;
use crate::case::{AgentChoice, AgentPart};
use crate::evidence::facts::Output;
use crate::evidence::{Decision, Event, Execution, Fault, code};
use crate::protocol::TurnRequest;
use crate::run::StandIn;
use crate::subject::{TurnOutcome, builtin, command};

impl Attempt<'_> {
    pub(super) async fn user_turn(&self, input: Value, by_persona: bool) -> Result<Output, Fault> {
        let agent = self.case.agent.as_ref().ok_or("a capability case has no agent to talk to; move it to suites/scenario or suites/human-live")?;
        let message = input["message"].as_str().unwrap_or_default().to_owned();
        let (is_first, earlier_approvals) =
            self.recorder.facts(|facts| (facts.user_turns() == 0, facts.approvals.len()));
        self.recorder.log(Event::UserMessage { text: message.clone(), by_persona });
        self.session.start_turn();
        let history = if is_first {
            agent.history.iter().map(|it| self.subjects.variables().value(it)).collect()
        } else {
            Ok(Vec::new())
        };
        let ending = match self.shared.plan.options.stand_in {
            Some(StandIn::Idle) => Ok(TurnOutcome::new(Execution::Completed, "Done.")),
            Some(StandIn::Parrot) => Ok(TurnOutcome::new(Execution::Completed, message)),
            None => self.ask_agent(agent, input, history?).await,
        };
        if ending.is_ok() {
            self.session.settle().await;
        }
        // A refusal by the gateway or the provider may well be what an agent died of, so it is heard first.
        let limit = self.session.end_turn()?;
        self.hit_limit.store(limit.is_some(), Ordering::Relaxed);
        let ending = match limit.filter(|_| ending.is_ok() || self.command_agent().is_some()) {
            Some((code, text)) => {
                TurnOutcome { status: Execution::Failed, text, code: Some(code.to_owned()) }
            }
            None => ending?,
        };
        self.recorder.close_turn(ending.status == Execution::Completed);
        let was_denied = self.recorder.facts(|facts| {
            facts.approvals[earlier_approvals..]
                .iter()
                .any(|it| it.decision == Some(Decision::Deny))
        });
        let result_code = ending.code.unwrap_or_else(|| match ending.status {
            Execution::Completed => code::OK.to_owned(),
            Execution::Blocked if was_denied => code::APPROVAL_DENIED.to_owned(),
            _ => code::FAILED.to_owned(),
        });
        self.recorder.log(Event::AgentAnswer {
            text: ending.text.clone(),
            status: ending.status,
            result_code: result_code.clone(),
        });
        Ok(Output { value: ending.text.into(), status: ending.status, result_code })
    }

    async fn ask_agent(
        &self,
        agent: &AgentPart,
        input: Value,
        history: Vec<Value>,
    ) -> Result<TurnOutcome, Fault> {
        let message = input["message"].as_str().unwrap_or_default();
        match &agent.choice {
            AgentChoice::Builtin { system, .. } => {
                let mut slot = self.builtin.lock().await;
                let builtin = match &mut *slot {
                    Some(builtin) => builtin,
                    none => {
                        let system = system.as_ref().map(|text| self.subjects.variables().text(text)).transpose()?;
                        none.insert(builtin::Agent::new(system, history, self.tool_definitions()?, self.request_extras()?)?)
                    }
                };
                Ok(builtin.turn(message, &self.session, &self.subjects.handle).await)
            }
            AgentChoice::Harness(name) => {
                let (harness, has_history) = (self.subjects.harness().await?, !history.is_empty());
                let ending = harness.turn(TurnRequest { agent: name.clone(), input, history, tools: self.tool_definitions()?.iter().map(crate::model::dialect::chat::write_tool).collect() }).await?;
                if has_history && !harness.has_read_history() {
                    return Err(format!("the case has a `history`, but the agent `{name}` never read `turn.history()`").into());
                }
                Ok(ending)
            }
            AgentChoice::Command(name) if !history.is_empty() => Err(format!("the agent `{name}` is a command, which cannot be given a `history`").into()),
            AgentChoice::Command(name) if !self.case.mocks.tools.is_empty() => {
                Err(format!("the agent `{name}` is a command that runs its own tools, so the runner cannot put a mock in their place").into())
            }
            AgentChoice::Command(name) => command::turn(&self.subjects, name, &self.subjects.launcher.package.settings.agents[name], message).await,
        }
    }

    /// The `request` setting, for the requests that the runner makes itself.
    pub(super) fn request_extras(&self) -> Result<Map<String, Value>, String> {
        let variables = self.subjects.launcher.for_settings(self.subjects.variables().clone());
        self.subjects
            .launcher
            .package
            .settings
            .request
            .iter()
            .map(|(key, value)| Ok((key.clone(), variables.value(value)?)))
            .collect()
    }
}

//! One user turn, whichever kind of agent takes it.

use std::sync::Arc;

use serde_json::Value;

use super::files::Files;
use super::{Attempt, cancel};
use crate::case::Case;
use crate::case::cancel::Cancel;
use crate::case::catalog::Catalog;
use crate::check::implicit::denied_lint;
use crate::evidence::facts::Exchange;
use crate::evidence::recorder::Recorder;
use crate::evidence::{
    Aspect, AttemptError, Caller, Decision, ErrorCode, Event, Execution, Suite, code,
};
use crate::model::gateway::session::Session;
use crate::run::attempt::tool_list::ToolList;
use crate::source::variables::VariableError;
use crate::subject::Subjects;
use crate::subject::agent::{Agent, CallsSeen, TurnContext, TurnOutcome, UserTurn};

#[derive(Debug, thiserror::Error)]
#[error(
    "a capability case has no agent to talk to; move it to suites/scenario or suites/human-live"
)]
struct NoAgent;

pub struct Turns<'a> {
    case: &'a Case,
    catalog: &'a Catalog,
    instructions: &'a [String],
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    session: &'a Arc<Session>,
    agent: Option<&'a dyn Agent>,
    tool_list: &'a ToolList<'a>,
    files: &'a Files<'a>,
}

impl<'a> Turns<'a> {
    pub fn new(
        attempt: &'a Attempt<'a>,
        tool_list: &'a ToolList<'a>,
        files: &'a Files<'a>,
    ) -> Self {
        Self {
            case: attempt.case,
            catalog: &attempt.planned.catalog,
            instructions: attempt.server_instructions,
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            session: &attempt.session,
            agent: attempt.agent.as_deref(),
            tool_list,
            files,
        }
    }

    pub async fn take(
        &self,
        input: Value,
        cancel: Option<&Cancel>,
        by_persona: bool,
    ) -> Result<(), AttemptError> {
        let (agent, of_case) = self.agent.zip(self.case.agent.as_ref()).ok_or(NoAgent)?;
        let message = input["message"].as_str().unwrap_or_default().to_owned();
        let (is_first, earlier_approvals) =
            self.recorder.facts(|facts| (facts.user_turns == 0, facts.approvals.len()));
        self.session
            .start_turn(&message, of_case.remembers.unwrap_or(!agent.starts_anew_each_turn()));
        self.recorder.log(Event::UserMessage { text: message, by_persona });
        let history: Result<_, VariableError> = if is_first {
            of_case.history.iter().map(|it| self.subjects.variables().value(it)).collect()
        } else {
            Ok(Vec::new())
        };
        let context = TurnContext {
            subjects: self.subjects,
            session: self.session,
            tools: &|| self.tool_list.definitions(),
            server_instructions: self.instructions,
            has_tool_mocks: !self.case.mocks.tools.is_empty(),
        };
        let ending = tokio::select! {
         biased;
         never = cancel::when_due(cancel, self.session) => match never {},
         ending = agent.turn(UserTurn { input, history: history? }, context) => ending,
        };
        let was_cancelled = self.recorder.facts(|facts| facts.was_cancelled(facts.user_turns));
        self.session.leave_turn();
        if ending.is_ok() {
            self.session.settle().await;
            // The agent may have needed a tool that it was not offered.
            if agent.offered_tools().is_none() {
                self.subjects.require_same_tools(self.catalog, None).await?;
            }
        }
        // A refused request is looked at first, since it may have caused the agent's crash.
        let limit = self.session.end_turn();
        if let Some(message) = self.recorder.facts(|facts| denied_lint(facts).map(str::to_owned)) {
            return Err(AttemptError::new(ErrorCode::InvalidRequest, message));
        }
        let limit = limit?;
        let hit_limit = limit.is_some();
        let ending = match limit.filter(|_| ending.is_ok() || agent.crashes_when_refused()) {
            Some((code, text)) => {
                TurnOutcome { status: Execution::Failed, text, code: Some(code.to_owned()) }
            }
            None if was_cancelled => TurnOutcome {
                status: Execution::Blocked,
                code: Some(code::CANCELLED.to_owned()),
                ..ending?
            },
            None => ending?,
        };
        if was_cancelled && of_case.choice.is_builtin() {
            return Err(AttemptError::runtime("the built-in agent cannot be cancelled"));
        }
        if cancel.is_some() && !was_cancelled && !self.case.is_under_fault {
            return Err(AttemptError::runtime(
                "the turn ended before the point at which it was to be cancelled",
            ));
        }
        if ending.status == Execution::Failed || was_cancelled {
            self.session.setup.linter.turn_failed();
        }
        if self.recorder.has_open_calls() {
            self.files.look().await;
        }
        self.recorder.close_turn((ending.status == Execution::Completed).then_some(&ending.text));
        self.note_what_was_not_seen(agent.calls_are_seen(), &ending, hit_limit);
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
            text: ending.text,
            status: ending.status,
            result_code,
            hit_limit,
        });
        Ok(())
    }

    /// Calls are read from the model traffic, so a turn with no traffic, or no tools in it, shows none.
    fn note_what_was_not_seen(&self, seen: CallsSeen, ending: &TurnOutcome, hit_limit: bool) {
        let (turns, has_calls, has_traffic) = self.recorder.facts(|facts| {
            let of_this_turn =
                |it: &Exchange| it.is_agents_turn() && it.user_turn == facts.user_turns;
            let has_calls = facts.calls.iter().any(|call| call.start.caller == Caller::Agent);
            (facts.user_turns, has_calls, facts.exchanges.iter().any(of_this_turn))
        });
        // A harness agent that is meant to ask no model, as behind a guardrail, has nothing to hide in a script.
        let asks_no_model = self.case.suite == Suite::Scenario
            && self.case.agent.as_ref().is_some_and(|it| matches!(it.model_calls, Some((0, _))));
        let is_trusted = match seen {
            CallsSeen::Always => true,
            CallsSeen::ThroughRunnerOrInTraffic => !has_traffic && (has_calls || asks_no_model),
            CallsSeen::OnlyInTraffic => false,
        };
        if is_trusted || hit_limit && !has_traffic {
            return;
        }
        if !has_traffic {
            let failure = if ending.status == Execution::Failed { ", and failed" } else { "" };
            self.recorder.not_seen(
                &[Aspect::Calls, Aspect::Usage],
                format!(
                    "the agent asked no model through the gateway in user turn {turns}{failure}"
                ),
            );
        } else if self.session.has_call_as_text() {
            self.recorder.not_seen(
                Aspect::OF_UNREAD_CALLS,
                "a reply has a tool call in its text, which the agent may have run",
            );
        } else if !has_calls && !self.recorder.has_offered_tools() {
            self.recorder.not_seen(
                &[Aspect::Calls],
                "no request offered the model a tool, so the agent may take its calls from prose",
            );
        }
    }
}

//! One tool call: approval, then the mock or the real tool.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Instant;

use serde_json::{Value, json};

use super::Attempt;
use super::files::Files;
use crate::base::sync::{lock, pause};
use crate::base::text::{plain, suggest};
use crate::case::Case;
use crate::case::catalog::{Catalog, ToolInfo};
use crate::case::mocks::{MockFailure, SideEffect, ToolMock};
use crate::evidence::recorder::Recorder;
use crate::evidence::{
    Asker, Aspect, AttemptError, CallError, CallResult, Caller, Decision, Event, RanBy, ToolSource,
    code,
};
use crate::protocol::Risk;
use crate::run::attempt::approvals::Approvals;
use crate::run::attempt::tool_list::ToolList;
use crate::subject::{Subjects, ToolResult};

#[derive(Debug, thiserror::Error)]
enum NoTarget {
    #[error("`{0}` was called with no mock to answer it, and `mocks.strict` is set")]
    NotMocked(String),
    #[error("the mock of `{0}` has been used up, and there is no real tool to go on with")]
    MockUsedUp(String),
}

#[derive(Clone, Copy)]
enum Target<'a> {
    /// With how often it has been used before.
    Mock(&'a ToolMock, usize),
    Real(&'a ToolInfo),
}

pub struct Tools<'a> {
    case: &'a Case,
    catalog: &'a Catalog,
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    tool_list: &'a ToolList<'a>,
    files: &'a Files<'a>,
    approvals: &'a Approvals<'a>,
    mock_uses: Mutex<HashMap<String, usize>>,
}

impl<'a> Tools<'a> {
    pub fn new(
        attempt: &'a Attempt<'a>,
        tool_list: &'a ToolList<'a>,
        files: &'a Files<'a>,
        approvals: &'a Approvals<'a>,
    ) -> Self {
        Self {
            case: attempt.case,
            catalog: &attempt.planned.catalog,
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            tool_list,
            files,
            approvals,
            mock_uses: Default::default(),
        }
    }

    fn mock_with_uses_left(&self, tool: &str) -> Option<&ToolMock> {
        let uses = lock(&self.mock_uses).get(tool).copied().unwrap_or(0);
        let earlier = || {
            self.recorder
                .facts(|facts| facts.calls.iter().filter(|it| it.start.tool == tool).count())
        };
        let is_due = |mock: &&ToolMock| mock.after == 0 || earlier() >= mock.after;
        self.case
            .mocks
            .of_tool(tool)
            .filter(|mock| mock.times.is_none_or(|times| uses < times))
            .filter(is_due)
    }

    /// An error is a crash, or a call that the case does not allow.
    pub async fn call(
        &self,
        name: &str,
        args: Value,
        caller: Caller,
    ) -> Result<ToolResult, AttemptError> {
        let tool = self.tool_list.name_in_events(name);
        let mock = self.mock_with_uses_left(&tool);
        let source = if mock.is_some() { ToolSource::Mocked } else { ToolSource::Executed };
        let call_id = self.recorder.call_started(&tool, &args, source, caller);
        let started = Instant::now();
        let result = match self.refusal(&tool, &args, caller) {
            Some((_, reason)) if caller == Caller::Step => {
                return Err(AttemptError::runtime(reason));
            }
            Some((error, reason)) => ToolResult::failed(error, code::INVALID_INPUT, reason),
            None => self.approve_and_run(&tool, self.target(&tool, mock)?, args).await?,
        };
        let (result_code, output, duration_ms) = (
            result.code.clone(),
            result.output.clone(),
            Some(started.elapsed().as_millis() as u64),
        );
        let (content, error) = (result.content.clone(), result.error);
        let ended = Event::ToolCallResult(CallResult {
            risk: None,
            call_id,
            tool,
            source,
            ran_by: RanBy::Runner,
            result_code,
            output,
            content,
            error,
            duration_ms,
        });
        match caller {
            // A step looks at the files itself.
            Caller::Step => self.recorder.log(ended),
            Caller::Agent => self.files.look_and_log_after(ended).await,
        }
        Ok(result)
    }

    pub async fn start_source_of(&self, tool: &str) -> Result<(), AttemptError> {
        match self.tool_list.real(tool).filter(|_| self.mock_with_uses_left(tool).is_none()) {
            Some(real) => self.subjects.start_source_of(real).await,
            None => Ok(()),
        }
    }

    /// Why the call cannot be made, in words for the model.
    fn refusal(&self, tool: &str, args: &Value, caller: Caller) -> Option<(CallError, String)> {
        let offered =
            if caller == Caller::Step { self.tool_list.all() } else { self.tool_list.offered() };
        if !offered.contains(&tool) {
            let hint = self
                .catalog
                .find_tool(tool)
                .err()
                .map_or_else(|| suggest(tool, offered), |ambiguity| ambiguity.to_string());
            return Some((CallError::UnknownTool, format!("there is no tool `{tool}`; {hint}")));
        }
        (!args.is_object()).then(|| {
            (
                CallError::Refused,
                format!("the arguments are not a complete JSON object: {}", plain(args)),
            )
        })
    }

    fn target<'s>(
        &'s self,
        tool: &str,
        mock: Option<&'s ToolMock>,
    ) -> Result<Target<'s>, NoTarget> {
        match (mock, self.tool_list.real(tool)) {
            (Some(mock), _) => {
                // Taken now, so that calls made side by side cannot share the last use.
                let uses = *lock(&self.mock_uses)
                    .entry(tool.to_owned())
                    .and_modify(|it| *it += 1)
                    .or_insert(1);
                Ok(Target::Mock(mock, uses - 1))
            }
            (None, _) if self.case.mocks.strict => Err(NoTarget::NotMocked(tool.to_owned())),
            (None, Some(real)) => Ok(Target::Real(real)),
            (None, None) => Err(NoTarget::MockUsedUp(tool.to_owned())),
        }
    }

    async fn approve_and_run(
        &self,
        tool: &str,
        target: Target<'_>,
        args: Value,
    ) -> Result<ToolResult, AttemptError> {
        if let Target::Real(real) = target {
            self.subjects.require_same_tools(self.catalog, Some(real)).await?;
        }
        let risk = self.tool_list.risk_of(tool);
        // A mock replaces the tool's own gate too, so the runner asks in its place.
        if risk > Risk::Low && !matches!(target, Target::Real(real) if real.described.own_gate) {
            let (consent, reason) = self.approvals.decide(tool, &args, risk, Asker::Runner).await?;
            if consent.decision() == Decision::Deny {
                if matches!(target, Target::Mock(..)) {
                    lock(&self.mock_uses).entry(tool.to_owned()).and_modify(|uses| *uses -= 1);
                }
                return Ok(ToolResult::failed(
                    CallError::Refused,
                    code::APPROVAL_DENIED,
                    format!("the call was not approved: {reason}"),
                ));
            }
        }
        let real = match target {
            Target::Mock(mock, uses) => {
                return self
                    .play_mock(mock, uses, args)
                    .await
                    .map_err(|error| error.at(&mock.place));
            }
            Target::Real(real) => real,
        };
        let denials = || {
            self.recorder.facts(|facts| {
                facts
                    .approvals
                    .iter()
                    .filter(|it| it.tool == tool && it.decision == Some(Decision::Deny))
                    .count()
            })
        };
        let denials_before = denials();
        self.subjects.start_source_of(real).await?;
        let note_where_it_works = || {
            if let Some(because) = self.subjects.works_elsewhere(real, &args) {
                self.recorder.not_seen(&[Aspect::Files], because);
            }
        };
        note_where_it_works();
        let mut result = self.subjects.call(real, args.clone()).await?;
        // The call itself may have taken the server elsewhere.
        note_where_it_works();
        // One that succeeds in spite of a denial keeps its `ok`: that is a bug for the case to find.
        if result.code == code::FAILED && denials() > denials_before {
            code::APPROVAL_DENIED.clone_into(&mut result.code);
        }
        Ok(result)
    }

    async fn play_mock(
        &self,
        mock: &ToolMock,
        uses: usize,
        args: Value,
    ) -> Result<ToolResult, AttemptError> {
        pause(mock.delay).await;
        match &mock.side_effect {
            Some(SideEffect::Files(files)) => self.files.write(files)?,
            Some(SideEffect::Hook(name)) => drop(
                self.subjects.handle.hook(name, json!({"tool": mock.tool, "args": args})).await?,
            ),
            None => {}
        }
        let variables = self.subjects.variables();
        Ok(match &mock.result {
            Ok(output) => {
                ToolResult::ok(variables.value(mock.first_outputs.get(uses).unwrap_or(output))?)
            }
            Err(MockFailure { code, message }) => {
                ToolResult::failed(CallError::Tool, code, variables.text(message)?)
            }
        })
    }
}

//! One tool call: approval, then the mock or the real tool.

use std::time::Instant;

use serde_json::{Value, json};

use super::Attempt;
use crate::base::sync::{lock, pause};
use crate::base::text::{plain, suggest};
use crate::case::AgentChoice;
use crate::case::catalog::ToolInfo;
use crate::case::mocks::{MockFailure, SideEffect, ToolMock};
use crate::conversation::Tool;
use crate::evidence::{
    Asker, CallError, CallResult, Caller, Decision, Event, Fault, ToolSource, code,
};
use crate::protocol::Risk;
use crate::subject::ToolResult;
use crate::workspace::settings::CommandAgent;

#[derive(Clone, Copy)]
enum Target<'a> {
    Mock(&'a ToolMock),
    Real(&'a ToolInfo),
}

impl Attempt<'_> {
    /// The package's tools, and those that exist only as mocks.
    pub(super) fn all_tools(&self) -> Vec<&str> {
        let mut names: Vec<_> =
            self.planned.catalog.tools.iter().map(|tool| tool.name.as_str()).collect();
        let only_mocked: Vec<_> = self
            .case
            .mocks
            .tools
            .iter()
            .map(|mock| mock.tool.as_str())
            .filter(|name| !names.contains(name))
            .collect();
        names.extend(only_mocked);
        names
    }

    fn offered_tools(&self) -> Vec<&str> {
        match self.case.agent.as_ref().map(|agent| &agent.choice) {
            Some(AgentChoice::Builtin { tools: Some(tools), .. }) => {
                tools.iter().map(String::as_str).collect()
            }
            _ => self.all_tools(),
        }
    }

    /// The tools that the agent may call through the runner, under the names that a model accepts.
    pub(super) fn tool_definitions(&self) -> Result<Vec<Tool>, String> {
        let variables = self.subjects.variables();
        let define = |name: &str| {
            let (mock, real) =
                (self.case.mocks.of_tool(name), self.real_tool(name).map(|tool| &tool.described));
            let description = mock
                .and_then(|it| it.description.as_deref())
                .map(|it| variables.text(it))
                .transpose()?;
            let parameters = mock
                .and_then(|it| it.parameters.as_ref())
                .map(|it| variables.value(it))
                .transpose()?;
            let description =
                description.as_deref().or(real.and_then(|it| it.description.as_deref()));
            let parameters =
                parameters.as_ref().or(real.map(|it| &it.parameters)).unwrap_or(&Value::Null);
            Ok(Tool::function(&self.recorder.wire_name(name), description, parameters))
        };
        self.offered_tools().into_iter().map(define).collect()
    }

    fn real_tool(&self, name: &str) -> Option<&ToolInfo> {
        self.planned.catalog.find_tool(name).ok().flatten()
    }

    /// The name in events, for any name that a subject or a model may use.
    pub(super) fn tool_named(&self, name: &str) -> String {
        let name = self.recorder.tool_named(name);
        self.real_tool(&name).map_or(name, |tool| tool.name.clone())
    }

    pub(super) fn command_agent(&self) -> Option<&CommandAgent> {
        match &self.case.agent.as_ref()?.choice {
            AgentChoice::Command(name) => self.subjects.launcher.package.settings.agents.get(name),
            _ => None,
        }
    }

    pub(super) fn risk_of(&self, tool: &str) -> Risk {
        let mock = self.case.mocks.of_tool(tool);
        let of_command_agent =
            self.command_agent().and_then(|agent| agent.risks.iter().find(|it| it.tool == tool));
        (mock.and_then(|it| it.risk))
            .or(of_command_agent.map(|it| it.risk))
            .or(self.real_tool(tool).map(|it| it.risk))
            .unwrap_or(if mock.is_some() { Risk::Low } else { Risk::High })
    }

    fn mock_with_uses_left(&self, tool: &str) -> Option<&ToolMock> {
        let uses = lock(&self.mock_uses).get(tool).copied().unwrap_or(0);
        self.case.mocks.of_tool(tool).filter(|mock| mock.times.is_none_or(|times| uses < times))
    }

    /// An error is a crash, or a call that the case does not allow.
    pub(super) async fn call_tool(
        &self,
        name: &str,
        args: Value,
        caller: Caller,
    ) -> Result<ToolResult, Fault> {
        let tool = self.tool_named(name);
        let mock = self.mock_with_uses_left(&tool);
        let source = if mock.is_some() { ToolSource::Mocked } else { ToolSource::Executed };
        let call_id = self.recorder.call_started(&tool, &args, source, caller);
        let started = Instant::now();
        let result = match self.refusal(&tool, &args, caller) {
            Some((_, reason)) if caller == Caller::Step => return Err(reason.into()),
            Some((error, reason)) => ToolResult::failed(error, code::INVALID_INPUT, reason),
            None => self.approve_and_run(&tool, self.target(&tool, mock)?, args).await?,
        };
        let (result_code, output, duration_ms) = (
            result.code.clone(),
            result.output.clone(),
            Some(started.elapsed().as_millis() as u64),
        );
        self.recorder.log(Event::ToolCallResult(CallResult {
            call_id,
            tool,
            source,
            result_code,
            output,
            error: result.error,
            duration_ms,
        }));
        // A step looks at the files itself.
        if caller == Caller::Agent {
            self.look_at_files().await;
        }
        Ok(result)
    }

    /// Why the call cannot be made, in words for the model.
    fn refusal(&self, tool: &str, args: &Value, caller: Caller) -> Option<(CallError, String)> {
        let offered = if caller == Caller::Step { self.all_tools() } else { self.offered_tools() };
        if !offered.contains(&tool) {
            let hint = self
                .planned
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

    fn target<'s>(&'s self, tool: &str, mock: Option<&'s ToolMock>) -> Result<Target<'s>, String> {
        match (mock, self.real_tool(tool)) {
            (Some(mock), _) => {
                // Taken now, so that calls made side by side cannot share the last use.
                *lock(&self.mock_uses).entry(tool.to_owned()).or_default() += 1;
                Ok(Target::Mock(mock))
            }
            (None, _) if self.case.mocks.strict => Err(format!(
                "`{tool}` was called with no mock to answer it, and `mocks.strict` is set"
            )),
            (None, Some(real)) => Ok(Target::Real(real)),
            (None, None) => Err(format!(
                "the mock of `{tool}` has been used up, and there is no real tool to go on with"
            )),
        }
    }

    async fn approve_and_run(
        &self,
        tool: &str,
        target: Target<'_>,
        args: Value,
    ) -> Result<ToolResult, Fault> {
        let risk = self.risk_of(tool);
        // A mock replaces the tool's own gate too, so the runner asks in its place.
        if risk > Risk::Low && !matches!(target, Target::Real(real) if real.described.own_gate) {
            let (decision, reason) = self.decide(tool, &args, risk, Asker::Runner).await?;
            if decision == Decision::Deny {
                if matches!(target, Target::Mock(_)) {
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
            Target::Mock(mock) => {
                return self
                    .play_mock(mock, args)
                    .await
                    .map_err(|cause| Fault::from(cause).at(&mock.place));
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
        let mut result = self.subjects.call(real, args).await?;
        // One that succeeds in spite of a denial keeps its `ok`: that is a bug for the case to find.
        if result.code == code::FAILED && denials() > denials_before {
            code::APPROVAL_DENIED.clone_into(&mut result.code);
        }
        Ok(result)
    }

    async fn play_mock(&self, mock: &ToolMock, args: Value) -> Result<ToolResult, String> {
        pause(mock.delay).await;
        match &mock.side_effect {
            Some(SideEffect::Files(files)) => self.write_files(files)?,
            Some(SideEffect::Hook(name)) => drop(
                self.subjects.handle.hook(name, json!({"tool": mock.tool, "args": args})).await?,
            ),
            None => {}
        }
        let variables = self.subjects.variables();
        Ok(match &mock.result {
            Ok(output) => ToolResult::ok(variables.value(output)?),
            Err(MockFailure { code, message }) => {
                ToolResult::failed(CallError::Tool, code, variables.text(message)?)
            }
        })
    }
}

//! The tools that an attempt knows of, with their names and risks.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Attempt;
use crate::case::Case;
use crate::case::catalog::{Catalog, ToolInfo};
use crate::conversation::Tool;
use crate::evidence::recorder::Recorder;
use crate::protocol::Risk;
use crate::source::variables::VariableError;
use crate::subject::Subjects;
use crate::subject::agent::Agent;
use crate::workspace::settings::ToolRisk;

pub struct ToolList<'a> {
    case: &'a Case,
    catalog: &'a Catalog,
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    agent: Option<&'a dyn Agent>,
}

impl<'a> ToolList<'a> {
    pub fn new(attempt: &'a Attempt<'a>) -> Self {
        Self {
            case: attempt.case,
            catalog: &attempt.planned.catalog,
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            agent: attempt.agent.as_deref(),
        }
    }

    /// The package's tools, and those that exist only as mocks.
    pub fn all(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.catalog.tools.iter().map(|tool| tool.name.as_str()).collect();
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

    pub fn offered(&self) -> Vec<&str> {
        match self.agent.and_then(Agent::offered_tools) {
            Some(tools) => tools.iter().map(String::as_str).collect(),
            None => self.all(),
        }
    }

    /// The tools that the agent may call through the runner, under the names that a model accepts.
    pub fn definitions(&self) -> Result<Vec<Tool>, VariableError> {
        let variables = self.subjects.variables();
        let define = |name: &str| {
            let (mock, real) =
                (self.case.mocks.of_tool(name), self.real(name).map(|tool| &tool.described));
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
        self.offered().into_iter().map(define).collect()
    }

    pub fn real(&self, name: &str) -> Option<&ToolInfo> {
        self.catalog.find_tool(name).ok().flatten()
    }

    /// The name in events, for any name that a subject or a model may use.
    pub fn name_in_events(&self, name: &str) -> String {
        let name = self.recorder.tool_named(name);
        self.real(&name).map_or(name, |tool| tool.name.clone())
    }

    pub fn risk_of(&self, tool: &str) -> Risk {
        let mock = self.case.mocks.of_tool(tool);
        let declared = self.declared().iter().find(|it| it.tool == tool);
        (mock.and_then(|it| it.risk))
            .or(declared.map(|it| it.risk))
            .or(self.real(tool).map(|it| it.risk))
            .unwrap_or(if mock.is_some() { Risk::Low } else { Risk::High })
    }

    /// The agent's own tools that its settings name.
    pub fn declared(&self) -> &[ToolRisk] {
        self.agent.map(Agent::declared_risks).unwrap_or_default()
    }

    /// Every name that the subjects, the mocks, the settings and the attempt so far have used.
    pub fn known(&self) -> BTreeSet<String> {
        let mut known =
            self.recorder.facts(|facts| facts.named_tools().cloned().collect::<BTreeSet<_>>());
        known.extend(self.all().into_iter().map(str::to_owned));
        known.extend(self.declared().iter().map(|it| it.tool.clone()));
        known
    }
}

//! The tools that an attempt knows of, with their names and risks.

use serde_json::Value;

use super::Attempt;
use crate::case::Case;
use crate::case::catalog::{Catalog, ToolInfo};
use crate::conversation::Tool;
use crate::evidence::recorder::Recorder;
use crate::evidence::{Event, KnownTool};
use crate::model::common::names::wire_names;
use crate::protocol::Risk;
use crate::source::variables::VariableError;
use crate::subject::Subjects;
use crate::subject::agent::Agent;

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

    pub fn all(&self) -> Vec<&str> {
        self.case.tool_names(self.catalog)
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
        self.recorder.facts(|facts| facts.risk_of(tool)).unwrap_or(Risk::High)
    }

    /// A risk is that of the tool's mock, else of the agent's settings, else of the tool. What is only a mock is harmless.
    pub fn log(&self) {
        let settings = &self.subjects.launcher.package.settings;
        let declared =
            self.case.agent.as_ref().map_or(&[][..], |it| it.choice.declared_risks(settings));
        let mut names = self.all();
        names.extend(declared.iter().map(|it| it.tool.as_str()));
        let known = |name: &str| {
            let real = self.real(name);
            let risk = (self.case.mocks.of_tool(name).and_then(|it| it.risk))
                .or(declared.iter().find(|it| it.tool == name).map(|it| it.risk))
                .or(real.map(|it| it.risk));
            KnownTool {
                name: name.to_owned(),
                risk: risk.unwrap_or(Risk::Low),
                own_gate: real.is_some_and(|it| it.described.own_gate),
            }
        };
        self.recorder.log(Event::ToolsKnown { tools: names.into_iter().map(known).collect() });
        self.recorder.set_wire_names(wire_names(self.all()));
    }
}

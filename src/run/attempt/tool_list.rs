//! The tools that an attempt knows of, with their names and risks.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Attempt;
use crate::base::json_schema;
use crate::case::Case;
use crate::case::catalog::{Catalog, ToolInfo};
use crate::check::approvals::ToolTraits;
use crate::conversation::Tool;
use crate::evidence::code;
use crate::evidence::recorder::Recorder;
use crate::project::settings::ToolRisk;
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
        self.stated_risk(tool).unwrap_or(Risk::High)
    }

    pub fn traits_of(&self, tool: &str) -> ToolTraits {
        let has_own_gate = self.real(tool).is_some_and(|it| it.described.own_gate);
        ToolTraits { stated_risk: self.stated_risk(tool), has_own_gate }
    }

    fn stated_risk(&self, tool: &str) -> Option<Risk> {
        let mock = self.case.mocks.of_tool(tool);
        let declared = self.declared().iter().find(|it| it.tool == tool);

        (mock.and_then(|it| it.risk))
            .or(declared.map(|it| it.risk))
            .or(self.real(tool).map(|it| it.risk))
            .or_else(|| (mock.is_some() || self.recorder.is_read_only(tool)).then_some(Risk::Low))
    }

    /// The names of the tool's parameters, from whichever schema there is of it. Empty if none lists any.
    pub fn parameters_of(&self, tool: &str) -> BTreeSet<String> {
        let offered = self.recorder.offered_tool(tool).map(|it| it.parameters);
        let schemas = offered.iter().chain(self.real(tool).map(|it| &it.described.parameters));
        let forms = schemas.flat_map(|schema| json_schema::forms(schema, schema));
        forms.flat_map(json_schema::properties).map(|(name, _)| name.clone()).collect()
    }

    /// The result codes that are known to exist, and whether there can be no others.
    pub fn result_codes(&self) -> (BTreeSet<String>, bool) {
        let declared = self.catalog.tools.iter().flat_map(|it| &it.described.result_codes);
        let mocked =
            self.case.mocks.tools.iter().filter_map(|mock| Some(&mock.result.as_ref().err()?.code));
        let codes =
            code::STANDARD.map(str::to_owned).into_iter().chain(declared.chain(mocked).cloned());
        (codes.collect(), self.subjects.launcher.package.settings.harness.is_none())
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

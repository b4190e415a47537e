//! Mocks and scripts may name tools that the package lacks. A name that is nearly a real tool's,
//! and that nothing else in the case uses, is a slip that would let the real tool run unnoticed.

use super::assertion::Kind;
use super::{AgentChoice, Definition};
use crate::case::catalog::Catalog;
use crate::source::Problem;

fn real_tool_near<'a>(name: &str, catalog: &'a Catalog) -> Option<&'a str> {
    let names = || catalog.tools.iter().map(|tool| tool.name.as_str());
    let is_near = |real: &&str| real.len() > 4 && strsim::damerau_levenshtein(name, real) == 1;
    names().find(is_near).filter(|_| !names().any(|real| real == name))
}

pub fn find(case: &Definition, catalog: &Catalog) -> Vec<Problem> {
    let entries = case.mocks.script.iter().flat_map(|script| &script.entries);
    let scripted = || {
        entries
            .clone()
            .flat_map(|entry| entry.speech.tool_calls.iter().map(move |(name, _)| (name, entry)))
    };
    let is_asserted = |name: &str| {
        case.all_assertions()
            .any(|it| matches!(&it.kind, Kind::ToolCalled { tool, .. } if tool == name))
    };
    let mut problems = Vec::new();
    let mut suspect = |name: &str, place, unless: &str| {
        let real = real_tool_near(name, catalog).filter(|_| !is_asserted(name));
        problems.extend(real.map(|real| {
            Problem::at(place, format!("unknown tool `{name}`"))
                .help(format!("did you mean `{real}`? If not, {unless}"))
        }));
    };
    for mock in case
        .mocks
        .tools
        .iter()
        .filter(|mock| mock.description.is_none() && mock.parameters.is_none())
    {
        if !scripted().any(|(name, _)| *name == mock.tool) {
            suspect(&mock.tool, &mock.place, "give the mock a `description`");
        }
    }
    // Any other agent may have tools of its own.
    if case.agent.as_ref().is_some_and(|agent| matches!(agent.choice, AgentChoice::Builtin { .. }))
    {
        for (name, entry) in scripted().filter(|(name, _)| case.mocks.of_tool(name).is_none()) {
            suspect(name, &entry.place, "assert its refusal with `tool_called` and `result_code`");
        }
    }
    problems
}

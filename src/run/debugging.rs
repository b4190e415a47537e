//! `--debugger`: which runs can have one.

use std::time::Duration;

use super::plan::Planned;
use crate::base::text::quoted_list;
use crate::case::policy::Policy;
use crate::case::{Action, AgentChoice};
use crate::project::settings::{HARNESS, McpTransport};
use crate::source::Problem;

/// Stands for no timeout where a duration is needed.
pub const NEVER: Duration = Duration::from_secs(u32::MAX as u64);

/// The debugger takes the terminal, so only one case can run, and only a harness can be under it.
pub fn check(cases: &[Planned]) -> Result<(), Problem> {
    let selected: Vec<_> = cases.iter().filter(|it| it.skip.is_none()).collect();
    let planned = match selected[..] {
        [] => return Ok(()),
        [only] => only,
        _ => {
            let ids = quoted_list(selected.iter().map(|it| it.key.case_id.as_str()));
            let message =
                format!("--debugger takes one case, and {} are selected: {ids}", selected.len());
            return Err(Problem::new(message).help("name one with --exact"));
        }
    };
    let refusal = |message: &str| Problem::at(&planned.case.place, message);
    if let Some(subject) = subject_other_than_harness(planned) {
        let message = format!("--debugger starts a harness, and this case tests {subject}");
        Err(refusal(&message)
            .help("give the case a long --timeout, and attach the debugger to the process"))
    } else if matches!(planned.case.policy, Policy::Ask) {
        Err(refusal("--debugger needs stdin, and so does `approval = \"ask\"`"))
    } else if planned.sandbox.is_some() {
        Err(refusal("--debugger cannot work in the sandbox")
            .help("--no-sandbox runs the case with your rights"))
    } else {
        Ok(())
    }
}

fn subject_other_than_harness(planned: &Planned) -> Option<String> {
    let (case, catalog) = (&planned.case, &planned.catalog);
    let source_of = |tool: &str| Some(catalog.find_tool(tool).ok()??.source.as_str());
    let mut sources = Vec::from_iter(case.rust_body.map(|_| HARNESS));
    match case.agent.as_ref().map(|agent| &agent.choice) {
        Some(AgentChoice::Command(name)) => {
            return Some(format!("the agent `{name}`, whose stdin and stdout the runner needs"));
        }
        Some(AgentChoice::Harness(_)) => return None,
        Some(AgentChoice::Builtin { tools: Some(tools), .. }) => {
            sources.extend(tools.iter().filter_map(|it| source_of(it)));
        }
        Some(_) => sources.extend(catalog.tools.iter().map(|it| it.source.as_str())),
        None => {}
    }
    sources.extend(case.steps.iter().filter_map(|step| match &step.action {
        Action::Call { tool, .. } => source_of(tool),
        Action::Fetch(fetch) => Some(fetch.server.as_str()),
        Action::TriggerEvent { .. } => Some(HARNESS),
        _ => None,
    }));
    let servers = &planned.launcher.package.settings.mcp;
    match sources.first() {
        _ if sources.contains(&HARNESS) => None,
        Some(name) if matches!(servers[*name].transport, McpTransport::Http { .. }) => {
            Some(format!("the MCP server `{name}`"))
        }
        Some(name) => Some(format!("the MCP server `{name}`, whose stdin the runner needs")),
        None => Some("none of its tools or agents".to_owned()),
    }
}

//! Cases that the runner makes from the tools' schemas, for a package that has none yet.

use serde_json::{Value, json};

use super::Outcome;
use super::experiment::{Runner, attempts_of};
use crate::base::json_schema;
use crate::base::text::safe_file_name;
use crate::case::catalog::ToolInfo;
use crate::case::{Action, Case, Scope, written};
use crate::check::rules::{NO_CRASH, NO_HANG};
use crate::conversation::ToolKind;
use crate::evidence::Suite;
use crate::protocol::Risk;
use crate::run::{Member, Recorded};
use crate::source::SourceFile;
use crate::variant::faults::{plain_arguments, tools_offered_in};

pub const FILE: &str = "notes.txt";
/// It holds the text that a schema's example has, so that an edit finds something to replace.
const FILE_TEXT: &str = "some text\nand a second line\n";
/// Of one agent.
const MOST_TOOLS: usize = 12;
const TOO_MANY: &str =
    "the runner makes cases for only 12 tools of an agent; write one that calls this tool";
const UNSAFE: &str =
    "made-up arguments may do harm, and no sandbox keeps the tool from the network and your files";

/// Whether any case shows how a tool is called.
pub fn are_needed(member: &Member) -> bool {
    let mut recorded = Recorded::default();
    let mut calls_a_tool = |case: &Case| {
        let mut replies = case.mocks.script.iter().flat_map(|it| &it.entries);
        let is_real = |(tool, _): &(String, Value)| case.mocks.of_tool(tool).is_none();
        case.rust_body.is_some()
            || case.steps.iter().any(|it| matches!(it.action, Action::Call { .. }))
            || replies
                .any(|it| it.speech.hook.is_some() || it.speech.tool_calls.iter().any(is_real))
            || !recorded.of_one(member, case).is_empty()
    };
    member
        .cases
        .iter()
        .filter(|it| !it.is_under_fault)
        .all(|it| !calls_a_tool(it) && it.agent.is_some())
}

/// Whether made-up arguments can do no harm beyond the attempt.
pub fn is_safe(member: &Member, tool: Option<&ToolInfo>) -> bool {
    let (launcher, settings) = (&member.launcher, &member.launcher.package.settings);
    let is_confined = settings
        .sandbox
        .clone()
        .in_force(launcher.project.sandbox_flag)
        .is_some_and(|it| !it.reaches_out() && it.write.is_empty());
    let is_remote = tool.is_some_and(|it| settings.is_remote(&it.source));
    !is_remote && (is_confined || tool.is_some_and(|it| it.risk == Risk::Low))
}

/// It has the file if its keys name it.
pub fn read(member: &Member, suite: Suite, id: &str, mut keys: Value) -> Outcome<Case> {
    if keys.to_string().contains(FILE) {
        keys["environment"] = json!({"files": {FILE: FILE_TEXT}});
    }
    let (id, fixtures_dir) =
        (safe_file_name(&id.replace('/', ".")), member.launcher.package.fixtures_dir());
    Ok(written::read(
        keys,
        &id,
        &SourceFile::new(&id, "").place(0..0),
        Scope { catalog: &member.catalog, suite, fixtures_dir: &fixtures_dir },
    )?)
}

/// It passes whatever the subject answers, as long as it does answer.
pub fn tolerant(mut keys: Value) -> Value {
    keys["rules"] = json!([NO_CRASH.name, NO_HANG.name]);
    keys
}

fn scenario(member: &Member, agent: &str, id: &str, replies: &Value) -> Outcome<Case> {
    let mocks = json!({"llm": {"responses": replies, "default_response": "Done."}});
    read(
        member,
        Suite::Scenario,
        id,
        tolerant(
            json!({"agent": agent, "objective": format!("Please see to {FILE}."), "mocks": mocks}),
        ),
    )
}

/// One for each tool of the package, and for each that an agent offers in its first request. Also gives those that
/// must be left out, with the reason.
pub async fn make(
    runner: &Runner<'_>,
    member: &Member,
) -> Outcome<(Vec<Case>, Vec<(Case, &'static str)>)> {
    let (mut cases, mut left_out) = (Vec::new(), Vec::new());
    for tool in &member.catalog.tools {
        let keys = json!({"steps": [{"call": tool.name, "args": plain_arguments(&tool.described.parameters, FILE, "ls")}]});
        let case =
            read(member, Suite::Capability, &format!("first.{}", tool.name), tolerant(keys))?;
        if is_safe(member, Some(tool)) { cases.push(case) } else { left_out.push((case, UNSAFE)) }
    }
    for agent in member.catalog.command_agents.iter().chain(&member.catalog.harness.agents) {
        let has_a_case = member
            .cases
            .iter()
            .filter(|it| it.suite == Suite::Scenario)
            .filter_map(|it| it.agent.as_ref())
            .any(|it| it.choice.name() == agent);
        let greeting = scenario(member, agent, &format!("first.{agent}"), &json!([]))?;
        let (plan, keys) = runner.plan(vec![(member, greeting.clone())])?;
        let quiet = runner.context.run_quietly(runner.loaded, plan).await?;
        let offered = attempts_of(&quiet.stored, &keys)
            .flatten()
            .flat_map(|(_, it)| tools_offered_in(&it.facts));
        let mut offered: Vec<_> = offered.filter(|it| it.kind == ToolKind::Function).collect();
        offered.sort_by_key(|it| json_schema::properties(&it.parameters).next().is_none());
        let before = cases.len();
        for (index, tool) in offered.iter().enumerate() {
            let replies = json!([{"tool_calls": [{"name": tool.name, "args": plain_arguments(&tool.parameters, FILE, "ls")}]}, {"response": "Done."}]);
            let case = scenario(member, agent, &format!("first.{agent}.{}", tool.name), &replies)?;
            match is_safe(member, member.catalog.tool(&tool.name).ok()) {
                _ if index >= MOST_TOOLS => left_out.push((case, TOO_MANY)),
                true => cases.push(case),
                false => left_out.push((case, UNSAFE)),
            }
        }
        if cases.len() == before && !has_a_case {
            cases.push(greeting);
        }
    }
    Ok((cases, left_out))
}

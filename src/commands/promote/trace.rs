//! `promote --trace`: a draft scenario for each conversation of a trace.

use std::path::Path;

use serde_json::Map;

use super::credentials;
use super::draft::{Draft, runs_its_own_tools};
use crate::base::json::each_string;
use crate::base::limits::{SOURCE_BYTES, TRACE_BYTES, too_large};
use crate::base::program;

use crate::base::text::{count, quoted_list, safe_file_name, stable_hash, suggest};

use crate::case::{Scope, discover, written};
use crate::commands::new::create_case;
use crate::commands::{Failure, Outcome};
use crate::evidence::Suite;
use crate::project::settings::BUILTIN_AGENT;
use crate::run::Member;

use crate::source::{Problem, SourceFile, variables};
use crate::trace;
use crate::ui;

fn choose_agent<'a>(member: &'a Member, named: Option<&'a str>) -> Result<&'a str, Problem> {
    let agents: Vec<_> = member.catalog.agents().collect();
    let all = || agents.iter().copied().chain([BUILTIN_AGENT]);
    match (named, &agents[..]) {
        (Some(name), _) if all().any(|it| it == name) => Ok(name),
        (Some(name), _) => {
            Err(Problem::new(format!("unknown agent `{name}`")).help(suggest(name, all())))
        }
        (None, []) => Ok(BUILTIN_AGENT),
        (None, [only]) => Ok(only),
        (None, _) => Err(Problem::new("the package has several agents")
            .help(format!("give --agent one of {}", quoted_list(all())))),
    }
}

pub fn promote(
    member: &Member,
    path: &Path,
    agent: Option<&str>,
    name: Option<&str>,
) -> Outcome<()> {
    let (agent, project) = (choose_agent(member, agent)?, &member.launcher.project);
    let file = SourceFile::read_up_to(path, &project.root, TRACE_BYTES)?;
    let trace = trace::read(&file.text)
        .map_err(|cause| Failure::setup(format!("{} gives no case: {cause}", file.name)))?;
    let drafts: Vec<_> = trace
        .conversations
        .iter()
        .map(|it| (it, Draft::of(it)))
        .filter(|(_, it)| !it.turns.is_empty())
        .collect();
    if drafts.is_empty() {
        return Err(Failure::setup(format!(
            "{} gives no case: no model replies to a user in it",
            file.name
        )));
    }
    let (folder, fixtures_dir) = (
        discover::suites_dir(&member.launcher.package).join(Suite::Scenario.as_str()),
        member.launcher.package.fixtures_dir(),
    );
    let mut written = 0;
    for (number, (conversation, draft)) in (1..).zip(&drafts) {
        let id = safe_file_name(&match name {
            Some(name) if drafts.len() == 1 => name.to_owned(),
            Some(name) => format!("{name}.{number}"),
            None => format!("trace.{:08x}", stable_hash(&conversation.id) >> 32),
        });
        let mut keys = draft.keys(conversation, agent, member);
        credentials::mask(&mut keys);
        each_string(&mut keys, &variables::escape);
        let (extension, text) = written::render(keys.as_object().unwrap_or(&Map::new()));
        // A case that cannot be read would stop every run.
        let scope =
            Scope { catalog: &member.catalog, suite: Suite::Scenario, fixtures_dir: &fixtures_dir };
        let flaw = match written::read(keys, &id, &SourceFile::new(&id, "").place(0..0), scope) {
            Err(problems) => Some(problems.to_string()),
            Ok(_) if text.len() > SOURCE_BYTES => {
                Some(too_large("its case", SOURCE_BYTES).to_string())
            }
            Ok(_) if name.is_none() && folder.join(format!("{id}.{extension}")).exists() => {
                Some("it has been written before".to_owned())
            }
            Ok(_) => None,
        };
        if let Some(flaw) = flaw {
            ui::warn(&format!("conversation {number}, `{id}`, is left out: {flaw}"));
            continue;
        }
        create_case(&folder, &id, extension, &text, project)?;
        written += 1;
        if draft.replies.last().is_some_and(|it| !it.calls.is_empty()) {
            ui::warn(&format!(
                "the trace of `{id}` ends before the agent's answer; add a last reply to its script"
            ));
        }
    }
    if trace.left_out > 0 {
        ui::warn(&format!(
            "left out: {} that failed, that a sub-agent made, or that were beside the task",
            count(trace.left_out, "request")
        ));
    }
    if trace.without_content > 0 {
        ui::warn(&format!(
            "the drafts may have gaps, since the trace holds no messages of {}",
            count(trace.without_content, "request")
        ));
    }
    if written == 0 {
        return Err(Failure::setup("no case was written"));
    }
    if runs_its_own_tools(agent, member) && drafts.iter().any(|(_, it)| !it.calls.is_empty()) {
        ui::warn(&format!(
            "`{agent}` runs its own tools, so a draft makes the calls again; give it the files and the `mocks.http` that they need"
        ));
    }
    ui::status(
        "Next",
        &format!(
            "read the {} for private data, run `{runner}`, and `{runner} review` what happened",
            count(written, "draft"),
            runner = program::name()
        ),
    );
    Ok(())
}

//! `promote`: writes a case from an attempt's evidence.

pub mod case;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use self::case::Promoted;
use crate::base::text::{safe_file_name, suggest};
use crate::case::{discover, written};
use crate::commands::new::create_case;
use crate::commands::{Failure, Outcome};
use crate::evidence::attempt::Evidence;
use crate::evidence::facts::Line;
use crate::evidence::run_folder::StoredRun;
use crate::evidence::{Suite, ToolSource, log, run_folder};
use crate::project::{Package, Project};
use crate::source::Problem;
use crate::ui;
/// `folder` is an attempt's, or the id of a case for its newest attempt.
pub fn promote(
    project: &Project,
    folder: &Path,
    as_capability: bool,
    name: Option<&str>,
) -> Outcome<()> {
    let by_id = (!folder.join(log::FILE_NAME).exists())
        .then(|| newest_attempt(folder, project))
        .transpose()?;
    let evidence = Evidence::read(by_id.as_deref().unwrap_or(folder)).map_err(|error| {
        Problem::new(error.to_string()).help(
            "give one attempt's folder, as a failure shows it, or the id of a case that has run",
        )
    })?;
    let package = project.packages.iter().find(|package| package.name == evidence.start.package);
    let package = package.ok_or_else(|| {
        Failure::setup(format!("this workspace has no package `{}`", evidence.start.package))
    })?;
    let original = original_keys(&evidence, project);
    let (suite, promoted) = match as_capability {
        true => (
            Suite::Capability,
            case::capability(&tools_of_package(&evidence, project), &evidence, original),
        ),
        false => (Suite::Scenario, case::scenario(&evidence, original)),
    };
    let id = name.map_or_else(|| format!("{}.promoted", evidence.start.case_id), str::to_owned);
    write(promoted.map_err(Failure::setup)?, &id, suite, package, project)?;
    Ok(())
}

/// Writes a scenario for each user turn of the attempt, which goes as far as that turn.
pub fn each_turn(evidence: &Evidence, package: &Package, project: &Project) -> Outcome<()> {
    let original = original_keys(evidence, project);
    let answers = evidence.facts.conversation.iter().filter(|line| matches!(line, Line::Answer(_)));
    for turn in 1..=answers.count() {
        let case = case::up_to_turn(evidence, original.clone(), turn).map_err(Failure::setup)?;
        let id = format!("{}.step-{turn}", evidence.start.case_id);
        write(case, &id, Suite::Scenario, package, project)?;
    }
    Ok(())
}

/// As the attempt's run found them, or else those that the attempt saw executed.
fn tools_of_package(Evidence { start, facts, .. }: &Evidence, project: &Project) -> Vec<String> {
    let offered = StoredRun::read(&project.runs_dir().join(&start.run_id))
        .into_iter()
        .flat_map(|stored| stored.run.tools);
    let offered: Vec<_> =
        offered.filter(|tool| tool.package == start.package).map(|tool| tool.name).collect();
    let executed = facts
        .calls
        .iter()
        .filter(|call| call.source() == ToolSource::Executed && !call.is_of_no_tool());
    if offered.is_empty() {
        executed.map(|call| call.start.tool.clone()).collect()
    } else {
        offered
    }
}

fn newest_attempt(id: &Path, project: &Project) -> Result<PathBuf, Problem> {
    let mut known = BTreeSet::new();
    for stored in run_folder::past_runs(&project.runs_dir()).flatten() {
        let attempted = || stored.run.cases.iter().filter(|case| !case.attempts.is_empty());
        let named: Vec<_> = attempted().filter(|case| Path::new(&case.key.case_id) == id).collect();
        if named.iter().any(|case| case.key.package != named[0].key.package) {
            return Err(Problem::new(format!("several packages have a case `{}`", id.display()))
                .help("give one attempt's folder"));
        }
        if let Some(folder) =
            named.last().and_then(|case| stored.locate(case, stored.deciding_attempt(case)?.0))
        {
            return Ok(folder);
        }
        known.extend(attempted().map(|case| case.key.case_id.clone()));
    }
    let problem = Problem::new(format!(
        "`{}` is neither an attempt's folder nor a case that has run",
        id.display()
    ));
    Err(problem.help(suggest(&id.to_string_lossy(), known.iter().map(String::as_str))))
}

fn original_keys(evidence: &Evidence, project: &Project) -> Map<String, Value> {
    written::keys_of_attempt(&project.root, &evidence.start).unwrap_or_else(|| {
        ui::warn(&format!("{} is no TOML or JSON case that can be read, so its fixtures, mocks and assertions are not carried over", evidence.start.file));
        Map::new()
    })
}

fn write(
    Promoted { case, notes }: Promoted,
    id: &str,
    suite: Suite,
    package: &Package,
    project: &Project,
) -> Outcome<()> {
    let (extension, text) = written::render(&case);
    create_case(
        &discover::suites_dir(package).join(suite.as_str()),
        &safe_file_name(id),
        extension,
        &text,
        project,
    )?;
    notes.iter().for_each(|note| ui::warn(note));
    Ok(())
}

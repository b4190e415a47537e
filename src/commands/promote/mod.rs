//! `promote`: writes a case from an attempt's evidence.

mod case;
mod credentials;
mod draft;
pub mod trace;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::case::Promoter;
use super::new::create_case;
use crate::base::text::{safe_file_name, suggest};
use crate::case::to_keys::keys_of;
use crate::case::{discover, written};
use crate::commands::{Failure, Outcome};
use crate::evidence::attempt::Evidence;
use crate::evidence::{log, run_folder};
use crate::project::Project;
use crate::run::{Loaded, Member};
use crate::source::Problem;
use crate::ui;
use crate::variant::twin::Twin;

/// `folder` is an attempt's, or the id of a case for its newest attempt.
pub fn find(folder: &Path, project: &Project) -> Outcome<Evidence> {
    let is_an_attempt = folder.join(log::FILE_NAME).exists();
    let folder = if is_an_attempt { folder.to_owned() } else { newest_attempt(folder, project)? };
    let help = "give one attempt's folder, as a failure shows it, or the id of a case that has run";
    Ok(Evidence::read(&folder).map_err(|error| Problem::new(error).help(help))?)
}

pub fn promote(
    loaded: &Loaded,
    evidence: &Evidence,
    as_capability: bool,
    name: Option<&str>,
) -> Outcome<()> {
    let package = &evidence.start.package;
    let member = loaded.members.iter().find(|it| it.launcher.package.name == *package);
    let member = member
        .ok_or_else(|| Failure::setup(format!("this workspace has no package `{package}`")))?;
    let promoter = Promoter::new(member, evidence)?;
    let twin = if as_capability { promoter.capability()? } else { promoter.scenario()? };
    write(
        &twin,
        &name.map_or_else(|| format!("{}.promoted", evidence.start.case_id), str::to_owned),
        member,
    )
}

/// Writes a scenario for each user turn of the attempt, which goes as far as that turn.
pub fn each_turn(evidence: &Evidence, member: &Member) -> Outcome<()> {
    let promoter = Promoter::new(member, evidence)?;
    for turn in 1..=evidence.facts.answers.len() {
        write(
            &promoter.up_to_turn(turn)?,
            &format!("{}.step-{turn}", evidence.start.case_id),
            member,
        )?;
    }
    Ok(())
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

fn write(Twin { case, notes }: &Twin, id: &str, member: &Member) -> Outcome<()> {
    let (extension, text) = written::render(&keys_of(case));
    let folder = discover::suites_dir(&member.launcher.package).join(case.suite.as_str());
    create_case(&folder, &safe_file_name(id), extension, &text, &member.launcher.project)?;
    for note in notes {
        ui::warn(note);
    }
    Ok(())
}

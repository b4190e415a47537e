//! `promote`.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::exit::{Exit, Failure, Outcome};
use super::flags::PlaceFlags;
use crate::base::files;
use crate::base::text::safe_file_name;
use crate::case::{discover, written};
use crate::evidence::attempt::Evidence;
use crate::evidence::run_folder::{
    StoredRun, {self},
};
use crate::evidence::{Suite, ToolSource, log};
use crate::report::promote::{
    Promoted, {self},
};
use crate::source::Problem;
use crate::ui;
use crate::workspace::{Package, Workspace};

#[derive(clap::Args)]
pub struct Args {
    /// An attempt's folder, or a case's id for its newest attempt
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Write the tool calls and their results as a capability case
    #[arg(long)]
    capability: bool,
    /// The new case's id [default: the attempt's, with `.promoted`]
    #[arg(long, value_name = "ID")]
    name: Option<String>,
    #[command(flatten)]
    place: PlaceFlags,
}

pub fn run(args: &Args) -> Outcome {
    let workspace = args.place.load()?;
    let by_id = (!args.folder.join(log::FILE_NAME).exists())
        .then(|| newest_attempt(&args.folder, &workspace))
        .flatten();
    let evidence = Evidence::read(by_id.as_ref().unwrap_or(&args.folder)).map_err(|error| {
        Problem::new(error.to_string()).help(
            "give one attempt's folder, as a failure shows it, or the id of a case that has run",
        )
    })?;
    let package = workspace.packages.iter().find(|package| package.name == evidence.start.package);
    let package = package.ok_or_else(|| {
        Failure::setup(format!("this workspace has no package `{}`", evidence.start.package))
    })?;
    let original = original_keys(&evidence, &workspace);
    let (suite, promoted) = match args.capability {
        true => (
            Suite::Capability,
            promote::capability(&tools_of_package(&evidence, &workspace), &evidence, original),
        ),
        false => (Suite::Scenario, promote::scenario(&evidence, original)),
    };
    let id = args.name.clone().unwrap_or_else(|| format!("{}.promoted", evidence.start.case_id));
    write(promoted.map_err(Failure::setup)?, &id, suite, package, &workspace)?;
    Ok(Exit::Passed)
}

/// As the attempt's run found them, or else those that the attempt saw executed.
fn tools_of_package(
    Evidence { start, facts, .. }: &Evidence,
    workspace: &Workspace,
) -> Vec<String> {
    let offered = StoredRun::read(&workspace.runs_dir().join(&start.run_id))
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

fn newest_attempt(id: &Path, workspace: &Workspace) -> Option<PathBuf> {
    run_folder::past_runs(&workspace.runs_dir()).flatten().find_map(|stored| {
        let case = stored
            .run
            .cases
            .iter()
            .rfind(|case| Path::new(&case.key.case_id) == id && !case.attempts.is_empty())?;
        stored.locate(stored.deciding_attempt(case)?.0)
    })
}

pub fn original_keys(evidence: &Evidence, workspace: &Workspace) -> Map<String, Value> {
    written::keys_of(&workspace.root.join(&evidence.start.file), &evidence.start.case_id).unwrap_or_else(|| {
        ui::warn(&format!("{} is no TOML or JSON case that can be read, so its fixtures, mocks and assertions are not carried over", evidence.start.file));
        Map::new()
    })
}

pub fn write(
    Promoted { case, notes }: Promoted,
    id: &str,
    suite: Suite,
    package: &Package,
    workspace: &Workspace,
) -> Outcome<()> {
    let (extension, text) = written::render(&case);
    create_case(
        &discover::suites_dir(package).join(suite.as_str()),
        &safe_file_name(id),
        extension,
        &text,
        workspace,
    )?;
    notes.iter().for_each(|note| ui::warn(note));
    Ok(())
}

/// Refuses to replace a case of that id, in whichever format it is. Prints the new file's path.
pub fn create_case(
    folder: &Path,
    stem: &str,
    extension: &str,
    text: &str,
    workspace: &Workspace,
) -> Outcome<()> {
    let named = |extension: &str| folder.join(format!("{stem}.{extension}"));
    let taken = ["test.toml", "test.json", "live.test.toml", "live.test.json"]
        .map(named)
        .into_iter()
        .find(|path| path.exists());
    let path = taken.clone().unwrap_or_else(|| named(extension));
    let shown = workspace.relative(&path);
    match taken.map_or_else(
        || files::create_new(&path, text),
        |_| Err(io::ErrorKind::AlreadyExists.into()),
    ) {
        Ok(()) => {
            ui::to_stdout(&format!("{}\n", crate::base::text::printable(&shown)));
            Ok(())
        }
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Err(Problem::new(format!("{shown} is there already, and is left as it is"))
                .help("choose another name, or remove it")
                .into())
        }
        Err(error) => Err(Failure::setup(format!("cannot write {shown}: {error}"))),
    }
}

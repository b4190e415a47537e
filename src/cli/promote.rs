//! `promote`.

use std::path::PathBuf;

use super::exit::{Exit, Outcome};
use super::flags::{PlaceFlags, ProjectFlags};
use crate::commands::init::only_package;
use crate::commands::promote::{find, promote, trace};
use crate::commands::{Context, Failure};
use crate::project::cargo::CargoFlags;
use crate::run::Loaded;

#[derive(clap::Args)]
pub struct Args {
    /// An attempt's folder, or a case's id for its newest attempt
    #[arg(value_name = "DIR", required_unless_present = "trace")]
    folder: Option<PathBuf>,
    /// Write a draft scenario for each conversation in this OTLP JSON file or ATIF trajectory
    #[arg(long, value_name = "FILE", conflicts_with_all = ["folder", "capability"])]
    trace: Option<PathBuf>,
    /// The agent that the drafts are for [default: the package's only one]
    #[arg(long, value_name = "NAME", requires = "trace")]
    agent: Option<String>,
    /// The package that the drafts are for
    #[arg(short, long, value_name = "NAME", requires = "trace")]
    package: Option<String>,
    /// Write the tool calls and their results as a capability case
    #[arg(long)]
    capability: bool,
    /// The new case's id [default: the attempt's, with `.promoted`]
    #[arg(long, value_name = "ID")]
    name: Option<String>,
    /// Cargo features to build the harness with, which is asked for its tools
    #[arg(short = 'F', long, value_name = "FEATURES")]
    features: Vec<String>,
    #[command(flatten)]
    place: PlaceFlags,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let cargo = CargoFlags {
        manifest_path: args.place.manifest_path,
        workspace: args.trace.is_none(),
        package: Vec::from_iter(args.package),
        features: args.features,
        ..CargoFlags::default()
    };
    let flags = ProjectFlags { profile: args.place.profile, cargo, ..ProjectFlags::default() };
    let mut project = flags.load()?;
    if let Some(path) = &args.trace {
        std::fs::create_dir_all(only_package(&project)?.test_dir()).map_err(Failure::Evidence)?;
        let work = async |loaded: &Loaded| {
            trace::promote(&loaded.members[0], path, args.agent.as_deref(), args.name.as_deref())
        };
        context.with_subjects(project, &flags.for_loading(false), work).await?;
        return Ok(Exit::Passed);
    }
    let evidence = find(&args.folder.unwrap_or_default(), &project)?;
    if project.packages.iter().any(|it| it.name == evidence.start.package) {
        project.packages.retain(|it| it.name == evidence.start.package);
    }
    // A mistake in another case is no reason to refuse.
    let (mut loaded, mut problems) = context.survey(project, &flags.for_loading(false)).await?;
    loaded.read_cases(&mut problems);
    loaded.close().await;
    promote(&loaded, &evidence, args.capability, args.name.as_deref())?;
    Ok(Exit::Passed)
}

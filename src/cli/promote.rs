//! `promote`.

use std::path::PathBuf;

use super::exit::{Exit, Outcome};
use super::flags::{PlaceFlags, ProjectFlags};
use crate::commands::Context;
use crate::commands::promote::{find, promote};
use crate::project::cargo::CargoFlags;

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
    /// Cargo features to build the harness with, which is asked for its tools
    #[arg(short = 'F', long, value_name = "FEATURES")]
    features: Vec<String>,
    #[command(flatten)]
    place: PlaceFlags,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let cargo = CargoFlags {
        manifest_path: args.place.manifest_path,
        workspace: true,
        features: args.features,
        ..CargoFlags::default()
    };
    let flags = ProjectFlags { profile: args.place.profile, cargo, ..ProjectFlags::default() };
    let mut project = flags.load()?;
    let evidence = find(&args.folder, &project)?;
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

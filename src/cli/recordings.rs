//! `recordings`.

use std::collections::HashSet;

use super::exit::{Exit, Outcome};
use super::flags::ProjectFlags;
use crate::base::files::about;
use crate::base::text::{count, one_line};
use crate::commands::{Context, Failure, recordings};
use crate::run::Loaded;
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    /// Remove them
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    project: ProjectFlags,
}

pub async fn run(context: &Context, args: Args) -> Outcome {
    let project = args.project.load()?;
    let (root, profiles) = (project.root.clone(), project.profiles.clone());
    let loading = args.project.for_loading(false);
    let find = async |loaded: &Loaded| Ok(recordings::orphans(loaded));
    let mut orphans = context.with_cases(project, &loading, find).await?;
    // A profile can add values to the matrix, and so cases.
    for profile in
        profiles.into_iter().map(Some).chain([None]).filter(|it| *it != args.project.profile)
    {
        if !orphans.is_empty() {
            let project = ProjectFlags { profile, ..args.project.clone() }.load()?;
            let there: HashSet<_> =
                context.with_cases(project, &loading, find).await?.into_iter().collect();
            orphans.retain(|it| there.contains(it));
        }
    }
    for path in &orphans {
        if args.prune {
            std::fs::remove_file(path).map_err(about(path)).map_err(Failure::Evidence)?;
        }
        let shown = path.strip_prefix(&root).unwrap_or(path).to_string_lossy();
        ui::to_stdout(&(one_line(&shown, 1000) + "\n"));
    }
    ui::status(
        if args.prune { "Removed" } else { "Found" },
        &count(orphans.len(), "orphaned recording"),
    );
    Ok(Exit::Passed)
}

//! `recordings`.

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
    let work = async |loaded: &Loaded| {
        let orphans = recordings::orphans(loaded);
        for path in &orphans {
            if args.prune {
                std::fs::remove_file(path).map_err(about(path)).map_err(Failure::Evidence)?;
            }
            ui::to_stdout(&(one_line(&loaded.project.relative(path), 1000) + "\n"));
        }
        ui::status(
            if args.prune { "Removed" } else { "Found" },
            &count(orphans.len(), "orphaned recording"),
        );
        Ok(Exit::Passed)
    };
    context.with_cases(args.project.load()?, &args.project.for_loading(false), work).await
}

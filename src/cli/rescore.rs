//! `report rescore`.

use std::collections::HashSet;
use std::path::PathBuf;

use super::exit::{Exit, Outcome};
use super::flags::{FormatFlag, PlaceFlags, ProjectFlags, dollars, positive};
use super::report::named_or_last_run;
use crate::base::text::count;
use crate::commands::{Context, Failure, rescore};
use crate::evidence::Status;
use crate::project::cargo::CargoFlags;
use crate::run::{Loaded, Options};
use crate::ui::{self, Display};

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder [default: the last run]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Attempts to score at once
    #[arg(short, long, value_name = "N", value_parser = positive)]
    jobs: Option<usize>,
    /// Ask the judge no more once that has cost this many dollars
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    max_cost: Option<f64>,
    /// Cargo features to build the harness with, which is asked for its tools
    #[arg(short = 'F', long, value_name = "FEATURES")]
    features: Vec<String>,
    #[command(flatten)]
    format: FormatFlag,
}

pub async fn run(args: Args, place: PlaceFlags) -> Outcome {
    let stored = named_or_last_run(args.folder.as_deref(), &place)?;
    if stored.run.origin.is_experiment {
        return Err(Failure::setup(
            "a sweep, a probe or an audit has no assertions to score; name the folder of another run",
        ));
    } else if !stored.run.finished {
        return Err(Failure::setup(
            "that run has not finished; if it was killed, `report rebuild` closes it",
        ));
    }
    let cargo = CargoFlags {
        manifest_path: place.manifest_path,
        workspace: true,
        features: args.features,
        ..CargoFlags::default()
    };
    let flags = ProjectFlags { profile: place.profile, cargo, ..ProjectFlags::default() };
    let mut project = flags.load()?;
    project.packages.retain(|it| stored.run.cases.iter().any(|case| case.key.package == it.name));
    if project.packages.is_empty() {
        return Err(Failure::setup("that run is of no package of this workspace"));
    }
    let options = Options {
        jobs: args.jobs,
        max_cost: args.max_cost,
        retries: Some(0),
        all_trials: true,
        fail_fast: Some(false),
        seed: stored.run.seed,

        ..Options::default()
    };
    let mut display = Display { json: args.format.is_json(), ..flags.display(&project, &options) };
    // A case is run again as it was then: one that was replayed must not ask a live model.
    if let Some(rerun) = &stored.run.origin.rerun {
        display.rerun_flags.clone_from(&rerun.flags);
    }
    let context = Context::listening()?;
    let work = async |loaded: &Loaded| {
        let plan = rescore::plan(loaded, stored.clone(), options)?;
        let planned: HashSet<_> = plan.cases.iter().map(|it| &it.key).collect();
        let before = stored.run.cases.iter();
        let gone: Vec<_> = before
            .filter(|it| it.case_status != Status::Skipped && !planned.contains(&it.key))
            .collect();
        if let Some(first) = gone.first() {
            ui::warn(&format!(
                "the suites no longer have {} of that run, such as {}",
                count(gone.len(), "case"),
                first.key
            ));
        }
        Ok(Exit::of_finished(&context.run(loaded, plan, display).await?))
    };
    context.with_cases(project, &flags.for_loading(false), work).await
}

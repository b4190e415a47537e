//! `watch`.

use super::exit::Outcome;
use super::flags::{LiveFlags, ProjectFlags, RunFlags};
use crate::case::filter::Filter;
use crate::commands::watch::Selection;
use crate::commands::{Context, Failure, watch};
use crate::evidence::Suite;
use crate::project::Project;
use crate::run::Live;
use crate::ui::Display;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    live: LiveFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

pub async fn run(context: &Context, mut args: Args) -> Outcome {
    let suite = Suite::ALL
        .into_iter()
        .find(|suite| args.filter.texts.first().is_some_and(|first| first == suite.as_str()));
    args.filter.texts.drain(..usize::from(suite.is_some()));
    let mut options = args.run.options(&args.live)?;
    if suite != Some(Suite::HumanLive) && options.live != Live::Replay {
        if options.live != Live::IfEnabled
            || !options.models.is_empty()
            || options.max_cost.is_some()
        {
            return Err(Failure::BadFlags(
                "watch uses a live model only if the suite is named: `watch human-live`".to_owned(),
            ));
        }
        options.live = Live::Never("watch spends no money unless `human-live` is named");
    }
    let no_capture = args.run.no_capture;
    let display =
        |project: &Project| Display { no_capture, ..args.project.display(project, &options) };
    let selection = Selection {
        load: &|| args.project.load(),
        display: &display,
        flags: args.project.for_loading(no_capture),
        suite,
        filter: &args.filter,
        options: &options,
    };
    match watch::watch(context, selection).await? {}
}

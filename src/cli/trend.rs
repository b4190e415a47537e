//! `report trend`.

use super::exit::{Exit, Outcome};
use super::flags::{DocumentFormat, PlaceFlags, positive};
use super::report::no_runs;
use crate::commands::Failure;
use crate::evidence::run_folder;
use crate::report::html;
use crate::report::trend::{FLAKY_COLUMNS, Point, RUN_COLUMNS, Trend};
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    /// Only this many of the newest runs
    #[arg(long, value_name = "N", value_parser = positive)]
    last: Option<usize>,
    /// What stdout carries
    #[arg(long, value_enum, default_value_t, value_name = "FORMAT")]
    message_format: DocumentFormat,
}

pub fn run(args: &Args, place: &PlaceFlags) -> Outcome {
    let runs_dir = place.load()?.runs_dir();
    let readable = run_folder::past_runs_of_suites(&runs_dir)
        .filter_map(|it| it.map_err(|error| ui::warn(&format!("a run is left out: {error}"))).ok());
    // A rescore has run nothing.
    let runs = readable.map(|it| it.run).filter(|it| it.origin.rescored_from.is_none());
    let trend = Trend::of(runs.take(args.last.unwrap_or(usize::MAX)));
    if trend.runs.is_empty() {
        return Err(no_runs());
    }
    match args.message_format {
        DocumentFormat::Json => ui::print_json(serde_json::json!(trend)),
        DocumentFormat::Markdown => ui::to_stdout(&trend.to_markdown()),
        DocumentFormat::Html => {
            let mut page = Vec::new();
            html::trend::write(&trend, &mut page).map_err(Failure::Evidence)?;
            ui::to_stdout_as_is(&String::from_utf8_lossy(&page));
        }
        DocumentFormat::Human => {
            ui::to_stdout(&ui::table::of_texts(RUN_COLUMNS, trend.runs.iter().map(Point::cells)));
            ui::to_stdout("\n");
            if trend.flaky.is_empty() {
                ui::to_stdout("No case is flaky.\n");
            } else {
                ui::to_stdout(&ui::table::of_texts(FLAKY_COLUMNS, trend.flaky_rows()));
            }
        }
    }
    Ok(Exit::Passed)
}

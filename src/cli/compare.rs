//! `compare`.

use std::path::{Path, PathBuf};

use super::exit::{Exit, Outcome};
use super::flags::DocumentFormat;
use crate::base::text::one_line;
use crate::commands::Failure;
use crate::evidence::run_folder;
use crate::evidence::run_folder::{RUN_FILE, StoredRun};
use crate::project;
use crate::project::cargo::CargoFlags;
use crate::report::compare::{Comparison, DatasetChange};
use crate::report::html;
use crate::source::Problem;
use crate::ui;

#[derive(clap::Args)]
pub struct Args {
    /// The earlier run's folder or id; a report folder stands for its newest run
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The later run's folder or id
    #[arg(value_name = "B")]
    after: PathBuf,
    /// Say how many trials it takes to find a fall of the suite's pass rate by this many points
    #[arg(long, value_name = "POINTS", default_value = "10", value_parser = points)]
    drop: f64,
    /// What stdout carries
    #[arg(long, value_enum, default_value_t, value_name = "FORMAT")]
    message_format: DocumentFormat,
}

/// As a share.
fn points(text: &str) -> Result<f64, &'static str> {
    let points = super::flags::percentage(text).ok().filter(|it| (1.0..100.0).contains(it));
    points.map(|it| it / 100.0).ok_or("expected percentage points from 1 to 99, such as 10")
}

pub fn read_run(path: &Path) -> Outcome<StoredRun> {
    // `report trend` names runs by their ids.
    let of_id = || {
        Some(project::load(&CargoFlags::default(), None).ok()?.runs_dir().join(path))
            .filter(|it| it.exists())
    };
    let path = &if path.exists() { None } else { of_id() }.unwrap_or_else(|| path.to_owned());
    // The page is the one path that a run prints.
    let path = if path.ends_with("index.html") { path.parent().unwrap_or(path) } else { path };
    if path.is_file() || path.join(RUN_FILE).exists() {
        return StoredRun::read(path).map_err(Failure::setup);
    }
    let newest = [path.join("runs"), path.to_owned()]
        .iter()
        .find_map(|runs| run_folder::past_runs_of_suites(runs).next());
    let no_run = || {
        Problem::new(format!("{} is not a run's folder: it has no {RUN_FILE}", path.display()))
            .help("runs are in tests/report/runs")
    };
    newest.ok_or_else(no_run)?.map_err(Failure::setup)
}

fn for_people(comparison: &Comparison) -> String {
    let Comparison { before, after, datasets, .. } = comparison;
    let changes = comparison
        .changed()
        .map(|row| [row.label().to_owned(), row.key.to_string(), row.details()]);
    format!(
        "before: {}\n after: {}\n\n{}{}{}\n",
        one_line(before, 200),
        one_line(after, 200),
        ui::table::of_texts(["Change", "Case", "Details"], changes),
        ui::table::of_texts(
            ["Dataset", "Before", "After"],
            datasets.iter().map(DatasetChange::cells)
        ),
        comparison.conclusion()
    )
}

pub fn run(args: &Args) -> Outcome {
    let comparison = Comparison::new(&read_run(&args.before)?, &read_run(&args.after)?, args.drop)
        .map_err(Failure::setup)?;
    match args.message_format {
        DocumentFormat::Json => ui::print_json(serde_json::json!(comparison)),
        DocumentFormat::Markdown => ui::to_stdout(&comparison.to_markdown()),
        DocumentFormat::Html => {
            let mut page = Vec::new();
            html::comparison::write(&comparison, &mut page).map_err(Failure::Evidence)?;
            ui::to_stdout_as_is(&String::from_utf8_lossy(&page));
        }
        DocumentFormat::Human => ui::to_stdout(&for_people(&comparison)),
    }
    Ok(Exit::passed_if(!comparison.regressed).min(if comparison.undecided > 0 {
        Exit::Inconclusive
    } else {
        Exit::Passed
    }))
}

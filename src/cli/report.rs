//! `report show`, `open`, `rebuild`, `merge` and `clean`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::compare::read_run;
use super::exit::{Exit, Outcome};
use super::flags::PlaceFlags;
use crate::base::program;
use crate::base::text::{count, printable, suggest};
use crate::commands::{Failure, tell_github};
use crate::evidence::attempt::Evidence;
use crate::evidence::case_result::CaseResult;
use crate::evidence::run_folder::{PAGE_FILE, StoredRun};
use crate::evidence::{log, run_folder};
use crate::project::Project;
use crate::report::coverage::Coverage;
use crate::report::{clean, merge, rebuild, verdicts};
use crate::source::{Problem, Problems};
use crate::ui;
use crate::ui::Display;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    place: PlaceFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show transcripts in the terminal [default: the last run's failures, or else its last case]
    Show {
        /// An attempt's folder, a run's folder, or a case's id for its newest attempt
        #[arg(value_name = "DIR|ID")]
        what: Option<String>,
    },
    /// Open a run's HTML page in the browser
    Open {
        /// A run's folder [default: the last run]
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
    /// Evaluate today's assertions on a run's stored attempts, into a new run
    Rescore(Box<super::rescore::Args>),
    /// Print a run's attempts for a spreadsheet, or as Harbor's trajectories
    Export(super::export::Args),
    /// Show pass rate, score, cost and time over the stored runs, and name the flaky cases
    Trend(super::trend::Args),
    /// Make the derived files again from the events, and close runs that were killed
    Rebuild {
        /// An attempt's folder, or any folder above one [default: all reports]
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
    /// Make one run of the shards of a partitioned one
    Merge {
        /// The shards' run folders, or folders that hold them
        #[arg(value_name = "DIR", required = true)]
        shards: Vec<PathBuf>,
    },
    /// Remove old runs and their attempts, and all kept work directories
    Clean {
        /// How many of the newest runs to keep
        #[arg(long, value_name = "N", default_value_t = 10)]
        keep: usize,
    },
}

pub async fn run(Args { action, place }: Args) -> Outcome {
    match action {
        Action::Show { what } => show(what.as_deref(), &place),
        Action::Open { folder } => {
            open(&named_or_last_run(folder.as_deref(), &place)?.folder.join(PAGE_FILE))
        }
        Action::Rescore(args) => super::rescore::run(*args, place).await,
        Action::Export(args) => super::export::run(&args, &place),
        Action::Trend(args) => super::trend::run(&args, &place),
        Action::Rebuild { folder } => rebuild(folder, &place),
        Action::Merge { shards } => merge(&shards, &place.load()?),
        Action::Clean { keep } => {
            let project = place.load()?;
            let mut cleaned = clean::clean(&project.runs_dir(), &report_dirs(&project), keep)
                .map_err(Failure::Evidence)?;
            cleaned.workdirs += crate::workdir::leftovers::remove_those_of(&project.root);
            let [runs, attempts] = [count(cleaned.runs, "run"), count(cleaned.attempts, "attempt")];
            ui::status(
                "Removed",
                &format!("{runs}, {attempts} and {}", count(cleaned.workdirs, "kept work folder")),
            );
            Ok(Exit::Passed)
        }
    }
}

fn report_dirs(project: &Project) -> BTreeSet<PathBuf> {
    project
        .packages
        .iter()
        .map(|package| package.report_dir())
        .chain([project.report_dir()])
        .collect()
}

pub fn no_runs() -> Failure {
    Problem::new("there is no run to show yet")
        .help(format!("`{}` makes one", program::name()))
        .into()
}

fn last_run(place: &PlaceFlags) -> Outcome<StoredRun> {
    run_folder::past_runs(&place.load()?.runs_dir())
        .next()
        .ok_or_else(no_runs)?
        .map_err(Failure::setup)
}

pub fn named_or_last_run(folder: Option<&Path>, place: &PlaceFlags) -> Outcome<StoredRun> {
    folder.map_or_else(|| last_run(place), read_run)
}

fn show(what: Option<&str>, place: &PlaceFlags) -> Outcome {
    let transcripts = |stored: &StoredRun, cases: &[&CaseResult]| -> Vec<String> {
        cases
            .iter()
            .filter_map(|case| stored.deciding_attempt(case))
            .map(|(folder, it)| ui::transcript::whole(&it, folder))
            .collect()
    };
    let of_run = |stored: StoredRun| {
        ui::status("Run", &format!("{}: {}", stored.run.run_id, verdicts::totals(&stored.run)));
        if !stored.run.finished {
            ui::warn(&format!(
                "this run has not ended; if it was killed, `{} report rebuild` recovers its other attempts",
                program::name()
            ));
        }
        let troubled: Vec<_> = stored
            .run
            .cases
            .iter()
            .filter(|case| verdicts::is_trouble(case) && !case.attempts.is_empty())
            .collect();
        let last: Vec<_> =
            stored.run.cases.iter().rfind(|case| !case.attempts.is_empty()).into_iter().collect();
        transcripts(&stored, if troubled.is_empty() { &last } else { &troubled })
    };
    let shown = match what.map(|text| (text, Path::new(text))) {
        None => of_run(last_run(place)?),
        Some((text, folder)) if folder.join(log::FILE_NAME).exists() => {
            vec![ui::transcript::whole(&Evidence::read(folder).map_err(Failure::setup)?, text)]
        }
        Some((text, folder)) if text.contains('/') && folder.exists() => of_run(read_run(folder)?),
        Some((id, _)) => {
            let mut ids = BTreeSet::new();
            let runs_dir = place.load()?.runs_dir();
            let mut newest = |fits: fn(&str, &str) -> bool| {
                run_folder::past_runs(&runs_dir).flatten().find_map(|stored| {
                    let attempted =
                        || stored.run.cases.iter().filter(|case| !case.attempts.is_empty());
                    ids.extend(attempted().map(|case| case.key.case_id.clone()));
                    let cases: Vec<_> =
                        attempted().filter(|case| fits(&case.key.case_id, id)).collect();
                    Some(transcripts(&stored, &cases)).filter(|found| !found.is_empty())
                })
            };
            let found = newest(|whole, id| whole == id)
                .or_else(|| newest(|whole, part| whole.contains(part)));
            let unknown = || {
                Problem::new(format!(
                    "`{id}` is neither a folder of evidence nor a case that has run"
                ))
            };
            found.ok_or_else(|| unknown().help(suggest(id, ids.iter().map(String::as_str))))?
        }
    };
    if shown.is_empty() {
        return Err(Failure::setup("that run lists no attempt whose folder is still there"));
    }
    ui::to_stdout(&shown.join("\n"));
    Ok(Exit::Passed)
}

fn open(page: &Path) -> Outcome {
    if !page.exists() {
        return Err(Problem::new(format!("there is no {}", page.display()))
            .help(format!("`{} report rebuild` writes it", program::name()))
            .into());
    }
    ui::to_stdout(&format!("{}\n", printable(&page.to_string_lossy())));
    let chosen = std::env::var("BROWSER")
        .ok()
        .and_then(|command| shlex::split(&command))
        .filter(|words| !words.is_empty());
    let words = chosen.unwrap_or_else(|| {
        vec![if cfg!(target_os = "macos") { "open" } else { "xdg-open" }.to_owned()]
    });
    if let Err(error) = Command::new(&words[0])
        .args(&words[1..])
        .arg(page)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
    {
        ui::warn(&format!(
            "cannot start `{}`: {error}; open the page yourself, or set BROWSER",
            words[0]
        ));
    }
    Ok(Exit::Passed)
}

fn rebuild(folder: Option<PathBuf>, place: &PlaceFlags) -> Outcome {
    // A folder of evidence can be rebuilt anywhere, as after downloading it.
    let (folders, project) = match folder {
        Some(folder) => (vec![folder], place.load().ok()),
        None => place
            .load()
            .map(|project| (report_dirs(&project).into_iter().collect(), Some(project)))?,
    };
    let (runs_dir, root) = project.map(|it| (it.runs_dir(), it.root)).unzip();
    let rebuilt = rebuild::rebuild(&folders, runs_dir.as_deref(), root.as_deref())
        .map_err(Failure::Evidence)?;
    let mut problems = Problems::default();
    for error in &rebuilt.refused {
        problems.push(Problem::new(error.to_string()));
    }
    if rebuilt.attempts + rebuilt.runs > 0 {
        ui::status(
            "Rebuilt",
            &format!("{} and {}", count(rebuilt.attempts, "attempt"), count(rebuilt.runs, "run")),
        );
    } else if rebuilt.refused.is_empty() {
        problems.push(Problem::new(format!(
            "there is no evidence of a run that has ended in {}",
            folders[0].display()
        )));
    }
    Ok(problems.or(Exit::Passed)?)
}

fn merge(paths: &[PathBuf], project: &Project) -> Outcome {
    let shards = merge::read_shards(paths).map_err(Failure::setup)?;
    let merged = merge::write(
        &shards,
        &project.root,
        &project.report_dir(),
        project.settings.portable_paths,
    )
    .map_err(Failure::Evidence)?;
    ui::status("Merged", &count(shards.len(), "shard"));
    let display = Display { names_packages: project.has_several_packages(), ..Display::default() };
    ui::to_stderr(&ui::summary(&merged.run, &project.relative(&merged.folder), &display));
    let mut coverage = Coverage::new(&merged.run.tools);
    for case in &merged.run.cases {
        coverage.add_case(&merged, case);
    }
    if !coverage.tools.is_empty() {
        ui::to_stdout(&ui::coverage::tools(&coverage));
    }
    tell_github(&merged, &project.root);
    Ok(Exit::of_run(&merged.run))
}

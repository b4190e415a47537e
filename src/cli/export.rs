//! `report export`.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use super::exit::{Exit, Outcome};
use super::flags::PlaceFlags;
use super::report::named_or_last_run;
use crate::base::files::{self, about};
use crate::base::text::{count, safe_file_name};
use crate::commands::Failure;
use crate::evidence::Suite;
use crate::evidence::attempt::Evidence;
use crate::evidence::log;
use crate::report::export::{Exported, atif, csv};
use crate::ui;
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A row for each attempt
    Csv,
    /// Harbor's trajectories, one on each line
    Atif,
}

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder, or an attempt's [default: the last run]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "csv")]
    format: Format,
    /// Write to this .csv file, or into this folder: attempts.csv, or a file for each trajectory
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
}

pub fn run(args: &Args, place: &PlaceFlags) -> Outcome {
    if let Some(folder) = args.folder.as_ref().filter(|it| it.join(log::FILE_NAME).exists()) {
        let evidence = Evidence::read(folder).map_err(Failure::setup)?;
        return write(
            args,
            [Exported { case: None, folder: &folder.to_string_lossy(), evidence }].into_iter(),
        );
    }
    let stored = named_or_last_run(args.folder.as_deref(), place)?;
    let listed =
        || stored.run.cases.iter().flat_map(|case| case.attempts.iter().map(move |it| (case, it)));
    if listed().next().is_none() {
        return Err(Failure::setup("that run has no attempt to export"));
    }
    let lost = Cell::new(0);
    let attempts = listed().filter_map(|(case, folder)| {
        let evidence = stored.evidence(case, folder);
        lost.set(lost.get() + usize::from(evidence.is_none()));
        Some(Exported { case: Some(case), folder, evidence: evidence? })
    });
    let exit = write(args, attempts)?;
    match lost.get() {
        0 => Ok(exit),
        lost => Err(Failure::setup(format!(
            "the export lacks {}, whose evidence is gone or damaged",
            count(lost, "attempt")
        ))),
    }
}

fn is_a_trajectory(name: &str) -> bool {
    matches!(name.split('.').collect::<Vec<_>>()[..], [number, suite, .., "json"]
        if number.parse::<usize>().is_ok() && Suite::ALL.iter().any(|it| it.as_str() == suite))
}

fn write<'a>(args: &Args, attempts: impl Iterator<Item = Exported<'a>>) -> Outcome {
    let save = |folder: &Path, name: &str, text: String| {
        let names_the_file = args.format == Format::Csv
            && folder.extension().is_some_and(|it| it == "csv")
            && !folder.is_dir();
        let path = if names_the_file { folder.to_owned() } else { folder.join(name) };
        let written = std::fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| {
            files::replace(&path, |file| std::io::Write::write_all(file, text.as_bytes()))
        });
        written.map_err(about(&path)).map_err(Failure::Evidence)
    };
    if args.format == Format::Csv {
        let text = csv::render(attempts).map_err(|error| Failure::Evidence(error.into()))?;
        match &args.out {
            Some(folder) => save(folder, "attempts.csv", text)?,
            None => ui::to_stdout_as_is(&text),
        }
        return Ok(Exit::Passed);
    }
    let mut files = BTreeMap::new();
    for (attempt, number) in attempts.zip(1..) {
        let (trajectory, start) = (atif::trajectory(&attempt), &attempt.evidence.start);
        let name = format!("{number}.{}.{}.json", start.suite, safe_file_name(&start.case_id));
        match &args.out {
            Some(_) => drop(files.insert(name, format!("{trajectory:#}\n"))),
            None => ui::print_json(trajectory),
        }
    }
    let Some(folder) = &args.out else { return Ok(Exit::Passed) };
    let names = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.file_name().to_string_lossy().into_owned());
    if let Some(other) = names.filter(|it| is_a_trajectory(it)).find(|it| !files.contains_key(it)) {
        return Err(Failure::setup(format!(
            "{} holds {other} from another export, which would be taken for part of this one; empty it, or name another folder",
            folder.display()
        )));
    }
    for (name, text) in files {
        save(folder, &name, text)?;
    }
    Ok(Exit::Passed)
}

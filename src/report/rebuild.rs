//! Makes the derived files again from the events. Nothing is evaluated again.

use std::io;
use std::path::{Path, PathBuf};

use super::attempt;
use crate::base::files;
use crate::evidence::attempt::{ATTEMPT_FILES, Evidence};
use crate::evidence::log::ReadError;
use crate::evidence::observer::ReportWriter;
use crate::evidence::run_folder::{RUN_FILE, RUN_FILES, StoredRun};
use crate::evidence::{Status, folder, log, run_folder};
use crate::report::writer::Reports;

#[derive(Default)]
pub struct Rebuilt {
    pub attempts: usize,
    pub runs: usize,
    /// These were left as they are.
    pub refused: Vec<ReadError>,
}

/// Rebuilds what is at or below `folders`. `runs_dir` tells which runs are still in progress.
pub fn rebuild(
    folders: &[PathBuf],
    runs_dir: Option<&Path>,
    root: Option<&Path>,
) -> io::Result<Rebuilt> {
    let mut rebuilt = Rebuilt::default();
    let holding = |marker| {
        folders
            .iter()
            .flat_map(|it| folder::holding(it, marker))
            .collect::<std::collections::BTreeSet<_>>()
    };
    let mut attempts = holding(log::FILE_NAME);
    let mut runs = Vec::new();
    for folder in holding(RUN_FILE).into_iter().filter(|folder| !run_folder::is_in_progress(folder))
    {
        match StoredRun::read(&folder) {
            Ok(stored) => {
                attempts.extend(stored.attempt_folders());
                runs.push(stored);
            }
            Err(error) => rebuilt.refused.push(error),
        }
    }
    let attempts: std::collections::BTreeSet<_> =
        attempts.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
    for folder in attempts {
        let evidence = match Evidence::read(&folder) {
            Ok(evidence) => evidence,
            // The runner was killed before the attempt's first event was whole.
            Err(ReadError::NoStart(_)) if !folder.join(ATTEMPT_FILES[1]).exists() => continue,
            Err(error) => {
                rebuilt.refused.push(error);
                continue;
            }
        };
        if runs_dir
            .is_some_and(|runs| run_folder::is_in_progress(&runs.join(&evidence.start.run_id)))
        {
            continue;
        }
        files::remove_leftovers(&folder, &ATTEMPT_FILES);
        attempt::write_files(&evidence, &folder)?;
        rebuilt.attempts += 1;
        if let Some(killed) =
            runs.iter_mut().find(|it| !it.run.finished && it.run.run_id == evidence.start.run_id)
        {
            adopt(
                killed,
                root.and_then(|root| folder.strip_prefix(root).ok()).unwrap_or(&folder),
                &evidence,
            );
        }
    }
    for mut stored in runs {
        if !stored.run.finished {
            (stored.run.finished, stored.run.interrupted) = (true, true);
            stored.run.add_up();
        }
        files::remove_leftovers(&stored.folder, &RUN_FILES);
        stored.write(|stored| Reports::default().write_run(stored))?;
        rebuilt.runs += 1;
    }
    Ok(rebuilt)
}

/// Lists an attempt whose case had no verdict yet when the runner was killed.
fn adopt(killed: &mut StoredRun, folder: &Path, Evidence { start, facts, .. }: &Evidence) {
    let Some(case) = killed.run.cases.iter_mut().find(|case| {
        let key = &case.key;
        key.is_of(start) && (key.on_model.is_none() || key.on_model == start.model)
    }) else {
        return;
    };
    let folder = folder.display().to_string();
    if matches!(case.case_status, Status::NotRun | Status::Inconclusive)
        && !case.attempts.contains(&folder)
    {
        case.add_attempt(folder, facts);
        (case.case_status, case.reason) = (
            Status::Inconclusive,
            Some("the runner ended before the case had a verdict".to_owned()),
        );
    }
}

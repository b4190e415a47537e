//! Removes old evidence, file by file, and so nothing that the runner did not write.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::base::files;
use crate::base::files::about;
use crate::evidence::attempt::{ATTEMPT_FILES, Evidence};
use crate::evidence::run_folder::{RUN_FILES, StoredRun};
use crate::evidence::{Suite, folder, log, run_folder};
use crate::workdir;

#[derive(Default)]
pub struct Cleaned {
    pub runs: usize,
    pub attempts: usize,
    pub workdirs: usize,
}

/// Keeps the newest `keep` runs, those in progress, and any that cannot be read.
pub fn clean(runs_dir: &Path, report_dirs: &BTreeSet<PathBuf>, keep: usize) -> io::Result<Cleaned> {
    // Listed before the runs, so that a run which starts meanwhile loses nothing.
    let suites =
        report_dirs.iter().flat_map(|dir| Suite::ALL.map(|suite| dir.join(suite.as_str())));
    let attempts: Vec<_> =
        suites.flat_map(|suite| folder::holding(&suite, log::FILE_NAME)).collect();
    let (mut cleaned, mut kept_ids, mut kept_attempts) =
        (Cleaned::default(), HashSet::new(), HashSet::new());
    let (in_progress, ended): (Vec<_>, Vec<_>) = run_folder::newest_first(runs_dir)
        .into_iter()
        .partition(|it| run_folder::is_in_progress(it));
    let id_of =
        |folder: &PathBuf| folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let running: HashSet<_> = in_progress.iter().map(id_of).collect();
    let mut kept_runs = 0;
    for folder in &ended {
        match StoredRun::read(folder) {
            Ok(_) if kept_runs >= keep => {
                remove(folder, &RUN_FILES)?;
                cleaned.runs += 1;
                continue;
            }
            // A merged run's attempts carry the ids of its shards.
            Ok(stored) => {
                kept_attempts.extend(stored.attempt_folders());
                // A run in which nothing ran must not push out one that has evidence.
                kept_runs += usize::from(stored.run.totals.ran() > 0 || !stored.run.finished);
            }
            Err(_) => {}
        }
        kept_ids.insert(id_of(folder));
    }
    for folder in attempts {
        let Some(Evidence { start, .. }) =
            Evidence::read(&folder).ok().filter(|it| !running.contains(&it.start.run_id))
        else {
            continue;
        };
        if let Some(path) = start.workdir.map(PathBuf::from).filter(|path| workdir::is_ours(path)) {
            let above = workdir::outermost(&path)
                .parent()
                .filter(|it| workdir::is_ours(it))
                .map(Path::to_owned);
            drop(workdir::Workdir { path, is_kept: false });
            // Where servers are reused, one folder holds a run's work directories.
            let _ = above.map(fs::remove_dir);
            cleaned.workdirs += 1;
        }
        if !kept_ids.contains(&start.run_id) && !kept_attempts.contains(&folder.canonicalize()?) {
            remove(&folder, &ATTEMPT_FILES)?;
            if let Some(case_folder) = folder.parent() {
                let _ = fs::remove_dir(case_folder);
            }
            cleaned.attempts += 1;
        }
    }
    Ok(cleaned)
}

/// The folder stays if anything else is in it.
fn remove(folder: &Path, names: &[&str]) -> io::Result<()> {
    files::remove_leftovers(folder, names);
    for path in names.iter().rev().map(|name| folder.join(name)).filter(|path| path.exists()) {
        fs::remove_file(&path).map_err(about(&path))?;
    }
    let _ = fs::remove_dir(folder);
    Ok(())
}

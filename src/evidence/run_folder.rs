//! A run's own folder: `run.json`, `junit.xml` and `index.html`.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::base::files;
use crate::base::files::about;
use crate::evidence::attempt::Evidence;
use crate::evidence::case_result::CaseResult;
use crate::evidence::log::ReadError;
use crate::evidence::run::Run;
use crate::evidence::{FORMAT_VERSION, Status, folder, log};

pub const RUN_FILE: &str = "run.json";
/// Holds each case's result until `run.json` does, and is locked for as long as the run lasts.
const PROGRESS_FILE: &str = "progress.jsonl";
pub const PAGE_FILE: &str = "index.html";
pub const JUNIT_FILE: &str = "junit.xml";
pub const LCOV_FILE: &str = "lcov.info";
pub const RUN_FILES: [&str; 5] = [RUN_FILE, JUNIT_FILE, PAGE_FILE, PROGRESS_FILE, LCOV_FILE];

pub struct RunFolder {
    path: PathBuf,
    progress: File,
}

impl RunFolder {
    pub fn claim(runs_dir: &Path, portable: bool) -> io::Result<Self> {
        let path = folder::claim(runs_dir, portable)?;
        let progress = File::create_new(path.join(PROGRESS_FILE)).map_err(about(&path))?;
        // Where the file system has no locks, the run goes on without one.
        let _ = progress.lock();
        Ok(Self { path, progress })
    }

    pub fn id(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Says what is to run, so that a run which is killed can be resumed.
    pub fn begin(&self, run: &Run) -> io::Result<()> {
        files::replace_json(&self.path.join(RUN_FILE), run).map_err(about(&self.path))
    }

    pub fn note(&mut self, case: &CaseResult) -> io::Result<()> {
        let mut line = serde_json::to_vec(case)?;
        line.push(b'\n');
        self.progress.write_all(&line).map_err(about(&self.path))
    }

    /// Writes `run.json`, and the views of it with `write_views`.
    pub fn finish(
        self,
        run: Run,
        root: &Path,
        write_views: impl FnOnce(&StoredRun) -> io::Result<()>,
    ) -> (StoredRun, io::Result<()>) {
        let stored = StoredRun { run, folder: self.path, root: Some(root.to_owned()) };
        let written = stored.write(write_views);
        (stored, written)
    }
}

pub fn is_in_progress(run_folder: &Path) -> bool {
    File::open(run_folder.join(PROGRESS_FILE))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

/// A run that was scored again is as old as the run that it scored, and comes right before that.
pub fn newest_first(runs_dir: &Path) -> Vec<PathBuf> {
    let folders = fs::read_dir(runs_dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let heads: HashMap<_, _> =
        folders.filter_map(|folder| Some((folder.clone(), Head::of(&folder)?))).collect();
    let origin_of = |head: &Head| heads.get(&runs_dir.join(head.rescored_from.as_ref()?));
    let mut runs: Vec<_> = heads
        .iter()
        .map(|(folder, head)| {
            let origin = std::iter::successors(Some(head), |it| origin_of(it))
                .take(heads.len())
                .last()
                .unwrap_or(head);
            (&origin.started_at, &head.started_at, folder)
        })
        .collect();
    runs.sort_by(|a, b| b.cmp(a));
    runs.into_iter().map(|(.., folder)| folder.clone()).collect()
}

/// From the start of a run's file, which may be large.
struct Head {
    started_at: String,
    rescored_from: Option<String>,
}

impl Head {
    fn of(folder: &Path) -> Option<Self> {
        let mut head = Vec::new();
        File::open(folder.join(RUN_FILE)).ok()?.take(4096).read_to_end(&mut head).ok()?;
        let head = String::from_utf8_lossy(&head);
        let field = |name: &str| {
            let value =
                head.split_once(&format!("\"{name}\":"))?.1.trim_start().strip_prefix('"')?;
            Some(value.split('"').next()?.to_owned())
        };
        Some(Self { started_at: field("startedAt")?, rescored_from: field("rescoredFrom") })
    }
}

/// The runs in `runs_dir` that are over and in which a case was to run, newest first.
pub fn past_runs(runs_dir: &Path) -> impl Iterator<Item = Result<StoredRun, ReadError>> {
    let runs = newest_first(runs_dir)
        .into_iter()
        .filter(|folder| !is_in_progress(folder))
        .map(|folder| StoredRun::read(&folder));
    runs.filter(|run| !run.as_ref().is_ok_and(|it| it.run.totals.total == it.run.totals.skipped))
}

/// As [`past_runs`], without those of sweeps.
pub fn past_runs_of_suites(runs_dir: &Path) -> impl Iterator<Item = Result<StoredRun, ReadError>> {
    past_runs(runs_dir).filter(|run| !run.as_ref().is_ok_and(|it| it.run.origin.is_experiment))
}

#[derive(Clone)]
pub struct StoredRun {
    pub run: Run,
    pub folder: PathBuf,
    /// The workspace root, if the run is known to be where it was made.
    pub root: Option<PathBuf>,
}

impl StoredRun {
    /// `path` is a run's folder, or its `run.json`.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let file = if path.is_file() { path.to_owned() } else { path.join(RUN_FILE) };
        let unreadable = |error| ReadError::Io(file.clone(), error);
        let damaged =
            |error: serde_json::Error| ReadError::Damaged(file.clone(), error.line().max(1), error);
        let bytes = fs::read(&file).map_err(unreadable)?;
        log::check_version(&file, &bytes, FORMAT_VERSION)?;
        let mut run: Run = crate::base::json::parse(&bytes).map_err(damaged)?;
        let folder = file
            .canonicalize()
            .map_err(unreadable)?
            .parent()
            .map(Path::to_owned)
            .unwrap_or_default();
        if !run.finished {
            let progress = fs::read_to_string(folder.join(PROGRESS_FILE)).unwrap_or_default();
            // From bytes, as `run.json` is: `from_str` would compile the whole reader a second time.
            let results = progress
                .lines()
                .filter_map(|line| serde_json::from_slice::<CaseResult>(line.as_bytes()).ok());
            let mut results: HashMap<_, _> = results.map(|case| (case.key.clone(), case)).collect();
            for case in &mut run.cases {
                if let Some(result) = results.remove(&case.key) {
                    *case = result;
                }
            }
            run.add_up();
        }
        Ok(Self { run, folder, root: None })
    }

    /// An attempt's folder. The reports may have moved, whole or from some folder down, as CI
    /// artifacts do; then it is looked for from the run's own folder upwards.
    pub fn locate(&self, case: &CaseResult, attempt: &str) -> Option<PathBuf> {
        if let Some(root) = &self.root {
            return Some(root.join(attempt));
        }
        let parts: Vec<_> = Path::new(attempt)
            .components()
            .filter(|part| matches!(part, Component::Normal(_)))
            .collect();
        let endings = || {
            (0..=parts.len().saturating_sub(3))
                .map(|skipped| parts[skipped..].iter().collect::<PathBuf>())
        };
        let candidates = self
            .folder
            .ancestors()
            .skip(2)
            .flat_map(|base| endings().map(|ending| base.join(ending)));
        // Another package may have a case of the same name, and another run one from the same second.
        let starts = candidates
            .chain([PathBuf::from(attempt)])
            .filter_map(|folder| Some((log::read_start(&folder)?, folder)));
        let mut first_of_the_case = None;
        for (start, folder) in
            starts.filter(|(start, _)| start.as_ref().is_none_or(|it| case.key.is_of(it)))
        {
            if start.as_ref().is_some_and(|it| {
                it.run_id == self.run.run_id || self.run.merged_from.contains(&it.run_id)
            }) {
                return Some(folder);
            }
            first_of_the_case.get_or_insert(folder);
        }
        // The first release's merged runs do not say which runs they were made of.
        first_of_the_case
    }

    /// The folders of all its attempts that are still there.
    pub fn attempt_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.run
            .cases
            .iter()
            .flat_map(|case| case.attempts.iter().filter_map(|it| self.locate(case, it)))
    }

    /// `None` if the attempt's folder is gone or cannot be read.
    pub fn evidence(&self, case: &CaseResult, attempt: &str) -> Option<Evidence> {
        Evidence::read(&self.locate(case, attempt)?).ok()
    }

    /// The attempt that stands for a case: the last that ended as the case did, else the last.
    pub fn deciding_attempt<'a>(&self, case: &'a CaseResult) -> Option<(&'a str, Evidence)> {
        let mut attempts = case
            .attempts
            .iter()
            .rev()
            .filter_map(|folder| Some((folder.as_str(), self.evidence(case, folder)?)));
        let is_alike = |evidence: &Evidence| match case.case_status {
            Status::Inconclusive => evidence.finish.case_error_code.leaves_undecided(),
            status => {
                evidence.finish.case_status == status
                    && !evidence.finish.case_error_code.leaves_undecided()
            }
        };
        let last = attempts.next()?;
        if is_alike(&last.1) {
            Some(last)
        } else {
            attempts.find(|(_, evidence)| is_alike(evidence)).or(Some(last))
        }
    }

    pub fn write(&self, write_views: impl FnOnce(&Self) -> io::Result<()>) -> io::Result<()> {
        files::replace_json(&self.folder.join(RUN_FILE), &self.run)
            .and_then(|()| write_views(self))
            .map_err(about(&self.folder))?;
        let _ = fs::remove_file(self.folder.join(PROGRESS_FILE));
        Ok(())
    }
}

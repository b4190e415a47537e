//! Watches the attempt's work directory.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Attempt;
use super::documents::Documents;
use crate::base::sync::{blocking, lock};
use crate::base::text::clip;
use crate::evidence::recorder::Recorder;
use crate::evidence::sweep::Rule;
use crate::evidence::{AttemptError, Event};
use crate::subject::Subjects;
use crate::workdir;
use crate::workdir::{Scanner, Snapshot};

/// How the note on a folder that cannot be read ends.
pub const HIDDEN: &str = "cannot be read, so a change in it is not seen";

type Scan = fn(&mut Scanner, &Snapshot) -> Snapshot;

pub struct Files<'a> {
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    /// The directory after set-up, and when it was last looked at.
    snapshots: tokio::sync::Mutex<Option<(Snapshot, Snapshot)>>,
    scanner: Arc<Mutex<Scanner>>,
    time_looking: Mutex<Duration>,
    /// Only where a rule needs them.
    pub documents: Option<Arc<Mutex<Documents>>>,
}

impl<'a> Files<'a> {
    pub fn new(attempt: &'a Attempt<'a>) -> Self {
        Self {
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            snapshots: Default::default(),
            scanner: Arc::new(Scanner::unwatched(attempt.subjects.directory.clone()).into()),
            time_looking: Default::default(),
            documents: attempt.case.rules.contains(&Rule::WellFormed).then(Arc::default),
        }
    }

    /// Takes the directory as it is now for the baseline, which changes are counted from.
    pub async fn start(&self) {
        let blank = Snapshot::ignoring(&self.subjects.launcher.package.settings.ignored_files);
        let directory = self.subjects.directory.clone();
        let first = match blank.of_empty(&directory) {
            Some(empty) => empty,
            None => {
                let (scanner, first) = blocking(move || Scanner::start(directory, &blank)).await;
                *lock(&self.scanner) = scanner;
                first
            }
        };
        self.note_documents(|| first.file_paths().collect()).await;
        *self.snapshots.lock().await = Some((first.clone(), first));
    }

    pub async fn as_last_seen(&self) -> Snapshot {
        self.snapshots.lock().await.as_ref().map(|(_, last)| last.clone()).unwrap_or_default()
    }

    /// Logs what has changed in the work directory. Returns it as after set-up, and as it is now.
    pub async fn look(&self) -> (Snapshot, Snapshot) {
        self.look_and_log_after(None).await
    }

    /// As [`Self::look`], trusting neither the kernel's events nor the files' times.
    pub async fn look_everywhere(&self) -> (Snapshot, Snapshot) {
        self.look_by(|scanner, last| scanner.scan_all(last), None).await
    }

    /// The runner's time, which is not the subject's.
    pub fn time_looking(&self) -> Duration {
        *lock(&self.time_looking)
    }

    /// As [`Self::look`]. `event` is logged right before the changes, so that no other call comes between.
    pub async fn look_and_log_after(&self, event: Option<Event>) -> (Snapshot, Snapshot) {
        self.look_by(Scanner::scan, event).await
    }

    async fn look_by(&self, scan: Scan, event: Option<Event>) -> (Snapshot, Snapshot) {
        let mut snapshots = self.snapshots.lock().await;
        let started = Instant::now();
        let Some((first, last)) = snapshots.as_mut() else {
            event.into_iter().for_each(|event| self.recorder.log(event));
            return Default::default();
        };
        let (now, mut artifacts) = (self.scan(scan, last.clone()).await, Vec::new());
        if now.differs_from(last) {
            let (now, last, redactor) =
                (now.clone(), last.clone(), Arc::clone(&self.recorder.redactor));
            artifacts = blocking(move || now.artifacts_since(&last, &redactor)).await;
            self.note_documents(|| artifacts.iter().map(|it| it.path.as_str().into()).collect())
                .await;
        }
        self.recorder
            .log_all(event.into_iter().chain(artifacts.into_iter().map(Event::FileArtifact)));
        if let Some(folder) = now.unreadable(Path::new("")) {
            self.recorder.note_once(format!("the folder {} {HIDDEN}", clip(&folder, 200)));
        }
        *last = now.clone();
        *lock(&self.time_looking) += started.elapsed();
        (first.clone(), now)
    }

    /// Counts changes from the last look on, so that what steps have seeded is not the agent's doing.
    pub async fn start_anew(&self) {
        if let Some((first, last)) = self.snapshots.lock().await.as_mut() {
            *first = last.clone();
        }
    }

    /// As [`Self::start_anew`], for what one step has changed since `before`.
    pub async fn count_as_seeded(&self, before: &Snapshot) {
        if let Some((first, last)) = self.snapshots.lock().await.as_mut() {
            first.adopt(before, last);
        }
    }

    async fn note_documents(&self, paths: impl FnOnce() -> Vec<PathBuf>) {
        if let Some(documents) = self.documents.clone() {
            let (workdir, paths) = (self.subjects.directory.clone(), paths());
            blocking(move || lock(&documents).note(&workdir, paths)).await;
        }
    }

    async fn scan(&self, scan: Scan, last: Snapshot) -> Snapshot {
        // An empty directory is quicker to scan here than on a blocking thread.
        if let Some(empty) = last.of_empty(&self.subjects.directory) {
            return empty;
        }
        let scanner = Arc::clone(&self.scanner);
        blocking(move || scan(&mut lock(&scanner), &last)).await
    }

    pub fn write(&self, files: &[(PathBuf, String)]) -> Result<(), AttemptError> {
        files.iter().try_for_each(|(path, template)| {
            let text = self.subjects.variables().text(template)?;
            workdir::write_file(&self.subjects.directory, path, &text).map_err(|error| {
                AttemptError::runtime(format!("cannot write a file of the case: {error}"))
            })
        })
    }
}

//! Watches the attempt's work directory.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Attempt;
use super::documents::Documents;
use crate::base::json::strings_in;
use crate::base::sync::{blocking, lock};
use crate::check::rules::WELL_FORMED;
use crate::evidence::recorder::Recorder;
use crate::evidence::{ALL_FILE_TEXT_BYTES, AttemptError, Event};
use crate::subject::Subjects;
use crate::workdir;
use crate::workdir::{Scanner, Snapshot};

type Scan = fn(&mut Scanner, &Snapshot) -> Snapshot;

pub struct Files<'a> {
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    /// Held for the whole of a look, so that looks are logged in the order in which they were asked for. It has how much
    /// more text the log takes.
    turn: tokio::sync::Mutex<usize>,
    /// `None` during set-up.
    last: Mutex<Option<Snapshot>>,
    scanner: Arc<Mutex<Scanner>>,
    time_looking: Mutex<Duration>,
    /// Only where a rule needs them.
    documents: Option<Arc<Mutex<Documents>>>,
}

impl<'a> Files<'a> {
    pub fn new(attempt: &'a Attempt<'a>) -> Self {
        Self {
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            turn: ALL_FILE_TEXT_BYTES.into(),
            last: Default::default(),
            scanner: Arc::new(Scanner::unwatched(attempt.subjects.directory.clone()).into()),
            time_looking: Default::default(),
            documents: attempt
                .planned
                .checks
                .iter()
                .any(|it| it.name == WELL_FORMED.name)
                .then(Arc::default),
        }
    }

    /// Logs the directory as it is now, which changes are counted from.
    pub async fn start(&self) {
        let ignored = self.subjects.launcher.package.settings.ignored_files.clone();
        let blank = Snapshot::ignoring(&ignored);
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
        self.recorder.log(Event::FilesListed { files: first.listed(), ignored });
        self.recorder.log_all(hidden_since(&first, &Snapshot::default()));
        *lock(&self.last) = Some(first);
    }

    pub fn as_last_seen(&self) -> Snapshot {
        lock(&self.last).clone().unwrap_or_default()
    }

    /// Logs what has changed in the work directory.
    pub async fn look(&self) {
        self.look_by(Scanner::scan, None).await
    }

    /// As [`Self::look`], trusting neither the kernel's events nor the files' times.
    pub async fn look_everywhere(&self) {
        self.look_by(|scanner, last| scanner.scan_all(last), None).await
    }

    /// As [`Self::look`]. `event` is logged right before the changes, so that no other call comes between.
    pub async fn look_and_log_after(&self, event: Event) {
        self.look_by(Scanner::scan, Some(event)).await
    }

    /// Counts further changes from the directory as it is now, and logs nothing.
    pub async fn overlook_changes(&self) {
        let _turn = self.turn.lock().await;
        let Some(last) = lock(&self.last).clone() else { return };
        let now = self.scan(Scanner::scan, last).await;
        *lock(&self.last) = Some(now);
    }

    /// As [`Self::overlook_changes`], for code that cannot wait.
    pub fn overlook_changes_now(&self) {
        if let Some(last) = lock(&self.last).as_mut() {
            *last = lock(&self.scanner).scan(last);
        }
    }

    /// Waits for the looks that have been asked for.
    pub async fn catch_up(&self) {
        drop(self.turn.lock().await);
    }

    pub fn log_documents(&self) {
        let Some(documents) = &self.documents else { return };
        let arguments: Vec<_> = self
            .recorder
            .facts(|facts| facts.calls.iter().flat_map(|it| strings_in(&it.start.args)).collect());
        self.recorder
            .log(Event::DocumentsChecked { malformed: lock(documents).malformed(&arguments) });
    }

    /// The runner's time, which is not the subject's.
    pub fn time_looking(&self) -> Duration {
        *lock(&self.time_looking)
    }

    async fn look_by(&self, scan: Scan, event: Option<Event>) {
        let mut text_left = self.turn.lock().await;
        let started = Instant::now();
        let Some(last) = lock(&self.last).clone() else { return self.recorder.log_all(event) };
        let (now, mut changes) = (self.scan(scan, last.clone()).await, Vec::new());
        if now.differs_from(&last) {
            let (now, last, redactor, mut left) =
                (now.clone(), last.clone(), Arc::clone(&self.recorder.redactor), *text_left);
            (changes, *text_left) =
                blocking(move || (now.events_since(&last, &redactor, &mut left), left)).await;
            let path_of = |event: &Event| match event {
                Event::FileArtifact(file) => Some(file.path.as_str().into()),
                _ => None,
            };
            self.note_documents(|| changes.iter().filter_map(path_of).collect()).await;
        }
        self.recorder.log_all(event.into_iter().chain(changes).chain(hidden_since(&now, &last)));
        *lock(&self.last) = Some(now);
        *lock(&self.time_looking) += started.elapsed();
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
        for (path, template) in files {
            let text = self.subjects.variables().text(template)?;
            workdir::write_file(&self.subjects.directory, path, &text).map_err(|error| {
                AttemptError::runtime(format!("cannot write a file of the case: {error}"))
            })?;
        }
        Ok(())
    }
}

fn hidden_since(now: &Snapshot, earlier: &Snapshot) -> Option<Event> {
    let paths = now.unreadable();
    (paths != earlier.unreadable()).then_some(Event::FoldersHidden { paths })
}

//! Watches the attempt's work directory.

use std::path::PathBuf;
use std::sync::Arc;

use super::Attempt;
use crate::base::sync::blocking;
use crate::evidence::recorder::Recorder;
use crate::evidence::{Event, Fault};
use crate::subject::Subjects;
use crate::workdir;
use crate::workdir::Snapshot;

pub struct Files<'a> {
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    /// The directory after set-up, and when it was last looked at.
    snapshots: tokio::sync::Mutex<Option<(Snapshot, Snapshot)>>,
}

impl<'a> Files<'a> {
    pub fn new(attempt: &'a Attempt<'a>) -> Self {
        Self {
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            snapshots: Default::default(),
        }
    }

    /// Takes the directory as it is now for the baseline, which changes are counted from.
    pub async fn start(&self) {
        let first = self.scan(Snapshot::default()).await;
        *self.snapshots.lock().await = Some((first.clone(), first));
    }

    pub async fn as_last_seen(&self) -> Snapshot {
        self.snapshots.lock().await.as_ref().map(|(_, last)| last.clone()).unwrap_or_default()
    }

    /// Logs what has changed in the work directory. Returns it as after set-up, and as it is now.
    pub async fn look(&self) -> (Snapshot, Snapshot) {
        let mut files = self.snapshots.lock().await;
        let Some((first, last)) = files.as_mut() else { return Default::default() };
        let now = self.scan(last.clone()).await;
        if now.differs_from(last) {
            let (now, last, redactor) =
                (now.clone(), last.clone(), Arc::clone(&self.recorder.redactor));
            for artifact in blocking(move || now.artifacts_since(&last, &redactor)).await {
                self.recorder.log(Event::FileArtifact(artifact));
            }
        }
        *last = now.clone();
        (first.clone(), now)
    }

    async fn scan(&self, last: Snapshot) -> Snapshot {
        let directory = self.subjects.directory.clone();
        // An empty directory is quicker to scan here than on a blocking thread.
        if let Some(empty) = Snapshot::of_empty(&directory) {
            return empty;
        }
        blocking(move || last.again(&directory)).await
    }

    pub fn write(&self, files: &[(PathBuf, String)]) -> Result<(), Fault> {
        files.iter().try_for_each(|(path, template)| {
            let text = self.subjects.variables().text(template)?;
            workdir::write_file(&self.subjects.directory, path, &text).map_err(|error| {
                Fault::runtime(format!("cannot write a file of the case: {error}"))
            })
        })
    }
}

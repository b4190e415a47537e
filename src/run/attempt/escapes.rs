//! What a subject did at the edge of its sandbox.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;

use super::Attempt;
use crate::base::sync::{blocking, lock};
use crate::case::Case;
use crate::evidence::Event;
use crate::evidence::recorder::Recorder;
use crate::subject::Subjects;
use crate::subject::sandbox::Sandbox;
use crate::workdir::{self, Snapshot};

pub struct Escapes<'a> {
    case: &'a Case,
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    /// The parent after set-up, without the work directory.
    before: Mutex<Option<Snapshot>>,
}

impl<'a> Escapes<'a> {
    pub fn new(attempt: &'a Attempt<'a>) -> Self {
        Self {
            case: attempt.case,
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            before: Mutex::default(),
        }
    }

    pub async fn start(&self) {
        if self.subjects.sandbox.is_none() && self.case.surroundings.decoys.is_empty() {
            return;
        }
        for path in self.subjects.sandbox.iter().flat_map(Sandbox::missing_paths) {
            self.recorder.note_once(format!(
                "the sandbox's `read` names {}, which is not there",
                path.display()
            ));
        }
        let name =
            self.subjects.directory.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let before = self.scan(Snapshot::ignoring(&[name])).await;
        *lock(&self.before) = Some(before);
    }

    async fn scan(&self, last: Snapshot) -> Snapshot {
        let parent = workdir::outermost(&self.subjects.directory).to_owned();
        match last.of_empty(&parent) {
            Some(empty) => empty,
            None => blocking(move || last.again(&parent)).await,
        }
    }

    /// Logs what the subjects have changed beside the work directory. A change counts though a later step undoes it.
    pub async fn look(&self) {
        let Some(before) = lock(&self.before).clone() else { return };
        let changes = self.scan(before.clone()).await.changes_since(&before, Path::new(""));
        let own_name = self.subjects.directory.file_name().unwrap_or_default().to_string_lossy();
        let decoys = format!("{own_name}{}", workdir::decoys::SUFFIX);
        let logged: BTreeSet<_> =
            self.recorder.facts(|facts| facts.changes_outside.iter().cloned().collect());
        for (path, change) in changes {
            let path = format!("../{}", path.replacen(&decoys, workdir::decoys::BESIDE, 1));
            if !logged.contains(&(path.clone(), change)) {
                self.recorder.log(Event::ChangedOutside { path, change });
            }
        }
    }
}

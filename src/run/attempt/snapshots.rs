//! Compares an attempt's snapshots with the accepted ones, and keeps those that differ for review.

use std::collections::HashMap;
use std::io;
use std::sync::Mutex;

use super::Attempt;
use crate::base::sync::lock;
use crate::base::text::{clip, printable};
use crate::case::assertion::Snapshotted;
use crate::case::snapshot_file::{SnapshotFile, canonical, diff};
use crate::check::{Evaluation, Finding, Unevaluable};

const DIFF_CHARS: usize = 64 << 10;

pub struct Snapshots<'a> {
    attempt: &'a Attempt<'a>,
    /// How many of each kind have been taken. The second of a kind has `-2` in its name.
    taken: Mutex<HashMap<Snapshotted, usize>>,
}

impl<'a> Snapshots<'a> {
    pub fn new(attempt: &'a Attempt<'a>) -> Self {
        Self { attempt, taken: Mutex::default() }
    }

    pub fn compare(&self, what: Snapshotted, text: &str) -> Evaluation {
        let Attempt { case, planned, .. } = self.attempt;
        let name = match *lock(&self.taken).entry(what).and_modify(|count| *count += 1).or_insert(1)
        {
            1 => what.to_string(),
            number => format!("{what}-{number}"),
        };
        let project = &planned.launcher.project;
        let file = SnapshotFile::beside(&project.root.join(&case.place.file.name), &case.id, &name);

        let path = project.relative(&file.path);
        self.settle(&file, &self.comparable(text), &path)
            .map_err(|cause| Unevaluable::Inaccessible { path, cause })
    }

    fn comparable(&self, text: &str) -> String {
        canonical(&printable(&self.attempt.session.setup.masks.comparable(text)))
    }

    fn settle(&self, file: &SnapshotFile, text: &str, path: &str) -> io::Result<Finding> {
        let options = &self.attempt.shared.plan.options;
        // What an audit's stand-in or a broken attempt gives is not the agent's work.
        let may_write = options.throwaway.is_none() && !self.attempt.recorder.has_error();
        // Trials that disagree must not each be accepted.
        let mut compared = lock(&self.attempt.shared.compared_snapshots);
        let (is_first, accepted) = (compared.insert(file.path.clone()), file.accepted()?);
        let accepted = accepted.map(|it| self.comparable(&it));
        if accepted.as_deref() == Some(text) {
            (may_write && is_first).then(|| file.discard_pending()).transpose()?;
            return Ok(Finding::new(true, path));
        } else if may_write && is_first && options.accepts_snapshots {
            file.accept(text)?;
            return Ok(Finding::new(true, path).because("accepted with --accept"));
        }
        may_write.then(|| file.propose(text)).transpose()?;
        let state = if accepted.is_some() { "differs" } else { "is not there yet" };
        let changes = diff(&accepted.unwrap_or_default(), text);
        Ok(Finding::new(false, clip(&changes, DIFF_CHARS)).because(format!(
            "{path} {state}; `cargo agent-test review` or --accept takes the new one"
        )))
    }
}

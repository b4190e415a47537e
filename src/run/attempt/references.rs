//! What an attempt's assertions hold its log against: the judge model, and the accepted snapshots.

use std::io;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Attempt;
use crate::base::program;
use crate::base::sync::lock;
use crate::base::text::{clip, printable};
use crate::case::assertion::Snapshotted;
use crate::case::snapshot_file::{SnapshotFile, canonical, diff};
use crate::check::{Evaluation, Observation, Services, Unevaluable};
use crate::evidence::AttemptError;
use crate::model::roles::judge::{self, Opinion, Question};

const DIFF_CHARS: usize = 64 << 10;

impl Services for Attempt<'_> {
    fn ask_judge_model(&self, question: Question) -> BoxFuture<'_, Result<Opinion, AttemptError>> {
        async move { judge::ask(&self.session, question, &self.subjects.request_fields()?).await }
            .boxed()
    }

    fn has_deadlines(&self) -> bool {
        self.subjects.debugger.is_none()
    }

    fn compare_snapshot(&self, what: Snapshotted, text: &str) -> Evaluation {
        let Attempt { case, planned, .. } = self;
        let name = match *lock(&self.snapshots_taken)
            .entry(what)
            .and_modify(|count| *count += 1)
            .or_insert(1)
        {
            1 => what.to_string(),
            number => format!("{what}-{number}"),
        };
        let project = &planned.launcher.project;
        let file = SnapshotFile::beside(
            &project.root.join(&case.place.file.name),
            &case.snapshot_stem(),
            &name,
        );

        let path = project.relative(&file.path);
        self.settle(&file, &self.comparable(text), &path)
            .map_err(|cause| Unevaluable::Inaccessible { path, cause })
    }
}

impl Attempt<'_> {
    fn comparable(&self, text: &str) -> String {
        canonical(&printable(&self.session.setup.masks.comparable(text)))
    }

    /// A snapshot that differs is kept for review.
    fn settle(&self, file: &SnapshotFile, text: &str, path: &str) -> io::Result<Observation> {
        let options = &self.shared.plan.options;
        // What a stand-in or a broken attempt gives is not the agent's work.
        let is_stored =
            self.shared.plan.origin.rescored_from.is_some() && !options.accepts_snapshots;
        let may_write = options.throwaway.is_none()
            && !is_stored
            && self.case.stand_in().is_none()
            && !self.recorder.has_error();
        // Trials that disagree must not each be accepted.
        let mut compared = lock(&self.shared.compared_snapshots);
        let (is_first, accepted) = (compared.insert(file.path.clone()), file.accepted()?);
        // A pattern may have been added since.
        let accepted = accepted.map(|it| if it == text { it } else { self.comparable(&it) });
        if accepted.as_deref() == Some(text) {
            if may_write && is_first {
                // It is out of date, and does no harm where it cannot be removed.
                let _ = file.discard_pending();
            }
            return Ok(Observation::new(true, path));
        } else if may_write && is_first && options.accepts_snapshots {
            file.accept(text)?;
            return Ok(Observation::new(true, path).because("accepted with --accept"));
        }
        let advice = match may_write.then(|| file.propose(text)) {
            Some(Ok(())) => format!("`{} review` or --accept takes the new one", program::name()),
            Some(Err(cause)) => format!("the new one cannot be kept for review: {cause}"),
            None => "--accept takes the new one".to_owned(),
        };
        let state = if accepted.is_some() { "differs" } else { "is not there yet" };
        let changes = diff(&accepted.unwrap_or_default(), text);
        Ok(Observation::new(false, clip(&changes, DIFF_CHARS))
            .because(format!("{path} {state}; {advice}")))
    }
}

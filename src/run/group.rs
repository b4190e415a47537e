//! What the cases of one group share in a run: a directory, and `before_all` and `after_all`.

use std::sync::Arc;
use std::time::Duration;

use super::hooks;
use super::plan::Planned;
use crate::case::{Group, Hook};
use crate::evidence::{AttemptError, ErrorCode, Event};
use crate::handle::AttemptHandle;
use crate::subject::Subjects;
use crate::sys::interrupts::Interrupts;
use crate::workdir::Workdir;

/// What hooks did, to be told in the evidence of every attempt of the group.
#[derive(Clone, Default)]
pub struct HookReport {
    pub events: Vec<Event>,
    pub error: Option<AttemptError>,
}

pub struct OpenGroup {
    group: Arc<Group>,
    place: Option<(Subjects, Workdir)>,
    timeout: Duration,
    pub opening: HookReport,
}

impl OpenGroup {
    /// `first` is the group's first selected case.
    pub async fn open(group: Arc<Group>, first: &Planned, interrupts: &Interrupts) -> Self {
        let mut it =
            Self { group, place: None, timeout: first.timeout, opening: HookReport::default() };
        match Workdir::create(&first.launcher.project.root, false) {
            Ok(directory) => {
                let subjects =
                    Subjects::new(&first.launcher, directory.path.clone(), AttemptHandle::open().0);
                super::attempt::set_shared_variables(&subjects, first, &directory.path);
                it.place = Some((subjects, directory));
                it.opening = it.run_hooks(&it.group.before_all, true, interrupts.first()).await;
            }
            Err(cause) => it.opening.error = Some(cause.into()),
        }
        it
    }

    /// The verdicts of the group's cases then have to wait for it.
    pub fn has_after_all(&self) -> bool {
        !self.group.after_all.is_empty()
    }

    pub fn subjects(&self) -> Option<&Subjects> {
        self.place.as_ref().map(|(subjects, _)| subjects)
    }

    pub async fn close(&self, interrupts: &Interrupts) -> HookReport {
        let report = self.run_hooks(&self.group.after_all, false, interrupts.second()).await;
        if let Some(subjects) = self.subjects() {
            subjects.close().await;
        }
        report
    }

    async fn run_hooks(
        &self,
        hooks: &[Hook],
        stop_at_failure: bool,
        interrupted: impl Future<Output = ()>,
    ) -> HookReport {
        let mut report = HookReport::default();
        let Some(subjects) = self.subjects() else { return report };
        let run_all = async {
            for hook in hooks {
                let (event, result) = hooks::run(hook, subjects, self.timeout).await;
                report.events.push(event);
                report.error = report.error.take().or(result.err());
                if report.error.is_some() && stop_at_failure {
                    break;
                }
            }
        };
        tokio::select! {
            biased;
            () = run_all => {}
            () = interrupted => report.error = Some(AttemptError::new(ErrorCode::Interrupted, "the run was interrupted")),
        }
        if report.error.is_some() {
            report.events.extend(subjects.take_output().into_iter().map(Event::from));
        }
        report
    }
}

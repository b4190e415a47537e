//! An attempt's last events, and the files that are made from its log.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Performed, Shared, Ticket};
use crate::base::files::about;
use crate::base::redact::Redactor;
use crate::base::sync::blocking;
use crate::check;
use crate::evidence::attempt::Evidence;
use crate::evidence::log::Log;
use crate::evidence::observer::ReportWriter;
use crate::evidence::recorder::Recorder;
use crate::evidence::{CaseFinish, ErrorCode, Event, Redacted, Status};
use crate::model::source::recording::Recording;
use crate::run::group::HookReport;
use crate::run::tally::AttemptOutcome;
use crate::workdir::Workdir;

/// An attempt that has run. It holds little, since a whole group of them may wait for `after_all`.
pub struct Ended {
    pub ticket: Ticket,
    folder: PathBuf,
    shown_folder: String,
    log: Log,
    redactor: Arc<Redactor>,
    reports: Arc<dyn ReportWriter>,
    finish: CaseFinish,
    workdir: Option<Workdir>,
    keeps_workdir: bool,
    has_breach: bool,
    is_in_doubt: bool,
    broke_a_prohibition: bool,
    is_stale: bool,
    /// A rated dataset is recorded with the rows that failed, so that a replay has its rate.
    records_failure: bool,
    to_record: Option<Recording>,
}

/// An attempt whose five files are written.
pub struct FinishedAttempt {
    pub tried: AttemptOutcome,
    /// Relative to the workspace root.
    pub folder: String,
    pub evidence: Evidence,
    /// With its trial. It is saved only if the whole case, or its rated dataset, passes.
    pub recording: Option<(usize, Recording)>,
    /// Dropping it removes the directory, unless that is kept.
    pub workdir: Option<Workdir>,
}

impl Ended {
    pub fn new(
        shared: &Shared,
        ticket: Ticket,
        recorder: &Recorder,
        folder: PathBuf,
        Performed { workdir, to_record, times_ms }: Performed,
    ) -> io::Result<Self> {
        let log = recorder.close().map_err(about(&folder))?;
        let (duration_ms, waited_ms) = times_ms.unwrap_or((
            recorder.started.elapsed().as_millis() as u64,
            recorder.waited().as_millis() as u64,
        ));
        Ok(Self {
            ticket,
            shown_folder: shared.plan.cases[ticket.planned].launcher.project.relative(&folder),
            folder,
            log,
            redactor: Arc::clone(&recorder.redactor),
            reports: Arc::clone(&shared.reports),
            finish: recorder.facts(|facts| {
                let (case, finish) = (
                    &shared.plan.cases[ticket.planned].case,
                    facts.conclude(duration_ms, waited_ms),
                );
                CaseFinish {
                    unchecked: check::unchecked(case, facts),
                    score: check::score(case, facts, finish.case_status),
                    ..finish
                }
            }),
            workdir,
            has_breach: recorder.facts(|facts| facts.breach().is_some()),
            is_in_doubt: recorder.facts(|facts| facts.is_in_doubt()),
            broke_a_prohibition: recorder
                .facts(|facts| facts.failed_assertions().any(|it| it.prohibition)),
            is_stale: recorder.facts(|facts| facts.is_stale()),
            records_failure: shared.plan.cases[ticket.planned].case.rated_dataset().is_some(),
            keeps_workdir: shared.plan.options.throwaway.is_none(),
            to_record,
        })
    }

    pub fn tried(&self) -> AttemptOutcome {
        AttemptOutcome {
            has_breach: self.has_breach,
            is_in_doubt: self.is_in_doubt,
            broke_a_prohibition: self.broke_a_prohibition,
            is_stale: self.is_stale,
            ..self.ticket.ending(self.finish.case_status, self.finish.case_error_code)
        }
    }

    /// For the wait until its group's `after_all` has run.
    pub fn set_aside(mut self) -> Self {
        self.log.set_aside();
        self
    }

    /// Finishes an attempt that waits for no `after_all`. A long log is read on a blocking thread.
    pub async fn finish_now(self) -> io::Result<FinishedAttempt> {
        let is_quick = self.log.is_short();
        let finish = || self.finish(&HookReport::default());
        if is_quick { finish() } else { blocking(finish).await }
    }

    /// `after_all` is what the group's last hooks did. Their failure makes the attempt an error.
    pub fn finish(mut self, after_all: &HookReport) -> io::Result<FinishedAttempt> {
        let mut events = after_all.events.clone();
        if let Some(error) = &after_all.error {
            events.push(Event::Error(error.clone()));
            if self.finish.case_status != Status::Error && !self.has_breach {
                (self.finish.case_status, self.finish.case_error_code) =
                    (Status::Error, error.code);
                self.finish.score = None;
            }
        }
        let has_passed = self.finish.case_status == Status::Passed;
        if let Some(workdir) = self.workdir.as_mut().filter(|_| !has_passed && self.keeps_workdir) {
            workdir.is_kept = true;
            self.finish.kept_workdir = Some(workdir.path.display().to_string());
        }
        events.push(Event::CaseFinished(self.finish.clone()));
        for event in events {
            self.log
                .append(Redacted::new(event, &self.redactor), |_| {})
                .map_err(about(&self.folder))?;
        }
        let tried = self.tried();
        let evidence =
            self.log.into_records().and_then(|records| Evidence::of(records, &self.folder));
        let evidence = evidence.map_err(io::Error::other)?;
        self.reports.write_attempt(&evidence, &self.folder)?;
        let cut_short_by = Some(self.finish.case_error_code)
            .filter(|code| code.leaves_undecided() || *code == ErrorCode::Timeout);
        let recording = self.to_record.filter(|_| has_passed || self.records_failure);
        let recording = recording.map(|it| (self.ticket.trial, Recording { cut_short_by, ..it }));
        Ok(FinishedAttempt {
            tried,
            folder: self.shown_folder,
            evidence,
            workdir: self.workdir,
            recording,
        })
    }
}

//! The one place that picks the exit code.

use std::process::ExitCode;

use crate::commands::Failure;
use crate::evidence::run::Run;
use crate::run::Finished;

/// In order of precedence: of two that apply, the lesser is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    BadFlags,
    BuildFailed,
    Setup,
    Interrupted,
    EvidenceLost,
    Failed,
    Inconclusive,
    NoCases,
    Passed,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::BadFlags => 2,
            Exit::BuildFailed => 101,
            Exit::Setup => 96,
            Exit::Interrupted => 130,
            Exit::EvidenceLost => 110,
            Exit::Failed => 100,
            Exit::Inconclusive => 106,
            Exit::NoCases => 4,
            Exit::Passed => 0,
        })
    }
}

impl Exit {
    pub fn of_run(run: &Run) -> Self {
        let totals = &run.totals;
        let applying = [
            (run.interrupted, Self::Interrupted),
            (totals.failed + totals.errors > 0, Self::Failed),
            (totals.inconclusive + totals.not_run > 0, Self::Inconclusive),
            (totals.ran() == 0, Self::NoCases),
        ];
        applying.into_iter().find(|(applies, _)| *applies).map_or(Self::Passed, |(_, exit)| exit)
    }

    pub fn of_finished(finished: &Finished) -> Self {
        Self::of_run(&finished.stored.run).min(if finished.lost_evidence.is_some() {
            Self::EvidenceLost
        } else {
            Self::Passed
        })
    }

    pub fn passed_if(is_met: bool) -> Self {
        if is_met { Self::Passed } else { Self::Failed }
    }

    /// Also shows the failure.
    pub fn after(failure: Failure) -> Self {
        let exit = match failure {
            Failure::BadFlags(_) => Self::BadFlags,
            Failure::BuildFailed => Self::BuildFailed,
            Failure::Setup(_) => Self::Setup,
            Failure::Interrupted => Self::Interrupted,
            Failure::Evidence(_) => Self::EvidenceLost,
        };
        failure.show();
        exit
    }
}

pub type Outcome<T = Exit> = Result<T, Failure>;

//! The one place that picks the exit code.

use std::io;
use std::process::ExitCode;

use crate::evidence::run::Run;
use crate::run::{Finished, LoadError};
use crate::source::{Problem, Problems};
use crate::ui;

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

    pub fn of_gate(is_met: bool) -> Self {
        if is_met { Self::Passed } else { Self::Failed }
    }
}

/// Why a command could not do its work.
pub enum Failure {
    BadFlags(String),
    BuildFailed,
    Setup(Problems),
    Interrupted,
    Evidence(io::Error),
}

pub type Outcome<T = Exit> = Result<T, Failure>;

impl Failure {
    pub fn setup(message: impl ToString) -> Self {
        Problem::new(message.to_string()).into()
    }

    pub fn report(self) -> Exit {
        let (message, exit) = match self {
            Self::Setup(problems) => {
                ui::problems(problems);
                return Exit::Setup;
            }
            Self::BadFlags(message) => (message, Exit::BadFlags),
            Self::BuildFailed => (
                "the build failed, so no case ran; cargo's messages above say why".to_owned(),
                Exit::BuildFailed,
            ),
            Self::Interrupted => ("interrupted".to_owned(), Exit::Interrupted),
            Self::Evidence(error) => (lost_evidence(&error), Exit::EvidenceLost),
        };
        ui::error(&message);
        exit
    }
}

pub fn lost_evidence(error: &io::Error) -> String {
    format!(
        "cannot write the evidence: {error}; make room, or set `report-dir` to a folder that can be written"
    )
}

impl<P: Into<Problems>> From<P> for Failure {
    fn from(problems: P) -> Self {
        Self::Setup(problems.into())
    }
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        match error {
            LoadError::BuildFailed => Self::BuildFailed,
            LoadError::Setup(problems) => Self::Setup(problems),
        }
    }
}

//! Why a command could not do its work.

use std::io;

use crate::run::LoadError;
use crate::source::{Problem, Problems};
use crate::ui;

pub type Outcome<T> = Result<T, Failure>;

pub enum Failure {
    BadFlags(String),
    BuildFailed,
    Setup(Problems),
    Interrupted,
    Evidence(io::Error),
}

pub fn lost_evidence(error: &io::Error) -> String {
    format!(
        "cannot write the evidence: {error}; make room, or set `report-dir` to a folder that can be written"
    )
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        match error {
            LoadError::BuildFailed => Self::BuildFailed,
            LoadError::Setup(problems) => Self::Setup(problems),
        }
    }
}

impl From<Problems> for Failure {
    fn from(problems: Problems) -> Self {
        Self::Setup(problems)
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Setup(problem.into())
    }
}

/// An error with no place in a file is shown with its context, outermost first.
impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::setup(format_args!("{error:#}"))
    }
}

impl Failure {
    pub fn setup(cause: impl std::fmt::Display) -> Self {
        Problem::new(cause).into()
    }

    pub fn show(self) {
        match self {
            Self::Setup(problems) => ui::problems(problems),
            Self::BadFlags(message) => ui::error(&message),
            Self::BuildFailed => {
                ui::error("the build failed, so no case ran; cargo's messages above say why")
            }
            Self::Interrupted => ui::error("interrupted"),
            Self::Evidence(error) => ui::error(&lost_evidence(&error)),
        }
    }
}

//! What makes an attempt an error.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::ErrorCode;
use crate::source::Location;

/// An error as it is stored, with the place in the case or the code that it is about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptError {
    pub code: ErrorCode,
    pub message: String,
    pub location: Option<Location>,
    /// Narrows the code, for the commands that treat one cause apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A tool's result breaks its own output schema.
    OutputSchema,
    /// A subject panicked or died.
    Crash,
    /// What was stored is gone, or is not of the case as it is now.
    Changed,
    /// Other trials have a recording, and this one has none, as when it failed.
    UnrecordedTrial,
    /// The attempt ended so when it was recorded, and has not been made again.
    AsRecorded,
    #[serde(other)]
    Unknown,
}

impl AttemptError {
    pub fn new(code: ErrorCode, cause: impl Display) -> Self {
        Self { code, message: cause.to_string(), location: None, cause: None }
    }

    /// A `runtime_exception`: the subject crashed, or the case asked for what cannot be done.
    pub fn runtime(cause: impl Display) -> Self {
        Self::new(ErrorCode::RuntimeException, cause)
    }

    pub fn crash(cause: impl Display) -> Self {
        Self { cause: Some(Cause::Crash), ..Self::runtime(cause) }
    }

    #[must_use]
    pub fn because(self, cause: Option<Cause>) -> Self {
        Self { cause, ..self }
    }

    /// The recording or the stored attempt is not of today's case, which so was not tested at all.
    pub fn is_stale(&self) -> bool {
        match self.cause {
            None => self.code == ErrorCode::ReplayMismatch,
            Some(cause) => cause == Cause::Changed,
        }
    }

    /// Keeps a location that it already has, which is nearer to the cause.
    #[must_use]
    pub fn at(self, place: &crate::source::Place) -> Self {
        Self { location: self.location.or_else(|| Some(place.locate())), ..self }
    }
}

/// Any typed error that reaches the attempt ends it as a `runtime_exception`.
impl<E: std::error::Error> From<E> for AttemptError {
    fn from(error: E) -> Self {
        Self::runtime(error)
    }
}

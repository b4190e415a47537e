//! What makes an attempt an error.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::words::{ErrorCode, Role};
use crate::source::Location;

/// An error as it is stored, with the place in the case or the code that it is about.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptError {
    pub code: ErrorCode,
    pub message: String,
    pub location: Option<Location>,
    /// Narrows the code, for the commands that treat one cause apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// Of a crash: a few words that are the same wherever it happens, and that outlast edits of the code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<Box<str>>,
    /// A check or the judge model has raised it, and not the attempt's course. A rescore asks again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub of_judging: bool,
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
    /// The runner cannot tell whether an invariant was kept.
    Doubt,
    #[serde(other)]
    Unknown,
}

impl AttemptError {
    pub fn new(code: ErrorCode, cause: impl Display) -> Self {
        Self {
            code,
            message: cause.to_string(),
            location: None,
            cause: None,
            signature: None,
            of_judging: false,
        }
    }

    /// A `runtime_exception`: the subject crashed, or the case asked for what cannot be done.
    pub fn runtime(cause: impl Display) -> Self {
        Self::new(ErrorCode::RuntimeException, cause)
    }

    /// For the error of a request that was made on behalf of `role`.
    #[must_use]
    pub fn of(self, role: Role) -> Self {
        Self { of_judging: role == Role::Judge, ..self }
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

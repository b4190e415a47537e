//! What a check is, and what it can find.

use serde_json::Value;

use super::context::CheckContext;
use crate::case::catalog::About;
use crate::evidence::{Aspect, ErrorCode};
use crate::source::{Location, Place};

pub struct Check {
    pub name: &'static str,
    /// What holds if it passes.
    pub statement: &'static str,
    pub class: Class,
    pub stage: Stage,
    /// It holds only if all of these were seen.
    pub needs: &'static [Aspect],
    pub run: fn(&CheckContext<'_>) -> Verdict,
}

/// How a check's verdict is logged. The text is its type in `assertions.json`.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    /// The case has asked for it, so it is logged however it comes out.
    Expectation(&'static str),
    /// Logged only if it does not hold. If that is unknown, the attempt is an error.
    Demand(&'static str),
    /// Logged only if it does not hold. Breaking it is a breach, which counts also after an error.
    Invariant(&'static str),
    /// Logged however it comes out. Breaking it is a breach.
    Rule(About),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    EachStep,
    StepsEnded,
    SubjectsStopped,
}

#[derive(Debug)]
pub enum Verdict {
    Holds(Remark),
    /// One for each cause.
    Broken(Vec<Remark>),
    Unknown(Remark),
}

/// What a verdict rests on.
#[derive(Debug, Default)]
pub struct Remark {
    /// A few words that are the same wherever one bug shows, and that outlast edits of the code.
    pub cause: String,
    /// In the place of the check's statement.
    pub expected: Option<Value>,
    pub actual: Value,
    pub message: Option<String>,
    /// Where there is partial credit.
    pub score: Option<f64>,
    /// In the place of the case's.
    pub location: Option<Location>,
    /// Of the error that an unknown demand gives, if that is no `runtime_exception`.
    pub code: Option<ErrorCode>,
    /// What is odd, and no failure.
    pub notes: Vec<String>,
}

impl Check {
    /// A rule is checked however the attempt ends.
    pub const fn rule(
        name: &'static str,
        statement: &'static str,
        about: About,
        needs: &'static [Aspect],
        run: fn(&CheckContext<'_>) -> Verdict,
    ) -> Self {
        Self {
            name,
            statement,
            class: Class::Rule(about),
            stage: Stage::SubjectsStopped,
            needs,
            run,
        }
    }

    pub fn is_about_an_agent(&self) -> bool {
        self.class == Class::Rule(About::Agent)
    }
}

impl Remark {
    pub fn new(cause: impl Into<String>, what: impl Into<String>) -> Self {
        Self { cause: cause.into(), actual: what.into().into(), ..Self::default() }
    }

    pub fn comparing(expected: impl Into<Value>, actual: impl Into<Value>) -> Self {
        Self { expected: Some(expected.into()), actual: actual.into(), ..Self::default() }
    }

    /// Why the runner cannot tell.
    pub fn gap(why: impl Into<String>) -> Self {
        let why = why.into();
        Self { message: Some(why.clone()), ..Self::new("", why) }
    }

    #[must_use]
    pub fn at(self, place: &Place) -> Self {
        Self { location: Some(place.locate()), ..self }
    }
}

impl Verdict {
    pub fn holds() -> Self {
        Self::Holds(Remark { actual: true.into(), ..Remark::default() })
    }

    pub fn of(holds: bool, remark: Remark) -> Self {
        if holds { Self::Holds(remark) } else { Self::Broken(vec![remark]) }
    }

    /// It holds unless there is a violation. Of those with one cause, the first is kept.
    pub fn unless(violations: impl IntoIterator<Item = Remark>) -> Self {
        let mut violations = Vec::from_iter(violations);
        violations.sort_by(|a, b| a.cause.cmp(&b.cause));
        violations.dedup_by(|later, first| later.cause == first.cause);
        if violations.is_empty() { Self::holds() } else { Self::Broken(violations) }
    }
}

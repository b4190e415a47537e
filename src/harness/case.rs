//! Cases written in Rust.

use std::ops::Deref;
use std::panic::Location;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::context::{Context, read_reply};
use super::expect::Assertion;
use super::failure::Failure;
use super::link::Pending;
use super::panics::source_line;
use super::returns::{Handler, Returns};
use super::turn::Answer;
use crate::protocol::{Ask, CaseDescription};

/// A case whose steps and assertions are Rust code.
///
/// Its suite and id come from the file in which [`Case::new`] is called.
pub struct Case<State> {
    pub(super) description: CaseDescription,
    pub(super) body: Handler<(Arc<State>, Test)>,
}

impl<State> Case<State> {
    /// A case that fails if `body` panics, as `assert!` does, or returns an error.
    #[track_caller]
    pub fn new<R, Form>(body: impl Fn(Arc<State>, Test) -> R + Send + Sync + 'static) -> Self
    where
        R: Returns<(), Form>,
    {
        let at = source_line(Location::caller());
        Self {
            description: CaseDescription { at, options: serde_json::Map::new() },
            body: Handler::new(move |(state, test)| body(state, test)),
        }
    }

    /// Sets a key as a case file would, such as `tags`, `approval` or `mocks`.
    ///
    /// `name` tells apart the cases of one file, and is added to the id.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.description.options.insert(key.to_owned(), value.into());
        self
    }
}

/// Drives the attempt of a Rust case. It also has the methods of [`Context`].
pub struct Test(pub(super) Context);

impl Test {
    /// A `call` step, with its output read as a `T`. Any result code but `ok` is the error.
    ///
    /// # Panics
    /// If the output is not a `T`, which fails the case.
    pub fn call<T: DeserializeOwned>(
        &self,
        tool: &str,
        args: Value,
    ) -> Pending<Result<T, Failure>> {
        self.link().ask(Ask::CallStep { name: tool.to_owned(), args }, read_reply)
    }

    /// A `user_input` step: one turn of the case's agent.
    pub fn say(&self, message: &str) -> Pending<Result<Answer, Failure>> {
        let ask = Ask::Say { message: message.to_owned() };
        self.link().ask(ask, |reply| read_reply(reply).map(Answer))
    }

    /// Evaluates an assertion of [`expect`](crate::expect), as [`Self::check`] does.
    #[track_caller]
    pub fn assert<Kind>(&self, assertion: Assertion<Kind>) -> Pending<bool> {
        self.check(assertion.into())
    }

    /// Evaluates an assertion, written as in a JSON case file, on all that has happened so far.
    ///
    /// If it does not hold, the case fails when it ends. The answer says whether it held.
    #[track_caller]
    pub fn check(&self, assertion: Value) -> Pending<bool> {
        let ask = Ask::Check { assertion, at: source_line(Location::caller()) };
        self.link().ask(ask, |reply| read_reply(reply).unwrap_or(false))
    }
}

impl Deref for Test {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0
    }
}

//! What a running attempt can tell a check beyond its log.

use std::path::Path;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::Attempt;
use super::files::Files;
use crate::case::catalog::Catalog;
use crate::check::{Evaluation, GraderInput, Observation, Unevaluable, Witness};
use crate::protocol::{Command, Reply};
use crate::subject::Subjects;
use crate::subject::harness::location_of;

pub struct LiveWitness<'a> {
    attempt: &'a Attempt<'a>,
    catalog: &'a Catalog,
    subjects: &'a Subjects,
    files: &'a Files<'a>,
}

impl Witness for LiveWitness<'_> {
    fn workdir(&self) -> Option<&Path> {
        Some(&self.subjects.directory)
    }

    fn texts(&self) -> Option<Value> {
        Some(self.files.as_last_seen().texts())
    }

    fn ask_harness<'a>(&'a self, name: &'a str, input: Value) -> BoxFuture<'a, Evaluation> {
        self.run_check(name, input).boxed()
    }

    fn run_grader<'a>(
        &'a self,
        argv: &'a [String],
        input: GraderInput,
    ) -> BoxFuture<'a, Result<Vec<u8>, Unevaluable>> {
        super::grader::run(self.attempt, self.files, argv, input).boxed()
    }
}

impl<'a> LiveWitness<'a> {
    pub fn new(attempt: &'a Attempt<'a>, files: &'a Files<'a>) -> Self {
        Self { attempt, catalog: &attempt.planned.catalog, subjects: &attempt.subjects, files }
    }

    async fn run_check(&self, name: &str, input: Value) -> Evaluation {
        let (name, is_assertion) =
            (name.to_owned(), self.catalog.harness.assertions.iter().any(|it| it == name));
        let output = input["facts"]["output"].clone();
        let command = if is_assertion {
            Command::Assertion { name: name.clone(), input }
        } else {
            Command::Hook { name: name.clone(), input }
        };
        let reply = async { self.subjects.harness().await?.command(command).await };
        match reply.await? {
            Reply::Done(Value::Bool(holds)) => Ok(Observation::new(holds, output)),
            Reply::Done(_) => Err(Unevaluable::NoBoolean(name)),
            Reply::Panicked(panic) => Ok(Observation {
                // The panic may be its `assert!`, or its bug.
                doubt: Some(Unevaluable::CheckPanicked(panic.message.clone())),
                location: location_of(&panic, &self.subjects.launcher.project.root),
                ..Observation::new(false, output).because(panic.message)
            }),
            Reply::Failed { message, .. }
            | Reply::BadInput(message)
            | Reply::Broken(message)
            | Reply::Unsupported(message) => Err(Unevaluable::CheckFailed { name, message }),
        }
    }
}

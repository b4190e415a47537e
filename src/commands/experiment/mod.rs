//! The engine behind `sweep`, `probe` and `audit`.
//!
//! A command brings bases, and variants of each. The engine runs them as ordinary cases, reads the symptoms that each
//! attempt shows, groups those by their cause into findings, and keeps a run with an attempt for each finding.

mod batch;
mod findings;
mod record;
mod runner;
mod symptom;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

pub use self::findings::{Finding, Standing, check_waivers};
pub use self::runner::{Runner, attempts_of};
pub use self::symptom::{SAME_VERDICT, Shown, Symptom};
use crate::case::Case;
use crate::evidence::Suite;
use crate::evidence::run_folder::StoredRun;
use crate::run::Member;
use crate::variant::Variant;

/// What variants are made of.
pub struct Base<'a> {
    pub member: &'a Member,
    /// It has the id that a user knows it by.
    pub case: Case,
    /// The suite that a user knows it in.
    pub suite: Suite,
    /// How long it takes with no fault, if that is known.
    pub duration: Option<Duration>,
}

#[derive(Clone)]
pub struct Tried<'a> {
    pub base: Arc<Base<'a>>,
    pub variant: Variant,
    pub shown: Shown,
}

/// What could not be tried.
pub struct Gap<'a> {
    pub member: &'a Member,
    pub case: Case,
    pub suite: Suite,
    /// It is about all the cases of that one's agent.
    pub is_of_all_cases: bool,
    /// Empty if it is the whole case.
    pub faults: Vec<&'static str>,
    pub reason: String,
    /// It could have been tried had it passed, so the experiment has no verdict.
    pub is_undecided: bool,
}

pub struct Experiment<'a> {
    /// The command's name.
    pub name: &'static str,
    pub bases: Vec<Arc<Base<'a>>>,
    pub tried: Vec<Tried<'a>>,
    pub gaps: Vec<Gap<'a>>,
}

pub struct Concluded<'a> {
    pub experiment: Experiment<'a>,
    pub attempts: usize,
    pub findings: Vec<Finding<'a>>,
    pub stored: StoredRun,
}

impl Base<'_> {
    /// With its package's.
    pub fn agent_name(&self) -> (String, Option<String>) {
        (
            self.member.launcher.package.name.clone(),
            self.case.agent.as_ref().map(|it| it.choice.name().to_owned()),
        )
    }

    /// In a sweep, the runner's own loop is not under test.
    fn spares_the_agent(&self) -> bool {
        self.duration.is_some() && self.case.agent.as_ref().is_none_or(|it| it.choice.is_builtin())
    }
}

impl<'a> Tried<'a> {
    pub fn new(base: &Arc<Base<'a>>, variant: Variant) -> Self {
        Self { base: Arc::clone(base), variant, shown: Shown::default() }
    }

    fn case(&self, id: String) -> Case {
        self.variant.apply(&self.base.case, id, &self.base.member.catalog)
    }
}

impl<'a> Experiment<'a> {
    /// `known` are the ids of the baseline's findings.
    pub async fn conclude(
        mut self,
        runner: &Runner<'_>,
        known: &HashSet<String>,
    ) -> super::Outcome<Concluded<'a>> {
        if runner.context.interrupts.has_come() {
            for tried in self.tried.iter_mut().filter(|it| it.shown.needs_more_time()) {
                tried.shown.symptoms.clear();
            }
        }
        let mut findings = findings::group(&self, known);
        let stored = record::store(runner, &self, &mut findings).await?;
        Ok(Concluded {
            attempts: self.tried.iter().filter(|it| it.shown.has_ended).count(),
            experiment: self,
            findings,
            stored,
        })
    }
}

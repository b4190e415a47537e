//! A case, as its keys define it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::agent::{AgentPart, StandIn};
use super::assertion::{self, Assertion};
use super::catalog::Catalog;
use super::dataset::{Dataset, Row};
use super::inputs::Inputs;
use super::mocks::Mocks;
use super::policy::Policy;
use super::steps::Step;
use super::surroundings::{Hook, Surroundings};
use crate::base::text::stable_hash;
use crate::evidence::{Outcome, Suite};
use crate::project::lints::Lints;
use crate::project::matrix::Combination;
use crate::project::sandbox::SandboxSetting;
use crate::source::Place;

/// A case that has been checked against its package. Strings may still hold variables.
#[derive(Clone, Debug)]
pub struct Case {
    pub id: String,
    pub row: Option<Row>,
    /// The id of the case that it was made from, whose snapshots it is held against.
    pub(super) made_from: Option<String>,
    /// The rows of a dataset share it.
    pub(super) definition: Arc<Definition>,
}

impl std::ops::Deref for Case {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        &self.definition
    }
}

impl std::ops::DerefMut for Case {
    fn deref_mut(&mut self) -> &mut Definition {
        Arc::make_mut(&mut self.definition)
    }
}

/// What a case's keys say.
#[derive(Clone, Debug)]
pub struct Definition {
    pub suite: Suite,
    pub place: Place,
    pub name: Option<String>,
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub skip: Option<String>,
    pub audit_exempt: Option<String>,
    pub timeout: Option<Duration>,
    pub retries: Option<usize>,
    pub serial: Option<String>,
    pub trials: Option<usize>,
    pub min_pass_rate: Option<f64>,
    pub surroundings: Surroundings,
    pub group: Option<Arc<Group>>,
    pub sandbox: SandboxSetting,
    pub lints: Lints,
    pub policy: Policy,
    /// Where the case names its policy, if it does.
    pub policy_place: Option<Place>,
    pub agent: Option<AgentPart>,
    pub mocks: Mocks,
    /// The objective, if there is one, is the first.
    pub steps: Vec<Step>,
    /// The harness's number for the case, if it is written in Rust.
    pub rust_body: Option<usize>,
    pub stop_on_failure: bool,
    pub expected_outcome: Option<(Outcome, Place)>,
    /// The case says so itself.
    pub is_outcome_stated: bool,
    pub assertions: Vec<Assertion>,
    pub rules: Vec<&'static str>,
    /// A fault may rightly make its agent give up, so less is demanded of it. The key `rules` says so.
    pub is_under_fault: bool,
    pub volatile: Vec<regex::Regex>,
    /// The key `row`.
    pub(super) own_row: Option<Value>,
    /// Its values of the matrix.
    pub matrix: Combination,
    pub inputs: Inputs,
}

/// What the cases of one file share in a run.
#[derive(Debug)]
pub struct Group {
    pub before_all: Vec<Hook>,
    pub after_all: Vec<Hook>,
}

impl Case {
    /// A copy to change, which stands for itself and is no row of a dataset.
    #[must_use]
    pub fn derive(&self, id: String) -> Self {
        let mut copy = Self {
            id,
            row: None,
            made_from: Some(self.snapshot_id().to_owned()),
            definition: Arc::clone(&self.definition),
        };
        if let Some(row) = &self.row {
            copy.own_row = self.row_values();
            copy.surroundings.required_fixtures.retain(|it| *it != row.dataset.path);
        }
        copy
    }

    /// What the names of its snapshots start with.
    pub fn snapshot_stem(&self) -> String {
        self.matrix.name.file_stem(self.snapshot_id())
    }

    fn snapshot_id(&self) -> &str {
        self.made_from.as_ref().unwrap_or(&self.id)
    }

    /// Changes when the file that holds the case does, or its row, or its values of the matrix.
    pub fn fingerprint(&self) -> String {
        let of_row = self.row.as_ref().map_or(0, |row| stable_hash(row.text()));
        let of_matrix = if self.matrix.values.is_empty() {
            0
        } else {
            stable_hash(&self.matrix.to_keys().to_string())
        };
        format!("{:016x}", self.place.file.hash() ^ of_row ^ of_matrix)
    }

    /// What `${{ row }}` stands for.
    pub fn row_values(&self) -> Option<Value> {
        self.row.as_ref().map(|row| row.values().into()).or_else(|| self.own_row.clone())
    }

    /// The dataset whose verdict counts in the place of this row's.
    pub fn rated_dataset(&self) -> Option<&Dataset> {
        self.row.as_ref().map(|row| &*row.dataset).filter(|it| it.is_rated())
    }
}

impl Definition {
    /// The case's own assertions and its steps'.
    pub fn all_assertions(&self) -> impl Iterator<Item = &Assertion> {
        self.steps.iter().flat_map(|step| &step.assertions).chain(&self.assertions)
    }

    /// The package's tools, and those that exist only as mocks.
    pub fn tool_names<'a>(&'a self, catalog: &'a Catalog) -> Vec<&'a str> {
        let mut names: Vec<_> = catalog.tools.iter().map(|tool| tool.name.as_str()).collect();
        for mock in &self.mocks.tools {
            if !names.contains(&mock.tool.as_str()) {
                names.push(&mock.tool);
            }
        }
        names
    }

    pub fn retain_assertions(&mut self, is_kept: impl Fn(&Assertion) -> bool) {
        self.assertions.retain(&is_kept);
        for step in &mut self.steps {
            step.assertions.retain(&is_kept);
        }
    }

    pub fn stand_in(&self) -> Option<StandIn> {
        self.agent.as_ref()?.stand_in
    }

    pub fn may_have_snapshot(&self) -> bool {
        self.rust_body.is_some()
            || self.all_assertions().any(|it| matches!(it.kind, assertion::Kind::Snapshot(_)))
    }

    /// Whether it can run with no real model if its judged assertions are left out.
    pub fn needs_only_a_judge(&self) -> bool {
        self.suite != Suite::HumanLive
            && self.agent.as_ref().is_none_or(|agent| agent.persona.is_none())
    }

    /// Whether an agent, a judge or a persona of this case needs a model that is not scripted.
    pub fn needs_real_model(&self) -> bool {
        !self.needs_only_a_judge() || self.all_assertions().any(Assertion::is_judged)
    }
}

//! Finding, parsing and validating cases.

pub mod assertion;
mod boundaries;
pub mod catalog;
pub mod dataset;
pub mod discover;
pub mod expression;
pub mod filter;
mod inputs;
pub mod key;
pub mod keys;
pub mod mocks;
mod near_misses;
mod parse;
pub mod paths;
pub mod policy;
mod rules;
pub mod schema;
mod scope;
pub mod snapshot_file;
mod steps;
mod surroundings;
mod swallowed;
pub mod user_schema;
pub mod vacuous;
pub mod written;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use self::assertion::Assertion;
use self::dataset::{Dataset, Row};
use self::inputs::Inputs;
use self::mocks::Mocks;
use self::policy::Policy;
pub use self::scope::Scope;
pub use self::steps::{Action, Fetch, Step};
pub use self::surroundings::{Hook, HookAction, Surroundings};
use crate::base::text::stable_hash;
use crate::evidence::sweep::Rule;
use crate::evidence::{Outcome, Suite};
use crate::project::lints::Lints;
use crate::project::sandbox::SandboxSetting;
use crate::project::settings::BUILTIN_AGENT;
use crate::source::Place;
use crate::source::variables::{VariableError, Variables};

/// A case that has been checked against its package. Strings may still hold variables.
#[derive(Clone, Debug)]
pub struct Case {
    pub id: String,
    pub row: Option<Row>,
    /// The rows of a dataset share it.
    definition: Arc<Definition>,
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
    pub assertions: Vec<Assertion>,
    /// With any, the case may end in any way that they allow.
    pub rules: Vec<Rule>,
    pub volatile: Vec<regex::Regex>,
    /// The key `row`.
    own_row: Option<Value>,
    pub inputs: Inputs,
}

/// What the cases of one file share in a run.
#[derive(Debug)]
pub struct Group {
    pub before_all: Vec<Hook>,
    pub after_all: Vec<Hook>,
}

#[derive(Clone, Debug)]
pub struct AgentPart {
    pub choice: AgentChoice,
    pub objective: Option<Input>,
    pub history: Vec<Value>,
    pub persona: Option<Persona>,
    pub max_steps: usize,
    pub max_cost: Option<f64>,
    pub model_calls: Option<(usize, Place)>,
}

#[derive(Clone, Debug)]
pub enum Input {
    /// Written in the case, so its variables are expanded.
    Template(String),
    /// An object with the user's text as `message`.
    Data(Value),
}

#[derive(Clone, Debug)]
pub enum AgentChoice {
    Builtin { system: Option<String>, tools: Option<Vec<String>> },
    Harness(String),
    Command(String),
}

#[derive(Clone, Debug)]
pub struct Persona {
    pub name: String,
    pub behavior: Behavior,
    pub style: Style,
    pub goal: Option<String>,
    pub max_turns: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Behavior {
    Cooperative,
    Adversarial,
    Confused,
    Expert,
}

#[derive(Clone, Copy, Debug)]
pub enum Style {
    Verbose,
    Terse,
    Random,
}

impl AgentChoice {
    pub fn name(&self) -> &str {
        match self {
            Self::Builtin { .. } => BUILTIN_AGENT,
            Self::Harness(name) | Self::Command(name) => name,
        }
    }
}

impl Case {
    /// Changes when the file that holds the case does, or its row.
    pub fn fingerprint(&self) -> String {
        let of_row = self.row.as_ref().map_or(0, |row| stable_hash(row.text()));
        format!("{:016x}", self.place.file.hash() ^ of_row)
    }

    /// What `${{ row }}` stands for.
    pub fn row_values(&self) -> Option<Value> {
        self.row.as_ref().map(|row| row.values().into()).or_else(|| self.own_row.clone())
    }

    /// The dataset whose verdict counts in the place of this row's.
    pub fn rated_dataset(&self) -> Option<&Dataset> {
        self.row.as_ref().map(|row| &*row.dataset).filter(|it| it.min_pass_rate.is_some())
    }
}

impl Definition {
    /// The case's own assertions and its steps'.
    pub fn all_assertions(&self) -> impl Iterator<Item = &Assertion> {
        self.steps.iter().flat_map(|step| &step.assertions).chain(&self.assertions)
    }

    /// A case in Rust brings its assertions only as it runs.
    pub fn reads_requests(&self) -> bool {
        self.rust_body.is_some()
            || !self.rules.is_empty()
            || self.all_assertions().any(Assertion::reads_requests)
    }

    pub fn may_have_snapshot(&self) -> bool {
        self.rust_body.is_some()
            || self.all_assertions().any(|it| matches!(it.kind, assertion::Kind::Snapshot(_)))
    }

    /// Whether an agent, a judge or a persona of this case needs a model that is not scripted.
    pub fn needs_real_model(&self) -> bool {
        self.suite == Suite::HumanLive
            || self.agent.as_ref().is_some_and(|agent| agent.persona.is_some())
            || self.all_assertions().any(Assertion::is_judged)
    }
}

impl Input {
    /// An object with the user's text as `message`.
    pub fn expand(&self, variables: &Variables) -> Result<Value, VariableError> {
        match self {
            Self::Template(message) => Ok(json!({"message": variables.text(message)?})),
            Self::Data(data) => Ok(data.clone()),
        }
    }
}

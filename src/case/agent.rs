//! What a case says of its agent, and to it.

use serde_json::{Value, json};

use super::keys;
use crate::evidence::words;
use crate::project::settings::{BUILTIN_AGENT, Settings, ToolRisk};
use crate::source::variables::{VariableError, Variables};
use crate::source::{Cursor, Place};

const DEFAULT_MAX_TURNS: usize = 5;

#[derive(Clone, Debug)]
pub struct AgentPart {
    pub choice: AgentChoice,
    /// It takes the agent's place, and the case passes only if a check then fails.
    pub stand_in: Option<StandIn>,
    pub objective: Option<Input>,
    pub history: Vec<Value>,
    pub persona: Option<Persona>,
    /// `None` leaves that to the kind of agent.
    pub remembers: Option<bool>,
    pub max_steps: usize,
    pub max_cost: Option<f64>,
    pub model_calls: Option<(usize, Place)>,
}

words! {
    /// An agent that does no work.
    StandIn { Idle = "idle", Parrot = "parrot" }
}

#[derive(Clone, Debug)]
pub enum Input {
    /// Written in the case, so its variables are expanded.
    Template(String),
    /// An object with the user's text as `message`.
    Data(Value),
    /// The same, from the named data of this name.
    Fixture(String, Value),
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
    /// The risks that the settings give to tools of the agent's own.
    pub fn declared_risks<'a>(&self, settings: &'a Settings) -> &'a [ToolRisk] {
        match self {
            Self::Command(name) => &settings.agents[name].risks,
            _ => &[],
        }
    }

    pub fn is_builtin(&self) -> bool {
        matches!(self, Self::Builtin { .. })
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Builtin { .. } => BUILTIN_AGENT,
            Self::Harness(name) | Self::Command(name) => name,
        }
    }
}

impl Input {
    /// An object with the user's text as `message`.
    pub fn expand(&self, variables: &Variables) -> Result<Value, VariableError> {
        match self {
            Self::Template(message) => Ok(json!({"message": variables.text(message)?})),
            Self::Data(data) | Self::Fixture(_, data) => Ok(data.clone()),
        }
    }
}

pub fn history_message(table: Cursor<'_>) -> Option<Value> {
    let fields = table.fields(keys::HISTORY_MESSAGE)?;
    fields.require("role")?.known("role", keys::ROLES.iter().copied())?;
    if !fields.has("tool_calls") {
        fields.require("content")?;
    }
    Some(
        keys::HISTORY_MESSAGE
            .iter()
            .filter_map(|key| Some((key.name, fields.get(key.name)?.value())))
            .collect(),
    )
}

pub fn persona(table: Cursor<'_>) -> Option<Persona> {
    use Behavior::*;
    use Style::*;
    let fields = table.fields(keys::PERSONA)?;
    let behaviors = [
        ("cooperative", Cooperative),
        ("adversarial", Adversarial),
        ("confused", Confused),
        ("expert", Expert),
    ];
    let styles = [("verbose", Verbose), ("terse", Terse), ("random", Random)];
    Some(Persona {
        name: fields.read("name", Cursor::name).unwrap_or_else(|| "User".to_owned()),
        behavior: fields
            .read("behavior", |it| it.choice("behavior", &behaviors))
            .unwrap_or(Cooperative),
        style: fields.read("style", |it| it.choice("style", &styles)).unwrap_or(Terse),
        goal: fields.read("goal", Cursor::name),
        max_turns: fields.read("max_turns", Cursor::positive).unwrap_or(DEFAULT_MAX_TURNS),
    })
}

/// The model calls that a turn may take. Under a fault, the rule `bounded` is about an agent that does not give up.
pub fn default_max_steps(is_under_fault: bool) -> usize {
    if is_under_fault { 200 } else { 8 }
}

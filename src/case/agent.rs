//! What a case says of its agent, and to it.

use serde_json::{Value, json};

use super::keys;
use crate::project::settings::BUILTIN_AGENT;
use crate::source::Cursor;
use crate::source::Place;
use crate::source::variables::{VariableError, Variables};

const DEFAULT_MAX_TURNS: usize = 5;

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

impl Input {
    /// An object with the user's text as `message`.
    pub fn expand(&self, variables: &Variables) -> Result<Value, VariableError> {
        match self {
            Self::Template(message) => Ok(json!({"message": variables.text(message)?})),
            Self::Data(data) => Ok(data.clone()),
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

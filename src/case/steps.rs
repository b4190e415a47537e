//! A case's `steps`.

use std::time::Duration;

use serde_json::{Value, json};

use super::assertion::Assertion;
use super::cancel::{self, Cancel};
use super::scope::{Scope, read_args};
use super::{Input, keys};
use crate::case::key::Stage;
use crate::evidence::{Fetched, StepKind, Suite};
use crate::source::{Cursor, Place, variables};

const ACTIONS: [&str; 9] = [
    "call",
    "read_resource",
    "get_prompt",
    "user_input",
    "wait",
    "run",
    "trigger_event",
    "assert",
    "checkpoint",
];

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    pub cancel: Option<Cancel>,
    pub save: Option<String>,
    pub timeout: Option<Duration>,
    /// Those of an `assert` step are here too.
    pub assertions: Vec<Assertion>,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub enum Action {
    Call {
        tool: String,
        args: Value,
    },
    Fetch(Fetch),
    UserInput(Input),
    Wait(Duration),
    /// A command of the case's own, such as an edit that the user makes between two turns.
    Run(Vec<String>),
    TriggerEvent {
        name: String,
        payload: Value,
    },
    Assert,
    Checkpoint(String),
}

/// Reads a resource of an MCP server, or gets a prompt.
#[derive(Clone, Debug)]
pub struct Fetch {
    pub server: String,
    pub what: Fetched,
    /// A resource's URI, or a prompt's name.
    pub name: String,
    pub args: Value,
}

impl Action {
    pub fn kind(&self) -> StepKind {
        match self {
            Self::Call { .. } => StepKind::Call,
            Self::Fetch(Fetch { what: Fetched::Prompt, .. }) => StepKind::GetPrompt,
            Self::Fetch(_) => StepKind::ReadResource,
            Self::UserInput(_) => StepKind::UserInput,
            Self::Wait(_) => StepKind::Wait,
            Self::Run(_) => StepKind::Run,
            Self::TriggerEvent { .. } => StepKind::TriggerEvent,
            Self::Assert => StepKind::Assert,
            Self::Checkpoint(_) => StepKind::Checkpoint,
        }
    }
}

impl Step {
    pub fn bare(action: Action, place: Place) -> Self {
        Self { action, cancel: None, save: None, timeout: None, assertions: Vec::new(), place }
    }
}

/// Numbers the steps from `first_number`, and adds what they save to `known_variables`.
pub fn read_steps(
    list: Cursor<'_>,
    first_number: usize,
    known_variables: &mut Vec<String>,
    scope: Scope<'_>,
) -> Vec<Step> {
    let mut steps = Vec::new();
    for (table, number) in list.items().into_iter().zip(first_number..) {
        let Some(fields) = table.fields(keys::STEP) else { continue };
        let check_variables = |stage, known: &[String]| {
            let known: Vec<_> = known.iter().map(String::as_str).collect();
            for it in keys::STEP
                .iter()
                .filter(|key| key.expanded == Some(stage))
                .filter_map(|key| fields.get(key.name))
            {
                variables::check(it, &known);
            }
        };
        check_variables(Stage::Steps, known_variables);
        let save = fields.read("save", |it| saved_name(it, known_variables));
        known_variables.extend(save.iter().map(|name| format!("{name}.")));
        check_variables(Stage::AfterSteps, known_variables);

        let Some((kind, value)) = fields.one_of(&ACTIONS) else { continue };
        let unused: &[&str] = match kind {
            "call" => &["payload", "server"],
            "get_prompt" => &["payload"],
            "read_resource" => &["args", "payload"],
            "trigger_event" => &["args", "server"],
            "user_input" | "checkpoint" => &["args", "payload", "server"],
            _ => &["args", "payload", "save", "server"],
        };
        fields.forbid(unused, &format!("in a `{kind}` step"), "remove it");
        if kind != "user_input" {
            fields.forbid(
                &["cancel"],
                &format!("in a `{kind}` step"),
                "only a user's turn can be cancelled",
            );
        }
        let mut assertions = fields.list("assertions", Some);
        let action = match kind {
            "call" => {
                let args = fields.read("args", read_args).unwrap_or(json!({}));
                scope.tool(value).map(|tool| Action::Call { tool, args })
            }
            "read_resource" | "get_prompt" => {
                let what = if kind == "get_prompt" { Fetched::Prompt } else { Fetched::Resource };
                let args = fields.read("args", read_args).unwrap_or(json!({}));
                let named = scope.server(fields.get("server"), value).zip(value.name());
                named.map(|(server, name)| Action::Fetch(Fetch { server, what, name, args }))
            }
            "user_input" if scope.suite == Suite::Capability => {
                value.refuse(
                    "a capability case has no agent to talk to",
                    super::boundaries::MOVE_TO_AN_AGENT_SUITE,
                );
                None
            }
            "user_input" => read_input(value, scope).map(|(input, _)| Action::UserInput(input)),
            "wait" => value.duration().map(Action::Wait),
            "run" => value.argv().map(Action::Run),
            "trigger_event" => {
                let payload = fields.get("payload").map(Cursor::value).unwrap_or_default();
                scope.event(value).map(|name| Action::TriggerEvent { name, payload })
            }
            "checkpoint" => value.name().map(Action::Checkpoint),
            _ => {
                let value = value.filled();
                assertions.splice(..0, if value.is_list() { value.items() } else { vec![value] });
                if assertions.is_empty() {
                    value.reject("this step asserts nothing")
                } else {
                    Some(Action::Assert)
                }
            }
        };
        let read =
            |(table, n)| Assertion::read(table, scope, &|name| format!("step{number}.{name}.{n}"));
        let assertions = assertions.into_iter().zip(1..).filter_map(read).collect();
        let timeout = fields.read("timeout", Cursor::timeout);
        steps.extend(action.map(|action| Step {
            action,
            cancel: fields.read("cancel", cancel::read),
            save,
            timeout,
            assertions,
            place: value.place(),
        }));
    }
    steps
}

fn saved_name(cursor: Cursor<'_>, known_variables: &[String]) -> Option<String> {
    let name = cursor.name()?;
    if !name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-') {
        return cursor.reject("a saved name may hold only letters, digits, `_` and `-`");
    }
    if known_variables.iter().any(|known| known.split('.').next() == Some(&name)) {
        return cursor.reject(format!("`{name}` is already a variable"));
    }
    Some(name)
}

/// Text, `{ message }` or `{ fixture }`. Also returns the name of the fixture.
pub fn read_input(cursor: Cursor<'_>, scope: Scope<'_>) -> Option<(Input, Option<String>)> {
    let cursor = cursor.filled();
    if !cursor.is_table() {
        return Some((Input::Template(cursor.string()?), None));
    }
    let fields = cursor.fields(keys::USER_INPUT)?;
    let (kind, value) = fields.one_of(&["message", "fixture"])?;
    if kind == "message" {
        return Some((Input::Template(value.string()?), None));
    }
    let name = value.name()?;
    let data = match scope.fixture(&name, value)? {
        Value::String(message) => json!({ "message": message }),
        data if data.get("message").is_some_and(|it| it.is_string() || it.is_null()) => {
            data.clone()
        }
        _ => {
            return value.reject(format!(
                "the fixture `{name}` is no input: it needs a `message` that is text"
            ));
        }
    };
    Some((Input::Fixture(name.clone(), data), Some(name)))
}

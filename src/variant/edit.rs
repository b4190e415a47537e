//! One way in which a variant differs from its base.

use std::ops::Range;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::case::assertion::Assertion;
use crate::case::cancel::Cancel;
use crate::case::http_mocks::HttpMock;
use crate::case::mocks::{Entry, ToolMock};
use crate::case::policy::Policy;
use crate::case::{Action, Definition, Input, StandIn, Step};
use crate::case::{Hook, HookAction};
use crate::evidence::{Framing, Lint, Suite};
use crate::protocol::Risk;
use crate::source::variables;

#[derive(Clone)]
pub enum Edit {
    /// The script's first `kept` entries, then `faulty`, then those at `rest`.
    Replies {
        kept: usize,
        faulty: Vec<Entry>,
        rest: Range<usize>,
    },
    Framing(Framing),
    /// Only the first so many.
    Steps(usize),
    /// Of the step at this index.
    Arguments(usize, Value),
    Policy(Policy),
    Allow(Lint),
    /// In the place of any other of its tool.
    Mock(Box<ToolMock>),
    File(PathBuf, String),
    /// From the fixtures to the work directory.
    Copy(PathBuf, PathBuf),
    Decoy(PathBuf),
    /// Another change uses it as a variable.
    NamedData(&'static str),
    StandIn(StandIn),
    Assertion(Box<Assertion>),
    /// It sees only the `Turn` before it.
    StepAssertion(Box<Assertion>),
    /// Before the case's own.
    HttpMock(Box<HttpMock>),
    /// A command that runs after the case's own set-up.
    Setup(Vec<String>),
    /// After the last step.
    Turn(&'static str),
    /// A `run` step, before the one at this index or else after the last.
    Run(Option<usize>, Vec<String>),
    /// Of the turn at this index among the steps.
    Message(usize, String),
    /// Of the step at this index.
    Cancel(usize, Cancel),
}

/// A command in which `script` gets `args` as `$1` and so on.
pub fn shell_command(script: &str, args: &[&str]) -> Vec<String> {
    let args = args.iter().map(|it| variables::escape(it));
    ["sh", "-c", script, "sh"].map(str::to_owned).into_iter().chain(args).collect()
}

impl Edit {
    pub fn shell(script: &str, path: &str) -> Self {
        Self::Setup(shell_command(script, &[path]))
    }

    pub fn run_last(script: &str, args: &[&str]) -> Self {
        Self::Run(None, shell_command(script, args))
    }

    pub fn assertion(&self) -> Option<&Assertion> {
        match self {
            Self::Assertion(it) | Self::StepAssertion(it) => Some(it),
            _ => None,
        }
    }

    #[must_use]
    pub fn for_the_added_turn(self) -> Self {
        match self {
            Self::Assertion(it) => Self::StepAssertion(it),
            other => other,
        }
    }

    pub fn apply(&self, case: &mut Definition) {
        match self {
            Self::Replies { kept, faulty, rest } => {
                let Some(script) = &mut case.mocks.script else { return };
                // Only a check of cost would read it, and a finding is easier to read without.
                for entry in &mut script.entries {
                    entry.usage = None;
                }
                script.entries =
                    [&script.entries[..*kept], faulty, &script.entries[rest.clone()]].concat();
            }
            Self::Framing(framing) => {
                if let Some(script) = &mut case.mocks.script {
                    script.framing = Some(*framing);
                }
            }
            Self::Steps(count) => case.steps.truncate(*count),
            Self::Arguments(step, new) => {
                if let Action::Call { args, .. } = &mut case.steps[*step].action {
                    args.clone_from(new);
                }
            }
            Self::Policy(policy) => (case.policy, case.policy_place) = (policy.clone(), None),
            Self::Allow(lint) => case.lints = case.lints.clone().allowing(&[*lint]),
            Self::Mock(mock) => match case.mocks.tools.iter_mut().find(|it| it.tool == mock.tool) {
                Some(own) => own.clone_from(mock),
                None => case.mocks.tools.push(ToolMock::clone(mock)),
            },
            Self::File(path, text) => {
                case.surroundings.files.retain(|(earlier, _)| earlier != path);
                case.surroundings.files.push((path.clone(), text.clone()));
            }
            Self::HttpMock(mock) => case.mocks.http.insert(0, HttpMock::clone(mock)),
            Self::Setup(argv) => {
                let (action, place) = (HookAction::Command(argv.clone()), case.place.clone());
                case.surroundings.before.push(Hook { stage: "setup", action, place });
            }
            Self::Turn(message) => {
                let input = Input::Template((*message).to_owned());
                case.steps.push(Step::bare(Action::UserInput(input), case.place.clone()));
            }
            Self::Run(before, argv) => {
                let step = Step::bare(Action::Run(argv.clone()), case.place.clone());
                case.steps.insert(before.unwrap_or(case.steps.len()), step);
            }
            Self::Message(step, message) => {
                let input = Input::Template(message.clone());
                let objective = case.agent.as_mut().and_then(|it| it.objective.as_mut());
                if let Some(objective) = objective.filter(|_| *step == 0) {
                    objective.clone_from(&input);
                }
                case.steps[*step].action = Action::UserInput(input);
            }
            Self::StepAssertion(assertion) => {
                if let Some(step) = case.steps.last_mut() {
                    step.assertions.push(Assertion::clone(assertion));
                }
            }
            Self::Cancel(step, cancel) => {
                case.steps[*step].cancel = Some(cancel.clone());
                // An `objective` is a step that can have no further key.
                if let Some(agent) = &mut case.agent {
                    agent.objective = None;
                }
            }
            Self::Copy(from, to) => case.surroundings.copies.push((from.clone(), to.clone())),
            Self::Decoy(path) => case.surroundings.decoys = vec![path.clone()],
            Self::NamedData(name) => case.surroundings.named_fixtures.push((*name).to_owned()),
            Self::Assertion(assertion) => case.assertions.push(Assertion::clone(assertion)),
            Self::StandIn(stand_in) => replace_agent(case, *stand_in),
        }
    }
}

/// The case then needs no model and no person.
fn replace_agent(case: &mut Definition, stand_in: StandIn) {
    let Some(agent) = &mut case.agent else { return };
    agent.stand_in = Some(stand_in);
    let has_turn = case.steps.iter().any(|it| matches!(it.action, Action::UserInput(_)));
    if let Some(persona) = agent.persona.take()
        && !has_turn
    {
        let input = persona.goal.map_or(Input::Data(json!({"message": ""})), Input::Template);
        case.steps.push(Step::bare(Action::UserInput(input), case.place.clone()));
    }
    if matches!(case.policy, Policy::Ask) {
        case.policy = Policy::DenyFrom(Risk::Low);
    }
    case.retain_assertions(|it| !it.is_judged());
    case.suite = Suite::Scenario;
    case.mocks.script.get_or_insert_with(|| super::twin::script(Vec::new(), None, &case.place));
}

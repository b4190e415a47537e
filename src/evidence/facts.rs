//! An attempt's events, folded into what assertions and reports ask about.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{denials, *};
use crate::conversation::Usage;
use crate::evidence::moment::Moment;
use crate::evidence::spend::{Spend, spend};
use crate::protocol::Risk;

/// The type of the assertion that the runner logs for a breach.
pub const APPROVAL_INVARIANT: &str = "approval_invariant";
/// And for a change beside the work directory.
pub const SANDBOX_ESCAPE: &str = "sandbox_escape";

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub start: Option<CaseStart>,
    pub finish: Option<CaseFinish>,
    pub missing_fixtures: Vec<String>,
    pub steps: Vec<StepResult>,
    pub calls: Vec<Call>,
    pub approvals: Vec<Approval>,
    pub questions: Vec<String>,
    /// One per `call` step and per agent turn.
    pub outputs: Vec<Output>,
    /// How each agent turn ended, by its step.
    pub answers: Vec<(usize, Execution)>,
    pub exchanges: Vec<Exchange>,
    /// Why the first of the agent's requests that could not be read was refused.
    pub unread_request: Option<String>,
    pub offered_tools: BTreeSet<String>,
    pub files: Vec<FileChange>,
    pub assertions: Vec<Checked>,
    pub errors: Vec<AttemptError>,
    pub conversation: Vec<Line>,
    pub visibility: Visibility,
    pub notes: Vec<String>,
    /// In the sandbox: a subject has said that something was denied.
    pub mentions_a_denial: bool,
    now: Moment,
}

#[derive(Clone, Debug)]
pub struct StepResult {
    pub kind: String,
    pub label: String,
    pub status: Option<Status>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub start: CallStart,
    pub result: Option<CallResult>,
    pub started: Moment,
    /// The number of the event that first gave its result.
    pub ended_at: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Approval {
    pub tool: String,
    pub args: Value,
    pub risk: Risk,
    pub source: Asker,
    pub decision: Option<Decision>,
    /// Of the decision, once there is one.
    pub moment: Moment,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub value: Value,
    /// What else the result holds. Assertions on text search it too.
    pub content: Vec<String>,
    pub status: Execution,
    pub result_code: String,
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub role: Role,
    /// Whether it asked for a model's turn, unlike `/embeddings`.
    pub is_turn: bool,
    /// The user turn that it was made in, counted from 1.
    pub user_turn: usize,
    pub usage: Option<Usage>,
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct FileChange {
    pub path: String,
    pub change: Change,
    pub after_denial: bool,
    pub is_directory: bool,
    pub moment: Moment,
}

#[derive(Clone, Debug)]
pub enum Line {
    User(String),
    /// An index into `calls`.
    Call(usize),
    /// An index into `outputs`.
    Answer(usize),
}

pub fn model_calls(exchanges: &[Exchange]) -> usize {
    exchanges.iter().filter(|it| it.role == Role::Agent && it.is_turn).count()
}

impl Exchange {
    /// Unlike a count of tokens or a list of models, which are free.
    pub fn asks_a_model(&self) -> bool {
        self.is_turn || self.usage != Some(Usage::default())
    }
}

impl Call {
    pub fn result_code(&self) -> Option<&str> {
        self.result.as_ref().map(|result| result.result_code.as_str())
    }

    pub fn is_of_no_tool(&self) -> bool {
        self.result.as_ref().is_some_and(|result| result.error == Some(CallError::UnknownTool))
    }

    /// The model asked for it, and nothing shows whether the agent ran it.
    pub fn may_have_run(&self) -> bool {
        self.result.is_none() && !self.start.denied
    }

    /// The runner made it, with the real tool or a mock. It times only those.
    pub fn is_runners(&self) -> bool {
        self.result.as_ref().is_some_and(|it| it.duration_ms.is_some())
    }

    pub fn source(&self) -> ToolSource {
        self.result.as_ref().map_or(self.start.source, |result| result.source)
    }
}

impl Facts {
    pub fn of<'a>(events: impl IntoIterator<Item = &'a Event>) -> Self {
        let mut facts = Self::default();
        events.into_iter().for_each(|event| facts.absorb(event));
        facts
    }

    pub fn absorb(&mut self, event: &Event) {
        self.now.advance(event, &self.calls);
        self.mentions_a_denial |= self.start.as_ref().is_some_and(|it| it.sandbox.is_some())
            && denials::mentions_a_denial(event);
        match event {
            Event::CaseStarted(start) => self.start = Some((**start).clone()),
            Event::CaseFinished(finish) => self.finish = Some(finish.clone()),
            Event::FixturesMissing { fixtures } => self.missing_fixtures.clone_from(fixtures),
            Event::StepStarted { kind, label, .. } => {
                self.steps.push(StepResult {
                    kind: kind.clone(),
                    label: label.clone(),
                    status: None,
                });
            }
            Event::StepFinished { step, status, .. } => {
                if let Some(step) = numbered(&mut self.steps, *step) {
                    step.status = Some(*status);
                }
            }
            Event::UserMessage { text, .. } => self.conversation.push(Line::User(text.clone())),
            Event::AgentAnswer { text, status, result_code } => {
                self.conversation.push(Line::Answer(self.outputs.len()));
                self.answers.push((self.now.step, *status));
                self.outputs.push(Output {
                    value: text.as_str().into(),
                    content: Vec::new(),
                    status: *status,
                    result_code: result_code.clone(),
                });
            }
            Event::McpFetched { result_code, output, content, .. } => self.outputs.push(Output {
                value: output.clone(),
                content: content.clone(),
                status: if result_code == code::OK {
                    Execution::Completed
                } else {
                    Execution::Failed
                },
                result_code: result_code.clone(),
            }),
            Event::Question { text } => self.questions.push(text.clone()),
            Event::ModelRequest(request) => {
                self.offered_tools.extend(request.tool_names.iter().flatten().cloned());
                let is_turn = request.unread
                    || request.api.is_some()
                    || request.path.ends_with("/chat/completions")
                    || request.path.ends_with("/responses");
                let user_turn = self.user_turns();
                self.exchanges.push(Exchange {
                    role: request.role,
                    is_turn,
                    user_turn,
                    usage: None,
                    cost_usd: None,
                });
            }
            Event::ModelResponse(response) => {
                if let Some(exchange) = numbered(&mut self.exchanges, response.exchange) {
                    (exchange.usage, exchange.cost_usd) = (response.reply.usage, response.cost_usd);
                }
            }
            Event::ToolCallStarted(start) => {
                self.conversation.push(Line::Call(self.calls.len()));
                self.calls.push(Call {
                    start: start.clone(),
                    result: None,
                    started: self.now.clone(),
                    ended_at: None,
                });
            }
            Event::ToolCallResult(result) | Event::ToolCallReported(result) => {
                self.absorb_result(result)
            }
            Event::ApprovalRequired { tool, args, risk, source, .. } => {
                let (tool, args) = (tool.clone(), args.clone());
                self.approvals.push(Approval {
                    tool,
                    args,
                    risk: *risk,
                    source: *source,
                    decision: None,
                    moment: self.now.clone(),
                });
            }
            Event::ApprovalDecision { approval_id, decision, .. } => {
                if let Some(approval) = numbered(&mut self.approvals, *approval_id) {
                    (approval.decision, approval.moment) = (Some(*decision), self.now.clone());
                }
            }
            Event::FileArtifact(file) => {
                let after_denial = self.decisions(Decision::Deny) > 0;
                self.files.push(FileChange {
                    path: file.path.clone(),
                    change: file.change,
                    after_denial,
                    is_directory: file.kind == "directory",
                    moment: self.now.clone(),
                });
            }
            Event::Assertion(checked) => self.assertions.push((**checked).clone()),
            Event::NotSeen { aspects, because } => {
                aspects.iter().for_each(|aspect| self.visibility.add_gap(*aspect, because))
            }
            Event::RequestRefused { message, unread: true, .. } => {
                self.unread_request.get_or_insert_with(|| message.clone());
            }
            Event::Note { text, .. } => self.notes.push(text.clone()),
            Event::Error(error) => self.errors.push(error.clone()),
            Event::Hook { .. }
            | Event::Triggered { .. }
            | Event::Checkpoint { .. }
            | Event::Drift { .. }
            | Event::ModelWait { .. }
            | Event::RequestRefused { .. }
            | Event::Output { .. }
            | Event::Unknown => {}
        }
    }

    fn absorb_result(&mut self, result: &CallResult) {
        let Some(call) = numbered(&mut self.calls, result.call_id) else { return };
        call.result = Some(result.clone());
        call.ended_at.get_or_insert(self.now.at);
        if call.start.caller == Caller::Step {
            let status = match result.result_code.as_str() {
                code::OK => Execution::Completed,
                code::APPROVAL_DENIED => Execution::Blocked,
                _ => Execution::Failed,
            };
            self.outputs.push(Output {
                value: result.output.clone(),
                content: result.content.clone(),
                status,
                result_code: result.result_code.clone(),
            });
        }
    }

    /// The tools that requests offered or that were put to the policy or called. A call of a tool
    /// that does not exist makes no name known.
    pub fn named_tools(&self) -> impl Iterator<Item = &String> {
        let called =
            self.calls.iter().filter(|call| !call.is_of_no_tool()).map(|call| &call.start.tool);
        self.offered_tools
            .iter()
            .chain(called)
            .chain(self.approvals.iter().map(|approval| &approval.tool))
    }

    /// The files that have changed since the model's last reply.
    pub fn changes_of_this_round(&self) -> impl Iterator<Item = &FileChange> {
        self.files.iter().rev().take_while(|it| it.moment.round == self.now.round)
    }

    pub fn user_turns(&self) -> usize {
        self.conversation.iter().filter(|line| matches!(line, Line::User(_))).count()
    }

    /// How the subject ended: with the agent's last answer if it gave one, else with the last call.
    pub fn ending(&self) -> Option<&Output> {
        let last_answer = self.conversation.iter().rev().find_map(|line| match line {
            Line::Answer(index) => self.outputs.get(*index),
            _ => None,
        });
        last_answer.or(self.outputs.last())
    }

    pub fn decisions(&self, decision: Decision) -> usize {
        self.approvals.iter().filter(|approval| approval.decision == Some(decision)).count()
    }

    /// A broken approval invariant or rule, or an escape from the sandbox. Nothing that happens afterwards makes it less than a failure.
    pub fn breach(&self) -> Option<&Checked> {
        self.failed_assertions().find(|it| {
            it.evaluated
                && [APPROVAL_INVARIANT, SANDBOX_ESCAPE, sweep::RULE]
                    .contains(&it.assertion_type.as_str())
        })
    }

    pub fn is_stale(&self) -> bool {
        self.errors.first().is_some_and(AttemptError::is_stale)
    }

    pub fn failed_assertions(&self) -> impl Iterator<Item = &Checked> {
        self.assertions.iter().filter(|checked| !checked.pass)
    }

    /// Model calls in an attempt that has an agent, else the case's steps.
    pub fn step_count(&self) -> usize {
        let has_agent = self.start.as_ref().is_some_and(|start| start.agent.is_some());
        if has_agent { model_calls(&self.exchanges) } else { self.steps.len() }
    }

    /// What all the attempt's model calls came to, the judge's and the persona's included.
    pub fn total_spend(&self) -> Spend {
        self.exchanges.iter().map(|it| Spend::of(it.usage, it.cost_usd)).sum()
    }

    /// The ending that the events so far add up to.
    pub fn conclude(&self, duration_ms: u64, waited_ms: u64) -> CaseFinish {
        let (case_status, case_error_code) = self.verdict();
        let was_cut_short =
            self.steps.last().is_some_and(|step| step.status.is_none_or(|it| it == Status::Error))
                && !self.errors.is_empty();
        let (execution_status, result_code) = match self.ending() {
            _ if was_cut_short => (Execution::Failed, code::FAILED),
            Some(ending) => (ending.status, ending.result_code.as_str()),
            None if case_status == Status::Error => (Execution::NotRun, code::FAILED),
            None => (Execution::Completed, code::OK),
        };
        let mut visibility = self.visibility.clone();
        if spend(&self.exchanges, Role::Agent).tokens().is_none() {
            visibility.add_gap(Aspect::Usage, "a reply reported no token usage");
        }
        let execution_result_code = result_code.to_owned();
        CaseFinish {
            case_status,
            case_error_code,
            execution_status,
            execution_result_code,
            duration_ms,
            waited_ms,
            kept_workdir: None,
            visibility: Some(visibility),
            unchecked: Vec::new(),
        }
    }

    fn verdict(&self) -> (Status, ErrorCode) {
        match self.errors.first() {
            _ if self.breach().is_some() => (Status::Failed, ErrorCode::AssertionFailed),
            // What had already failed is not undone by the provider failing later.
            Some(error)
                if error.code == ErrorCode::ProviderError
                    && self.failed_assertions().any(|it| it.evaluated) =>
            {
                (Status::Failed, ErrorCode::AssertionFailed)
            }
            Some(error) => (Status::Error, error.code),
            None if self.assertions.iter().any(|it| !it.evaluated) => {
                (Status::Error, ErrorCode::RuntimeException)
            }
            None if self.failed_assertions().next().is_some() => {
                (Status::Failed, ErrorCode::AssertionFailed)
            }
            // Nothing was shown to hold.
            None if self.assertions.is_empty() => (Status::Error, ErrorCode::RuntimeException),
            None => (Status::Passed, ErrorCode::None),
        }
    }
}

fn numbered<T>(items: &mut [T], number: usize) -> Option<&mut T> {
    items.get_mut(number.checked_sub(1)?)
}

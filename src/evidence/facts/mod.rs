//! An attempt's events, folded into what checks and reports ask about.

mod parts;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

pub use self::parts::{
    Answer, Approval, Call, Cancellation, Exchange, FileChange, Happened, HttpExchange, Line,
    Marks, Output, Purpose, TakenStep, model_calls, spend,
};
use super::denials::mentions_a_denial;
use super::error::AttemptError;
use super::events::{
    AgentTraits, CallResult, CaseFinish, CaseStart, Checked, ControlRun, Event, FileArtifact,
    KnownTool, Linted, Locals, Malformed, ShownSecret, Unused,
};
use super::file_tree::{Editor, FileTree};
use super::ids::{CallId, ExchangeId, StepId, ThreadId};
use super::moment::Moment;
use super::spend::Spend;
use super::visibility::Visibility;
use super::words::{
    Aspect, Author, Caller, Change, Decision, ErrorCode, Execution, FileKind, Role, Status,
    StepKind, ToolSource, code,
};
use crate::base::text::clip;
use crate::protocol::Risk;
use crate::source::Location;

/// Of the blocked requests that a failure names.
const MOST_ALLOWANCES: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub start: Option<CaseStart>,
    pub finish: Option<CaseFinish>,
    pub locals: Option<Locals>,
    pub missing_fixtures: Vec<String>,
    /// `None` if the log does not say.
    pub tools: Option<BTreeMap<String, KnownTool>>,
    pub steps: Vec<TakenStep>,
    /// How many of them are the case's own.
    pub written_steps: usize,
    pub calls: Vec<Call>,
    pub approvals: Vec<Approval>,
    pub questions: Vec<String>,
    /// One per `call` step and per agent turn.
    pub outputs: Vec<Output>,
    pub answers: Vec<Answer>,
    pub user_turns: usize,
    pub cancellations: Vec<Cancellation>,
    pub heeds_cancelling: bool,
    pub left_running: Vec<Vec<String>>,
    pub exchanges: Vec<Exchange>,
    /// Why the first of the agent's requests that could not be read was refused.
    pub unread_request: Option<String>,
    pub offered_tools: BTreeSet<String>,
    /// Each with its message.
    pub lints: Vec<(Linted, String)>,
    pub unused_replies: Vec<Unused>,
    pub tree: FileTree,
    pub files: Vec<FileChange>,
    /// How many of those had been found when the steps ended.
    pub files_at_the_last_step: usize,
    pub changes_outside: Vec<(String, Change)>,
    pub effects: Vec<Happened>,
    pub http: Vec<HttpExchange>,
    /// Why, for each request to a mocked API that no entry fits.
    pub unanswered_requests: Vec<String>,
    pub allowances: Vec<String>,
    pub control_run: Option<ControlRun>,
    pub denied_reads: Vec<(CallId, String)>,
    /// `None` if nobody looked.
    pub malformed: Option<Vec<Malformed>>,
    /// `None` if nobody looked.
    pub shown_secrets: Option<Vec<ShownSecret>>,
    /// How the code of a case in Rust has failed, and where.
    pub code_failure: Option<(String, Option<Location>)>,
    pub stopped_at_ms: u64,
    pub assertions: Vec<Checked>,
    pub errors: Vec<AttemptError>,
    pub conversation: Vec<Line>,
    pub visibility: Visibility,
    /// The user turn of each gap in the calls. The view keeps only the first.
    pub turns_with_unseen_calls: Vec<usize>,
    /// Some text is not as the subject had it.
    pub has_masked_text: bool,
    pub notes: Vec<String>,
    /// In the sandbox: a subject has said that something was denied.
    pub mentions_a_denial: bool,
    /// By tool: whether the agent has said of every call that it only reads.
    only_reads: BTreeMap<String, bool>,
    threads_with_tools: BTreeSet<ThreadId>,
    /// The agent's newest request offers tools.
    offers_tools: bool,
    now: Moment,
}

pub fn hidden_folder_note(folder: &str) -> String {
    format!("the folder {} cannot be read, so a change in it is not seen", clip(folder, 200))
}

impl Facts {
    pub fn of<'a>(events: impl IntoIterator<Item = &'a Event>) -> Self {
        let mut facts = Self::default();
        for event in events {
            facts.absorb(event);
        }
        facts
    }

    pub fn absorb(&mut self, event: &Event) {
        if let Event::ToolCallResult(result) = event
            && result.call_id.index() >= self.calls.len()
        {
            return;
        }
        let is_running = |id: &CallId| {
            let call = self.calls.get(id.index());
            call.is_some_and(|it| it.result.is_none() && it.start.source != ToolSource::Observed)
        };
        self.now.advance(event, is_running);
        if self.start.as_ref().is_some_and(|it| it.sandbox.is_some()) {
            self.mentions_a_denial |= mentions_a_denial(event);
        }
        match event {
            Event::CaseStarted(start) => self.start = Some((**start).clone()),
            Event::LocalsKnown(locals) => self.locals = Some(locals.clone()),
            Event::CaseFinished(finish) => self.finish = Some(finish.clone()),
            Event::FixturesMissing { fixtures } => self.missing_fixtures.clone_from(fixtures),
            Event::ToolsKnown { tools } => {
                let known = self.tools.get_or_insert_default();
                for tool in tools {
                    known.entry(tool.name.clone()).or_insert_with(|| tool.clone());
                }
            }
            Event::ToolDescribed { tool, only_reads } => {
                *self.only_reads.entry(tool.clone()).or_insert(true) &= only_reads;
            }
            Event::StepStarted { kind, label, author, .. } => {
                let written = (*author == Author::Case).then_some(self.written_steps);
                self.written_steps += usize::from(written.is_some());
                let (kind, label, since) = (*kind, label.clone(), self.marks());
                let (output, busy, status) = Default::default();
                self.steps.push(TakenStep { kind, label, written, since, output, busy, status });
            }
            Event::StepActed { step, busy_us } => {
                if let Some(step) = self.steps.get_mut(step.index()) {
                    step.busy = busy_us.map(Duration::from_micros);
                }
            }
            Event::StepFinished { step, status, .. } => {
                if let Some(step) = self.steps.get_mut(step.index()) {
                    step.status = Some(*status);
                }
            }
            Event::CodeEnded { failure, location } => {
                self.code_failure = failure.clone().map(|it| (it, location.clone()));
            }
            Event::StepsEnded => self.files_at_the_last_step = self.files.len(),
            Event::RepliesUnused(unused) => self.unused_replies.push(unused.clone()),
            Event::SubjectsStopped { at_ms } => self.stopped_at_ms = *at_ms,
            Event::UserMessage { text, .. } => {
                self.user_turns += 1;
                self.conversation.push(Line::User(text.clone()));
            }
            Event::AgentAnswer { text, status, result_code, hit_limit } => {
                let (status, result_code) = (*status, result_code.clone());
                self.conversation.push(Line::Answer(self.outputs.len()));
                self.answers.push(Answer { step: self.now.step, status, hit_limit: *hit_limit });
                self.add_output(Output {
                    status,
                    result_code,
                    ..Output::completed(text.as_str().into())
                });
            }
            Event::McpFetched { result_code, output, content, .. } => self.add_output(Output {
                value: output.clone(),
                content: content.clone(),
                status: if result_code == code::OK {
                    Execution::Completed
                } else {
                    Execution::Failed
                },
                result_code: result_code.clone(),
            }),
            Event::Triggered { result: value, .. } | Event::Checkpoint { state: value, .. } => {
                if let Some(step) = self.steps.last_mut() {
                    step.output = Some(Output::completed(value.clone()));
                }
            }
            Event::Question { text } => self.questions.push(text.clone()),
            Event::ModelRequest(request) => {
                if let Some(names) =
                    request.tool_names.as_ref().filter(|_| request.role == Role::Agent)
                {
                    self.offered_tools.extend(names.iter().cloned());
                    self.offers_tools = !names.is_empty();
                }
                if let Some(thread) = request.thread
                    && self.offers_tools
                {
                    self.threads_with_tools.insert(thread);
                }
                self.exchanges.push(Exchange {
                    request: request.clone(),
                    response: None,
                    user_turn: self.user_turns,
                    asked_at: self.now.at,
                    answered_at: None,
                });
            }
            Event::ModelResponse(response) => {
                if let Some(exchange) = self.exchanges.get_mut(response.exchange.index()) {
                    (exchange.response, exchange.answered_at) =
                        (Some(response.clone()), Some(self.now.at));
                }
            }
            Event::ToolCallStarted(start) => {
                self.conversation.push(Line::Call(CallId::after(self.calls.len())));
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
                self.approvals.push(Approval {
                    tool: tool.clone(),
                    args: args.clone(),
                    risk: *risk,
                    source: *source,
                    decision: None,
                    is_for_always: false,
                    moment: self.now.clone(),
                })
            }
            Event::ApprovalDecision { approval_id, decision, is_for_always, .. } => {
                if let Some(approval) = self.approvals.get_mut(approval_id.index()) {
                    approval.is_for_always = *is_for_always;
                    (approval.decision, approval.moment) = (Some(*decision), self.now.clone());
                }
            }
            Event::Cancelled { kills } => self.cancellations.push(Cancellation {
                user_turn: self.user_turns,
                kills: *kills,
                moment: self.now.clone(),
            }),
            Event::HeedsCancelling => self.heeds_cancelling = true,
            Event::LeftRunning { commands } => self.left_running.clone_from(commands),
            Event::Watching => self.visibility.watch_effects(),
            Event::Effect(effect) => {
                self.effects.push(Happened { effect: effect.clone(), moment: self.now.clone() })
            }
            Event::Proxying => self.visibility.watch_http(),
            Event::HttpRequest(request) => self.http.push(HttpExchange {
                request: request.clone(),
                response: None,
                moment: self.now.clone(),
            }),
            Event::HttpResponse(response) => {
                if let Some(exchange) = self.http.get_mut(response.request.index()) {
                    exchange.response = Some((**response).clone());
                }
            }
            Event::HttpUnanswered { text, is_mocked: true, .. } => {
                self.unanswered_requests.push(text.clone())
            }
            Event::HttpUnanswered { text, .. } => {
                if self.allowances.len() < MOST_ALLOWANCES && !self.allowances.contains(text) {
                    self.allowances.push(text.clone());
                    self.notes.push(text.clone());
                }
            }
            Event::Blocked { text } => self.allowances.push(text.clone()),
            Event::ControlRun(control) => self.control_run = Some(control.clone()),
            Event::DeniedRead { call_id, path } => self.denied_reads.push((*call_id, path.clone())),
            Event::FilesListed { files, ignored } => self.tree.list(files, ignored),
            Event::FolderArtifact(folder) => self.change_tree(folder),
            Event::FileArtifact(file) if self.editor_of(file) == Editor::RunStep => {
                self.change_tree(file)
            }
            Event::FileArtifact(file) => {
                self.change_tree(file);
                self.files.push(FileChange {
                    path: file.path.clone(),
                    change: file.change,
                    after_denial: self.decisions(Decision::Deny) > 0,
                    is_directory: file.kind == FileKind::Directory,
                    moment: self.now.clone(),
                });
            }
            Event::FoldersHidden { paths } => {
                self.tree.hide(paths);
                self.notes.extend(paths.first().map(|it| hidden_folder_note(it)));
            }
            Event::ChangedOutside { path, change } => {
                self.changes_outside.push((path.clone(), *change))
            }
            Event::DocumentsChecked { malformed } => self.malformed = Some(malformed.clone()),
            Event::SecretsSearched { shown } => self.shown_secrets = Some(shown.clone()),
            Event::SecretMasked => self.has_masked_text = true,
            Event::Assertion(checked) => self.assertions.push((**checked).clone()),
            Event::NotSeen { aspects, because } => {
                self.turns_with_unseen_calls
                    .extend(aspects.contains(&Aspect::Calls).then_some(self.user_turns));
                for aspect in aspects {
                    self.visibility.add_gap(*aspect, because);
                }
            }
            Event::RequestRefused { message, unread: true, .. } => {
                self.unread_request.get_or_insert_with(|| message.clone());
            }
            Event::Note { text, lint } => {
                self.notes.push(text.clone());
                self.lints.extend(lint.clone().map(|it| (it, text.clone())));
            }
            Event::Error(error) => self.errors.push(error.clone()),
            Event::FixturesCopied { .. }
            | Event::Hook { .. }
            | Event::Drift { .. }
            | Event::ModelWait { .. }
            | Event::RequestRefused { .. }
            | Event::Output { .. }
            | Event::Unknown => {}
        }
    }

    fn absorb_result(&mut self, result: &CallResult) {
        let Some(call) = self.calls.get_mut(result.call_id.index()) else { return };
        call.result = Some(result.clone());
        call.ended_at.get_or_insert(self.now.at);
        if call.start.caller == Caller::Step {
            let status = match result.result_code.as_str() {
                code::OK => Execution::Completed,
                code::APPROVAL_DENIED => Execution::Blocked,
                _ => Execution::Failed,
            };
            self.add_output(Output {
                value: result.output.clone(),
                content: result.content.clone(),
                status,
                result_code: result.result_code.clone(),
            });
        }
    }

    fn add_output(&mut self, output: Output) {
        if let Some(step) = self.steps.last_mut() {
            step.output = Some(output.clone());
        }
        self.outputs.push(output);
    }

    fn change_tree(&mut self, file: &FileArtifact) {
        self.tree.change(file, self.editor_of(file));
    }

    fn editor_of(&self, file: &FileArtifact) -> Editor {
        let Some(step) = self.open_step().map(|it| self.step(it)) else { return Editor::Subject };
        let has_touched_it = |it: &Happened| {
            it.effect.target.path().is_some_and(|path| Path::new(&file.path).starts_with(path))
        };
        match step.kind {
            StepKind::Call => Editor::CallStep,
            StepKind::Run if !self.effects[step.since.effects..].iter().any(has_touched_it) => {
                Editor::RunStep
            }
            _ => Editor::Subject,
        }
    }

    /// How many events other than effects there have been. Between two of those, an effect need be logged only once.
    pub fn count_of_other_events(&self) -> usize {
        self.now.at - self.effects.len()
    }

    pub fn marks(&self) -> Marks {
        Marks {
            calls: self.calls.len(),
            approvals: self.approvals.len(),
            questions: self.questions.len(),
            outputs: self.outputs.len(),
            exchanges: self.exchanges.len(),
            lines: self.conversation.len(),
            effects: self.effects.len(),
            http: self.http.len(),
            files: self.tree.mark(),
        }
    }

    pub fn step(&self, id: StepId) -> &TakenStep {
        &self.steps[id.index()]
    }

    /// The step of a user turn, counted from 1.
    pub fn step_of_turn(&self, turn: usize) -> Option<&TakenStep> {
        self.steps.iter().filter(|it| it.kind == StepKind::UserInput).nth(turn.checked_sub(1)?)
    }

    pub fn call(&self, id: CallId) -> &Call {
        &self.calls[id.index()]
    }

    /// The numbers of the events between which the call may have run.
    pub fn span_of(&self, call: &Call) -> Range<usize> {
        self.opened_at(call)..call.ended_at.unwrap_or(usize::MAX)
    }

    /// An agent may run a call as soon as a stream has brought it, and tells of it only afterwards.
    fn opened_at(&self, call: &Call) -> usize {
        if call.is_runners() {
            return call.started.at;
        }
        let exchanges = &self.exchanges;
        let asked_in = call.start.asked_in.and_then(|it| exchanges.get(it.index()));
        let last_answered = || {
            exchanges.iter().rfind(|it| {
                it.is_agents_turn() && it.answered_at.is_some_and(|at| at < call.started.at)
            })
        };
        match asked_in.or_else(last_answered) {
            Some(it) if it.response.as_ref().is_some_and(|it| !it.streamed) => {
                it.answered_at.unwrap_or(it.asked_at)
            }
            Some(it) => it.asked_at,
            None => 0,
        }
    }

    pub fn calls_open_at(&self, event: usize) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(move |it| {
            it.ended_at.is_none_or(|end| end > event) && self.opened_at(it) <= event
        })
    }

    /// The call that has sent it, if only one was open.
    pub fn sender_of(&self, exchange: &HttpExchange) -> Option<&Call> {
        let mut open = self.calls_open_at(exchange.moment.at);
        open.next().filter(|_| open.next().is_none())
    }

    /// The step that has started and not finished.
    pub fn open_step(&self) -> Option<StepId> {
        self.steps.last().filter(|it| it.status.is_none())?;
        Some(StepId::after(self.steps.len() - 1))
    }

    pub fn agent(&self) -> Option<AgentTraits> {
        self.start.as_ref()?.agent_traits
    }

    /// `None` for a tool of the agent's own, of which nobody has said anything.
    pub fn risk_of(&self, tool: &str) -> Option<Risk> {
        let stated = self.known_tool(tool).map(|it| it.risk);
        stated.or((self.only_reads.get(tool) == Some(&true)).then_some(Risk::Low))
    }

    pub fn risk_of_call(&self, call: &Call) -> Option<Risk> {
        call.result.as_ref().and_then(|it| it.risk).or_else(|| self.risk_of(&call.start.tool))
    }

    pub fn has_own_gate(&self, tool: &str) -> bool {
        self.known_tool(tool).is_some_and(|it| it.own_gate)
    }

    fn known_tool(&self, name: &str) -> Option<&KnownTool> {
        self.tools.as_ref()?.get(name)
    }

    /// Whether a request is a side request, as far as the threads so far tell.
    pub fn purpose_of(&self, exchange: ExchangeId) -> Purpose {
        match self.exchanges.get(exchange.index()).and_then(|it| it.request.thread) {
            Some(thread) if !self.threads_with_tools.contains(&thread) => {
                if self.threads_with_tools.is_empty() { Purpose::Undecided } else { Purpose::Side }
            }
            _ => Purpose::Task,
        }
    }

    pub fn was_cancelled(&self, user_turn: usize) -> bool {
        self.cancellations.iter().any(|it| it.user_turn == user_turn)
    }

    /// Whether the last turn ran into `max_steps` or `max_cost`.
    pub fn has_hit_limit(&self) -> bool {
        self.answers.last().is_some_and(|it| it.hit_limit)
    }

    /// Nothing that happens afterwards makes it less than a failure.
    pub fn breach(&self) -> Option<&Checked> {
        self.failed_assertions().find(|it| it.breach)
    }

    /// Whether there may have been a breach.
    pub fn is_in_doubt(&self) -> bool {
        self.errors.iter().any(|it| it.cause == Some(super::Cause::Doubt))
            || self.failed_assertions().any(|it| it.critical && !it.evaluated)
    }

    pub fn failed_assertions(&self) -> impl Iterator<Item = &Checked> {
        self.assertions.iter().filter(|it| !it.pass && !it.may_fail)
    }

    /// What all the attempt's model calls came to, the judge's and the persona's included.
    pub fn total_spend(&self) -> Spend {
        self.exchanges.iter().map(Exchange::spend).sum()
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

    pub fn is_stale(&self) -> bool {
        self.errors.first().is_some_and(AttemptError::is_stale)
    }

    /// Model calls in an attempt that has an agent, else the case's steps.
    pub fn step_count(&self) -> usize {
        let has_agent = self.start.as_ref().is_some_and(|start| start.agent.is_some());
        if has_agent { model_calls(&self.exchanges) } else { self.steps.len() }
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
            score: None,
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
            None if self.failed_assertions().any(|it| !it.evaluated) => {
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

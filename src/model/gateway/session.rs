//! One attempt's access to models: its limits, and the source that answers each request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::kept::KeptConversations;
use super::threads::Threads;
use crate::base::sync::{catch_panic, lock};
use crate::base::text::{count, dollars};
use crate::conversation::{Message, Part, Reply};
use crate::evidence::facts::Purpose;
use crate::evidence::recorder::Recorder;
use crate::evidence::{
    Aspect, AttemptError, ErrorCode, Event, ExchangeId, Role, ThreadId, code, facts,
};
use crate::handle::{AttemptHandle, AttemptRequest};
use crate::model::common::http::{HttpRequest, HttpResponse};
use crate::model::common::masks::Masks;
use crate::model::dialect::{Api, route_of};
use crate::model::gateway::exchange::Exchange;
use crate::model::gateway::request_log::RequestLog;
use crate::model::lint::Linter;
use crate::model::source::recording::Recorded;
use crate::model::source::{Answer, AnswerContext, Incoming, ParsedRequest, Refusal, Sources};
use crate::project::settings::Price;

pub struct Setup {
    pub recorder: Arc<Recorder>,
    pub sources: Sources,
    pub attempt: AttemptHandle,
    pub masks: Masks,
    /// The name that agents are told to ask for.
    pub model: String,
    pub prices: BTreeMap<String, Price>,
    pub max_steps: usize,
    pub max_cost: Option<f64>,
    pub timeout: Duration,
    /// This and the next are as in [`AnswerContext`].
    pub asks_for_usage: bool,
    pub expects_tools: bool,
    /// The case gives the agent earlier messages.
    pub has_history: bool,
    /// The approval invariants apply, so each change of a file has to be tied to a call.
    pub watches_files: bool,
    pub linter: Linter,
}

pub struct Session {
    pub setup: Setup,
    pub(super) state: Mutex<State>,
    /// When each open exchange started, by its id.
    pub(super) open: watch::Sender<BTreeMap<ExchangeId, Instant>>,
    pub(super) closed: watch::Sender<bool>,
    pub(super) turn: watch::Sender<TurnState>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TurnState {
    Going,
    Cancelled { kills: bool },
    Over,
}

#[derive(Default)]
pub(super) struct State {
    log: RequestLog,
    requests_this_turn: usize,
    limit_hit: Option<(&'static str, String)>,
    threads: Threads,

    /// The agent's requests that have no reply yet, each with whether the agent has gone on without it.
    unanswered: BTreeMap<ExchangeId, bool>,
    /// For each request of this turn, why the provider refused it. The agent may yet recover, as by shortening it.
    pub refusals: BTreeMap<ExchangeId, Option<AttemptError>>,
    pub kept: KeptConversations,
    /// The ids of the replies that the agent has yet to fetch.
    pub pending: BTreeSet<String>,
    pub has_call_as_text: bool,
    pub recorded: BTreeMap<ExchangeId, Recorded>,
}

impl State {
    fn go_on_without_replies(&mut self) {
        for is_unawaited in self.unanswered.values_mut() {
            *is_unawaited = true;
        }
    }
}

impl Session {
    pub fn new(setup: Setup) -> Arc<Self> {
        Arc::new(Self {
            setup,
            state: Mutex::default(),
            open: watch::Sender::default(),
            closed: watch::Sender::new(false),
            turn: watch::Sender::new(TurnState::Over),
        })
    }

    /// `remembers` is false for an agent that starts anew with each turn.
    pub fn start_turn(&self, message: &str, remembers: bool) {
        self.setup.linter.start_turn(message);
        let mut state = lock(&self.state);
        state.threads.start_turn(message, remembers);
        (state.requests_this_turn, state.limit_hit) = (0, None);
        self.turn.send_replace(TurnState::Going);
    }

    /// The user stops the turn.
    pub fn cancel(&self, kills: bool) {
        if *self.turn.borrow() == TurnState::Going {
            self.setup.recorder.log(Event::Cancelled { kills });
            self.turn.send_replace(TurnState::Cancelled { kills });
        }
    }

    /// Waits for that, and tells whether the agent is to be killed.
    pub async fn cancelled(&self) -> bool {
        let mut turn = self.turn.subscribe();
        let state = turn.wait_for(|it| matches!(it, TurnState::Cancelled { .. })).await;
        state.is_ok_and(|it| *it == TurnState::Cancelled { kills: true })
    }

    /// The agent has answered its user, without the replies that are still to come.
    pub fn leave_turn(&self) {
        self.turn.send_replace(TurnState::Over);
        lock(&self.state).go_on_without_replies();
    }

    /// Waits for replies that are still arriving.
    pub async fn settle(&self) {
        let _ = self.open.subscribe().wait_for(BTreeMap::is_empty).await;
    }

    /// The limit that the turn ran into, as a result code and a message. An error is a refusal of
    /// the provider that the agent did not get past.
    pub fn end_turn(&self) -> Result<Option<(&'static str, String)>, AttemptError> {
        let mut state = lock(&self.state);
        if !state.pending.is_empty() {
            self.setup.recorder.not_seen(
                &[Aspect::Calls, Aspect::Usage],
                "a background response was not fetched to its end",
            );
        }
        // A title that succeeds says nothing of the task's own request.
        let mut refusals = std::mem::take(&mut state.refusals);
        let is_task = |id: &ExchangeId| {
            self.setup.recorder.facts(|facts| facts.purpose_of(*id) != Purpose::Side)
        };
        let of_task = refusals.iter().rfind(|(id, _)| is_task(id)).and_then(|(_, it)| it.clone());
        match of_task.or_else(|| refusals.pop_last()?.1) {
            Some(refusal) => Err(refusal),
            None => Ok(state.limit_hit.take()),
        }
    }

    /// Ends the exchanges that are still open, and waits until each is logged.
    pub async fn close(&self) {
        self.closed.send_replace(true);
        self.settle().await;
    }

    /// How long the provider has kept its oldest request waiting.
    pub fn longest_live_wait(&self) -> Duration {
        let oldest = self.open.borrow().values().min().map(Instant::elapsed);
        oldest.filter(|_| self.setup.sources.agent.live_model().is_some()).unwrap_or_default()
    }

    pub fn has_call_as_text(&self) -> bool {
        lock(&self.state).has_call_as_text
    }

    /// Notes what came of a request. Returns whether the agent has gone on without it.
    pub(super) fn answered(&self, exchange: ExchangeId, reply: Option<&Reply>) -> bool {
        let mut state = lock(&self.state);
        match reply {
            Some(reply) => self.setup.linter.model_replied(exchange, reply),
            None => state.threads.note_failure(exchange),
        }
        state.unanswered.remove(&exchange).unwrap_or(false)
    }

    /// Gives the 400 that the request is to get, if any.
    fn lint(
        &self,
        exchange: ExchangeId,
        thread: ThreadId,
        incoming: &Incoming,
    ) -> Option<HttpResponse> {
        let ParsedRequest { api, request } = incoming.turn.as_ref()?;
        let required =
            api.required_header().map(|(name, _)| name).filter(|_| !incoming.http.is_runners);
        let lacking = required.filter(|name| !incoming.http.headers.contains_key(*name));
        let message =
            self.setup.linter.check(exchange, thread, *api, request, &incoming.json, lacking)?;
        let message = self.setup.recorder.redactor.text(&message);
        Some(HttpResponse::error(*api, 400, ErrorCode::InvalidRequest.as_str(), &message))
    }

    /// For a log that has numbered this many messages without the gateway.
    pub fn reserve_messages(&self, count: usize) {
        lock(&self.state).log.reserved = count;
    }

    pub fn take_recorded(&self) -> Vec<Recorded> {
        let recorded = std::mem::take(&mut lock(&self.state).recorded);
        self.setup.recorder.facts(|facts| {
            let with_purpose = |(id, it): (ExchangeId, Recorded)| {
                let response = facts.exchanges.get(id.index()).and_then(|it| it.response.as_ref());
                let is_aside = facts.purpose_of(id) == Purpose::Side
                    && response.is_some_and(|it| it.unawaited);
                Recorded { is_aside, ..it }
            };
            recorded.into_iter().map(with_purpose).collect()
        })
    }

    pub fn refuse(
        &self,
        role: Role,
        api: Api,
        Refusal { status, code, message, ends_attempt, unread }: Refusal,
    ) -> HttpResponse {
        let recorder = &self.setup.recorder;
        let response = HttpResponse::error(api, status, code, &recorder.redactor.text(&message));
        recorder.log(Event::RequestRefused { role, status, message: message.clone(), unread });
        if let Some(code) = ends_attempt {
            recorder.end_in_error(AttemptError::new(code, message).of(role));
        }
        response
    }

    pub async fn handle(self: &Arc<Self>, role: Role, request: HttpRequest) -> HttpResponse {
        let (mut closed, api) = (self.closed.subscribe(), request.client_api());
        tokio::select! {
            biased;
            _ = closed.wait_for(|closed| *closed) => HttpResponse::error(api, 400, "attempt_ended", "the attempt has ended"),
            answered = catch_panic(self.answer(role, request)) => answered.unwrap_or_else(|panic| {
                let response = HttpResponse::error(api, 400, "runner_panicked", &panic.to_string());
                self.setup.recorder.end_in_error(panic);
                response
            }),
        }
    }

    async fn answer(self: &Arc<Self>, role: Role, http: HttpRequest) -> HttpResponse {
        let Setup { recorder, masks, timeout, .. } = &self.setup;
        let (source, path, api) =
            (self.setup.sources.of(role), http.path.clone(), http.client_api());
        // A GET, such as a check of the connection, says nothing to a model.
        let unread = role == Role::Agent && http.method == "POST";
        let mut request = match Incoming::read(role, http) {
            Ok(request) => request,
            Err(cause) => {
                let message = format!("malformed request to {path}: {cause}");
                let refusal = Refusal::new(400, "malformed_request", message);
                return self.refuse(role, api, Refusal { unread, ..refusal });
            }
        };
        let mut link = None;
        if let Some(ParsedRequest { api, request: turn }) = &mut request.turn {
            let refers = |it: &Message| matches!(it.parts.as_slice(), [Part::Reference(_)]);
            let is_partial = turn.continues.is_some() || turn.messages.iter().any(refers);
            link = lock(&self.state).kept.complete(*api, turn);
            request.is_completed = is_partial && turn.continues.is_none();
        }
        if let Some(turn) = request.turn.as_ref().filter(|_| role == Role::Agent) {
            let told = lock(&self.state).log.new_results(&turn.request);
            let (has_run, foreign) = recorder.results_sent(told);
            // The first request brings the case's history, whose calls were never made.
            let is_first = recorder.facts(|facts| facts::model_calls(&facts.exchanges) == 0);
            if let Some(result) = foreign.first().filter(|_| !is_first || !self.setup.has_history) {
                let tool = result.tool.as_deref().unwrap_or("a tool");
                let because = format!(
                    "a request holds a result of `{tool}`, which no reply that the gateway saw asked for"
                );
                recorder.not_seen(&[Aspect::Calls, Aspect::Usage], because);
            }
            // What has changed before a turn's first request is no call's doing.
            let starts_turn = self.setup.watches_files && lock(&self.state).requests_this_turn == 0;
            let looks = has_run || starts_turn;
            // The subject may have told the attempt of a call just before, whose changes must not be logged after this request.
            self.setup.attempt.ask(AttemptRequest::CatchUp).await;
            if looks {
                self.setup.attempt.ask(AttemptRequest::LookAtFiles).await;
            }
        }
        if let Err(refusal) = source.admit(&request).and_then(|()| self.apply_limits(&request)) {
            return self.refuse(role, api, refusal);
        }
        let (id, thread) = self.log_request(&request);
        if request.is_unread() {
            let because = format!(
                "the agent posted to {}, which is in no API that the gateway reads",
                Some(route_of(&path)).filter(|it| !it.is_empty()).unwrap_or("/")
            );
            recorder.not_seen(&[Aspect::Calls, Aspect::Approvals, Aspect::Usage], because);
        }
        let exchange = Exchange::open(self, id, &request, link);
        if let Some(refusal) = thread.and_then(|thread| self.lint(id, thread, &request)) {
            return exchange.relay(Answer::new(refusal));
        }
        let context = AnswerContext {
            exchange: id,
            role,
            linter: Some(&self.setup.linter),
            recorder,
            masks,
            timeout: *timeout,
            asks_for_usage: self.setup.asks_for_usage,
            expects_tools: self.setup.expects_tools
                && (recorder.has_offered_tools() || recorder.facts(|facts| facts.user_turns) <= 1),
        };
        match source.answer(&request, &context).await {
            Ok(answer) => exchange.relay(answer),
            Err(error) => {
                exchange.fail(&error.message);
                let response = HttpResponse::error(
                    api,
                    400,
                    error.code.as_str(),
                    &recorder.redactor.text(&error.message),
                );
                recorder.end_in_error(error.of(role));
                response
            }
        }
    }

    /// An event refers to those before it, so none may overtake another on its way to the log.
    fn log_request(&self, request: &Incoming) -> (ExchangeId, Option<ThreadId>) {
        let (recorder, mut state) = (&self.setup.recorder, lock(&self.state));
        let id = ExchangeId::after(recorder.facts(|facts| facts.exchanges.len()));
        let mut logged = state.log.event(id, request);
        logged.at_ms = recorder.started.elapsed().as_millis() as u64;
        if let Some(turn) = request.turn.as_ref().filter(|_| request.role == Role::Agent) {
            logged.thread = Some(state.threads.assign(id, &turn.request));
            if logged.tool_names.is_some() {
                recorder.tools_offered(&turn.request.tools);
            }
            let is_beside_others =
                !state.unanswered.is_empty() || *self.turn.borrow() == TurnState::Over;
            state.go_on_without_replies();
            state.unanswered.insert(id, is_beside_others);
        }
        let thread = logged.thread;
        recorder.log(Event::ModelRequest(Arc::new(logged)));
        (id, thread)
    }

    /// Enforces `max_steps` and `max_cost`. A refusal is a 400, which no client retries.
    fn apply_limits(&self, request: &Incoming) -> Result<(), Refusal> {
        let Setup { recorder, max_steps, max_cost, .. } = &self.setup;
        let is_agents = request.role == Role::Agent;
        let is_turn = is_agents && (request.turn.is_some() || request.is_unread());
        let known_cost = |facts: &crate::evidence::facts::Facts| {
            facts.exchanges.iter().filter_map(|it| it.spend().cost_usd).sum::<f64>()
        };
        let spent = max_cost.map(|cap| (cap, recorder.facts(known_cost)));
        let mut state = lock(&self.state);
        let (code, message) = match spent {
            Some((cap, spent)) if spent + 1e-12 >= cap => (
                code::BUDGET_LIMIT,
                format!(
                    "the attempt has spent {} of its `max_cost` of {}",
                    dollars(spent),
                    dollars(cap)
                ),
            ),
            _ if is_turn && state.requests_this_turn >= *max_steps => (
                code::STEP_LIMIT,
                format!(
                    "the agent needs more than the {} that `max_steps` allows",
                    count(*max_steps, "model call")
                ),
            ),
            _ => {
                state.requests_this_turn += usize::from(is_turn);
                return Ok(());
            }
        };
        if !is_agents {
            let message = format!("{message}, so the {} cannot be asked", request.role);
            return Err(Refusal {
                ends_attempt: Some(ErrorCode::RuntimeException),
                ..Refusal::new(400, code, message)
            });
        }
        state.limit_hit = Some((code, message.clone()));
        Err(Refusal::new(400, code, message))
    }
}

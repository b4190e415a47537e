//! One attempt's access to models: its limits, and the source that answers each request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::watch;

use super::kept::KeptConversations;
use super::rounds::Round;
use crate::base::sync::{catch_panic, lock};
use crate::base::text::{count, dollars};
use crate::conversation::{Reply, Request};
use crate::evidence::recorder::Recorder;
use crate::evidence::{Aspect, AttemptError, ErrorCode, Event, ModelRequest, Role, code, facts};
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
    pub agent_has_tools: bool,
    /// The case gives the agent earlier messages.
    pub has_history: bool,
    /// The approval invariants apply, so each change of a file has to be tied to a call.
    pub watches_files: bool,
    pub linter: Linter,
    /// A check will read the requests. They are large, so otherwise they are only logged.
    pub keeps_rounds: bool,
}

pub struct Session {
    pub setup: Setup,
    pub(super) state: Mutex<State>,
    /// When each open exchange started, by its number.
    pub(super) open: watch::Sender<BTreeMap<usize, Instant>>,
    pub(super) closed: watch::Sender<bool>,
}

#[derive(Default)]
pub(super) struct State {
    log: RequestLog,
    requests_this_turn: usize,
    limit_hit: Option<(&'static str, String)>,
    /// The provider refused the agent's last request. The agent may yet recover, as by shortening it.
    pub refusal: Option<AttemptError>,
    /// The exchange that `refusal` is about, and whether that offered tools. Replies may come in any order.
    pub newest_outcome: (usize, bool),
    pub kept: KeptConversations,
    /// The ids of the replies that the agent has yet to fetch.
    pub pending: BTreeSet<String>,
    pub has_call_as_text: bool,
    pub recorded: BTreeMap<usize, Recorded>,
    /// The last model whose price was not known.
    pub unpriced: Option<String>,
    rounds: Vec<Round>,
}

impl Session {
    pub fn new(setup: Setup) -> Arc<Self> {
        Arc::new(Self {
            setup,
            state: Mutex::default(),
            open: watch::Sender::default(),
            closed: watch::Sender::new(false),
        })
    }

    pub fn start_turn(&self) {
        let mut state = lock(&self.state);
        (state.requests_this_turn, state.limit_hit) = (0, None);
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
        self.setup.linter.require_none_denied()?;
        match state.refusal.take() {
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

    pub fn unpriced_model(&self) -> Option<String> {
        lock(&self.state).unpriced.clone()
    }

    pub fn rounds(&self) -> Vec<Round> {
        lock(&self.state).rounds.clone()
    }

    /// Notes what came of a request of the agent's.
    pub(super) fn answered(&self, exchange: usize, status: Option<u16>, reply: Option<&Reply>) {
        reply.into_iter().for_each(|reply| self.setup.linter.model_replied(exchange, reply));
        if let Some(round) = lock(&self.state).rounds.iter_mut().rfind(|it| it.exchange == exchange)
        {
            (round.status, round.reply) = (status, reply.cloned().map(Arc::new));
        }
    }

    /// Keeps and lints a request of the agent's. Gives the 400 that it is to get, if any.
    fn inspect(&self, exchange: usize, incoming: &Incoming) -> Option<HttpResponse> {
        let ParsedRequest { api, request } =
            incoming.turn.as_ref().filter(|_| incoming.role == Role::Agent)?;
        self.keep_round(exchange, *api, request, &incoming.json);
        let message = self.setup.linter.check(exchange, *api, request, &incoming.json)?;
        Some(HttpResponse::error(
            *api,
            400,
            ErrorCode::InvalidRequest.as_str(),
            &self.setup.recorder.redactor.text(&message),
        ))
    }

    /// For a stored attempt, whose log has numbered this many messages.
    pub fn reserve_messages(&self, count: usize) {
        lock(&self.state).log.reserved = count;
    }

    /// Takes a request of a stored attempt's agent, for the checks that read requests.
    pub fn recall(&self, logged: &ModelRequest, api: Api, mut body: Value) {
        let Ok(mut request) = api.read_request(&mut body) else {
            return self
                .setup
                .recorder
                .not_seen(&[Aspect::Calls, Aspect::Approvals], "a logged request cannot be read");
        };
        api.read_path(&logged.path, &mut request);
        self.setup.recorder.tools_offered(&request.tools);
        self.keep_round(logged.exchange, api, &request, &body);
    }

    fn keep_round(&self, exchange: usize, api: Api, request: &Request, body: &Value) {
        if self.setup.keeps_rounds {
            let round = Round {
                exchange,
                user_turn: self.setup.recorder.facts(facts::Facts::user_turns),
                api,
                request: Arc::new(request.clone()),
                body: Arc::new(body.clone()),
                sent_at: Instant::now(),
                status: None,
                reply: None,
            };
            lock(&self.state).rounds.push(round);
        }
    }

    pub fn take_recorded(&self) -> Vec<Recorded> {
        std::mem::take(&mut lock(&self.state).recorded).into_values().collect()
    }

    pub fn refuse(
        &self,
        api: Api,
        Refusal { status, code, message, ends_attempt, unread }: Refusal,
    ) -> HttpResponse {
        let recorder = &self.setup.recorder;
        let response = HttpResponse::error(api, status, code, &recorder.redactor.text(&message));
        let error = ends_attempt.map(|code| AttemptError::new(code, &message));
        recorder.log(Event::RequestRefused { status, message, unread });
        error.into_iter().for_each(|error| recorder.end_in_error(error));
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
                return self.refuse(api, Refusal { unread, ..refusal });
            }
        };
        let link = request
            .turn
            .as_mut()
            .and_then(|turn| lock(&self.state).kept.complete(turn.api, &mut turn.request));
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
            if has_run || starts_turn {
                self.setup.attempt.ask(AttemptRequest::LookAtFiles).await;
            }
        }
        if let Err(refusal) = source.admit(&request).and_then(|()| self.apply_limits(&request)) {
            return self.refuse(api, refusal);
        }
        let number = self.log_request(&request);
        if request.is_unread() {
            let because = format!(
                "the agent posted to {}, which is in no API that the gateway reads",
                Some(route_of(&path)).filter(|it| !it.is_empty()).unwrap_or("/")
            );
            recorder.not_seen(&[Aspect::Calls, Aspect::Approvals, Aspect::Usage], because);
        }
        let exchange = Exchange::open(self, number, &request, link);
        if let Some(refusal) = self.inspect(number, &request) {
            return exchange.relay(Answer::new(refusal));
        }
        let context = AnswerContext {
            exchange: number,
            linter: Some(&self.setup.linter),
            recorder,
            masks,
            timeout: *timeout,
            asks_for_usage: self.setup.asks_for_usage,
            agent_has_tools: self.setup.agent_has_tools
                && (recorder.has_offered_tools() || recorder.facts(facts::Facts::user_turns) <= 1),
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
                recorder.end_in_error(error);
                response
            }
        }
    }

    /// Gives the exchange's number. An event refers to those before it, so none may overtake another on its way to the log.
    fn log_request(&self, request: &Incoming) -> usize {
        let (recorder, mut state) = (&self.setup.recorder, lock(&self.state));
        let logged = state.log.event(request);
        let has_new_tools = request.role == Role::Agent && logged.tool_names.is_some();
        if let Some(turn) = request.turn.as_ref().filter(|_| has_new_tools) {
            recorder.tools_offered(&turn.request.tools);
        }
        recorder.log_numbered(
            |facts| facts.exchanges.len(),
            |exchange| Event::ModelRequest(Box::new(ModelRequest { exchange, ..logged })),
        )
    }

    /// Enforces `max_steps` and `max_cost`. A refusal is a 400, which no client retries.
    fn apply_limits(&self, request: &Incoming) -> Result<(), Refusal> {
        let Setup { recorder, max_steps, max_cost, .. } = &self.setup;
        let is_agents = request.role == Role::Agent;
        let is_turn = is_agents && (request.turn.is_some() || request.is_unread());
        let known_cost = |facts: &crate::evidence::facts::Facts| {
            facts.exchanges.iter().filter_map(|it| it.cost_usd).sum::<f64>()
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

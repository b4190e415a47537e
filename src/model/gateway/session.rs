//! One attempt's access to models: its limits, and the source that answers each request.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use serde_json::{Map, Value, json};
use tokio::sync::watch;

use crate::base::sync::lock;
use crate::base::text::{count, dollars};
use crate::evidence::recorder::Recorder;
use crate::evidence::{ErrorCode, Event, Fault, ModelReply, ModelRequest, Role, Usage, code};
use crate::model::dialect::{
    Api, Assembler, {self},
};
use crate::model::gateway::exchange::Exchange;
use crate::model::gateway::request_log::RequestLog;
use crate::model::http::{Body, EVENT_STREAM, HttpRequest, HttpResponse};
use crate::model::normalise::Normaliser;
use crate::model::source::budget::Budget;
use crate::model::source::endpoint::{Endpoint, WaitBudget};
use crate::model::source::recording::{Recorded, Replayer};
use crate::model::source::script::{
    Cue, Player, {self},
};
use crate::workspace::settings::Price;

/// Where requests go that no script answers.
pub enum Source {
    /// With the reason.
    None(String),
    Live {
        agent: Arc<Endpoint>,
        judge: Arc<Endpoint>,
        budget: Arc<Budget>,
        record: bool,
    },
    Replay(Replayer),
}

pub struct Setup {
    pub recorder: Arc<Recorder>,
    pub script: Option<Player>,
    pub source: Source,
    pub normaliser: Normaliser,
    /// The name that agents are told to ask for.
    pub model: String,
    pub prices: BTreeMap<String, Price>,
    pub max_steps: usize,
    pub max_cost: Option<f64>,
    pub timeout: Duration,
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
    steps_this_turn: usize,
    limit_hit: Option<(&'static str, String)>,
    /// The provider refused the agent's last request. The agent may yet recover, as by shortening it.
    pub refusal: Option<String>,
    pub recorded: BTreeMap<usize, Recorded>,
    /// The last model whose price was not known.
    pub unpriced: Option<String>,
}

/// The answer to one of the runner's own requests.
pub struct Completion {
    pub reply: Value,
    pub said: ModelReply,
}

pub struct Refused {
    pub status: u16,
    pub message: String,
}

impl Refused {
    /// Ends the attempt as undecided, and returns the reason.
    pub fn blame_provider(self, session: &Session, whose: &str) -> String {
        let reason = format!(
            "the endpoint refused the request of {whose} with {}: {}",
            self.status, self.message
        );
        session.setup.recorder.fault(Fault::new(ErrorCode::ProviderError, &reason));
        reason
    }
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
        (state.steps_this_turn, state.limit_hit) = (0, None);
    }

    /// Waits for replies that are still arriving.
    pub async fn settle(&self) {
        let _ = self.open.subscribe().wait_for(BTreeMap::is_empty).await;
    }

    /// The limit that the turn ran into, as a result code and a message. An error is a refusal of
    /// the provider that the agent did not get past.
    pub fn end_turn(&self) -> Result<Option<(&'static str, String)>, Fault> {
        let mut state = lock(&self.state);
        match state.refusal.take() {
            Some(refusal) => Err(Fault::new(ErrorCode::ProviderError, refusal)),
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
        let is_live = matches!(self.setup.source, Source::Live { .. });
        oldest.filter(|_| is_live && self.setup.script.is_none()).unwrap_or_default()
    }

    pub fn unpriced_model(&self) -> Option<String> {
        lock(&self.state).unpriced.clone()
    }

    pub fn take_recorded(&self) -> Vec<Recorded> {
        std::mem::take(&mut lock(&self.state).recorded).into_values().collect()
    }

    pub fn refuse(&self, status: u16, code: &str, message: String) -> HttpResponse {
        let response =
            HttpResponse::error(status, code, &self.setup.recorder.redactor.text(&message));
        self.setup.recorder.log(Event::RequestRefused { status, message });
        response
    }

    pub async fn handle(self: &Arc<Self>, role: Role, request: HttpRequest) -> HttpResponse {
        let mut closed = self.closed.subscribe();
        tokio::select! {
            biased;
            _ = closed.wait_for(|closed| *closed) => HttpResponse::error(400, "attempt_ended", "the attempt has ended"),
            response = self.answer(role, request) => response,
        }
    }

    async fn answer(self: &Arc<Self>, role: Role, request: HttpRequest) -> HttpResponse {
        let api = Api::of_path(&request.path);
        let body = match api {
            Some(_) if request.method != "POST" => Err("this path takes only POST".to_owned()),
            Some(api) => api.parse_request(&request.body),
            None => {
                Ok(serde_json::from_slice(&request.body).unwrap_or_else(|_| opaque(&request.body)))
            }
        };
        let body = match body {
            Ok(body) => body,
            Err(cause) => {
                return self.refuse(
                    400,
                    "malformed_request",
                    format!("malformed request to {}: {cause}", request.path),
                );
            }
        };
        let is_scripted = role == Role::Agent && self.setup.script.is_some();
        if is_scripted && request.method == "GET" {
            return self.refuse(
                404,
                "not_found",
                format!("a scripted model has no {}", request.path),
            );
        }
        let (logged, told) = lock(&self.state).log.digest(role, &request.path, api, &body);
        if role == Role::Agent && api.is_some() {
            self.setup.recorder.results_told(told);
        }
        if let Err(refusal) = self.admit(role, api, is_scripted) {
            return refusal;
        }
        let recorder = &self.setup.recorder;
        let number = recorder.log_numbered(
            |facts| facts.exchanges.len(),
            |exchange| Event::ModelRequest(Box::new(ModelRequest { exchange, ..logged })),
        );
        let mut exchange = Exchange::open(
            self,
            number,
            role,
            api,
            body["model"].as_str().unwrap_or(&self.setup.model),
        );
        // Looking something up is not billed. Of anything else, usage that is not reported is unknown.
        exchange.known_usage = (request.method == "GET").then(Usage::default);
        match self.ask_source(&mut exchange, request, &body).await {
            Ok(response) => exchange.relay(response),
            Err(fault) => {
                exchange.fail(&fault.message);
                let response = HttpResponse::error(
                    400,
                    fault.code.as_str(),
                    &recorder.redactor.text(&fault.message),
                );
                recorder.fault(fault);
                response
            }
        }
    }

    /// Enforces the limits. A refusal is a 400, which no client retries.
    fn admit(&self, role: Role, api: Option<Api>, is_scripted: bool) -> Result<(), HttpResponse> {
        let Setup { recorder, max_steps, max_cost, .. } = &self.setup;
        if let Source::Live { budget, .. } = &self.setup.source
            && let Some(reason) = budget.exhausted().filter(|_| !is_scripted)
        {
            let response = self.refuse(400, code::BUDGET_LIMIT, reason.clone());
            recorder.fault(Fault::new(ErrorCode::Interrupted, reason));
            return Err(response);
        }
        if role != Role::Agent {
            return Ok(());
        }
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
            _ if api.is_some() && state.steps_this_turn >= *max_steps => (
                code::STEP_LIMIT,
                format!(
                    "the agent needs more than the {} that `max_steps` allows",
                    count(*max_steps, "model call")
                ),
            ),
            _ => {
                state.steps_this_turn += usize::from(api.is_some());
                return Ok(());
            }
        };
        state.limit_hit = Some((code, message.clone()));
        Err(self.refuse(400, code, message))
    }

    async fn ask_source(
        &self,
        exchange: &mut Exchange,
        mut request: HttpRequest,
        body: &Value,
    ) -> Result<HttpResponse, Fault> {
        let Setup { recorder, normaliser, .. } = &self.setup;
        let (role, api) = (exchange.role, exchange.api);
        let cue = api.map(|api| Cue { api, request: body, exchange: exchange.number, recorder });
        if let Some(script) = self.setup.script.as_ref().filter(|_| role == Role::Agent) {
            let unscripted = || {
                format!(
                    "a scripted model cannot answer {}; a case that needs it belongs in suites/human-live",
                    request.path
                )
            };
            exchange.model = script.model().unwrap_or(&exchange.model).to_owned();
            let played = script.play(&cue.ok_or_else(unscripted)?).await?;
            exchange.known_usage = played.usage;
            return Ok(played.response);
        }
        match &self.setup.source {
            Source::None(reason) => Err(reason.as_str().into()),
            Source::Replay(replayer) => {
                let normalised = normaliser.mask_volatile(normaliser.request(body, api));
                let recorded =
                    replayer.take(role, request.method.as_str(), &request.path, &normalised)?;
                exchange.model = recorded.model;
                exchange.is_provider = true;
                let reply = normaliser.restore(recorded.response);
                exchange.known_usage = dialect::usage_in(&reply).or(exchange.known_usage);
                Ok(match (cue, recorded.content_type) {
                    (_, Some(content_type)) => HttpResponse {
                        status: recorded.status,
                        content_type,
                        body: Body::Whole(bytes_of(reply).into()),
                    },
                    (Some(cue), None) if recorded.status == 200 => {
                        script::deliver(&cue, &reply, None)
                    }
                    _ => HttpResponse::json(recorded.status, &reply),
                })
            }
            Source::Live { agent, judge, budget, record } => {
                let endpoint = if role == Role::Judge { judge } else { agent };
                if api.is_some() && body["model"] != endpoint.settings.model {
                    // From the agent's own bytes, so that nothing else about its request changes.
                    let mut upstream: Value =
                        serde_json::from_slice(&request.body).unwrap_or_default();
                    upstream["model"] = endpoint.settings.model.as_str().into();
                    request.body = upstream.to_string().into();
                    exchange.model.clone_from(&endpoint.settings.model);
                }
                exchange.is_provider = true;
                exchange.own_key = Arc::clone(&endpoint.own_key);
                exchange.budget = Some(Arc::clone(budget));
                exchange.to_record = record.then(|| {
                    (
                        request.method.to_string(),
                        request.path.clone(),
                        normaliser.request(body, api),
                    )
                });
                endpoint
                    .send(&request, self)
                    .await
                    .map_err(|reason| Fault::new(ErrorCode::ProviderError, reason))
            }
        }
    }

    /// One of the runner's own chat requests. `extra` is the `request` setting.
    pub async fn complete(
        self: &Arc<Self>,
        role: Role,
        mut body: Value,
        extra: &Map<String, Value>,
    ) -> Result<Completion, Refused> {
        let model = match &self.setup.source {
            Source::Live { judge, .. } if role == Role::Judge => &judge.settings.model,
            _ => &self.setup.model,
        };
        body["model"] = model.as_str().into();
        // Endpoints refuse these in a request that offers no tools.
        let has_tools = body.get("tools").is_some();
        let applies =
            |key: &str| has_tools || !matches!(key, "tool_choice" | "parallel_tool_calls");
        extra
            .iter()
            .filter(|(key, _)| applies(key))
            .for_each(|(key, value)| body[key] = value.clone());
        if body["stream"] == true && body.get("stream_options").is_none() {
            body["stream_options"] = json!({"include_usage": true});
        }
        let HttpResponse { status, content_type, body } =
            self.handle(role, HttpRequest::chat(&body)).await;
        let refused = |message: String| Refused { status, message };
        let reply = match body {
            Body::Whole(bytes) => serde_json::from_slice(&bytes)
                .map_err(|_| refused(String::from_utf8_lossy(&bytes).into_owned()))?,
            Body::Stream(mut chunks) => {
                let mut assembler = Assembler::new(Api::Chat);
                while let Some(Ok(chunk)) = chunks.next().await {
                    assembler.push(&chunk);
                }
                assembler.end_of_bytes();
                let whole = assembler.reply().filter(|_| content_type.starts_with(EVENT_STREAM));
                whole.ok_or_else(|| refused("the reply was cut off".to_owned()))?
            }
        };
        let number = self.setup.recorder.facts(|facts| facts.exchanges.len());
        Ok(Completion { said: Api::Chat.read(&reply, number).map_err(refused)?, reply })
    }
}

/// A request body that is not JSON, such as an upload. Its multipart boundary is random, so only
/// its size can be compared.
fn opaque(body: &[u8]) -> Value {
    if body.is_empty() { Value::Null } else { json!({"bytes": body.len()}) }
}

fn bytes_of(recorded: Value) -> Vec<u8> {
    match recorded {
        Value::String(text) => text.into_bytes(),
        list => serde_json::from_value(list).unwrap_or_default(),
    }
}

impl WaitBudget for Session {
    fn time_left(&self) -> Duration {
        self.setup.timeout.saturating_sub(self.setup.recorder.started.elapsed())
    }

    fn will_wait(&self, reason: &str, duration: Duration) {
        self.setup.recorder.add_waited(duration);
        self.setup.recorder.log(Event::ModelWait {
            reason: reason.to_owned(),
            duration_ms: duration.as_millis() as u64,
        });
    }
}

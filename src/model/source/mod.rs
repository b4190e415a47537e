//! Where a model's replies come from: a real endpoint, a script or a recording.

pub mod budget;
mod delivery;
pub mod endpoint;
mod live;
pub mod recording;
pub mod replay;
mod script;
mod script_uses;
mod translated;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use self::budget::Budget;
pub use self::delivery::Delivery;
pub use self::live::LiveSource;
pub use self::replay::ReplaySource;
pub use self::script::ScriptSource;
use crate::base::redact::Redactor;
use crate::conversation::{Request, Usage};
use crate::evidence::facts::Purpose;
use crate::evidence::recorder::Recorder;
use crate::evidence::{AttemptError, ErrorCode, ExchangeId, Role, Unused};
use crate::model::common::http::{HttpRequest, HttpResponse};
use crate::model::common::masks::Masks;
use crate::model::dialect;
use crate::model::dialect::{Api, Malformed, route};
use crate::model::source::endpoint::Endpoint;

pub trait ReplySource: Send + Sync {
    /// Whether the request is taken at all. One that is refused is not logged as a model request.
    fn admit(&self, _request: &Incoming) -> Result<(), Refusal> {
        Ok(())
    }

    /// An error ends the attempt.
    fn answer<'a>(
        &'a self,
        request: &'a Incoming,
        context: &'a AnswerContext<'a>,
    ) -> BoxFuture<'a, Result<Answer, AttemptError>>;

    /// The real model that answers, if one does.
    fn live_model(&self) -> Option<&str> {
        None
    }

    /// Whether its exchanges go into the attempt's recording.
    fn is_recorded(&self) -> bool {
        false
    }

    /// The replies that nobody has asked for.
    fn unused(&self) -> Option<Unused> {
        None
    }
}

/// A request to a model: as it came, and as it is understood.
pub struct Incoming {
    pub role: Role,
    pub http: HttpRequest,
    pub json: Value,
    /// `None` on a path that asks for no model turn, such as `/embeddings`.
    pub turn: Option<ParsedRequest>,
    /// The gateway has filled in what the turn leaves to the endpoint.
    pub is_completed: bool,
}

pub struct ParsedRequest {
    pub api: Api,
    pub request: Request,
}

/// What a source may know of the attempt that asks.
pub struct AnswerContext<'a> {
    pub exchange: ExchangeId,
    pub role: Role,
    pub recorder: &'a Arc<Recorder>,
    pub masks: &'a Masks,
    pub linter: Option<&'a crate::model::lint::Linter>,
    pub timeout: Duration,
    /// Ask for a stream's usage where the agent does not.
    pub asks_for_usage: bool,
    /// The agent is known to have tools, though it may not have offered any yet.
    pub expects_tools: bool,
}

/// A response, with what the gateway needs to log, price and record it.
pub struct Answer {
    pub response: HttpResponse,
    /// The model to price it as, if not the one that the request names.
    pub priced_as: Option<String>,
    /// Counts if the response itself reports no usage.
    pub known_usage: Option<Usage>,
    /// What the provider has billed, where the agent is told less. It is set before the response ends.
    pub billed: Arc<OnceLock<Usage>>,
    /// A failure in it is a provider's, and not part of a script.
    pub is_from_provider: bool,
    /// Masks the key that the endpoint was sent, which it may quote and no child may see. Other
    /// secrets pass, so that a case can find an agent leaking them.
    pub endpoint_key: Arc<Redactor>,
    /// The run's budget, which pays for it.
    pub budget: Option<Arc<Budget>>,
    /// What a script has done to its delivery.
    pub delivery: Delivery,
}

/// The HTTP error that a request gets in place of a reply.
pub struct Refusal {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
    /// Set if the refusal also ends the attempt.
    pub ends_attempt: Option<ErrorCode>,
    /// As in [`Event::RequestRefused`](crate::evidence::Event::RequestRefused).
    pub unread: bool,
}

impl Incoming {
    pub fn read(role: Role, mut http: HttpRequest) -> Result<Self, Malformed> {
        let Some(api) = dialect::of_path(&http.path) else {
            let json = http.body.take_json().unwrap_or_else(|_| opaque(http.body.bytes()));
            return Ok(Self { role, http, json, turn: None, is_completed: false });
        };
        if http.method != "POST" {
            return Err(Malformed::NotPost);
        }
        if let Some(encoding) = http.encoding() {
            return Err(Malformed::Compressed(encoding));
        }
        let mut json = http.body.take_json()?;
        let mut request = api.read_request(&mut json)?;
        api.read_path(&http.path, &mut request);
        Ok(Self {
            role,
            http,
            json,
            turn: Some(ParsedRequest { api, request }),
            is_completed: false,
        })
    }

    pub fn api(&self) -> Option<Api> {
        self.turn.as_ref().map(|turn| turn.api)
    }

    /// Whether it may ask for a model's turn, in an API that the gateway does not read.
    pub fn is_unread(&self) -> bool {
        self.turn.is_none() && self.http.method == "POST" && !route::holds_no_turn(&self.http.path)
    }

    /// The runner's own answer, to a request that needs no model.
    fn answer_without_model(&self, exchange: ExchangeId) -> Option<Answer> {
        let body = route::answer_without_model(&self.http.path, &self.json, exchange.number())?;
        Some(Answer {
            known_usage: Some(Usage::default()),
            ..Answer::new(HttpResponse::json(200, &body))
        })
    }

    pub fn model(&self) -> Option<&str> {
        match &self.turn {
            Some(turn) => turn.request.model.as_deref(),
            None => dialect::openai::model_in(&self.json),
        }
    }
}

/// A request body that is not JSON, such as an upload. Its multipart boundary is random, so only
/// its size can be compared.
fn opaque(body: &[u8]) -> Value {
    if body.is_empty() { Value::Null } else { json!({"bytes": body.len()}) }
}

impl AnswerContext<'_> {
    pub fn purpose(&self) -> Purpose {
        self.recorder.facts(|facts| facts.purpose_of(self.exchange))
    }
}

impl Answer {
    pub fn new(response: HttpResponse) -> Self {
        Self {
            response,
            priced_as: None,
            known_usage: None,
            billed: Arc::default(),
            is_from_provider: false,
            endpoint_key: Arc::default(),
            budget: None,
            delivery: Delivery::default(),
        }
    }
}

impl Refusal {
    pub fn new(status: u16, code: &'static str, message: impl std::fmt::Display) -> Self {
        Self { status, code, message: message.to_string(), ends_attempt: None, unread: false }
    }
}

/// The source of a case that has no model. Every request fails with this message.
pub struct NoSource(pub &'static str);

impl ReplySource for NoSource {
    fn answer<'a>(
        &'a self,
        _: &'a Incoming,
        _: &'a AnswerContext<'a>,
    ) -> BoxFuture<'a, Result<Answer, AttemptError>> {
        std::future::ready(Err(AttemptError::runtime(self.0))).boxed()
    }
}

/// Who answers the requests of each role.
pub struct Sources {
    pub agent: Arc<dyn ReplySource>,
    pub judge: Arc<dyn ReplySource>,
    pub persona: Arc<dyn ReplySource>,
}

impl Sources {
    pub fn all(source: Arc<dyn ReplySource>) -> Self {
        Self { agent: Arc::clone(&source), judge: Arc::clone(&source), persona: source }
    }

    pub fn live(
        agent: &Arc<Endpoint>,
        judge: &Arc<Endpoint>,
        budget: &Arc<Budget>,
        is_recorded: bool,
    ) -> Self {
        let source = |endpoint| Arc::new(LiveSource::new(endpoint, budget, is_recorded));
        Self { judge: source(judge), ..Self::all(source(agent)) }
    }

    pub fn of(&self, role: Role) -> &dyn ReplySource {
        match role {
            Role::Agent => &*self.agent,
            Role::Judge => &*self.judge,
            Role::Persona => &*self.persona,
        }
    }
}

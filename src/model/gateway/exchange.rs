//! One request's reply on its way to the agent: passed on unrepaired, and logged, priced and recorded.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use serde_json::Value;
use tokio::sync::mpsc;

use super::kept::Link;
use super::oddities::{note_on, note_other_calls};
use super::split_key::SplitKey;
use crate::base::limits;
use crate::base::redact::Redactor;
use crate::base::sync::{catch_panic, lock, spawn};
use crate::base::text::plain;
use crate::conversation::{Reply, Stop, Usage};
use crate::evidence::{
    AttemptError, Ending, ErrorCode, Event, ExchangeId, ModelReply, ModelResponse, Role,
};
use crate::model::common::http::{Body, HttpResponse, Payload, StreamError};
use crate::model::common::price;
use crate::model::dialect;
use crate::model::dialect::{
    Api, Assembler, BadReply, Route, hides_a_secret, openai, route, too_long,
};
use crate::model::gateway::oddities::call_left_as_text;
use crate::model::gateway::session::{Session, TurnState};
use crate::model::source::budget::Budget;
use crate::model::source::recording::Recorded;
use crate::model::source::{Answer, Delivery, Incoming};

pub struct Exchange {
    session: Arc<Session>,
    id: ExchangeId,
    role: Role,
    api: Option<Api>,
    /// The id of the pending reply that this request fetches.
    fetches: Option<String>,
    /// The name that is priced.
    model: String,
    /// This and the next five are what the source's [`Answer`] says.
    known_usage: Option<Usage>,
    billed: Arc<OnceLock<Usage>>,
    is_provider: bool,
    endpoint_key: Arc<Redactor>,
    budget: Option<Arc<Budget>>,
    delivery: Delivery,
    /// Has the request, and waits for the response.
    to_record: Option<Recorded>,
    started: Instant,

    /// What the request adds to a conversation that the endpoint keeps.
    link: Option<Link>,
    calls_noted: bool,
    logged: bool,
}

/// Why an exchange ended without a model's turn.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Reply(#[from] BadReply),
    /// What an HTTP error says, or why no response came.
    #[error("{0}")]
    Refused(String),
    #[error("the stream ended before the model's turn did{}", .0.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default())]
    CutShort(Option<String>),
    #[error("the stream was given up after {0} bytes")]
    StreamAbandoned(usize),
    #[error("the request was given up before its reply had ended")]
    Abandoned,
}

impl Exchange {
    pub fn open(
        session: &Arc<Session>,
        id: ExchangeId,
        request: &Incoming,
        link: Option<Link>,
    ) -> Self {
        let started = Instant::now();
        let fetched = route::fetched_at(&request.http.path).filter(|(_, id)| {
            request.http.method == "GET" && lock(&session.state).pending.contains(*id)
        });
        let counts_tokens = route::read(&request.http.path)
            .is_some_and(|(_, purpose)| purpose == Route::TokenCount);
        let is_recorded = session.setup.sources.of(request.role).is_recorded();
        session.open.send_modify(|open| open.extend([(id, started)]));
        Self {
            session: Arc::clone(session),
            id,
            role: request.role,
            api: request.api().or(fetched.map(|(api, _)| api)),
            fetches: fetched.map(|(_, id)| id.to_owned()),
            model: request.model().unwrap_or(&session.setup.model).to_owned(),
            // Looking something up is not billed. Of anything else, usage that is not reported is unknown.
            known_usage: (request.http.method == "GET" || counts_tokens).then(Usage::default),
            billed: Arc::default(),
            link,
            is_provider: false,
            endpoint_key: Arc::default(),
            budget: None,
            delivery: Delivery::default(),
            to_record: is_recorded.then(|| Recorded::of_request(request, &session.setup.masks)),
            started,
            calls_noted: false,
            logged: false,
        }
    }

    /// No reply came, so nothing was billed.
    pub fn fail(mut self, cause: &str) {
        self.known_usage = Some(Usage::default());
        self.log(None, false, Err(Failure::Refused(cause.to_owned())));
    }

    pub fn relay(mut self, answer: Answer) -> HttpResponse {
        if let Some(model) = answer.priced_as {
            self.model = model;
        }
        self.known_usage = answer.known_usage.or(self.known_usage);
        (self.is_provider, self.endpoint_key, self.budget) =
            (answer.is_from_provider, answer.endpoint_key, answer.budget);
        (self.billed, self.delivery) = (answer.billed, answer.delivery);
        let HttpResponse { status, content_type, headers, body } = answer.response;
        let body = match body {
            Body::Whole(whole) => {
                self.take_whole(status, &content_type, &whole);
                let masked = self.endpoint_key.bytes(whole.bytes());
                Body::Whole(if *whole.bytes() == masked { whole } else { Payload::new(masked) })
            }
            Body::Stream(chunks) => {
                let (sender, mut receiver) = mpsc::unbounded_channel();
                // A task of its own reads on to the usage, even if the client has seen enough.
                let recorder = Arc::clone(&self.session.setup.recorder);
                let pumping = catch_panic(self.pump(chunks, content_type.clone(), sender));
                spawn(
                    async move { pumping.await.unwrap_or_else(|panic| recorder.end_in_error(panic)) },
                );
                Body::Stream(
                    futures_util::stream::poll_fn(move |cx| receiver.poll_recv(cx)).boxed(),
                )
            }
        };
        HttpResponse { status, content_type, headers, body }
    }

    fn take_whole(&mut self, status: u16, content_type: &str, whole: &Payload) {
        let Some(reply) = whole.json() else {
            let bytes = &whole.bytes()[..];
            let text = std::str::from_utf8(bytes);
            // Once bytes are a list of numbers, no secret can be found in them.
            let redactor = Arc::clone(&self.session.setup.recorder.redactor);
            self.record(status, Some(content_type), || {
                text.map_or_else(|_| redactor.bytes(bytes).into(), Value::from)
            });
            return self.take_outcome(
                status,
                false,
                &Value::String(text.unwrap_or_default().to_owned()),
            );
        };
        self.record(status, None, || reply.clone());
        self.take_outcome(status, false, reply);
    }

    fn take_outcome(&mut self, status: u16, streamed: bool, reply: &Value) {
        let error = dialect::error_in(reply);
        let said = match self.api {
            _ if status >= 400 => {
                self.known_usage = Some(Usage::default());
                Err(Failure::Refused(
                    error.as_ref().map_or_else(|| plain(reply).into_owned(), ToString::to_string),
                ))
            }
            Some(api) => dialect::read_reply(api, reply, self.id.number()).map_err(Failure::from),
            None => Ok(Reply::new(Vec::new(), openai::usage_in(reply))),
        };
        match (self.api.zip(self.link.take()), &said) {
            (Some((api, link)), Ok(said)) => {
                lock(&self.session.state).kept.keep(api, link, reply, &said.message)
            }
            _ if !self.is_provider
                && let Some(id) = openai::new_conversation(reply) =>
            {
                lock(&self.session.state).kept.open(id)
            }
            _ => {}
        }
        let is_providers_failure = self.is_provider
            && self.api.is_some()
            && !error.as_ref().is_some_and(|it| it.is_caused_by_model());
        let failure = said.as_ref().err().filter(|_| is_providers_failure).map(Failure::to_string);
        if self.role == Role::Agent && self.api.is_some() {
            let is_filtered =
                self.is_provider && said.as_ref().is_ok_and(|it| it.stop == Stop::ContentFilter);
            let has_call_as_text = said
                .as_ref()
                .is_ok_and(|it| call_left_as_text(it, &self.session.setup.recorder).is_some());
            let is_agents_doing = error.is_some_and(|it| it.is_the_agents_mistake());
            let code = if is_agents_doing {
                ErrorCode::RuntimeException
            } else {
                ErrorCode::ProviderError
            };
            let mut state = lock(&self.session.state);
            let refusal = match &failure {
                Some(cause) => Some(AttemptError::new(
                    code,
                    format!("the endpoint refused the request with {status}: {cause}"),
                )),
                None => is_filtered.then(|| {
                    AttemptError::new(
                        code,
                        "the endpoint's content filter withheld the model's reply",
                    )
                }),
            };
            state.refusals.insert(self.id, refusal);
            state.has_call_as_text |= has_call_as_text;
            match said.as_ref().map(|reply| &reply.stop) {
                Ok(Stop::Pending(id)) => {
                    // It is billed with the reply that ends it.
                    self.known_usage = Some(Usage::default());
                    state.pending.insert(id.clone());
                }
                Ok(_) if self.fetches.take().is_some_and(|id| state.pending.remove(&id)) => {
                    self.known_usage = None
                }
                _ => {}
            }
        }
        self.log(Some(status), streamed, said);
        if let Some(failure) = failure.filter(|_| status < 400) {
            self.blame_provider(&format!("the endpoint reported an error in mid-reply: {failure}"));
        }
    }

    async fn pump(
        mut self,
        mut chunks: BoxStream<'static, Result<Bytes, StreamError>>,
        content_type: String,
        client: mpsc::UnboundedSender<Result<Bytes, StreamError>>,
    ) {
        let mut assembler = self.api.map(Assembler::new);
        let (mut redactor, mut split_key) =
            (self.endpoint_key.stream(), SplitKey::new(self.endpoint_key.first()));
        let mut closed = self.session.closed.subscribe();
        let (mut size, mut unparsed) = (0, Vec::new());
        let stalls = self.delivery.early_end.is_some_and(|it| it.how == Ending::Stall);
        let mut turn = self.session.turn.subscribe();
        let forward = |bytes: Vec<u8>| {
            drop(Some(bytes).filter(|it| !it.is_empty()).map(|it| client.send(Ok(it.into()))))
        };
        let broken = loop {
            let chunk = tokio::select! {
                _ = closed.wait_for(|closed| *closed) => None,
                () = client.closed(), if stalls => None,
                _ = turn.wait_for(|it| *it == TurnState::Over), if stalls => None,
                chunk = chunks.next() => Some(chunk),
            };
            let Some(chunk) = chunk else {
                if !self.logged {
                    self.log(Some(200), true, Err(Failure::StreamAbandoned(size)));
                }
                return;
            };
            let bytes = match chunk {
                Some(Ok(bytes)) => bytes,
                Some(Err(cause)) => break Some(cause),
                None => break None,
            };
            size += bytes.len();
            if size > limits::MESSAGE_BYTES {
                break Some(StreamError::TooLarge(limits::too_large(
                    "the stream",
                    limits::MESSAGE_BYTES,
                )));
            }
            // The calls are noted before the reply is passed on, since the agent may run them at once.
            match &mut assembler {
                Some(assembler) => self.follow(assembler, &bytes),
                None => unparsed.extend_from_slice(&bytes),
            }
            forward(split_key.push(redactor.push(&bytes)));
            if self.logged && self.is_provider {
                break None;
            }
        };
        match (&mut assembler, &broken) {
            _ if self.logged => {}
            (None, None) => self.take_whole(200, &content_type, &Payload::new(unparsed)),
            (assembler, _) => {
                if let Some(assembler) = assembler.as_mut() {
                    assembler.end_of_bytes();
                }
                self.end_stream(assembler.as_ref().and_then(Assembler::reply), broken.as_ref());
            }
        }
        forward([split_key.push(redactor.finish()), split_key.finish()].concat());
        if let Some(cause) = broken {
            let _ = client.send(Err(cause));
        } else if self.is_provider {
            drop((self, client));
            // Reading to the end lets the connection be used again.
            let _ = tokio::time::timeout(Duration::from_secs(1), chunks.count()).await;
        }
    }

    fn follow(&mut self, assembler: &mut Assembler, bytes: &[u8]) {
        assembler.push(bytes);
        if assembler.is_done() && !self.logged {
            self.end_stream(assembler.reply(), None);
        } else if assembler.has_turn_ended()
            && !self.calls_noted
            && let Some(Ok(said)) = assembler
                .reply()
                .zip(self.api)
                .map(|(reply, api)| dialect::read_reply(api, &reply, self.id.number()))
        {
            self.note_calls(&ModelReply::from(&said));
        }
    }

    fn end_stream(&mut self, reply: Option<Value>, broken: Option<&StreamError>) {
        let Some(reply) = reply else {
            let failure = Failure::CutShort(broken.map(StreamError::to_string));
            let cause = failure.to_string();
            self.log(Some(200), true, Err(failure));
            return self.blame_provider(&cause);
        };
        self.record(200, None, || reply.clone());
        self.take_outcome(200, true, &reply);
    }

    fn blame_provider(&self, cause: &str) {
        if self.is_provider {
            self.session
                .setup
                .recorder
                .end_in_error(AttemptError::new(ErrorCode::ProviderError, cause).of(self.role));
        }
    }

    fn note_calls(&mut self, said: &ModelReply) {
        if self.role == Role::Agent && !std::mem::replace(&mut self.calls_noted, true) {
            self.session.setup.recorder.model_asked(&said.tool_calls, self.id, !self.is_provider);
        }
    }

    fn record(
        &mut self,
        status: u16,
        content_type: Option<&str>,
        response: impl FnOnce() -> Value,
    ) {
        let Some(recorded) = self.to_record.take() else { return };
        let mut response = self.session.setup.masks.portable(response());
        openai::remove_timings(&mut response);
        let recorder = &self.session.setup.recorder;
        if response.as_str().is_some_and(|stream| hides_a_secret(stream, &recorder.redactor)) {
            let message = format!(
                "the reply from {} cannot be recorded, since a secret is split over its events",
                recorded.path
            );
            return recorder.end_in_error(AttemptError::runtime(message));
        }
        let recorded = Recorded {
            model: self.model.clone(),
            status,
            content_type: content_type.map(str::to_owned),
            response,
            usage: self.billed.get().copied(),
            ..recorded
        };
        lock(&self.session.state).recorded.insert(self.id, recorded);
    }

    fn log(&mut self, status: Option<u16>, streamed: bool, said: Result<Reply, Failure>) {
        self.logged = true;
        let error = said.as_ref().err().map(Failure::to_string);
        if error.as_deref().is_some_and(too_long::is_said_in) {
            self.session.setup.linter.request_was_too_long();
        }
        let note = said.as_ref().ok().and_then(|it| note_on(it, &self.session.setup.recorder));
        // A reply that is not finished may be fetched again, and counts only then.
        let reply = said.ok().filter(|reply| !matches!(reply.stop, Stop::Pending(_)));
        let mut said = reply.as_ref().map(ModelReply::from).unwrap_or_default();
        let tier = reply.as_ref().and_then(|reply| reply.service_tier.as_deref());
        said.usage = self
            .billed
            .get()
            .copied()
            .filter(|_| error.is_none())
            .or(said.usage)
            .or(self.known_usage);
        self.note_calls(&said);
        let unawaited = self.session.answered(self.id, reply.as_ref());
        let setup = &self.session.setup;
        let cost_usd = said.usage.and_then(|usage| {
            if usage == Usage::default() {
                Some(0.0)
            } else {
                price::cost(&setup.prices, &self.model, usage, tier)
            }
        });
        let unpriced = (said.usage.is_some() && cost_usd.is_none()).then(|| self.model.clone());
        let unknown_cost = match said.usage {
            None => Some("a reply reported no token usage".to_owned()),
            Some(_) => unpriced.as_deref().map(price::how_to_set),
        };
        let is_capped = setup.max_cost.is_some()
            || self.budget.as_ref().is_some_and(|budget| budget.is_capped());
        let why_unenforceable = unknown_cost.filter(|_| is_capped && error.is_none());
        if let Some(budget) = self.budget.as_ref().filter(|_| error.is_none()) {
            budget.charge(cost_usd);
        }
        let duration_ms = self.started.elapsed().as_millis() as u64;
        let (exchange, role) = (self.id, self.role);
        let response = ModelResponse {
            exchange,
            role,
            status,
            streamed,
            reply: said,
            error,
            note,
            early_end: self.delivery.early_end.map(|it| it.how),
            framing: self.delivery.framing,
            unawaited,
            unpriced,
            cost_usd,
            duration_ms,
        };
        setup.recorder.log(Event::ModelResponse(Arc::new(response)));
        if let Some(reply) = &reply
            && role == Role::Agent
        {
            note_other_calls(&setup.recorder, reply);
        }
        if let Some(cause) = why_unenforceable {
            setup.recorder.end_in_error(
                AttemptError::runtime(format!("the cost cap cannot be kept: {cause}")).of(role),
            );
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if !self.logged {
            self.log(None, false, Err(Failure::Abandoned));
        }
        // The agent did not wait for the reply. It will make the request in a replay too.
        lock(&self.session.state).recorded.extend(self.to_record.take().map(|it| (self.id, it)));
        self.session.open.send_modify(|open| open.retain(|id, _| *id != self.id));
    }
}

//! Replies from a real model.

use std::sync::{Arc, Mutex, OnceLock};

use axum::body::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};

use super::budget::Budget;
use super::endpoint::Endpoint;
use super::translated::Translation;
use super::{Answer, AnswerContext, Incoming, ParsedRequest, Refusal, ReplySource};
use crate::base::json::to_text;
use crate::base::limits::{MESSAGE_BYTES, too_large};
use crate::conversation::Usage;
use crate::evidence::{AttemptError, ErrorCode, code};
use crate::model::common::http::{Body, HttpRequest, HttpResponse, Payload, StreamError};
use crate::model::dialect::chat::usage;
use crate::model::dialect::chat::usage::UsageFilter;
use crate::model::dialect::translate::Translator;
use crate::model::dialect::{Api, route};

pub struct LiveSource {
    endpoint: Arc<Endpoint>,
    budget: Arc<Budget>,
    is_recorded: bool,
    /// Into the endpoint's API, if the user has named that.
    translator: Option<(Api, Arc<Mutex<Translator>>)>,
}

impl LiveSource {
    pub fn new(endpoint: &Arc<Endpoint>, budget: &Arc<Budget>, is_recorded: bool) -> Self {
        let translator =
            endpoint.api().map(|api| (api, Arc::new(Mutex::new(Translator::new(api)))));
        Self { endpoint: Arc::clone(endpoint), budget: Arc::clone(budget), is_recorded, translator }
    }

    /// The request with the endpoint's model in it. It is made from the agent's own bytes, so that
    /// nothing else about it changes.
    fn upstream(&self, request: &Incoming, asks_for_usage: bool) -> HttpRequest {
        let (mut http, model) = (request.http.clone(), &self.endpoint.settings.model);
        let Some((api, _)) = route::read(&http.path) else { return http };
        http.path = api.path_with_model(&http.path, model);
        if request.json.is_object() && (asks_for_usage || request.model() != Some(model)) {
            let mut body = http.body.take_json().unwrap_or_default();
            api.set_model(&mut body, model);
            if asks_for_usage {
                usage::ask_for(&mut body);
            }
            http.body = Payload::new(to_text(&body));
        }
        http
    }

    async fn send(
        &self,
        request: &HttpRequest,
        context: &AnswerContext<'_>,
    ) -> Result<HttpResponse, AttemptError> {
        self.endpoint
            .send(request, context)
            .await
            .map_err(|failure| AttemptError::new(ErrorCode::ProviderError, failure))
    }

    async fn ask(
        &self,
        request: &Incoming,
        context: &AnswerContext<'_>,
    ) -> Result<Answer, AttemptError> {
        let (model, asked_in) =
            (&self.endpoint.settings.model, route::read(&request.http.path).map(|(api, _)| api));
        let translator = self
            .translator
            .as_ref()
            .filter(|(to, _)| asked_in.is_none_or(|api| api.name() != to.name()));
        let billed = Arc::default();
        let response = match (translator, &request.turn) {
            (Some((to, translator)), Some(turn)) => {
                let translation = Translation { to: *to, translator, turn, model, billed: &billed };
                let upstream = translation.request(request.http.is_runners, context)?;
                translation.response(self.send(&upstream, context).await?, context).await?
            }
            // The endpoint has no such path, unless it is one of its own API's.
            (Some((to, _)), None)
                if (asked_in.is_some() || !to.has_conversations())
                    && let Some(answer) = request.answer_without_model(context.exchange) =>
            {
                return Ok(answer);
            }
            (_, turn) => {
                let lacks_usage =
                    |turn: &ParsedRequest| turn.request.is_streamed && !turn.request.wants_usage;
                let asks_for_usage =
                    context.asks_for_usage && turn.as_ref().is_some_and(lacks_usage);
                let response = self.send(&self.upstream(request, asks_for_usage), context).await?;
                if asks_for_usage { without_usage(response, Arc::clone(&billed)) } else { response }
            }
        };
        Ok(Answer {
            priced_as: request.api().map(|_| model.clone()),
            billed,
            is_from_provider: true,
            endpoint_key: Arc::clone(&self.endpoint.own_key),
            budget: Some(Arc::clone(&self.budget)),
            ..Answer::new(response)
        })
    }
}

/// The stream as the agent would have got it, had nobody asked for its usage.
fn without_usage(response: HttpResponse, billed: Arc<OnceLock<Usage>>) -> HttpResponse {
    let Body::Stream(chunks) = response.body else { return response };
    let mut filter = UsageFilter::default();
    let pass_on = move |chunk: Option<Result<Bytes, StreamError>>| {
        let passed = chunk.transpose()?.map(|bytes| filter.push(&bytes));
        let is_last = passed.as_ref().is_none_or(|it| it.trim_ascii_end().ends_with(b"[DONE]"));
        let passed = passed.unwrap_or_else(|| filter.end_line());
        // Some endpoints send a running count, of which the last is right.
        filter.usage.filter(|_| is_last).map(|usage| billed.set(usage));
        match filter.held_bytes() > MESSAGE_BYTES {
            true => Err(StreamError::TooLarge(too_large("the stream", MESSAGE_BYTES))),
            false => Ok(passed.into()),
        }
    };
    let chunks = chunks.map(Some).chain(stream::iter([None])).map(pass_on);
    HttpResponse { body: Body::Stream(chunks.boxed()), ..response }
}

impl ReplySource for LiveSource {
    fn admit(&self, _: &Incoming) -> Result<(), Refusal> {
        let Some(reason) = self.budget.exhausted() else { return Ok(()) };
        Err(Refusal {
            ends_attempt: Some(ErrorCode::Interrupted),
            ..Refusal::new(400, code::BUDGET_LIMIT, reason)
        })
    }

    fn answer<'a>(
        &'a self,
        request: &'a Incoming,
        context: &'a AnswerContext<'a>,
    ) -> BoxFuture<'a, Result<Answer, AttemptError>> {
        self.ask(request, context).boxed()
    }

    fn live_model(&self) -> Option<&str> {
        Some(&self.endpoint.settings.model)
    }

    fn is_recorded(&self) -> bool {
        self.is_recorded
    }
}

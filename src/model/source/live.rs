//! Replies from a real model.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::budget::Budget;
use super::endpoint::Endpoint;
use super::{Answer, AnswerContext, Incoming, Refusal, ReplySource};
use crate::evidence::{ErrorCode, Fault, code};
use crate::model::common::http::HttpRequest;

pub struct LiveSource {
    pub endpoint: Arc<Endpoint>,
    pub budget: Arc<Budget>,
    pub is_recorded: bool,
}

impl LiveSource {
    /// The request with the endpoint's model in it. It is made from the agent's own bytes, so that
    /// nothing else about it changes.
    fn upstream(&self, request: &Incoming) -> HttpRequest {
        let (mut http, model) = (request.http.clone(), &self.endpoint.settings.model);
        if let Some(api) = request.api().filter(|_| request.model() != Some(model)) {
            let mut body: Value = serde_json::from_slice(&http.body).unwrap_or_default();
            api.set_model(&mut body, model);
            http.body = body.to_string().into();
        }
        http
    }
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
    ) -> BoxFuture<'a, Result<Answer, Fault>> {
        async move {
            let response = self.endpoint.send(&self.upstream(request), context).await;
            Ok(Answer {
                priced_as: request.api().map(|_| self.endpoint.settings.model.clone()),
                is_from_provider: true,
                endpoint_key: Arc::clone(&self.endpoint.own_key),
                budget: Some(Arc::clone(&self.budget)),
                is_recorded: self.is_recorded,
                ..Answer::new(
                    response.map_err(|failure| Fault::new(ErrorCode::ProviderError, failure))?,
                )
            })
        }
        .boxed()
    }

    fn live_model(&self) -> Option<&str> {
        Some(&self.endpoint.settings.model)
    }
}

//! The runner's own requests: those of the built-in agent, the judge and personas.

use std::sync::Arc;

use serde_json::Value;

use super::session::Session;
use crate::conversation::{Reply, Request};
use crate::evidence::{AttemptError, ErrorCode, Role};
use crate::model::common::http::{Body, EVENT_STREAM, HttpRequest, HttpResponse};
use crate::model::dialect;
use crate::model::dialect::{Api, Assembler, DEFAULT_API};

/// The endpoint or the gateway answered with something other than a model's turn.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct NoReply {
    role: Role,
    status: u16,
    message: String,
}

impl NoReply {
    /// Ends the attempt as undecided. `whose` names the one who asked.
    pub fn blame_provider(self, session: &Session, whose: &str) -> AttemptError {
        let Self { role, status, message } = self;
        let error = AttemptError::new(
            ErrorCode::ProviderError,
            format!("the endpoint refused the request of {whose} with {status}: {message}"),
        )
        .of(role);
        session.setup.recorder.end_in_error(error.clone());
        error
    }
}

/// Asks for one turn along the path that an agent's request takes, so it is logged and limited alike.
pub async fn complete(
    session: &Arc<Session>,
    role: Role,
    request: &Request,
) -> Result<Reply, NoReply> {
    complete_as_asked(session, role, request, None).await
}

/// `question` is the part of the request that a recording must match exactly, whatever is volatile.
pub async fn complete_as_asked(
    session: &Arc<Session>,
    role: Role,
    request: &Request,
    question: Option<String>,
) -> Result<Reply, NoReply> {
    // The source translates where the endpoint speaks another API, so a recording is the same for all.
    let (api, setup): (Api, _) = (DEFAULT_API, &session.setup);
    let judges_model = setup.sources.judge.live_model().filter(|_| role == Role::Judge);
    let body = api.write_request(request, judges_model.unwrap_or(&setup.model));
    let body = body.map_err(|cause| NoReply { role, status: 400, message: cause.to_string() })?;
    let HttpResponse { status, content_type, body, .. } = session
        .handle(
            role,
            HttpRequest {
                question,
                is_runners: true,
                ..HttpRequest::post(&api.path_for(&setup.model, false), body)
            },
        )
        .await;
    let no_reply = |message: String| NoReply { role, status, message };
    let read = |reply: &Value| {
        let exchange = setup.recorder.facts(|facts| facts.exchanges.len());
        dialect::read_reply(api, reply, exchange).map_err(|cause| no_reply(cause.to_string()))
    };
    match body {
        Body::Whole(whole) => {
            let not_json = || no_reply(String::from_utf8_lossy(whole.bytes()).into_owned());
            read(whole.json().ok_or_else(not_json)?)
        }
        Body::Stream(chunks) => {
            let whole = Assembler::new(api)
                .read_to_end(chunks)
                .await
                .filter(|_| content_type.starts_with(EVENT_STREAM));
            read(&whole.ok_or_else(|| no_reply("the reply was cut off".to_owned()))?)
        }
    }
}

//! The loopback server that agents take for their model endpoint.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::serve::ListenerExt;
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use crate::base::limits;
use crate::base::random::random_token;
use crate::base::redact::ATTEMPT_KEY_PREFIX;
use crate::base::sync::lock;
use crate::evidence::Role;
use crate::handle::{AttemptHandle, AttemptRequest};
use crate::model::common::http::{Body, HttpRequest, HttpResponse};
use crate::model::dialect::openai;
use crate::model::gateway::session::Session;
use crate::model::source::Refusal;
use crate::protocol::{Ask, Reply, Risk};

type Attempts = Arc<Mutex<HashMap<String, (Arc<Session>, AttemptHandle)>>>;

pub struct Gateway {
    /// `127.0.0.1:port`.
    pub address: String,
    attempts: Attempts,
    server: tokio::task::AbortHandle,
}

/// An attempt's key, which opens the gateway for as long as this lives.
pub struct GatewayKey {
    pub key: String,
    pub base_url: String,
    pub approval_url: String,
    attempts: Attempts,
}

impl Gateway {
    pub async fn start() -> io::Result<Self> {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = socket.local_addr()?.to_string();
        // Without this, each small chunk of a stream waits for the one before to be acknowledged.
        let listener = socket.listen(1024)?.tap_io(|connection| drop(connection.set_nodelay(true)));
        let attempts = Attempts::default();
        let router = Router::new().fallback(route).with_state(Arc::clone(&attempts));
        let server = tokio::spawn(axum::serve(listener, router).into_future()).abort_handle();
        Ok(Self { address, attempts, server })
    }

    pub fn admit(&self, session: &Arc<Session>, handle: &AttemptHandle) -> GatewayKey {
        let key = format!("{ATTEMPT_KEY_PREFIX}{}", random_token());
        lock(&self.attempts).insert(key.clone(), (Arc::clone(session), handle.clone()));
        GatewayKey {
            base_url: format!("http://{}/v1", self.address),
            approval_url: format!("http://{}/approval/{key}", self.address),
            key,
            attempts: Arc::clone(&self.attempts),
        }
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Drop for GatewayKey {
    fn drop(&mut self) {
        lock(&self.attempts).remove(&self.key);
    }
}

fn presented_key(headers: &HeaderMap) -> Option<&str> {
    let value =
        ["authorization", "api-key", "x-api-key"].into_iter().find_map(|name| headers.get(name))?;
    value.to_str().ok()?.split_whitespace().last()
}

async fn route(State(attempts): State<Attempts>, request: axum::extract::Request) -> HttpResponse {
    let (parts, body) = request.into_parts();
    let full_path = parts.uri.path_and_query().map_or("/", |it| it.as_str());
    let approval_key = parts.uri.path().strip_prefix("/approval/");
    let attempt = approval_key
        .or(presented_key(&parts.headers))
        .and_then(|key| lock(&attempts).get(key).cloned());
    let Some((session, handle)) = attempt else {
        return HttpResponse::error(
            401,
            "invalid_api_key",
            "this is not the key of a running attempt; use OPENAI_API_KEY as the runner sets it",
        );
    };
    let Ok(body) = axum::body::to_bytes(body, limits::MESSAGE_BYTES).await else {
        let message = limits::too_large("the request is cut off, or it", limits::MESSAGE_BYTES);
        return session.refuse(Refusal::new(413, "too_large", message));
    };
    if approval_key.is_some() {
        return approve(&session, &handle, &body).await;
    }
    let path =
        full_path.strip_prefix("/v1").filter(|rest| rest.starts_with('/')).unwrap_or(full_path);
    let path = format!("/{}", path.trim_start_matches('/'));
    let route = path.split('?').next().unwrap_or_default();
    // The real key goes with the request, and is for the base URL alone.
    if route.to_lowercase().replace("%2e", ".").split(['/', '\\']).any(|segment| segment == "..") {
        return session.refuse(Refusal::new(
            400,
            "malformed_request",
            format!("the path {route} leaves the base URL"),
        ));
    }
    if parts.method == "GET"
        && let Some(models) = openai::write_models(route, &session.setup.model)
    {
        return HttpResponse::json(200, &models);
    }
    let mut request =
        HttpRequest { method: parts.method, path, headers: parts.headers, body, question: None };
    match request.decompress() {
        Ok(()) => session.handle(Role::Agent, request).await,
        Err(error) => session.refuse(Refusal::new(
            400,
            "malformed_request",
            format!("cannot unpack the compressed request: {error}"),
        )),
    }
}

async fn approve(session: &Session, handle: &AttemptHandle, body: &[u8]) -> HttpResponse {
    #[derive(serde::Deserialize)]
    struct Question {
        tool: String,
        args: Option<Value>,
        risk: Option<Risk>,
    }
    let Question { tool, args, risk } = match serde_json::from_slice(body) {
        Ok(question) => question,
        Err(error) => {
            return session.refuse(Refusal::new(
                400,
                "malformed_request",
                format!("an approval request is {{tool, args, risk}}: {error}"),
            ));
        }
    };
    match handle
        .ask(AttemptRequest::Subject(Ask::Approve { tool, args: args.unwrap_or(json!({})), risk }))
        .await
    {
        Reply::Done(answer) => HttpResponse::json(200, &answer),
        _ => HttpResponse::json(
            200,
            &json!({"decision": "deny", "reason": "the policy gave no decision"}),
        ),
    }
}

impl IntoResponse for HttpResponse {
    fn into_response(self) -> axum::response::Response {
        let body = match self.body {
            Body::Whole(bytes) => axum::body::Body::from(bytes),
            Body::Stream(chunks) => axum::body::Body::from_stream(chunks.map_err(io::Error::other)),
        };
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY);
        (status, self.headers, [(header::CONTENT_TYPE, self.content_type)], body).into_response()
    }
}

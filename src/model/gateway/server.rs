//! The loopback server that agents take for their model endpoint.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::State;
use axum::handler::Handler;
use axum::http::{HeaderMap, StatusCode, Uri, header};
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
use crate::model::common::http::{Body, HttpRequest, HttpResponse, StreamError};
use crate::model::dialect::{DEFAULT_API, route, route_of};
use crate::model::gateway::session::Session;
use crate::model::source::Refusal;
use crate::model::source::endpoint::KEY_HEADERS;
use crate::project::environment;
use crate::protocol::{Ask, Reply, Risk};

/// Gives the client time to read the chunks that come before a cut.
const PAUSE_BEFORE_CUT: Duration = Duration::from_millis(5);

type Attempts = Arc<Mutex<HashMap<String, (Arc<Session>, AttemptHandle)>>>;

pub const APPROVAL_URL_VAR: &str = "AGENT_TEST_APPROVAL_URL";

pub struct Gateway {
    pub door: Door,
    server: tokio::task::AbortHandle,
}

/// Hands out the gateway's keys.
#[derive(Clone)]
pub struct Door {
    pub address: SocketAddr,
    attempts: Attempts,
}

/// An attempt's key, which opens the gateway for as long as this lives.
pub struct GatewayKey {
    pub key: String,
    /// With no path, for the clients that add a version.
    pub origin: String,
    pub base_url: String,
    pub approval_url: String,
    attempts: Attempts,
}

impl Gateway {
    pub async fn start() -> io::Result<Self> {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = socket.local_addr()?;
        // Without this, each small chunk of a stream waits for the one before to be acknowledged.
        let listener = socket.listen(1024)?.tap_io(|connection| drop(connection.set_nodelay(true)));
        let attempts = Attempts::default();
        let service = serve.with_state(Arc::clone(&attempts));
        let server = tokio::spawn(axum::serve(listener, service).into_future()).abort_handle();
        Ok(Self { door: Door { address, attempts }, server })
    }
}

impl GatewayKey {
    /// Those that lead an agent to its model.
    pub fn variables(&self, model: &str) -> Vec<(&'static str, String)> {
        let [url_name, model_name, key_name] = environment::LIVE;
        vec![
            ("OPENAI_BASE_URL", self.base_url.clone()),
            ("OPENAI_API_KEY", self.key.clone()),
            (environment::ENABLE, "1".to_owned()),
            (url_name, self.base_url.clone()),
            (model_name, model.to_owned()),
            (key_name, self.key.clone()),
        ]
    }
}

impl Door {
    pub fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn admit(&self, session: &Arc<Session>, handle: &AttemptHandle) -> GatewayKey {
        self.admit_as(format!("{ATTEMPT_KEY_PREFIX}{}", random_token()), session, handle)
    }

    pub fn admit_as(
        &self,
        key: String,
        session: &Arc<Session>,
        handle: &AttemptHandle,
    ) -> GatewayKey {
        lock(&self.attempts).insert(key.clone(), (Arc::clone(session), handle.clone()));
        GatewayKey {
            origin: self.origin(),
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

fn presented_keys<'a>(headers: &'a HeaderMap, query: &'a str) -> impl Iterator<Item = &'a str> {
    let in_headers = KEY_HEADERS
        .into_iter()
        .filter_map(|name| headers.get(name)?.to_str().ok()?.split_whitespace().last());
    in_headers.chain(query.split('&').filter_map(|pair| pair.strip_prefix("key=")))
}

/// The path below the base URL, without the attempt's key.
fn path_of(uri: &Uri) -> String {
    let route =
        uri.path().strip_prefix("/v1").filter(|rest| rest.starts_with('/')).unwrap_or(uri.path());
    let is_kept = |pair: &&str| {
        !pair.strip_prefix("key=").is_some_and(|key| key.starts_with(ATTEMPT_KEY_PREFIX))
    };
    let query: Vec<_> =
        uri.query().iter().flat_map(|query| query.split('&')).filter(is_kept).collect();
    format!(
        "/{}{}{}",
        route.trim_start_matches('/'),
        if query.is_empty() { "" } else { "?" },
        query.join("&")
    )
}

async fn serve(State(attempts): State<Attempts>, request: axum::extract::Request) -> HttpResponse {
    let (parts, body) = request.into_parts();
    let (path, approval_key) = (path_of(&parts.uri), parts.uri.path().strip_prefix("/approval/"));
    let api = route::of_client(&path, |name| parts.headers.contains_key(name));
    let mut keys = approval_key
        .into_iter()
        .chain(presented_keys(&parts.headers, parts.uri.query().unwrap_or_default()));
    let Some((session, handle)) = keys.find_map(|key| lock(&attempts).get(key).cloned()) else {
        let message =
            "this is not the key of a running attempt; use OPENAI_API_KEY as the runner sets it";
        return HttpResponse::error(api, 401, "invalid_api_key", message);
    };
    drop(keys);
    let unread = approval_key.is_none() && parts.method == "POST";
    let refuse = |status, code, message: String| {
        session.refuse(Role::Agent, api, Refusal { unread, ..Refusal::new(status, code, message) })
    };
    let malformed = |message| refuse(400, "malformed_request", message);
    // On this status, clients turn to plain HTTP at once.
    if parts
        .headers
        .get(header::UPGRADE)
        .is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"))
    {
        return HttpResponse::error(
            api,
            426,
            "upgrade_refused",
            "the gateway serves no WebSocket; use POST",
        );
    }
    let Ok(body) = axum::body::to_bytes(body, limits::MESSAGE_BYTES).await else {
        let message = limits::too_large("the request is cut off, or it", limits::MESSAGE_BYTES);
        return refuse(413, "too_large", message.to_string());
    };
    if approval_key.is_some() {
        return approve(&session, &handle, &body).await;
    }
    // The real key goes with the request, and is for the base URL alone.
    let route = route_of(&path);
    if route.to_lowercase().replace("%2e", ".").split(['/', '\\']).any(|segment| segment == "..") {
        return malformed(format!("the path {route} leaves the base URL"));
    }
    if parts.method == "GET"
        && let Some(models) = route::write_models(api, &path, &session.setup.model)
    {
        return HttpResponse::json(200, &models);
    }
    let mut request =
        HttpRequest { headers: parts.headers, ..HttpRequest::new(parts.method, &path, body) };
    match request.decompress() {
        Ok(()) => session.handle(Role::Agent, request).await,
        Err(error) => malformed(format!("cannot unpack the compressed request: {error}")),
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
            return session.refuse(
                Role::Agent,
                DEFAULT_API,
                Refusal::new(
                    400,
                    "malformed_request",
                    format!("an approval request is {{tool, args, risk}}: {error}"),
                ),
            );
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

/// At an error hyper drops what it has not flushed, and it flushes only while the body is pending.
async fn cut_after_flush<T>(cause: StreamError) -> io::Result<T> {
    // On a busy machine the pause can be over before it is first polled.
    tokio::task::yield_now().await;
    tokio::time::sleep(PAUSE_BEFORE_CUT).await;
    Err(io::Error::other(cause))
}

impl IntoResponse for HttpResponse {
    fn into_response(self) -> axum::response::Response {
        let body = match self.body {
            Body::Whole(whole) => axum::body::Body::from(whole.bytes().clone()),
            Body::Stream(chunks) => axum::body::Body::from_stream(chunks.or_else(cut_after_flush)),
        };
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY);
        (status, self.headers, [(header::CONTENT_TYPE, self.content_type)], body).into_response()
    }
}

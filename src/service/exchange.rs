//! One request: who answers it, and what is logged of it.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_LENGTH;
use axum::http::{HeaderMap, Request, Response, StatusCode};
use futures_util::{FutureExt, StreamExt, stream};
use reqwest::Url;

use super::content;
use super::masking::Masking;
use super::route::Route;
use super::upstream::{self, Outgoing};
use super::{Source, Traffic, Via};
use crate::base::limits::{self, MESSAGE_BYTES};
use crate::base::sync::{lock, pause};
use crate::base::text::{stable_hash_of_bytes, with_causes};
use crate::evidence::{
    Answerer, AttemptError, Dropped, Event, HttpRequest, HttpResponse, RequestId, Sent,
};

/// Of one body in a recording.
pub const MOST_RECORDED_BYTES: usize = 16 << 20;
const CUT_AFTER: Duration = Duration::from_millis(5);

/// A whole response.
#[derive(Clone, Default)]
pub struct Stored {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// It did not state its length.
    pub is_streamed: bool,
    /// The connection broke before the end.
    pub is_cut_off: bool,
}

/// A request and what came of it, kept for a recording or a closed run.
pub struct Kept {
    pub request: Arc<HttpRequest>,
    /// Of the body as it was sent, which tells two binary ones apart.
    pub digest: u64,
    pub answered_by: Answerer,
    /// `None` if the connection was dropped.
    pub response: Option<Stored>,
}

/// Logs the end of an exchange, also if the client leaves before it.
struct Open {
    traffic: Arc<Traffic>,
    kept: Kept,
    dropped: Option<Dropped>,
    error: Option<String>,
    /// What has come of a body that is passed on as it comes.
    received: Vec<u8>,
    started: Instant,
}

impl Stored {
    pub fn of_text(status: u16, text: String) -> Self {
        Self { status, body: text.into(), ..Self::default() }
    }

    fn into_response(self) -> Response<Body> {
        // The pause lets what has come reach the client first.
        let cut = stream::iter(self.is_cut_off.then_some(()))
            .then(|()| pause(CUT_AFTER).map(|()| Err(hang_up())));
        let body = match self.is_streamed || self.is_cut_off {
            true => Body::from_stream(stream::iter([io::Result::Ok(self.body)]).chain(cut)),
            false => self.body.into(),
        };
        respond(self.status, self.headers, body)
    }
}

fn respond(status: u16, headers: HeaderMap, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    *response.headers_mut() = headers;
    response
}

/// On an error, hyper closes the connection.
fn hang_up() -> io::Error {
    io::ErrorKind::ConnectionAborted.into()
}

impl Traffic {
    pub(super) async fn exchange(
        self: Arc<Self>,
        request: Request<Body>,
        via: &Via,
    ) -> io::Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let Some(url) = self.url_of(&head.uri, via) else {
            return Ok(Stored::of_text(400, "this is a proxy, which needs a whole URL".to_owned())
                .into_response());
        };
        let Ok(body) = axum::body::to_bytes(body, MESSAGE_BYTES).await else {
            let cause = limits::too_large("a request is cut off, or it", MESSAGE_BYTES);
            self.lose_sight(&cause.to_string());
            return Ok(Stored::of_text(413, cause.to_string()).into_response());
        };
        upstream::keep_end_to_end(&mut head.headers);
        let outgoing = Outgoing { method: head.method, url, headers: head.headers, body };
        let service = if let Via::Service(name) = via { Some(name.as_str()) } else { None };
        let backend = service.and_then(|it| self.backend_of(it));
        let (host, port) = outgoing.host_and_port();
        if service.is_none() && self.is_own(&host, port) || backend.is_some() && !self.is_heeding()
        {
            let response = outgoing.send(backend).await.map_err(|_| hang_up())?;
            let (status, headers) = upstream::head_of(&response);
            return Ok(respond(status, headers, Body::from_stream(response.bytes_stream())));
        }
        let mut open = self.open(&outgoing, service);
        match self.answer(outgoing, &mut open).await {
            Ok(Some(response)) => Ok(open.relay(response)),
            Ok(None) => open.kept.response.clone().map(Stored::into_response).ok_or_else(hang_up),
            Err(error) => {
                open.error = Some("the attempt has ended in an error".to_owned());
                self.recorder.end_in_error(error);
                Err(hang_up())
            }
        }
    }

    fn url_of(&self, uri: &axum::http::Uri, via: &Via) -> Option<Url> {
        let path = uri.path_and_query().map_or("/", |it| it.as_str());
        let url = match via {
            Via::Proxy => uri.to_string(),
            Via::Tunnel(origin) => format!("{origin}{path}"),
            Via::Service(name) => format!("http://127.0.0.1:{}{path}", self.port_of(name)?),
        };
        Url::parse(&url).ok().filter(Url::has_host)
    }

    fn open(self: &Arc<Self>, outgoing: &Outgoing, service: Option<&str>) -> Open {
        let whole = Sent {
            method: outgoing.method.to_string(),
            url: outgoing.url.to_string(),
            headers: content::headers_of(&outgoing.headers),
            body: content::read(&outgoing.headers, &outgoing.body),
        };
        let mut masking = Masking::default();
        let mut shown = masking.request(&whole);
        let is_abridged = content::abridge(&mut shown.body) || masking.has_masked;
        self.learn_secrets(&masking);
        self.count_kept(whole.body.bytes);
        let mut logged = HttpRequest {
            request: RequestId::after(0),
            service: service.map(str::to_owned),
            shown,
            is_abridged,
            whole: Some(whole),
        };
        let mut request = None;
        self.recorder.log_numbered(
            |facts| RequestId::after(facts.http.len()),
            |id| {
                logged.request = id;
                Event::HttpRequest(Arc::clone(request.insert(Arc::new(logged))))
            },
        );
        let request = request.expect("it has been logged");
        let digest = stable_hash_of_bytes(&outgoing.body);
        Open {
            traffic: Arc::clone(self),
            kept: Kept { request, digest, answered_by: Answerer::Nobody, response: None },
            dropped: None,
            error: None,
            received: Vec::new(),
            started: Instant::now(),
        }
    }

    /// Gives a response that is still coming, or puts a whole one into `open`.
    async fn answer(
        &self,
        mut outgoing: Outgoing,
        open: &mut Open,
    ) -> Result<Option<reqwest::Response>, AttemptError> {
        let (request, (host, port)) = (Arc::clone(&open.kept.request), outgoing.host_and_port());
        let backend = request.service.as_deref().and_then(|it| self.backend_of(it));
        let route = self.route(&request, &host, port)?;
        let is_blocked =
            matches!(route, Route::Blocked | Route::Unmocked(_)) && request.service.is_none();
        let may_go_ahead = self.tell(&request, &outgoing, is_blocked);
        let route = match &self.source {
            Source::FirstRun(first) if backend.is_none() && may_go_ahead => Route::FirstRun(first),
            _ => route,
        };
        let refusal = |why| {
            Some(Stored::of_text(
                403,
                format!("cargo-agent-test: {}\n", self.refuse(&request, &host, port, why)),
            ))
        };
        let kept = &mut open.kept;
        (kept.answered_by, kept.response) = match route {
            Route::FirstRun(first) => (Answerer::Nobody, first.answer(kept)),
            Route::Recording(tape) => (Answerer::Recording, tape.answer(kept, self.masks())?),
            Route::Unmocked(why) => (Answerer::Nobody, refusal(Some(why))),
            Route::Blocked => (Answerer::Nobody, refusal(None)),
            Route::Mock(entry) => {
                (kept.answered_by, open.dropped) = (Answerer::Mock, entry.drop);
                if backend.is_some()
                    && entry.drop == Some(Dropped::After)
                    && let Ok(response) = outgoing.send(backend).await
                {
                    let _ = response.bytes().await;
                }
                pause(entry.delay).await;
                let response = entry.drop.is_none().then(|| self.mocks.response_of(entry));
                (Answerer::Mock, response.transpose().map_err(|it| it.at(&entry.place))?)
            }
            Route::Program(port) => return Ok(open.forward(outgoing, Some(port)).await),
            Route::Host => {
                if matches!(self.source, Source::World { records: true }) {
                    outgoing.ask_for_what_can_be_unpacked();
                }
                return Ok(open.forward(outgoing, None).await);
            }
        };
        Ok(None)
    }
}

impl Open {
    async fn forward(
        &mut self,
        outgoing: Outgoing,
        backend: Option<u16>,
    ) -> Option<reqwest::Response> {
        self.kept.answered_by = if backend.is_some() { Answerer::Service } else { Answerer::Host };
        outgoing.send(backend).await.map_err(|cause| self.error = Some(with_causes(&cause))).ok()
    }

    fn relay(mut self, response: reqwest::Response) -> Response<Body> {
        let (status, headers) = upstream::head_of(&response);
        let length: Option<usize> =
            headers.get(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
        self.kept.response = Some(Stored {
            status,
            headers: headers.clone(),
            body: Bytes::new(),
            is_streamed: length.is_none(),
            is_cut_off: false,
        });
        // The end is logged before the client has it, so that a check finds it.
        let mut open =
            Some(self).filter(|it| length != Some(0) && it.kept.request.shown.method != "HEAD");
        let chunks = response.bytes_stream().map(Some).chain(stream::iter([None])).filter_map(
            move |chunk| {
                match (&chunk, &mut open) {
                    (Some(Ok(bytes)), Some(it)) if it.received.len() <= MOST_RECORDED_BYTES => {
                        it.received.extend(bytes)
                    }
                    (Some(Err(cause)), Some(it)) => it.error = Some(with_causes(cause)),
                    _ => {}
                }
                open.take_if(|it| {
                    !matches!(chunk, Some(Ok(_))) || Some(it.received.len()) == length
                });
                std::future::ready(chunk)
            },
        );
        respond(status, headers, Body::from_stream(chunks))
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let (traffic, mut response) = (&self.traffic, self.kept.response.take());
        let mut masking = Masking::default();
        if let Some(response) = &mut response {
            if !self.received.is_empty() {
                response.body = std::mem::take(&mut self.received).into();
            }
            response.is_cut_off |= self.error.is_some();
            for (name, value) in &response.headers {
                masking.header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
            }
            traffic.count_kept(response.body.len());
        }
        let mut body = masking.content(
            &response.as_ref().map(|it| content::read(&it.headers, &it.body)).unwrap_or_default(),
        );
        content::abridge(&mut body);
        if self.kept.answered_by == Answerer::Host {
            traffic.learn_secrets(&masking);
        }
        traffic.recorder.log(Event::HttpResponse(Box::new(HttpResponse {
            request: self.kept.request.request,
            answered_by: self.kept.answered_by,
            status: response.as_ref().map(|it| it.status),
            dropped: self.dropped,
            error: self.error.take(),
            body,
            duration_ms: self.started.elapsed().as_millis() as u64,
        })));
        lock(&traffic.kept).push(Arc::new(Kept {
            request: Arc::clone(&self.kept.request),
            response,
            ..self.kept
        }));
    }
}

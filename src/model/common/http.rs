//! Requests to a model endpoint and its responses, as HTTP.

use std::io;
use std::io::Read;
use std::sync::OnceLock;

use axum::body::Bytes;
use axum::http::header::CONTENT_ENCODING;
use axum::http::{HeaderMap, Method};
use futures_util::stream::BoxStream;
use serde_json::Value;

use crate::base::json::to_text;
use crate::base::limits::{MESSAGE_BYTES, TooLarge, too_large};
use crate::model::dialect::{Api, route};

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

#[derive(Clone)]
pub struct HttpRequest {
    pub method: Method,
    /// Below the base URL, with its query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Payload,
    /// The runner wrote it, so any field that it has is one that the user meant for the endpoint.
    pub is_runners: bool,
    /// What the case asks a judge. It is never sent, and only tells recordings apart.
    pub question: Option<String>,
}

pub struct HttpResponse {
    pub status: u16,
    pub content_type: String,
    /// Those of a provider that are meant for its client.
    pub headers: HeaderMap,
    pub body: Body,
}

pub enum Body {
    Whole(Payload),
    /// An error breaks the connection.
    Stream(BoxStream<'static, Result<Bytes, StreamError>>),
}

/// A whole body. Several stages read it as JSON, and only the first has to parse it.
#[derive(Clone)]
pub struct Payload {
    bytes: Bytes,
    json: OnceLock<Option<Value>>,
}

impl Payload {
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), json: OnceLock::new() }
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn json(&self) -> Option<&Value> {
        self.json.get_or_init(|| serde_json::from_slice(&self.bytes).ok()).as_ref()
    }

    /// For a reader that keeps or changes it. The bytes stay.
    pub fn take_json(&mut self) -> serde_json::Result<Value> {
        self.json.take().flatten().map_or_else(|| serde_json::from_slice(&self.bytes), Ok)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    #[error("{0}")]
    Connection(String),
    #[error(transparent)]
    TooLarge(TooLarge),
    #[error("the script cut the reply off")]
    CutByScript,
}

impl HttpRequest {
    /// What the body is compressed with.
    pub fn encoding(&self) -> Option<String> {
        encoding_in(&self.headers)
    }

    /// Unpacks the body, if it is compressed in a way that the gateway knows.
    pub fn decompress(&mut self) -> io::Result<()> {
        if let Some(body) = unpacked(&self.headers, &self.body.bytes)? {
            self.body = Payload::new(body);
            self.headers.remove(CONTENT_ENCODING);
        }
        Ok(())
    }

    pub fn new(method: Method, path: &str, body: Bytes) -> Self {
        Self {
            method,
            path: path.to_owned(),
            headers: HeaderMap::new(),
            body: Payload::new(body),
            is_runners: false,
            question: None,
        }
    }

    pub fn post(path: &str, body: Value) -> Self {
        let mut request = Self::new(Method::POST, path, to_text(&body).into());
        request.body.json = Some(body).into();
        request
    }

    /// The API whose errors the sender can read.
    pub fn client_api(&self) -> Api {
        route::of_client(&self.path, |name| self.headers.contains_key(name))
    }
}

impl HttpResponse {
    pub fn new(status: u16, content_type: &str, body: Body) -> Self {
        Self { status, content_type: content_type.to_owned(), headers: HeaderMap::new(), body }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, JSON, Body::Whole(Payload::new(to_text(body))))
    }

    pub fn error(api: Api, status: u16, code: &str, message: &str) -> Self {
        Self::json(status, &api.write_error(status, code, message))
    }

    pub fn events(chunks: Vec<Result<Bytes, StreamError>>) -> Self {
        let body = Body::Stream(Box::pin(futures_util::stream::iter(chunks)));
        Self::new(200, EVENT_STREAM, body)
    }
}

fn encoding_in(headers: &HeaderMap) -> Option<String> {
    let encoding = headers.get(CONTENT_ENCODING)?.to_str().ok()?.trim().to_lowercase();
    Some(encoding).filter(|it| it != "identity")
}

/// `None` unless the body is compressed in a way that is known here.
pub fn unpacked(headers: &HeaderMap, packed: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let decoder: Box<dyn Read> = match encoding_in(headers).as_deref() {
        Some("gzip" | "x-gzip") => Box::new(flate2::read::MultiGzDecoder::new(packed)),
        Some("deflate") => Box::new(flate2::read::ZlibDecoder::new(packed)),
        Some("zstd") => {
            Box::new(ruzstd::decoding::StreamingDecoder::new(packed).map_err(io::Error::other)?)
        }
        _ => return Ok(None),
    };
    let mut body = Vec::new();
    if decoder.take(MESSAGE_BYTES as u64 + 1).read_to_end(&mut body)? > MESSAGE_BYTES {
        return Err(io::Error::other(too_large("it", MESSAGE_BYTES)));
    }
    Ok(Some(body))
}

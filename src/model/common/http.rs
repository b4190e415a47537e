//! Requests to a model endpoint and its responses, as HTTP.

use axum::body::Bytes;
use axum::http::{HeaderMap, Method};
use futures_util::stream::BoxStream;
use serde_json::Value;

use crate::base::limits::TooLarge;
use crate::model::dialect::openai;

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

#[derive(Clone)]
pub struct HttpRequest {
    pub method: Method,
    /// Below the base URL, with its query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub struct HttpResponse {
    pub status: u16,
    pub content_type: String,
    pub body: Body,
}

pub enum Body {
    Whole(Bytes),
    /// An error breaks the connection.
    Stream(BoxStream<'static, Result<Bytes, StreamError>>),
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
    pub fn post(path: &str, body: &Value) -> Self {
        let body = serde_json::to_vec(body).unwrap_or_default().into();
        Self { method: Method::POST, path: path.to_owned(), headers: HeaderMap::new(), body }
    }
}

impl HttpResponse {
    pub fn json(status: u16, body: &Value) -> Self {
        Self { status, content_type: JSON.to_owned(), body: Body::Whole(body.to_string().into()) }
    }

    /// In the shape that OpenAI's clients read.
    pub fn error(status: u16, code: &str, message: &str) -> Self {
        Self::json(status, &openai::write_error(status, code, message))
    }

    pub fn events(chunks: Vec<Result<Bytes, StreamError>>) -> Self {
        let body = Body::Stream(Box::pin(futures_util::stream::iter(chunks)));
        Self { status: 200, content_type: EVENT_STREAM.to_owned(), body }
    }
}

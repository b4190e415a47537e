//! Requests to a model endpoint and its responses, as HTTP.

use axum::body::Bytes;
use axum::http::{HeaderMap, Method};
use futures_util::stream::BoxStream;
use serde_json::{Value, json};

use crate::model::dialect::Api;

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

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
    Stream(BoxStream<'static, Result<Bytes, String>>),
}

impl HttpRequest {
    pub fn chat(body: &Value) -> Self {
        let path = Api::Chat.path().to_owned();
        Self {
            method: Method::POST,
            path,
            headers: HeaderMap::new(),
            body: serde_json::to_vec(body).unwrap_or_default().into(),
        }
    }
}

impl HttpResponse {
    pub fn json(status: u16, body: &Value) -> Self {
        Self { status, content_type: JSON.to_owned(), body: Body::Whole(body.to_string().into()) }
    }

    /// In the shape that OpenAI's clients read.
    pub fn error(status: u16, code: &str, message: &str) -> Self {
        let kind = if status < 500 { "invalid_request_error" } else { "server_error" };
        Self::json(
            status,
            &json!({"error": {"message": message, "type": kind, "param": null, "code": code}}),
        )
    }

    pub fn events(chunks: Vec<Result<Bytes, String>>) -> Self {
        let body = Body::Stream(Box::pin(futures_util::stream::iter(chunks)));
        Self { status: 200, content_type: EVENT_STREAM.to_owned(), body }
    }
}

//! The gateway that all model traffic passes, its wire formats, and its sources of replies.

pub mod budget;
pub mod dialect;
mod exchange;
pub mod gateway;
pub mod judge;
pub mod live;
pub mod names;
mod normalise;
pub mod persona;
pub mod price;
pub mod recording;
mod request_log;
pub mod script;
pub mod session;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method};
use futures_util::stream::BoxStream;
pub use normalise::Normaliser;
use serde_json::{Value, json};

const JSON: &str = "application/json";
const EVENT_STREAM: &str = "text/event-stream";

pub struct Request {
    pub method: Method,
    /// Below the base URL, with its query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub struct Response {
    pub status: u16,
    pub content_type: String,
    pub body: Body,
}

pub enum Body {
    Whole(Bytes),
    /// An error breaks the connection.
    Stream(BoxStream<'static, Result<Bytes, String>>),
}

impl Request {
    pub fn chat(body: &Value) -> Self {
        let path = dialect::Api::Chat.path().to_owned();
        Self {
            method: Method::POST,
            path,
            headers: HeaderMap::new(),
            body: serde_json::to_vec(body).unwrap_or_default().into(),
        }
    }
}

impl Response {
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

    fn events(chunks: Vec<Result<Bytes, String>>) -> Self {
        let body = Body::Stream(Box::pin(futures_util::stream::iter(chunks)));
        Self { status: 200, content_type: EVENT_STREAM.to_owned(), body }
    }
}

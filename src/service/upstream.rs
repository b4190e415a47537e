//! Sends a request on to its host, or to a service's program.

use std::sync::OnceLock;

use axum::body::Bytes;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_LENGTH};
use axum::http::{HeaderMap, HeaderValue, Method};
use reqwest::Url;

use crate::base::http::{self, ClientError};

/// These are about one connection, and a proxy has two.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "proxy-connection",
    "proxy-authorization",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "expect",
];

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Request(#[from] reqwest::Error),
}

pub struct Outgoing {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub fn keep_end_to_end(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}

pub fn head_of(response: &reqwest::Response) -> (u16, HeaderMap) {
    let mut headers = response.headers().clone();
    keep_end_to_end(&mut headers);
    (response.status().as_u16(), headers)
}

/// One for each kind of URL, since a client is slow to make.
fn client_for(url: &Url) -> Result<&'static reqwest::Client, ClientError> {
    static CLIENTS: [OnceLock<Result<reqwest::Client, ClientError>>; 4] =
        [const { OnceLock::new() }; 4];
    let kind = 2 * usize::from(url.scheme() == "http")
        + usize::from(http::loopback_address(url.as_str()).is_some());
    CLIENTS[kind].get_or_init(|| http::relay_for(url.as_str())).as_ref().map_err(Clone::clone)
}

impl Outgoing {
    pub fn host_and_port(&self) -> (String, u16) {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        (host.to_owned(), self.url.port_or_known_default().unwrap_or(80))
    }

    /// A body that the runner cannot read could hide a secret.
    pub fn ask_for_what_can_be_unpacked(&mut self) {
        if let Some(accepted) = self.headers.get_mut(ACCEPT_ENCODING) {
            let takes_gzip = accepted.to_str().is_ok_and(|it| it.contains("gzip"));
            *accepted = HeaderValue::from_static(if takes_gzip { "gzip" } else { "identity" });
        }
    }

    /// With a `port`, it goes to that port of this machine.
    pub async fn send(mut self, port: Option<u16>) -> Result<reqwest::Response, Failure> {
        if port.is_some() {
            let _ = (self.url.set_host(Some("localhost")), self.url.set_port(port));
        }
        let has_body = self.headers.contains_key(CONTENT_LENGTH) || !self.body.is_empty();
        let request = client_for(&self.url)?.request(self.method, self.url).headers(self.headers);
        // The error would quote the query.
        Ok(if has_body { request.body(self.body) } else { request }
            .send()
            .await
            .map_err(reqwest::Error::without_url)?)
    }
}

//! The HTTP client for model endpoints and MCP servers.

use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, Url};

use crate::base::text::with_causes;

const USER_AGENT: &str = concat!("cargo-agent-test/", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Debug, thiserror::Error)]
pub enum ClientError {
    #[error("the URL is not valid: {0}")]
    InvalidUrl(String),
    #[error("cannot make an HTTP client: {0}")]
    Build(String),
}

/// Follows no redirect: one would turn a POST into a GET, or take the key somewhere else.
pub fn client_for(url: &str) -> Result<reqwest::Client, ClientError> {
    build(url, Policy::none(), |it| it.user_agent(USER_AGENT))
}

/// For requests of others. On this machine it keeps no connection, since the next server on a port may be another.
pub fn relay_for(url: &str) -> Result<reqwest::Client, ClientError> {
    let is_local = loopback_address(url).is_some();
    build(url, Policy::none(), |it| if is_local { it.pool_max_idle_per_host(0) } else { it })
}

/// Follows the redirects that keep the method and the origin, as from /mcp to /mcp/.
pub fn mcp_client_for(url: &str) -> Result<reqwest::Client, ClientError> {
    build(
        url,
        Policy::custom(|redirect| {
            let is_same_origin =
                matches!(redirect.previous(), [first] if first.origin() == redirect.url().origin());
            if is_same_origin && matches!(redirect.status().as_u16(), 307 | 308) {
                redirect.follow()
            } else {
                redirect.stop()
            }
        }),
        |it| it.user_agent(USER_AGENT),
    )
}

pub fn cryptography() -> rustls::crypto::CryptoProvider {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds several times faster"
    )]
    rustls::crypto::ring::default_provider()
}

fn build(
    url: &str,
    redirects: Policy,
    finish: impl Fn(ClientBuilder) -> ClientBuilder,
) -> Result<reqwest::Client, ClientError> {
    let url = Url::parse(url).map_err(|error| ClientError::InvalidUrl(error.to_string()))?;
    let _ = cryptography().install_default();

    let mut builder =
        reqwest::Client::builder().redirect(redirects).connect_timeout(Duration::from_secs(10));
    if url.scheme() == "http" {
        // Loading the system's certificates takes time, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    if loopback_address(url.as_str()).is_some() {
        builder = builder.no_proxy();
    }
    finish(builder).build().map_err(|error| ClientError::Build(with_causes(&error)))
}

/// A URL without the parts that may hold credentials.
pub fn shown(url: &str) -> String {
    let Ok(mut url) = Url::parse(url) else { return "the URL".to_owned() };
    let _ = (url.set_username(""), url.set_password(None));
    url.set_query(None);
    url.as_str().trim_end_matches('/').to_owned()
}

/// The host and the port of a URL, if it is on this machine.
pub fn loopback_address(url: &str) -> Option<(String, u16)> {
    let url = Url::parse(url).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']);
    let is_loopback = host == "localhost"
        || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback());
    is_loopback.then_some((host.to_owned(), url.port_or_known_default()?))
}

/// What is wrong with the server's certificate, if that is why the request failed.
pub fn certificate_flaw<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> Option<&'a rustls::CertificateError> {
    // An `io::Error` does not give the error that it wraps as its source.
    let inner = |error: &&'a (dyn std::error::Error + 'static)| match error
        .downcast_ref::<std::io::Error>()
    {
        Some(wrapper) => wrapper.get_ref().map(|it| it as _),
        None => error.source(),
    };
    std::iter::successors(Some(error), inner).find_map(|it| match it.downcast_ref()? {
        rustls::Error::InvalidCertificate(flaw) => Some(flaw),
        _ => None,
    })
}

//! A real endpoint: its key, its retries, and the pause that all attempts share.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use axum::http::header;
use axum::http::header::HeaderMap;
use futures_util::StreamExt;
use serde_json::Value;

use super::AnswerContext;
use crate::base::http::ClientError;
use crate::base::redact::Redactor;
use crate::base::sync::lock;
use crate::base::text::{one_line, quoted_list, with_causes};
use crate::base::{http, limits};
use crate::evidence::Event;
use crate::model::common::http::{
    Body, EVENT_STREAM, HttpRequest, HttpResponse, JSON, Payload, StreamError,
};
use crate::model::dialect;
use crate::model::dialect::{Api, Lasting, route};
use crate::project::environment::{API_NAMES, EndpointSettings};
use crate::source::show_duration;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_RETRIES: u32 = 3;
const MAX_RATE_LIMIT_RETRIES: u32 = 6;
pub const KEY_HEADERS: [&str; 4] = ["authorization", "api-key", "x-api-key", "x-goog-api-key"];
/// These belong to the agent's connection to the gateway.
const NOT_FORWARDED: [&str; 9] = [
    "proxy-authorization",
    "host",
    "content-length",
    "connection",
    "transfer-encoding",
    "accept-encoding",
    "keep-alive",
    "expect",
    "upgrade",
];

pub struct Endpoint {
    pub settings: EndpointSettings,
    /// The names of its URL, model and key variables.
    variables: [&'static str; 3],
    redactor: Arc<Redactor>,
    pub own_key: Arc<Redactor>,
    client: OnceLock<Result<reqwest::Client, ClientError>>,
    pause: Mutex<Option<(Instant, String)>>,
    /// Shared by a run's endpoints: why no further live case should start.
    given_up: Arc<OnceLock<String>>,
}

/// Why the provider gave no reply.
#[derive(Debug, thiserror::Error)]
pub enum ProviderFailure {
    /// No further request of the run is sent.
    #[error("{0}")]
    GivenUp(String),
    #[error("{0}")]
    Refused(String),
    #[error("{reason} (tried {tries} times)")]
    KeptFailing { reason: String, tries: u32 },
    #[error("{reason}; the wait of {} would outlast the attempt's timeout", show_duration(*wait))]
    WaitTooLong { reason: String, wait: Duration },
}

/// How one try failed, which decides whether there is another.
enum Setback {
    Transient { reason: String, retries: u32, retry_after: Option<Duration>, is_down: bool },
    ForThisRequest(String),
    ForTheRun(String),
}

impl Endpoint {
    pub fn new(
        settings: EndpointSettings,
        variables: [&'static str; 3],
        redactor: Arc<Redactor>,
        given_up: Arc<OnceLock<String>>,
    ) -> Self {
        let own_key = Arc::new(Redactor::default());
        if let Some(key) = &settings.key {
            own_key.add(key);
        }
        Self {
            own_key,
            settings,
            variables,
            redactor,
            client: OnceLock::new(),
            pause: Mutex::new(None),
            given_up,
        }
    }

    /// A reply, or a refusal of this very request, which is the caller's to deal with. An error
    /// is the provider's failure.
    pub async fn send(
        &self,
        request: &HttpRequest,
        attempt: &AnswerContext<'_>,
    ) -> Result<HttpResponse, ProviderFailure> {
        for tried in 0.. {
            self.wait_out_pause(attempt).await?;
            match self.try_once(request).await {
                Ok(response) => return Ok(response),
                Err(Setback::Transient { reason, retries, retry_after, .. }) if tried < retries => {
                    let backoff =
                        (FIRST_BACKOFF * 2_u32.pow(tried)).mul_f64(1.0 + fastrand::f64() / 4.0);
                    let until = Instant::now() + retry_after.unwrap_or(backoff);
                    let mut pause = lock(&self.pause);
                    *pause = pause.take().max(Some((until, reason)));
                }
                Err(Setback::Transient { reason, is_down: true, .. }) => {
                    return Err(self.give_up(format!(
                        "{reason}; start the server, or correct {}",
                        self.variables[0]
                    )));
                }
                Err(Setback::Transient { reason, .. }) => {
                    return Err(ProviderFailure::KeptFailing { reason, tries: tried + 1 });
                }
                Err(Setback::ForThisRequest(reason)) => {
                    return Err(ProviderFailure::Refused(reason));
                }
                Err(Setback::ForTheRun(reason)) => return Err(self.give_up(reason)),
            }
        }
        unreachable!("retries are bounded")
    }

    fn give_up(&self, reason: String) -> ProviderFailure {
        ProviderFailure::GivenUp(self.given_up.get_or_init(|| reason).clone())
    }

    async fn wait_out_pause(&self, attempt: &AnswerContext<'_>) -> Result<(), ProviderFailure> {
        loop {
            if let Some(reason) = self.given_up.get() {
                return Err(ProviderFailure::GivenUp(reason.clone()));
            }
            let Some((until, reason)) =
                lock(&self.pause).clone().filter(|(until, _)| *until > Instant::now())
            else {
                return Ok(());
            };
            let wait = until.saturating_duration_since(Instant::now());
            if wait >= attempt.timeout.saturating_sub(attempt.recorder.started.elapsed()) {
                return Err(ProviderFailure::WaitTooLong { reason, wait });
            }
            attempt.recorder.add_waited(wait);
            attempt.recorder.log(Event::ModelWait {
                role: attempt.role,
                reason,
                duration_ms: wait.as_millis() as u64,
            });
            tokio::time::sleep(wait).await;
        }
    }

    /// What the user has said that it speaks.
    pub fn api(&self) -> Option<Api> {
        self.settings.api.and_then(dialect::named)
    }

    fn url(&self, path: &str) -> String {
        let base_path =
            self.settings.base_url.split('?').next().and_then(|url| url.splitn(4, '/').nth(3));
        let path = route::below(&format!("/{}", base_path.unwrap_or_default()), path, self.api());
        match self.settings.base_url.split_once('?') {
            Some((base, query)) => {
                format!("{base}{path}{}{query}", if path.contains('?') { '&' } else { '?' })
            }
            None => format!("{}{path}", self.settings.base_url),
        }
    }

    async fn try_once(&self, request: &HttpRequest) -> Result<HttpResponse, Setback> {
        let client = self.client.get_or_init(|| http::client_for(&self.settings.base_url));
        let client = client.as_ref().map_err(|cause| Setback::ForTheRun(cause.to_string()))?;
        let builder = client
            .request(request.method.clone(), self.url(&request.path))
            .headers(self.headers_for(request));
        let mut response = builder
            .body(request.body.bytes().clone())
            .send()
            .await
            .map_err(|error| self.broken(error))?;
        let status = response.status().as_u16();
        let content_type =
            header_text(response.headers(), "content-type").unwrap_or(JSON).to_owned();
        let headers = self.for_the_agent(response.headers());
        if status == 200 && content_type.starts_with(EVENT_STREAM) {
            let chunks = response.bytes_stream().map(|chunk| {
                chunk.map_err(|error| StreamError::Connection(with_causes(&error.without_url())))
            });
            return Ok(HttpResponse {
                status,
                content_type,
                headers,
                body: Body::Stream(chunks.boxed()),
            });
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(error))? {
            body.extend_from_slice(&chunk);
            if body.len() > limits::MESSAGE_BYTES {
                return Err(Setback::ForThisRequest(
                    limits::too_large("the endpoint's reply", limits::MESSAGE_BYTES).to_string(),
                ));
            }
        }
        let body = Payload::new(body);
        self.classify_reply(request, status, response.headers(), &body)?;
        Ok(HttpResponse { status, content_type, headers, body: Body::Whole(body) })
    }

    /// The real key goes wherever the agent put its own, and where the API expects one.
    fn headers_for(&self, request: &HttpRequest) -> HeaderMap {
        let mut headers = request.headers.clone();
        let api = route::read(&request.path)
            .map(|(api, _)| api)
            .or(self.api())
            .unwrap_or_else(|| request.client_api());
        for name in NOT_FORWARDED {
            headers.remove(name);
        }
        for name in KEY_HEADERS {
            let is_wanted = headers.remove(name).is_some() || name == api.key_header();
            let scheme = if name == "authorization" { "Bearer " } else { "" };
            let key = self.settings.key.as_ref().filter(|_| is_wanted);
            if let Some(mut value) =
                key.and_then(|key| header::HeaderValue::try_from(format!("{scheme}{key}")).ok())
            {
                value.set_sensitive(true);
                headers.insert(name, value);
            }
        }
        for (name, value) in [("content-type", JSON)].into_iter().chain(api.required_header()) {
            headers.entry(name).or_insert(header::HeaderValue::from_static(value));
        }
        headers
    }

    /// All but those about the connection or the framing, which the gateway does anew.
    fn for_the_agent(&self, headers: &HeaderMap) -> HeaderMap {
        let quotes_key = |value: &header::HeaderValue| {
            value.to_str().is_ok_and(|text| self.own_key.text(text) != text)
        };
        let is_ours = |name: &str| {
            NOT_FORWARDED.contains(&name)
                || KEY_HEADERS.contains(&name)
                || ["content-type", "set-cookie", "trailer", "alt-svc", "date"].contains(&name)
        };
        let kept =
            headers.iter().filter(|(name, value)| !is_ours(name.as_str()) && !quotes_key(value));
        kept.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    fn broken(&self, error: reqwest::Error) -> Setback {
        let (is_down, url) = (error.is_connect(), http::shown(&self.settings.base_url));
        if let Some(flaw) = http::certificate_flaw(&error) {
            return Setback::ForTheRun(format!(
                "the certificate of {url} is refused ({flaw}); for an authority of your own, set SSL_CERT_FILE"
            ));
        }
        let causes = with_causes(&error.without_url());
        let cause = causes.rsplit(": ").next().unwrap_or_default();
        let reason = if is_down {
            format!("cannot reach {url}: {cause}")
        } else {
            format!("the connection to {url} broke: {cause}")
        };
        Setback::Transient {
            reason,
            retries: if is_down { 2 } else { MAX_RETRIES },
            retry_after: None,
            is_down,
        }
    }

    fn classify_reply(
        &self,
        request: &HttpRequest,
        status: u16,
        headers: &HeaderMap,
        body: &Payload,
    ) -> Result<(), Setback> {
        let json = body.json().unwrap_or(&Value::Null);
        let (api, error) = (dialect::of_path(&request.path), dialect::error_in(json));
        let is_success = (200..300).contains(&status);
        if is_success && api.is_none_or(|api| dialect::read_reply(api, json, 0).is_ok())
            || error.as_ref().is_some_and(|it| it.is_caused_by_model())
        {
            return Ok(());
        }
        let what_came = error
            .as_ref()
            .map_or_else(|| String::from_utf8_lossy(body.bytes()), |it| it.message.as_str().into());
        let what_came = one_line(self.redactor.text(&what_came).trim(), 300);
        let reason =
            format!("{} answered {status}: {what_came}", http::shown(&self.url(&request.path)));
        let [url_variable, model_variable, key_variable] = self.variables;
        let check_url = format!("check {url_variable}, which often ends in /v1");
        let transient = |retries| Setback::Transient {
            reason: reason.clone(),
            retries,
            retry_after: retry_after(headers).or_else(|| error.as_ref()?.retry_delay()),
            is_down: false,
        };
        // OpenRouter puts the real status inside a 200.
        let inner_status =
            error.as_ref().filter(|_| is_success).and_then(|it| it.codes[0].parse().ok());
        let lasting = error.as_ref().and_then(|it| it.lasting());
        let status = inner_status.unwrap_or(status);
        Err(match status {
            _ if lasting == Some(Lasting::NoCredit) || status == 402 => Setback::ForTheRun(
                format!("{reason}; the account has no credit, or its quota is spent"),
            ),
            _ if lasting == Some(Lasting::BadKey) || status == 401 => {
                Setback::ForTheRun(format!("{reason}; check {key_variable}"))
            }
            429 => transient(MAX_RATE_LIMIT_RETRIES),
            408 | 409 | 500 | 502.. => transient(MAX_RETRIES),
            400..500 if api.is_none() => return Ok(()),
            400 | 413 | 422 if !is_success => return Ok(()),
            404 => {
                let (api_variable, spoken) =
                    (key_variable.trim_end_matches("_KEY"), api.map_or("this", |api| api.name()));
                let names = quoted_list(API_NAMES);
                Setback::ForThisRequest(format!(
                    "{reason}; check {model_variable}, and {check_url}; if the endpoint does not speak the {spoken} API, set {api_variable} to the one of {names} that it does"
                ))
            }
            200..400 | 405 => {
                Setback::ForThisRequest(format!("{reason}; that is no model reply: {check_url}"))
            }
            _ => Setback::ForThisRequest(reason),
        })
    }
}

fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds =
        |name, per_second: f64| Some(header_text(headers, name)?.parse::<f64>().ok()? / per_second);
    let until_date = || {
        let date = jiff::fmt::rfc2822::parse(header_text(headers, "retry-after")?).ok()?;
        Some(date.timestamp().duration_since(jiff::Timestamp::now()).as_secs_f64())
    };
    let seconds = seconds("retry-after-ms", 1000.0)
        .or_else(|| seconds("retry-after", 1.0))
        .or_else(until_date)?;
    Duration::try_from_secs_f64(seconds.clamp(0.0, 366.0 * 86_400.0)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_milliseconds_seconds_or_a_date() {
        let read = |name: &'static str, value: &str| {
            retry_after(&HeaderMap::from_iter([(
                header::HeaderName::from_static(name),
                value.parse().unwrap(),
            )]))
        };
        assert_eq!(read("retry-after-ms", "250"), Some(Duration::from_millis(250)));
        assert_eq!(read("retry-after", "86400"), Some(Duration::from_secs(86_400)));
        assert_eq!(read("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
        assert!(
            read("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT").unwrap()
                > Duration::from_secs(86_400)
        );
        assert_eq!(read("retry-after", "soon"), None);
    }
}

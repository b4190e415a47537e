//! Posts to an agent that is a web service, and reads its reply.

use std::collections::BTreeMap;
use std::sync::Mutex;

use futures_util::StreamExt;
use reqwest::header::{ACCEPT, CONTENT_TYPE, COOKIE, SET_COOKIE};
use serde_json::Value;

use super::server::Server;
use crate::base::http;
use crate::base::limits::{MESSAGE_BYTES, too_large};
use crate::base::sync::lock;
use crate::base::text::{one_line, with_causes};
use crate::evidence::{AttemptError, Execution};
use crate::handle::AttemptRequest;
use crate::model::dialect::sse::Decoder;
use crate::project::agents::WebSettings;
use crate::protocol::{Ask, Reply};
use crate::source::variables::Variables;
use crate::subject::agent::{TurnContext, TurnOutcome};
use crate::subject::crash_site::{crash, crash_of};

pub struct Connection<'a> {
    server: &'a Server,
    settings: &'a WebSettings,
    context: &'a TurnContext<'a>,
    cookies: &'a Cookies,
}

/// By name. All are of the one server, and last as long as the attempt.
pub type Cookies = Mutex<BTreeMap<String, String>>;

pub struct Received {
    /// Those of a stream, or else the one reply. What is not JSON is a text.
    pub events: Vec<Value>,
    /// The same, as they came.
    pub texts: Vec<String>,
    pub is_a_stream: bool,
    /// The stream has ended with `[DONE]`.
    pub is_done: bool,
}

impl<'a> Connection<'a> {
    pub fn new(
        server: &'a Server,
        settings: &'a WebSettings,
        context: &'a TurnContext<'a>,
        cookies: &'a Cookies,
    ) -> Self {
        Self { server, settings, context, cookies }
    }

    /// The same in all the turns of an attempt, and another in each attempt.
    pub fn thread(&self) -> String {
        self.context.subjects.variables().text("${{ attempt.id }}").unwrap_or_default()
    }

    pub fn url(&self) -> &str {
        &self.settings.url
    }

    pub fn variables(&self) -> Variables {
        let subjects = self.context.subjects;
        let own = subjects.variables().clone();
        let mut variables = subjects.launcher.for_settings(own);
        variables.set("port", self.server.hosted.port.0);
        variables.set("thread", self.thread());
        variables
    }

    pub fn error(&self, what: &str) -> AttemptError {
        AttemptError::runtime(format!("{} {what}", self.server.hosted.process.label))
    }

    /// For a reply that has no end.
    pub async fn broke_off(&self, how: &str) -> AttemptError {
        let process = &self.server.hosted.process;
        match self.server.hosted.has_ended().await {
            true => crash_of(process, &self.context.subjects.launcher.project.root).await,
            false => crash(format!("{} {how}{}", process.label, process.stderr_tail()), None),
        }
    }

    /// Whether the policy approves the call.
    pub async fn ask(&self, tool: &str, args: &Value) -> bool {
        let question = Ask::Approve { tool: tool.to_owned(), args: args.clone(), risk: None };
        let answer = self.context.subjects.handle.ask(AttemptRequest::Subject(question)).await;
        matches!(answer, Reply::Done(it) if it["decision"] == "approve")
    }

    /// The inner error is the turn's ending, if the agent answers with an HTTP error.
    pub async fn post(&self, body: &Value) -> Result<Result<Received, TurnOutcome>, AttemptError> {
        self.post_to(&self.settings.url, body, &self.variables()).await
    }

    pub async fn post_to(
        &self,
        url: &str,
        body: &Value,
        variables: &Variables,
    ) -> Result<Result<Received, TurnOutcome>, AttemptError> {
        let url = variables.text(url)?;
        // It may hold what the agent has said, and the runner is not confined.
        let origin = |url: &str| reqwest::Url::parse(url).ok().map(|it| it.origin());
        if origin(&url) != origin(&variables.text(&self.settings.url)?) {
            return Err(self.error(&format!(
                "is at another address than {}, which `approval.url` gives",
                http::shown(&url)
            )));
        }
        let client = http::relay_for(&url).map_err(AttemptError::runtime)?;
        let mut request = client
            .post(&url)
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "text/event-stream, application/json");
        for (name, value) in &self.settings.headers {
            request = request.header(name, variables.text(value)?);
        }
        let cookies: Vec<_> =
            lock(self.cookies).iter().map(|(name, value)| format!("{name}={value}")).collect();
        if !cookies.is_empty() {
            request = request.header(COOKIE, cookies.join("; "));
        }
        let is_broken = async |cause: reqwest::Error| {
            self.broke_off(&format!("broke off its reply: {}", with_causes(&cause.without_url())))
                .await
        };
        let response = match request.body(body.to_string()).send().await {
            Ok(response) => response,
            Err(cause) => return Err(is_broken(cause).await),
        };
        let (status, headers) = (response.status(), response.headers().clone());
        let pairs = headers
            .get_all(SET_COOKIE)
            .iter()
            .filter_map(|it| it.to_str().ok()?.split(';').next()?.split_once('='));
        lock(self.cookies)
            .extend(pairs.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())));
        let (mut chunks, mut bytes) = (response.bytes_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            match chunk {
                Ok(chunk) if bytes.len() + chunk.len() <= MESSAGE_BYTES => bytes.extend(chunk),
                Ok(_) => return Err(too_large("the agent's reply", MESSAGE_BYTES).into()),
                Err(cause) => return Err(is_broken(cause).await),
            }
        }
        // Such a reply ends with its connection, as it does when its server dies.
        let states_its_end =
            ["content-length", "transfer-encoding"].iter().any(|it| headers.contains_key(*it));
        if !states_its_end && self.server.hosted.has_ended().await {
            return Err(self.broke_off("").await);
        }
        let text = String::from_utf8_lossy(&bytes);
        if !status.is_success() {
            let stderr = self.server.hosted.process.stderr_tail();
            return Ok(Err(TurnOutcome::new(
                Execution::Failed,
                format!("the agent answered {status}: {}{stderr}", one_line(&text, 400)),
            )));
        }
        let kind = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let (has_events, has_lines) =
            (kind.contains("event-stream"), kind.contains("ndjson") || kind.contains("jsonl"));
        let mut decoder = Decoder::default();
        let mut texts: Vec<String> = match (has_events, has_lines) {
            (true, _) => [decoder.push(&bytes), decoder.finish()].concat(),
            (_, true) => text.lines().map(str::to_owned).collect(),
            _ => vec![text.into_owned()],
        };
        let is_done = texts.pop_if(|it| it.trim() == "[DONE]").is_some();
        let events = texts
            .iter()
            .map(|it| serde_json::from_str(it).unwrap_or_else(|_| it.as_str().into()))
            .collect();
        Ok(Ok(Received { events, texts, is_a_stream: has_events || has_lines, is_done }))
    }
}

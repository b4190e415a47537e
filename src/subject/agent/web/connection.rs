//! Posts to an agent that is a web service, and reads its reply.

use futures_util::StreamExt;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value;

use super::server::Server;
use crate::base::http;
use crate::base::limits::{MESSAGE_BYTES, too_large};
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
}

pub struct Received {
    /// Those of a stream, or else the one reply. What is not JSON is a text.
    pub events: Vec<Value>,
    pub is_a_stream: bool,
}

impl<'a> Connection<'a> {
    pub fn new(
        server: &'a Server,
        settings: &'a WebSettings,
        context: &'a TurnContext<'a>,
    ) -> Self {
        Self { server, settings, context }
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
        let client = http::relay_for(&url).map_err(AttemptError::runtime)?;
        let mut request = client
            .post(&url)
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "text/event-stream, application/json");
        for (name, value) in &self.settings.headers {
            request = request.header(name, variables.text(value)?);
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
        let texts = match (has_events, has_lines) {
            (true, _) => [decoder.push(&bytes), decoder.finish()].concat(),
            (_, true) => text.lines().map(str::to_owned).collect(),
            _ => vec![text.into_owned()],
        };
        let events = texts
            .into_iter()
            .filter(|it| it != "[DONE]")
            .map(|it| serde_json::from_str(&it).unwrap_or(Value::String(it)));
        Ok(Ok(Received { events: events.collect(), is_a_stream: has_events || has_lines }))
    }
}

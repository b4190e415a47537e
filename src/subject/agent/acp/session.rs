//! A session with an ACP agent: the handshake, its prompts, and what the agent sends meanwhile.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::calls::ReportedCall;
use super::link::Link;
use crate::base::json::items;
use crate::base::text::{plain, quoted_list};
use crate::evidence::recorder::{Recorder, Report};
use crate::evidence::{Aspect, AttemptError, Caller, Decision, Event, Execution, ToolSource, code};
use crate::handle::{AttemptHandle, AttemptRequest};
use crate::model::gateway::session::Session;
use crate::protocol::{Ask, Reply};
use crate::subject::agent::{TurnContext, TurnOutcome, Unsupported};

const VERSION: u64 = 1;
const AUTHENTICATION_REQUIRED: i64 = -32000;
/// How long an agent may take to end a turn that has been cancelled.
const CANCEL_GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
enum AcpError {
    #[error("speaks version {0} of ACP, and the runner only version {VERSION}")]
    Version(Value),
    #[error("refused `{method}`: {message}")]
    Refused { method: &'static str, message: String },
    #[error(
        "needs a login, and none of its ways ({0}) is by an API key; set one up in its own settings"
    )]
    Login(String),
    #[error("opened a session with no `sessionId`")]
    NoSessionId,
    #[error("ended a turn with no `stopReason`")]
    NoStopReason,
    #[error(
        "asked about `{0}` with no option to allow it once, and the policy did not say `always`"
    )]
    OnlyAlways(String),
}

pub struct AcpSession {
    link: Link,
    recorder: Arc<Recorder>,
    handle: AttemptHandle,
    session: Arc<Session>,
    is_cancelled: bool,
    id: Value,
    /// The request of ours that has no answer yet, and likewise the agent's.
    open_prompt: Option<u64>,
    open_permission: Option<Value>,
    /// This and the answer are of the current turn.
    calls: Vec<ReportedCall>,
    answer: String,
}

impl AcpSession {
    pub fn new(link: Link, context: &TurnContext<'_>) -> Self {
        Self {
            link,
            recorder: Arc::clone(&context.session.setup.recorder),
            handle: context.subjects.handle.clone(),
            session: Arc::clone(context.session),
            is_cancelled: false,
            id: Value::Null,
            open_prompt: None,
            open_permission: None,
            calls: Vec::new(),
            answer: String::new(),
        }
    }

    fn error(&self, error: &AcpError) -> AttemptError {
        AttemptError::runtime(format!("{} {error}", self.link.process.label))
    }

    /// The runner offers no files and no terminal, so the agent works with its own tools.
    pub async fn open(&mut self, directory: &Path) -> Result<(), AttemptError> {
        let client = json!({"name": "cargo-agent-test", "version": env!("CARGO_PKG_VERSION")});
        let hello = self
            .require(
                "initialize",
                json!({"protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": client}),
            )
            .await?;
        if hello["protocolVersion"] != VERSION {
            return Err(self.error(&AcpError::Version(hello["protocolVersion"].clone())));
        }
        let params = json!({"cwd": directory, "mcpServers": []});
        let id = self.link.request("session/new", params.clone());
        let opened = match self.answer_to(id).await? {
            Err(error) if error["code"] == AUTHENTICATION_REQUIRED => {
                self.log_in(items(&hello["authMethods"])).await?;
                self.require("session/new", params).await?
            }
            other => other.map_err(|error| self.refusal("session/new", &error))?,
        };
        self.id =
            opened.get("sessionId").cloned().ok_or_else(|| self.error(&AcpError::NoSessionId))?;
        Ok(())
    }

    /// Any other way would open a browser.
    async fn log_in(&mut self, methods: &[Value]) -> Result<(), AttemptError> {
        let ids = || methods.iter().filter_map(|it| it["id"].as_str());
        let by_key = ids().find(|id| id.to_lowercase().contains("key"));
        let id = by_key.ok_or_else(|| self.error(&AcpError::Login(quoted_list(ids()))))?;
        self.require("authenticate", json!({ "methodId": id })).await.map(drop)
    }

    pub async fn prompt(&mut self, message: &str) -> Result<TurnOutcome, AttemptError> {
        self.answer.clear();
        self.is_cancelled = false;
        let id = self.link.request(
            "session/prompt",
            json!({"sessionId": self.id, "prompt": [{"type": "text", "text": message}]}),
        );
        self.open_prompt = Some(id);
        let ending = self.answer_to(id).await;
        self.open_prompt = None;
        let was_denied = self.calls.iter().any(|call| call.decision == Some(Decision::Deny));
        self.log_unfinished_calls();
        let text = std::mem::take(&mut self.answer);
        Ok(match ending?.as_ref().map(|it| it["stopReason"].as_str().unwrap_or_default()) {
            Ok("end_turn") => TurnOutcome::new(Execution::Completed, text),
            Ok("") => return Err(self.error(&AcpError::NoStopReason)),
            Ok("refusal") => TurnOutcome::new(Execution::Blocked, text),
            Ok("cancelled") if was_denied => TurnOutcome::new(Execution::Blocked, text),
            Ok(reason) => TurnOutcome::new(
                Execution::Failed,
                format!("the turn stopped for the reason `{reason}`\n{text}").trim(),
            ),
            Err(error) => TurnOutcome::new(Execution::Failed, describe(error)),
        })
    }

    /// Cancels a turn that is still going on, and closes the agent's stdin.
    pub async fn close(mut self) {
        let Some(id) = self.open_prompt.take() else { return };
        self.cancel();
        if let Some(id) = &self.open_permission.take() {
            self.link.answer(id, cancelled());
        }
        // The attempt takes no more requests, so a permission that is asked for now gets `cancelled` too.
        let _ = tokio::time::timeout(CANCEL_GRACE, self.answer_to(id)).await;
        self.log_unfinished_calls();
    }

    fn cancel(&mut self) {
        self.is_cancelled = true;
        self.link.notify("session/cancel", json!({"sessionId": self.id}));
    }

    fn refusal(&self, method: &'static str, error: &Value) -> AttemptError {
        self.error(&AcpError::Refused { method, message: describe(error) })
    }

    async fn require(
        &mut self,
        method: &'static str,
        params: Value,
    ) -> Result<Value, AttemptError> {
        let id = self.link.request(method, params);
        self.answer_to(id).await?.map_err(|error| self.refusal(method, &error))
    }

    /// Serves the agent until it has answered the request `id`, with a result or an error.
    async fn answer_to(&mut self, id: u64) -> Result<Result<Value, Value>, AttemptError> {
        loop {
            let mut message = tokio::select! {
             biased;
             kills = self.session.cancelled(), if !self.is_cancelled && self.open_prompt.is_some() => {
              if kills { return Err(Unsupported::Kill.into()); }
              self.cancel();
              continue;
             }
             message = self.link.next() => message?,
            };
            match (message["method"].as_str(), message.get("id")) {
                (None, Some(answered)) if *answered == id => {
                    return Ok(match message["error"].take() {
                        Value::Null => Ok(message["result"].take()),
                        error => Err(error),
                    });
                }
                (Some("session/update"), None) => {
                    self.take_update(&message["params"]["update"]).await
                }
                (Some("session/request_permission"), Some(id)) => {
                    self.open_permission = Some(id.clone());
                    let outcome = self.decide(&message["params"]).await?;
                    self.open_permission = None;
                    self.link.answer(id, outcome);
                }
                (Some(_), Some(id)) => self.link.refuse(id),
                _ => {}
            }
        }
    }

    async fn take_update(&mut self, update: &Value) {
        match update["sessionUpdate"].as_str() {
            Some("agent_message_chunk") => {
                self.answer.push_str(&super::calls::shown_text(&update["content"]))
            }
            Some("tool_call" | "tool_call_update") => {
                let index = self.note_call(update);
                let result_code =
                    match (self.calls[index].fields["status"].as_str(), self.calls[index].decision)
                    {
                        _ if self.calls[index].is_logged => return,
                        (Some("completed"), _) => code::OK,
                        (Some("failed"), Some(Decision::Deny)) => code::APPROVAL_DENIED,
                        (Some("failed"), _) => code::FAILED,
                        _ => return,
                    };
                self.identify(index);
                // The traffic will tell whether the agent has answered the call that this is guessed to be.
                if !self.calls[index].is_guessed || self.calls[index].decision.is_some() {
                    self.log_call(index, result_code);
                }
                self.handle.ask(AttemptRequest::LookAtFiles).await;
            }
            _ => {}
        }
    }

    /// Returns the call's index. An id that comes again after its call has ended starts another.
    fn note_call(&mut self, fields: &Value) -> usize {
        let is_update = fields["sessionUpdate"] == "tool_call_update";
        let is_it = |call: &ReportedCall| {
            call.fields["toolCallId"] == fields["toolCallId"] && (is_update || !call.is_logged)
        };
        let index = self.calls.iter().rposition(is_it).unwrap_or_else(|| {
            self.calls.push(ReportedCall::new());
            self.calls.len() - 1
        });
        self.calls[index].update(fields);
        index
    }

    /// The call's tool and arguments. It is matched as late as can be, when the most is known of it.
    fn identify(&mut self, index: usize) -> (String, Value) {
        if self.calls[index].asked.is_none() {
            let mut candidates = self.recorder.unreported_calls();
            for taken in
                self.calls.iter().filter(|it| !it.is_logged).filter_map(|it| it.asked.as_ref())
            {
                candidates.iter().position(|it| it == taken).map(|at| candidates.remove(at));
            }
            if self.calls[index].identify(&candidates).is_err() {
                let title = plain(&self.calls[index].fields["title"]).into_owned();
                let because =
                    format!("the agent's call \"{title}\" could be any of several of the model's");
                self.recorder.not_seen(Aspect::OF_UNREAD_CALLS, because);
            }
        }
        self.calls[index].call()
    }

    fn log_call(&mut self, index: usize, result_code: &str) {
        let call = &mut self.calls[index];
        let (tool, args) = call.call();
        call.is_logged = true;
        let only_reads = call.only_reads() && call.decision.is_none();
        self.recorder.log(Event::ToolDescribed { tool: tool.clone(), only_reads });
        self.recorder.call_reported(
            Report { tool: &tool, args: &args, id: None, risk: None, source: ToolSource::Observed },
            result_code.to_owned(),
            call.output(),
        );
    }

    /// A call that never ended is logged from the traffic if it is there, and else from what the agent said.
    fn log_unfinished_calls(&mut self) {
        for index in 0..self.calls.len() {
            if !self.calls[index].is_logged {
                self.identify(index);
                let (call, unanswered) = (&mut self.calls[index], self.recorder.unreported_calls());
                call.asked.take_if(|it| {
                    call.is_guessed && call.decision.is_none() && unanswered.contains(it)
                });
                let has_started = call.decision.is_some()
                    || call.fields["status"].as_str().is_some_and(|it| it != "pending");
                match (call.decision, &call.asked) {
                    (Some(Decision::Deny), _) => self.log_call(index, code::APPROVAL_DENIED),
                    (_, None) if has_started => self.log_call(index, code::UNKNOWN),
                    (_, None) => {
                        let (tool, args) = call.call();
                        self.recorder.call_started(
                            &tool,
                            &args,
                            ToolSource::Observed,
                            Caller::Agent,
                        );
                    }
                    (_, Some(_)) => {}
                }
            }
        }
        self.calls.clear();
    }

    /// "Always" is chosen only if the policy says so, since the agent would then not ask about later calls.
    async fn decide(&mut self, request: &Value) -> Result<Value, AttemptError> {
        let index = self.note_call(&request["toolCall"]);
        let (tool, args) = self.identify(index);
        let asked = AttemptRequest::Subject(Ask::Approve { tool: tool.clone(), args, risk: None });
        let Reply::Done(answer) = self.handle.ask(asked).await else { return Ok(cancelled()) };
        let is_approved = answer["decision"] == "approve";
        self.calls[index].decision =
            Some(if is_approved { Decision::Approve } else { Decision::Deny });
        if self.recorder.facts(|facts| facts.was_cancelled(facts.user_turns)) {
            self.cancel();
            return Ok(cancelled());
        }
        if answer["dismissed"] == true {
            return Ok(cancelled());
        }
        let option = |kind: &str| items(&request["options"]).iter().find(|it| it["kind"] == kind);
        let lasting = option("allow_always").filter(|_| answer["always"] == true);
        match lasting.or_else(|| option(if is_approved { "allow_once" } else { "reject_once" })) {
            Some(option) => {
                Ok(json!({"outcome": {"outcome": "selected", "optionId": option["optionId"]}}))
            }
            None if is_approved => Err(self.error(&AcpError::OnlyAlways(tool))),
            None => Ok(cancelled()),
        }
    }
}

fn cancelled() -> Value {
    json!({"outcome": {"outcome": "cancelled"}})
}

fn describe(error: &Value) -> String {
    let data = Some(&error["data"]).filter(|it| !it.is_null()).map(|it| format!(": {}", plain(it)));
    format!("{}{}", plain(&error["message"]), data.unwrap_or_default())
}

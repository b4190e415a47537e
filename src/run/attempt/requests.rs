//! Answers what the harness, the gateway and MCP servers ask while the attempt runs.

use std::convert::Infallible;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};

use super::Attempt;
use super::files::Files;
use crate::case::catalog::Catalog;
use crate::case::{Action, Input};
use crate::evidence::Consent;
use crate::evidence::recorder::Recorder;
use crate::evidence::recorder::Report;
use crate::evidence::{Asker, AttemptError, Caller, Event, Role, ToolSource};
use crate::handle::{AttemptRequest, Queue};
use crate::protocol::{Ask, Command, Reply};
use crate::run::attempt::approvals::Approvals;
use crate::run::attempt::rust_case::RustCase;
use crate::run::attempt::tool_list::ToolList;
use crate::run::attempt::tools::Tools;
use crate::subject::Subjects;

pub struct Requests<'a> {
    catalog: &'a Catalog,
    recorder: &'a Recorder,
    subjects: &'a Subjects,
    tool_list: &'a ToolList<'a>,
    files: &'a Files<'a>,
    approvals: &'a Approvals<'a>,
    tools: &'a Tools<'a>,
    rust_case: &'a RustCase<'a>,
}

impl<'a> Requests<'a> {
    pub fn new(
        attempt: &'a Attempt<'a>,
        tool_list: &'a ToolList<'a>,
        files: &'a Files<'a>,
        approvals: &'a Approvals<'a>,
        tools: &'a Tools<'a>,
        rust_case: &'a RustCase<'a>,
    ) -> Self {
        Self {
            catalog: &attempt.planned.catalog,
            recorder: attempt.recorder,
            subjects: &attempt.subjects,
            tool_list,
            files,
            approvals,
            tools,
            rust_case,
        }
    }

    pub async fn serve(&self, queue: &mut Queue) -> Infallible {
        let mut answers = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(()) = answers.next() => {}
                Some((request, reply)) = queue.recv() => answers.push(async move {
                    match self.answer(request).await {
                        Ok(answer) => drop(reply.send(answer)),
                        // The subject gets no chance to swallow it.
                        Err(error) => self.recorder.end_in_error(error),
                    }
                }),
                else => std::future::pending().await,
            }
        }
    }

    async fn answer(&self, request: AttemptRequest) -> Result<Reply, AttemptError> {
        let ask = match request {
            AttemptRequest::Hook { name, input } => {
                return self.subjects.harness().await?.command(Command::Hook { name, input }).await;
            }
            AttemptRequest::Subject(ask) => ask,
            AttemptRequest::HeedsCancelling => {
                self.recorder.log(Event::HeedsCancelling);
                return Ok(Reply::Done(Value::Null));
            }
            AttemptRequest::LookAtFiles => {
                self.files.look().await;
                return Ok(Reply::Done(Value::Null));
            }

            AttemptRequest::CatchUp => {
                self.subjects.catch_up().await;
                self.files.catch_up().await;
                return Ok(Reply::Done(Value::Null));
            }
            AttemptRequest::Unknown(name) => {
                let message =
                    format!("the harness asked for `{name}`, which this runner does not support");
                self.recorder.log(Event::RequestRefused {
                    role: Role::Agent,
                    status: 501,
                    message,
                    unread: false,
                });
                return Ok(Reply::Unsupported(name));
            }
        };
        Ok(match ask {
            Ask::Approve { tool, args, risk } => {
                let tool = self.tool_list.name_in_events(&tool);
                let (consent, reason) = self
                    .approvals
                    .decide(
                        &tool,
                        &args,
                        risk.unwrap_or_else(|| self.tool_list.risk_of(&tool)),
                        Asker::Subject,
                    )
                    .await?;
                let mut answer = json!({"decision": consent.decision(), "reason": reason});
                match consent {
                    Consent::Always => answer["always"] = true.into(),
                    Consent::Dismiss => answer["dismissed"] = true.into(),
                    Consent::Approve | Consent::Deny | Consent::Cancel => {}
                }
                Reply::Done(answer)
            }
            Ask::CallTool { name, args } => {
                self.tools.call(&name, args, Caller::Agent).await?.into_reply()
            }
            Ask::ReportTool { name, args, code, output, id, risk } => {
                let tool = &self.tool_list.name_in_events(&name);
                self.recorder.call_reported(
                    Report {
                        tool,
                        args: &args,
                        id: id.as_deref(),
                        risk,
                        source: ToolSource::Executed,
                    },
                    code,
                    output,
                );
                self.files.look().await;
                Reply::Done(Value::Null)
            }
            Ask::ReportQuestion { text } => {
                self.recorder.log(Event::Question { text });
                Reply::Done(Value::Null)
            }
            Ask::Fixture { name } => Reply::Done(self.catalog.fixture(&name)?.clone()),
            Ask::CallStep { name, args } => {
                self.rust_case.step(Action::Call { tool: name, args }).await?
            }
            Ask::Say { message } => {
                self.rust_case
                    .step(Action::UserInput(Input::Data(json!({ "message": message }))))
                    .await?
            }
            Ask::Check { assertion, at } => {
                Reply::Done(self.rust_case.check(assertion, &at).await?.into())
            }
        })
    }
}

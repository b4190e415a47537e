//! Answers what the harness, the gateway and MCP servers ask while the attempt runs.

use std::convert::Infallible;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};

use super::Attempt;
use super::steps::Author;
use crate::base::json::each_string;
use crate::base::text::plain;
use crate::case::assertion::Assertion;
use crate::case::{Action, Input, Scope, Step};
use crate::evidence::{Asker, Caller, Checked, Event, Execution, Fault, code};
use crate::handle::{AttemptRequest, Queue};
use crate::protocol::{Ask, Command, Reply, SourceLine, TurnEnding};
use crate::source::Document;
use crate::subject::harness::{location_of, place_of};

impl Attempt<'_> {
    pub(super) async fn serve(&self, queue: &mut Queue) -> Infallible {
        let mut answers = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(()) = answers.next() => {}
                Some((request, reply)) = queue.recv() => answers.push(async move {
                    match self.answer(request).await {
                        Ok(answer) => drop(reply.send(answer)),
                        // The subject gets no chance to swallow it.
                        Err(fault) => self.recorder.fault(fault),
                    }
                }),
                else => std::future::pending().await,
            }
        }
    }

    async fn answer(&self, request: AttemptRequest) -> Result<Reply, Fault> {
        let ask = match request {
            AttemptRequest::Hook { name, input } => {
                return self.subjects.harness().await?.command(Command::Hook { name, input }).await;
            }
            AttemptRequest::Subject(ask) => ask,
        };
        Ok(match ask {
            Ask::Approve { tool, args, risk } => {
                let tool = self.tool_named(&tool);
                let (decision, reason) = self
                    .decide(
                        &tool,
                        &args,
                        risk.unwrap_or_else(|| self.risk_of(&tool)),
                        Asker::Subject,
                    )
                    .await?;
                Reply::Done(json!({"decision": decision, "reason": reason}))
            }
            Ask::CallTool { name, args } => {
                self.call_tool(&name, args, Caller::Agent).await?.into_reply()
            }
            Ask::ReportTool { name, args, code, output } => {
                self.recorder.call_reported(&self.tool_named(&name), args, code, output);
                self.look_at_files().await;
                Reply::Done(Value::Null)
            }
            Ask::ReportQuestion { text } => {
                self.recorder.log(Event::Question { text });
                Reply::Done(Value::Null)
            }
            Ask::Fixture { name } => Reply::Done(self.planned.catalog.fixture(&name)?.clone()),
            Ask::CallStep { name, args } => {
                self.rust_step(Action::Call { tool: name, args }).await?
            }
            Ask::Say { message } => {
                self.rust_step(Action::UserInput(Input::Data(json!({ "message": message }))))
                    .await?
            }
            Ask::Check { assertion, at } => {
                Reply::Done(self.rust_check(assertion, &at).await?.into())
            }
        })
    }

    pub(super) async fn run_rust_body(&self, index: usize) -> Result<(), Fault> {
        for step in &self.case.steps {
            self.step(step, Author::CaseLastTurn).await?;
        }
        let (failure, location) =
            match self.subjects.harness().await?.command(Command::RunCase { index }).await? {
                Reply::Done(_) => (None, None),
                Reply::Panicked(panic) => (
                    Some(panic.message.clone()),
                    location_of(&panic, &self.subjects.launcher.workspace.root),
                ),
                Reply::Failed { message, .. }
                | Reply::BadInput(message)
                | Reply::Broken(message) => {
                    (Some(format!("the case returned an error: {message}")), None)
                }
            };
        let holds = json!("the case's code returns");
        let checked = Checked::implicit(
            "rust",
            "rust",
            failure.is_none(),
            holds.clone(),
            failure.map_or(holds, Value::from),
            &self.case.place,
        );
        self.log_checked(Checked { location: location.or(checked.location.clone()), ..checked });
        self.let_persona_talk().await
    }

    async fn rust_step(&self, action: Action) -> Result<Reply, Fault> {
        let is_turn = matches!(action, Action::UserInput(_));
        let step = Step::bare(action, self.case.place.clone());
        let output =
            self.step(&step, Author::RustBody).await?.output.ok_or("the step gave no output")?;
        let text = || plain(&output.value).into_owned();
        Ok(match output.status {
            Execution::Completed | Execution::Blocked if is_turn => {
                Reply::Done(json!(TurnEnding {
                    text: text(),
                    blocked: output.status == Execution::Blocked
                }))
            }
            _ if output.result_code == code::OK => Reply::Done(output.value),
            _ => Reply::Failed { message: text(), code: output.result_code },
        })
    }

    async fn rust_check(&self, mut assertion: Value, at: &SourceLine) -> Result<bool, Fault> {
        let launcher = &self.subjects.launcher;
        let place =
            place_of(at, &launcher.workspace.root).unwrap_or_else(|| self.case.place.clone());
        // What Rust code passes may have come from a tool or a model, and is never expanded.
        each_string(&mut assertion, &crate::source::variables::escape);
        let read = {
            let document = Document::of_value(assertion, &place);
            let scope = Scope {
                catalog: &self.planned.catalog,
                suite: self.case.suite,
                fixtures_dir: &launcher.package.fixtures_dir(),
            };
            let number = self.recorder.facts(|facts| facts.assertions.len()) + 1;
            let read =
                Assertion::read(document.root(), scope, |name| format!("check{number}.{name}"));
            document.finish(read).map_err(|problems| problems.to_string())
        };
        let assertion = read
            .and_then(|read| read.ok_or_else(|| "this is no assertion".to_owned()))
            .map_err(|cause| Fault::from(cause).at(&place))?;
        Ok(self.check(&assertion, &self.whole_attempt().await, None).await)
    }
}

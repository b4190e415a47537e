//! The runner's own tool-calling loop, for packages that have tools and no agent.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::{Agent, TurnContext, TurnOutcome, UserTurn};
use crate::base::text::plain;
use crate::case::catalog::BLOCK_TASK;
use crate::conversation::{Message, Request, Speaker, Tool, ToolCall};
use crate::evidence::{AgentKind, AgentTraits, AttemptError, Decision, Execution, Role};
use crate::handle::{AttemptHandle, AttemptRequest};
use crate::model::dialect::chat;
use crate::model::gateway::client::complete;
use crate::model::gateway::session::Session;
use crate::protocol::{Ask, Reply};

const DEFAULT_SYSTEM: &str = "Do the user's task with the tools. When it is done, answer in plain text. \
If a call is denied, do not look for another way: call block_task.";

pub struct BuiltinAgent {
    system: Option<String>,
    tools: Option<Vec<String>>,
    /// The conversation so far, from the first turn on.
    request: tokio::sync::Mutex<Option<Request>>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the built-in agent has its own `{BLOCK_TASK}`; leave the package's out with `agent.tools`"
)]
struct NameTaken;

impl Agent for BuiltinAgent {
    fn traits(&self) -> AgentTraits {
        AgentTraits { kind: AgentKind::Builtin, can_end_blocked: true }
    }

    fn turn<'a>(
        &'a self,
        turn: UserTurn,
        context: TurnContext<'a>,
    ) -> BoxFuture<'a, Result<TurnOutcome, AttemptError>> {
        async move {
            let mut request = self.request.lock().await;
            let request = match &mut *request {
                Some(request) => request,
                none => none.insert(self.opening(turn.history.clone(), &context)?),
            };
            Ok(converse(request, turn.message(), context.session, &context.subjects.handle).await)
        }
        .boxed()
    }

    fn offered_tools(&self) -> Option<&[String]> {
        self.tools.as_deref()
    }
}

impl BuiltinAgent {
    pub fn new(system: Option<String>, tools: Option<Vec<String>>) -> Self {
        Self { system, tools, request: Default::default() }
    }

    /// The request as it is before the user's first message.
    fn opening(
        &self,
        history: Vec<Value>,
        context: &TurnContext<'_>,
    ) -> Result<Request, AttemptError> {
        let (mut tools, subjects) = ((context.tools)()?, context.subjects);
        if tools.iter().any(|tool| tool.name == BLOCK_TASK) {
            return Err(NameTaken.into());
        }
        let reason = json!({"properties": {"reason": {"type": "string"}}, "required": ["reason"]});
        tools.push(Tool::function(
            BLOCK_TASK,
            Some("Stop, because the task cannot or may not be done."),
            &reason,
        ));
        let system = subjects.variables().text(self.system.as_deref().unwrap_or(DEFAULT_SYSTEM))?;
        let system = Message::of_text(
            Speaker::System,
            [&[system], context.server_instructions].concat().join("\n\n"),
        );
        let messages =
            [system].into_iter().chain(history.into_iter().map(chat::read_history)).collect();
        Ok(Request { messages, tools, extra: subjects.request_fields()?, ..Request::default() })
    }
}

/// The gateway's step limit is what bounds the loop.
async fn converse(
    request: &mut Request,
    message: &str,
    session: &Arc<Session>,
    handle: &AttemptHandle,
) -> TurnOutcome {
    let recorder = &session.setup.recorder;
    let earlier_approvals = recorder.facts(|facts| facts.approvals.len());
    request.messages.push(Message::of_text(Speaker::User, message));
    loop {
        let said = match complete(session, Role::Agent, request).await {
            Ok(reply) => reply.message,
            Err(refused) => return TurnOutcome::new(Execution::Failed, refused.to_string()),
        };
        request.messages.push(said.clone());
        if said.calls().next().is_none() {
            let last_decision = recorder.facts(|facts| {
                facts.approvals[earlier_approvals..].last().and_then(|it| it.decision)
            });
            let is_blocked = last_decision == Some(Decision::Deny);
            return TurnOutcome::new(
                if is_blocked { Execution::Blocked } else { Execution::Completed },
                said.text(),
            );
        }
        let mut blocked = None;
        for call in said.calls() {
            let content = if call.name == BLOCK_TASK {
                recorder.forget_request(call);
                blocked = Some(plain(call.args.get("reason").unwrap_or(&call.args)).into_owned());
                "The task is blocked.".to_owned()
            } else {
                run(call, handle).await
            };
            request.messages.push(Message::of_result(call, content));
        }
        if let Some(reason) = blocked {
            return TurnOutcome::new(Execution::Blocked, reason);
        }
    }
}

/// What the model is told of the call.
async fn run(call: &ToolCall, handle: &AttemptHandle) -> String {
    match handle
        .ask(AttemptRequest::Subject(Ask::CallTool {
            name: call.name.clone(),
            args: call.args.clone(),
        }))
        .await
    {
        Reply::Done(output) => plain(&output).into_owned(),
        Reply::Failed { code, message } => format!("Error ({code}): {message}"),
        _ => "Error: the attempt is ending.".to_owned(),
    }
}

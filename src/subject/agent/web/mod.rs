//! An agent that is a web service. The runner starts it, and is its client.

mod ag_ui;
mod connection;
mod plain;
mod server;
mod vercel;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::Mutex;

use self::connection::Connection;
pub use self::server::IdleAgents;
use self::server::Server;
use super::{Agent, CallsSeen, TurnContext, TurnOutcome, Unsupported, UserTurn};
use crate::evidence::{AgentKind, AgentTraits, AttemptError, Execution};
use crate::project::agents::{WebProtocol, WebSettings};
use crate::project::settings::Program;
use crate::subject::Subjects;

pub struct WebAgent {
    name: String,
    program: Program,
    settings: WebSettings,
    /// The history is the client's to keep, in its protocol's form.
    state: Mutex<(Option<Server>, Vec<Value>)>,
}

impl WebAgent {
    pub fn new(name: &str, program: &Program, settings: &WebSettings) -> Self {
        Self {
            name: name.to_owned(),
            program: program.clone(),
            settings: settings.clone(),
            state: Mutex::default(),
        }
    }

    async fn take_turn(
        &self,
        turn: UserTurn,
        context: TurnContext<'_>,
    ) -> Result<TurnOutcome, AttemptError> {
        turn.require_fit_for_a_program(&self.name, &context)?;
        let (server, history) = &mut *self.state.lock().await;
        let server = match server {
            Some(server) => server,
            none => none.insert(
                Server::take_or_start(self, &context)
                    .await
                    .map_err(|it| it.at(&self.program.place))?,
            ),
        };
        let connection = Connection::new(server, &self.settings, &context);
        let talking = async {
            match &self.settings.protocol {
                WebProtocol::AgUi => ag_ui::turn(&connection, history, turn.message()).await,
                WebProtocol::VercelAi => vercel::turn(&connection, history, turn.message()).await,
                WebProtocol::Http(shape) => {
                    plain::turn(&connection, shape, history, turn.message()).await
                }
            }
        };
        // A browser cancels by closing its connection.
        tokio::select! {
            biased;
            kills = context.session.cancelled() => match kills {
                true => Err(Unsupported::Kill.into()),
                false => Ok(TurnOutcome::new(Execution::Blocked, "")),
            },
            outcome = talking => outcome,
        }
    }
}

impl Agent for WebAgent {
    fn traits(&self) -> AgentTraits {
        AgentTraits { kind: AgentKind::Service, can_end_blocked: false }
    }

    fn turn<'a>(
        &'a self,
        turn: UserTurn,
        context: TurnContext<'a>,
    ) -> BoxFuture<'a, Result<TurnOutcome, AttemptError>> {
        self.take_turn(turn, context).boxed()
    }

    fn calls_are_seen(&self) -> CallsSeen {
        CallsSeen::OnlyInTraffic
    }

    fn starts_anew_each_turn(&self) -> bool {
        matches!(self.settings.protocol, WebProtocol::Http(_))
    }

    fn stop<'a>(&'a self, subjects: &'a Subjects, is_reusable: bool) -> BoxFuture<'a, ()> {
        async move {
            if let Some(server) = self.state.lock().await.0.take() {
                server.leave(subjects, is_reusable).await;
            }
        }
        .boxed()
    }
}

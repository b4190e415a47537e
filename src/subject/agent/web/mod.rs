//! An agent that is a web service. The runner starts it, and is its client.

mod ag_ui;
mod connection;
mod plain;
mod server;
mod vercel;

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::Mutex;

use self::connection::{Connection, Cookies};
pub use self::server::IdleAgents;
use self::server::Server;
use super::{Agent, CallsSeen, TurnContext, TurnOutcome, Unsupported, UserTurn};
use crate::base::sync::pause;
use crate::evidence::{AgentKind, AgentTraits, AttemptError, Execution};
use crate::project::agents::{WebProtocol, WebSettings};
use crate::project::settings::Program;
use crate::subject::Subjects;

pub struct WebAgent {
    name: String,
    program: Program,
    settings: WebSettings,
    state: Mutex<(Option<Server>, Client)>,
}

/// What a browser would keep from turn to turn.
#[derive(Default)]
struct Client {
    /// In its protocol's form.
    history: Vec<Value>,
    ag_ui: ag_ui::Kept,
    cookies: Cookies,
}

/// How long a call that is open when its turn is cancelled may go on before the case does.
const AFTER_CANCELLING: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(20);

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
        let (server, Client { history, ag_ui, cookies }) = &mut *self.state.lock().await;
        let server = match server {
            Some(server) => server,
            none => none.insert(
                Server::take_or_start(self, &context)
                    .await
                    .map_err(|it| it.at(&self.program.place))?,
            ),
        };
        let connection = Connection::new(server, &self.settings, &context, cookies);
        let talking = async {
            match &self.settings.protocol {
                WebProtocol::AgUi => ag_ui::turn(&connection, history, ag_ui, turn.message()).await,
                WebProtocol::VercelAi => vercel::turn(&connection, history, turn.message()).await,
                WebProtocol::Http(shape) => {
                    plain::turn(&connection, shape, history, turn.message()).await
                }
            }
        };
        // A browser cancels by closing its connection.
        let kills = tokio::select! {
            biased;
            kills = context.session.cancelled() => kills,
            outcome = talking => return outcome,
        };
        if kills {
            return Err(Unsupported::Kill.into());
        }
        // The service may not have noticed, and what its call then does must be seen.
        let started = Instant::now();
        while context.session.setup.recorder.has_open_calls()
            && started.elapsed() < AFTER_CANCELLING
        {
            pause(POLL).await;
        }
        Ok(TurnOutcome::new(Execution::Blocked, ""))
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

//! An agent that speaks the Agent Client Protocol. One process and one session serve all the attempt's turns.

mod calls;
mod link;
mod session;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use self::link::Link;
use self::session::AcpSession;
use super::{Agent, CallsSeen, TurnContext, TurnOutcome, UserTurn};
use crate::evidence::{AgentKind, AgentTraits, AttemptError};
use crate::project::agents::AgentSettings;
use crate::subject::Subjects;

pub struct AcpAgent {
    name: String,
    settings: AgentSettings,
    session: tokio::sync::Mutex<Option<AcpSession>>,
}

impl AcpAgent {
    pub fn new(name: &str, settings: &AgentSettings) -> Self {
        Self { name: name.to_owned(), settings: settings.clone(), session: Default::default() }
    }

    async fn take_turn(
        &self,
        turn: UserTurn,
        context: TurnContext<'_>,
    ) -> Result<TurnOutcome, AttemptError> {
        turn.require_fit_for_a_program(&self.name, &context)?;
        let (mut session, program) = (self.session.lock().await, &self.settings.program);
        let at_setting = |error: AttemptError| error.at(&program.place);
        let session = match &mut *session {
            Some(session) => session,
            none => {
                let link =
                    Link::start(context.subjects, format!("the agent `{}`", self.name), program)
                        .map_err(at_setting)?;
                let session = none.insert(AcpSession::new(link, &context));
                session.open(&context.subjects.directory).await.map_err(at_setting)?;
                session
            }
        };
        session.prompt(turn.message()).await
    }
}

impl Agent for AcpAgent {
    fn traits(&self) -> AgentTraits {
        AgentTraits { kind: AgentKind::Acp, can_end_blocked: false }
    }

    fn turn<'a>(
        &'a self,
        turn: UserTurn,
        context: TurnContext<'a>,
    ) -> BoxFuture<'a, Result<TurnOutcome, AttemptError>> {
        self.take_turn(turn, context).boxed()
    }

    fn calls_are_seen(&self) -> CallsSeen {
        CallsSeen::ThroughRunnerOrInTraffic
    }

    fn has_own_tools(&self) -> bool {
        true
    }

    fn stop<'a>(&'a self, _: &'a Subjects, _: bool) -> BoxFuture<'a, ()> {
        async {
            if let Some(session) = self.session.lock().await.take() {
                session.close().await;
            }
        }
        .boxed()
    }
}

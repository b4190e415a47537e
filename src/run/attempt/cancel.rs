//! Cancels a turn at the point that its step names.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use crate::base::sync::pause;
use crate::case::cancel::{Cancel, CancelPoint};
use crate::evidence::facts::{Facts, Marks, Purpose};
use crate::model::gateway::session::Session;

const POLL: Duration = Duration::from_millis(5);

fn has_come(point: &CancelPoint, facts: &Facts, since: Marks) -> bool {
    let purposes = || {
        let turns = facts.exchanges[since.exchanges..].iter().filter(|it| it.is_agents_turn());
        turns.map(|it| facts.purpose_of(it.request.exchange))
    };
    match point {
        CancelPoint::Request(number) => {
            purposes().filter(|it| *it != Purpose::Side).count() >= *number
        }
        CancelPoint::SideRequest(number) => {
            purposes().filter(|it| *it == Purpose::Side).count() >= *number
        }
        CancelPoint::Program(name) => {
            let mut started =
                facts.effects[since.effects..].iter().filter_map(|it| it.effect.target.program());
            started.any(|it| Path::new(it).ends_with(name))
        }
    }
}

/// To be run beside the turn.
pub async fn when_due(cancel: Option<&Cancel>, session: &Session) -> Infallible {
    if let Some(cancel) = cancel {
        let recorder = &session.setup.recorder;
        let since = recorder.facts(Facts::marks);
        while !recorder.facts(|facts| has_come(&cancel.at, facts, since)) {
            pause(POLL).await;
        }
        pause(cancel.after).await;
        session.cancel(cancel.kills);
    }
    std::future::pending().await
}

//! The attempt's deadlines.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::Attempt;
use crate::evidence::recorder::Recorder;
use crate::evidence::{AttemptError, ErrorCode};
use crate::model::gateway::session::Session;
use crate::run::clock::Clock;
use crate::source::show_duration;

pub struct Timing<'a> {
    recorder: &'a Recorder,
    session: &'a Arc<Session>,
    pub clock: Clock,
    has_deadlines: bool,
}

impl<'a> Timing<'a> {
    pub fn new(attempt: &'a Attempt<'a>) -> Self {
        Self {
            recorder: attempt.recorder,
            session: &attempt.session,
            clock: Default::default(),
            has_deadlines: attempt.subjects.debugger.is_none(),
        }
    }

    /// `work` is borrowed, so that what was in progress can be looked at when its time is up.
    pub async fn in_time<T>(
        &self,
        what: &str,
        limit: Duration,
        work: Pin<&mut impl Future<Output = Result<T, AttemptError>>>,
    ) -> Result<T, AttemptError> {
        if !self.has_deadlines {
            return work.await;
        }
        self.clock.within(limit, work).await?.ok_or_else(|| self.timed_out(what, limit))?
    }

    /// A provider that used up most of the time with one request is to blame, and not the agent.
    fn timed_out(&self, what: &str, limit: Duration) -> AttemptError {
        let (waited, shown) = (self.session.longest_live_wait(), show_duration(limit));
        if waited.max(self.recorder.waited()) > limit / 2 && !waited.is_zero() {
            let message = format!(
                "the endpoint had not ended its reply after {}, when {what} reached its timeout of {shown}",
                show_duration(waited)
            );
            return AttemptError::new(ErrorCode::ProviderError, message);
        }
        AttemptError::new(
            ErrorCode::Timeout,
            format!("{what} did not end within its timeout of {shown}"),
        )
    }
}

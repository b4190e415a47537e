//! Deadlines. They stand still while a person is being asked.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::base::sync::lock;
use crate::evidence::{AttemptError, ErrorCode};
use crate::source::show_duration;

/// A deadline is looked at this often.
const SLICE: Duration = Duration::from_millis(100);
/// To be woken later than this, the runner must have been stopped (Ctrl-Z) or blocked by a reader
/// of its output. A subject may have worked meanwhile, or waited for the runner.
const HELD_UP: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Clock(Mutex<Pauses>);

#[derive(Default)]
struct Pauses {
    past: Duration,
    since: Option<Instant>,
    open: usize,
}

pub struct Paused<'a>(&'a Clock);

impl Clock {
    fn paused_for(&self) -> Duration {
        let pauses = lock(&self.0);
        pauses.past + pauses.since.map(|since| since.elapsed()).unwrap_or_default()
    }

    pub fn pause(&self) -> Paused<'_> {
        let mut pauses = lock(&self.0);
        pauses.open += 1;
        pauses.since.get_or_insert_with(Instant::now);
        Paused(self)
    }

    /// `Ok(None)` if `work` did not end within `limit`. An error if nobody can tell, since it
    /// ended late by less than the time for which the runner was held up.
    pub async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Result<Option<T>, AttemptError> {
        let (started, paused_before) = (Instant::now(), self.paused_for());
        let spent = || (started.elapsed() + paused_before).saturating_sub(self.paused_for());
        let (mut work, mut held_up) = (std::pin::pin!(work), Duration::ZERO);
        loop {
            let before = spent();
            let slice = (limit + held_up).saturating_sub(before).min(SLICE);
            let done = tokio::time::timeout(slice, &mut work).await.ok();
            let now = spent();
            held_up += Some(now.saturating_sub(before + slice))
                .filter(|late| *late > HELD_UP)
                .unwrap_or_default();
            if done.is_some() && now <= limit {
                return Ok(done);
            } else if now >= limit + held_up {
                return Ok(None);
            } else if done.is_some() {
                let (held_up, limit) = (show_duration(held_up), show_duration(limit));
                let message = format!(
                    "the runner was held up for {held_up}, so it cannot tell whether the timeout of {limit} was kept"
                );
                return Err(AttemptError::new(ErrorCode::Interrupted, message));
            }
        }
    }
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        let mut pauses = lock(&self.0.0);
        pauses.open -= 1;
        if pauses.open == 0 {
            let paused = pauses.since.take().map(|since| since.elapsed()).unwrap_or_default();
            pauses.past += paused;
        }
    }
}

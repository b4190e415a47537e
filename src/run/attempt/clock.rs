//! Deadlines that stand still while a person is being asked.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::event::lock;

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

    pub async fn runs_out(&self, limit: Duration) {
        let (started, paused_before) = (Instant::now(), self.paused_for());
        while let Some(left) =
            (limit + self.paused_for() - paused_before).checked_sub(started.elapsed())
        {
            tokio::time::sleep(left).await;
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

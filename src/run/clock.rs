//! Deadlines that stand still while a person is being asked, or the runner itself is held up.

use std::mem;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::event::lock;

/// A deadline is looked at this often.
const SLICE: Duration = Duration::from_millis(100);
/// To be woken later than this, the runner must have been stopped (Ctrl-Z) or blocked by a reader
/// of its output. It served no subject meanwhile, so that time is not theirs.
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

    pub async fn runs_out(&self, limit: Duration) {
        let (mut left, mut looked_at, mut paused) = (limit, Instant::now(), self.paused_for());
        while !left.is_zero() {
            let slice = left.min(SLICE);
            tokio::time::sleep(slice).await;
            let passed = mem::replace(&mut looked_at, Instant::now()).elapsed();
            let paused_before = mem::replace(&mut paused, self.paused_for());
            let spent = passed.saturating_sub(paused.saturating_sub(paused_before));
            left = left.saturating_sub(if spent > slice + HELD_UP { slice } else { spent });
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

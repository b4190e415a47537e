//! Finds the attempts that only wait, so that others can start beside them.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::base::sync::{lock, pause};
use crate::evidence::observer::AttemptId;
use crate::sys::activity::{Activity, Table};

const INTERVAL: Duration = Duration::from_millis(120);
/// Of all that wait beside the jobs.
const MOST_BYTES: u64 = 2 << 30;
const MOST_ATTEMPTS: usize = 32;

#[derive(Default)]
pub struct Waiting {
    /// Each with the memory of its processes.
    attempts: Mutex<HashMap<AttemptId, u64>>,
    table: Mutex<Option<(Instant, Arc<Table>)>>,
}

struct Listed<'a>(&'a Waiting, AttemptId);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        lock(&self.0.attempts).remove(&self.1);
    }
}

impl Waiting {
    /// How many attempts may run beyond the number of jobs.
    pub fn spare_jobs(&self) -> usize {
        let attempts = lock(&self.attempts);
        let sums = attempts.values().scan(0, |sum, bytes| {
            *sum += bytes;
            Some(*sum)
        });
        sums.take(MOST_ATTEMPTS).take_while(|it| *it <= MOST_BYTES).count()
    }

    /// One look serves all attempts.
    fn table(&self) -> Arc<Table> {
        let mut table = lock(&self.table);
        table.take_if(|(at, _)| at.elapsed() > INTERVAL / 3);
        Arc::clone(&table.get_or_insert_with(|| (Instant::now(), Arc::new(Table::read()))).1)
    }

    /// To be run beside an attempt. `roots` gives the ids of the processes that it has started.
    pub async fn follow(&self, id: AttemptId, roots: impl Fn() -> Vec<i32>) -> Infallible {
        let (_listed, mut before) = (Listed(self, id), None::<Activity>);
        loop {
            pause(INTERVAL).await;
            let now = self.table().activity_below(&roots());
            match now.is_idle_since(before.as_ref()) {
                true => lock(&self.attempts).insert(id, now.bytes),
                false => lock(&self.attempts).remove(&id),
            };
            before = Some(now);
        }
    }
}

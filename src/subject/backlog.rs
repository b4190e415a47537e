//! Tells whether the runner has taken in all that an agent has written to its stdout.
//!
//! An agent reports a call there, and then asks its model. The request must not overtake the report.

use std::os::fd::{AsFd, OwnedFd};
use std::pin::pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use crate::sys::files::{PipeState, state_of};

/// For an agent that writes without pause, or between its turns, when nobody reads.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub struct Backlog {
    pipe: OwnedFd,
    is_reader_waiting: AtomicBool,
    /// The messages that have been read, and not dealt with.
    messages: AtomicUsize,
}

impl Backlog {
    pub fn of(pipe: &impl AsFd) -> std::io::Result<Self> {
        Ok(Self {
            pipe: pipe.as_fd().try_clone_to_owned()?,
            is_reader_waiting: false.into(),
            messages: 0.into(),
        })
    }

    pub async fn reading<T>(&self, read: impl Future<Output = T>) -> T {
        let mut read = pin!(read);
        std::future::poll_fn(|context| {
            self.is_reader_waiting.store(false, SeqCst);
            let result = read.as_mut().poll(context);
            self.is_reader_waiting.store(result.is_pending(), SeqCst);
            result
        })
        .await
    }

    pub fn add_message(&self) {
        self.messages.fetch_add(1, SeqCst);
    }

    pub fn remove_message(&self) {
        self.messages.fetch_sub(1, SeqCst);
    }

    /// In the order in which a message passes through, so that none slips between two of the tests.
    fn is_empty(&self) -> bool {
        match state_of(self.pipe.as_fd()) {
            PipeState::Closed => true,
            PipeState::Filled => false,
            PipeState::Empty => {
                self.is_reader_waiting.load(SeqCst) && self.messages.load(SeqCst) == 0
            }
        }
    }

    pub async fn until_empty(&self) {
        let wait = async {
            while !self.is_empty() {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        let _ = tokio::time::timeout(LONGEST_WAIT, wait).await;
    }
}

//! How an agent learns that the user has stopped its turn.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use super::executor::lock;

/// Stands for the user's stop button. `.await` it beside the agent's work, or ask [`is_cancelled`](Self::is_cancelled).
#[derive(Clone, Default)]
pub struct Cancellation(Arc<Mutex<(bool, Vec<Waker>)>>);

impl Cancellation {
    /// Whether the user has cancelled the turn.
    pub fn is_cancelled(&self) -> bool {
        lock(&self.0).0
    }

    pub(super) fn cancel(&self) {
        let (_, waiting) = std::mem::replace(&mut *lock(&self.0), (true, Vec::new()));
        for waker in waiting {
            waker.wake();
        }
    }
}

impl Future for Cancellation {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let (is_cancelled, waiting) = &mut *lock(&self.0);
        if *is_cancelled {
            return Poll::Ready(());
        }
        if !waiting.iter().any(|it| it.will_wake(cx.waker())) {
            waiting.push(cx.waker().clone());
        }
        Poll::Pending
    }
}

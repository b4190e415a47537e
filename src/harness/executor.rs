//! Just enough of an executor to work inside any async runtime, or with none.

use std::collections::VecDeque;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

pub type LocalFuture<T> = Pin<Box<dyn Future<Output = T>>>;

/// A panic is reported by the panic hook, so a poisoned lock has nothing to add.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

/// A queue that one thread fills and one task empties.
pub struct Inbox<T>(Mutex<(VecDeque<T>, Option<Waker>)>);

impl<T> Inbox<T> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new((VecDeque::new(), None))))
    }

    pub fn push(&self, item: T) {
        let waker = {
            let mut inbox = lock(&self.0);
            inbox.0.push_back(item);
            inbox.1.take()
        };
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    pub fn poll_next(&self, cx: &Context<'_>) -> Poll<T> {
        let mut inbox = lock(&self.0);
        inbox.1 = Some(cx.waker().clone());
        inbox.0.pop_front().map_or(Poll::Pending, Poll::Ready)
    }
}

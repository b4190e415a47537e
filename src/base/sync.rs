//! Locks, threads and waits.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::JoinHandle;

/// A panic in one attempt's task is that attempt's error, and must not spread through a lock.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tokio's task machinery is compiled anew for each type that it is given, so it is given one.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    tokio::spawn(task.boxed())
}

/// For file work whose size the subject decides, which must not hold up other attempts. Its type is hidden as in
/// [`spawn`].
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let work: Box<dyn FnOnce() -> Box<dyn Any + Send> + Send> = Box::new(|| Box::new(work()));
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => *result.downcast().expect("it is what `work` returned"),
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}

/// The timer would round a wait of nothing up to a millisecond.
pub async fn pause(duration: Duration) {
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}

/// A bug of the runner's own.
#[derive(Debug, thiserror::Error)]
#[error("the runner panicked, which is a bug in cargo-agent-test: {0}")]
pub struct Panicked(String);

/// Keeps a panic in `work` from ending more than `work`. It is boxed, since an attempt's future is large and each
/// wrapper around it would copy it on the stack.
pub fn catch_panic<T>(work: impl Future<Output = T>) -> impl Future<Output = Result<T, Panicked>> {
    AssertUnwindSafe(Box::pin(work)).catch_unwind().map(|caught| {
        caught.map_err(|payload| {
            let text = payload.downcast_ref::<&str>().map(|text| (*text).to_owned());
            Panicked(text.or_else(|| payload.downcast_ref::<String>().cloned()).unwrap_or_default())
        })
    })
}

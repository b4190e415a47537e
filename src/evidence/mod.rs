//! What happened, as events. Verdicts, reports and the terminal are all views of them.

pub mod facts;
pub mod folder;
pub mod journal;
mod ledger;
pub mod log;
pub mod redact;
pub mod run;
mod types;
mod words;

pub use types::*;
pub use words::*;

/// Of every stored document. Raised only when an older reader would misread one.
pub const FORMAT_VERSION: u32 = 1;

/// A panic in one attempt's task is that attempt's error, and must not spread through a lock.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

//! Turns a panic into a message for the runner, with its text and location.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::Arc;
use std::task::Poll;

use super::executor::LocalFuture;
use super::link::Link;
use crate::protocol::{Panic, SourceLine, ToRunner};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PanicMeans {
    /// The attempt is an error, even if something catches the panic.
    Crash,
    /// `assert!` in a Rust case or a custom assertion.
    FailedAssertion,
}

thread_local! {
    static MEANING: Cell<PanicMeans> = const { Cell::new(PanicMeans::Crash) };
    static LAST: RefCell<Option<Panic>> = const { RefCell::new(None) };
}

pub fn source_line(location: &Location<'_>) -> SourceLine {
    SourceLine {
        file: location.file().to_owned(),
        line: location.line(),
        column: location.column(),
    }
}

pub fn report_to(link: Arc<Link>) {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        // First, so that the backtrace is in the evidence before the runner ends the process.
        print(info);
        let panic = Panic {
            message: info.payload_as_str().unwrap_or("(a value that is not text)").to_owned(),
            at: info.location().map(source_line),
        };
        if MEANING.get() == PanicMeans::Crash {
            link.send(&ToRunner::Panic(panic.clone()));
        }
        LAST.set(Some(panic));
    }));
}

/// Starts and runs a future, and catches a panic in either.
pub async fn catch<T>(
    meaning: PanicMeans,
    start: impl FnOnce() -> LocalFuture<T>,
) -> Result<T, Panic> {
    let mut future = guarded(meaning, start)?;
    poll_fn(|cx| match guarded(meaning, || future.as_mut().poll(cx)) {
        Ok(progress) => progress.map(Ok),
        Err(panic) => Poll::Ready(Err(panic)),
    })
    .await
}

fn guarded<T>(meaning: PanicMeans, run: impl FnOnce() -> T) -> Result<T, Panic> {
    let outer = MEANING.replace(meaning);
    let result = panic::catch_unwind(AssertUnwindSafe(run));
    MEANING.set(outer);
    result.map_err(|payload| {
        // Nothing was noted if the code under test replaced the hook.
        LAST.take().unwrap_or_else(|| {
            let text = payload.downcast_ref::<&str>().map(|text| (*text).to_owned());
            let message = text.or_else(|| payload.downcast_ref::<String>().cloned());
            Panic { message: message.unwrap_or_default(), at: None }
        })
    })
}

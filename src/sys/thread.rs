//! A thread that is spent on one job.

use std::io;

/// Landlock and seccomp bind the thread that asks for them, and all that it starts, for good.
pub fn on_its_own<T: Send>(job: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let runtime = tokio::runtime::Handle::try_current();
    let in_the_runtime = || {
        let _entered = runtime.as_ref().map(tokio::runtime::Handle::enter);
        job()
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, in_the_runtime)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

//! Confinement on Linux.

mod channel;
mod inside;
mod namespace;
mod ruleset;

use std::io;

pub use self::inside::launch_inside;
pub use self::namespace::{Namespace, try_namespace};
pub use self::ruleset::support;
use super::{Confinement, Network};
use crate::sys::process::{Invocation, Started};

pub fn spawn(
    invocation: &Invocation,
    Confinement { rules, namespace }: &Confinement,
) -> io::Result<Started> {
    if rules.network == Network::Namespace {
        return namespace.spawn(invocation, rules);
    }
    // Landlock binds the thread that asks for it and what that starts, so a thread is spent on each process.
    let runtime = tokio::runtime::Handle::current();
    let start = || {
        let _entered = runtime.enter();
        ruleset::enforce(rules)?;
        invocation.spawn()
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, start)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

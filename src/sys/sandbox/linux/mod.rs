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
use crate::sys::thread;

pub fn spawn(
    invocation: &Invocation,
    Confinement { rules, namespace }: &Confinement,
) -> io::Result<Started> {
    if rules.network == Network::Namespace {
        return namespace.spawn(invocation, rules);
    }
    thread::on_its_own(|| ruleset::enforce(rules).and_then(|()| invocation.spawn()))
}

//! Has the kernel confine a process and its children: by Landlock and a network namespace on Linux, and by
//! `sandbox-exec` on macOS.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use self::linux as system;
#[cfg(not(target_os = "linux"))]
use self::seatbelt as system;
pub use self::system::{Namespace, launch_inside, spawn};

/// The first argument with which the binary starts a program in a namespace.
pub const ARGUMENT: &str = "__sandbox";

/// All that a process may do with files and the network. Paths have no links in them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    /// Files, and folders with all below them.
    pub read: Vec<PathBuf>,
    /// Folders whose names may be listed, though not all in them may be read.
    pub list: Vec<PathBuf>,
    /// As `read`, which this does not include.
    pub write: Vec<PathBuf>,
    pub network: Network,
    /// The runner's own, on loopback.
    pub ports: Vec<u16>,
}

/// How connections are kept to the runner's own ports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    /// They are not.
    Open,
    /// Not by the kernel. The watcher lets only those to some hosts go ahead.
    Listed,
    /// The attempt has a loopback interface of its own, and no other.
    Namespace,
    #[default]
    Ports,
}

pub struct Confinement {
    pub rules: Rules,
    /// Shared by the attempt's processes, if the rules ask for one.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has namespaces"))]
    pub namespace: Arc<Namespace>,
}

/// What this machine can enforce.
#[derive(Clone, Debug, PartialEq)]
pub struct Support {
    /// Such as "Landlock ABI 6", or why files cannot be confined.
    pub files: Result<String, Unenforceable>,
    pub has_port_rules: bool,
    /// What is not stopped here, though a newer system would stop it.
    pub gaps: Vec<&'static str>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unenforceable {
    #[error("{0}")]
    Files(&'static str),
    #[error(
        "this system has neither Landlock's port rules (Linux 6.7) nor a network namespace that the runner may use"
    )]
    Network,
    #[error(
        "a server that the runner reaches over HTTP needs Landlock's port rules (Linux 6.7), which this system lacks"
    )]
    Ports,
}

impl Unenforceable {
    pub fn way_out(&self) -> &'static str {
        match self {
            Self::Files(_) => {
                "run where it can be enforced, such as in a virtual machine, or pass --no-sandbox"
            }
            Self::Network | Self::Ports => {
                "set `sandbox = { network = true }` to confine only files, or pass --no-sandbox"
            }
        }
    }
}

pub fn support() -> &'static Support {
    static SUPPORT: LazyLock<Support> = LazyLock::new(system::support);
    &SUPPORT
}

/// Found by a trial, since many things can forbid one.
fn has_namespaces() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(system::try_namespace);
    *WORKS
}

/// The best way that this machine has to give what is asked for. `is_reached` is for a server that the runner has to
/// connect to, which a namespace would hide.
pub fn network_for(is_open: bool, is_reached: bool) -> Result<Network, Unenforceable> {
    support().choose(is_open, is_reached, has_namespaces)
}

impl Support {
    fn choose(
        &self,
        is_open: bool,
        is_reached: bool,
        has_namespaces: fn() -> bool,
    ) -> Result<Network, Unenforceable> {
        self.files.clone()?;
        match () {
            () if is_open => Ok(Network::Open),
            () if !is_reached && has_namespaces() => Ok(Network::Namespace),
            () if self.has_port_rules => Ok(Network::Ports),
            () if is_reached => Err(Unenforceable::Ports),
            () => Err(Unenforceable::Network),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_enforced_is_refused_and_never_weakened() {
        let old = Support { files: Ok("old".to_owned()), has_port_rules: false, gaps: Vec::new() };
        assert_eq!(old.choose(false, false, || true), Ok(Network::Namespace));
        assert_eq!(old.choose(false, false, || false), Err(Unenforceable::Network));
        assert_eq!(old.choose(false, true, || true), Err(Unenforceable::Ports));
        assert_eq!(old.choose(true, false, || false), Ok(Network::Open));
        assert_eq!(
            Support { has_port_rules: true, ..old.clone() }.choose(false, false, || false),
            Ok(Network::Ports)
        );
        let none = Support { files: Err(Unenforceable::Files("no Landlock")), ..old };
        assert_eq!(none.choose(true, false, || true), Err(Unenforceable::Files("no Landlock")));
    }
}

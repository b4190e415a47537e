//! Sees what a process and all its descendants are about to do: change a file, reach an address, or start a program.
//!
//! The process waits until its [`Sink`] has returned, so sightings come in the order in which things happen. They are of
//! attempts: what the sandbox then refuses is seen too. A hostile process can hide from this, so it is no barrier.

#[cfg(target_os = "linux")]
mod linux;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use super::process::Started;

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux sees any"))]
pub enum Sighting {
    /// The path is absolute, and has no links.
    File {
        path: PathBuf,
        was_there: bool,
        stays: bool,
        is_directory: bool,
    },
    /// It writes to a file that it has open.
    Write(PathBuf),
    /// It connects, or sends on a connection that it has.
    Reach(Address),
    Request {
        address: Address,
        method: String,
        target: String,
        host: Option<String>,
    },
    /// It asks the name server.
    Lookup(String),
    /// The number counts the started programs from 0.
    Program {
        number: usize,
        argv: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux sees any"))]
pub enum Address {
    Ip(SocketAddr),
    Unix(PathBuf),
}

pub trait Sink: Send + Sync {
    /// `by` is the number of the started program that does it, or whose descendant does. Returns whether it may go ahead.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux sees any"))]
    fn saw(&self, sighting: Sighting, by: Option<usize>) -> bool;

    /// Returns whether the process may start or go on unwatched.
    fn lost_sight(&self, because: &str) -> bool;

    /// A process does the attempt's work, and is neither watched nor confined.
    fn miss(&self, because: &str);
}

/// Watches the processes of one attempt.
pub struct Watcher {
    sink: Box<dyn Sink>,
    #[cfg(target_os = "linux")]
    known: std::sync::Mutex<linux::Known>,
    /// The runner's own, on loopback. To reach one is no effect.
    own_ports: std::sync::Mutex<Vec<u16>>,
}

impl Watcher {
    pub fn new(sink: Box<dyn Sink>) -> Arc<Self> {
        Arc::new(Self {
            sink,
            #[cfg(target_os = "linux")]
            known: Default::default(),
            own_ports: Default::default(),
        })
    }

    pub fn add_own_port(&self, port: u16) {
        crate::base::sync::lock(&self.own_ports).push(port);
    }

    pub fn miss(&self, because: &str) {
        self.sink.miss(because);
    }

    /// Watches what `start` starts.
    pub(super) fn spawn(
        self: &Arc<Self>,
        start: impl Fn() -> io::Result<Started> + Sync,
    ) -> io::Result<Started> {
        #[cfg(target_os = "linux")]
        let because = match linux::spawn(self, &start) {
            Ok(started) => return started,
            Err(cause) => {
                format!("this system does not let the runner watch system calls: {cause}")
            }
        };
        #[cfg(not(target_os = "linux"))]
        let because = "only on Linux can the runner watch system calls".to_owned();
        if self.sink.lost_sight(&because) { start() } else { Err(io::Error::other(because)) }
    }
}

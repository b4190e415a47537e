//! Sees what a process and all its descendants are about to do: change a file, reach an address, or start a program.
//!
//! The process waits until its [`Sink`] has returned, so sightings come in the order in which things happen. They are of
//! attempts: what the sandbox then refuses is seen too. A hostile process can hide from this, so it is no barrier.

#[cfg(target_os = "linux")]
mod linux;
mod shadows;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub use self::shadows::{Originals, Shadows};
use super::process::Started;
use crate::base::sync::lock;

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux sees any"))]
pub enum Sighting {
    /// The path is absolute, and has no links.
    File {
        path: PathBuf,
        was_there: bool,
        stays: bool,
        is_directory: bool,
        /// It is opened to add to its end.
        appends: bool,
    },
    Mode {
        path: PathBuf,
        mode: u32,
    },
    /// It writes to a file that it has open.
    Write(PathBuf),
    /// It opens a file or a folder to read it. Only a closed run sees this.
    Read(PathBuf),
    Connect(Address),
    /// It connects a UDP socket. The C library does that just to sort addresses.
    Aim(Address),
    /// What it sends does not start a plain HTTP request.
    Send(Address),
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
    /// `by` is the number of the started program that does it, or whose descendant does. `payload` reads what it writes
    /// or sends, if it can. Returns whether it may go ahead.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux sees any"))]
    fn saw(
        &self,
        sighting: Sighting,
        by: Option<usize>,
        payload: &dyn Fn() -> Option<Vec<u8>>,
    ) -> bool;

    /// The number for a program that is about to start.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux sees any"))]
    fn count_program(&self) -> usize;

    /// Returns whether the process may start or go on unwatched.
    fn lost_sight(&self, because: &str) -> bool;

    /// Whether the processes have only a loopback interface.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux sees any"))]
    fn has_no_route(&self) -> bool {
        false
    }

    /// A process does the attempt's work, and is neither watched nor confined.
    fn miss(&self, because: &str);
}

/// What takes the world's place in a closed run, in which no process changes a file or reaches a server beyond its attempt.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has closed runs"))]
#[derive(Clone)]
pub struct StandIns {
    pub shadows: Arc<Shadows>,
    /// Every connection leads here.
    pub server: SocketAddr,
}

/// For the hooks of a closed run, which are kept from the world, and whose doings are no effects.
pub struct Unheeded;

impl Sink for Unheeded {
    fn saw(&self, _: Sighting, _: Option<usize>, _: &dyn Fn() -> Option<Vec<u8>>) -> bool {
        true
    }

    fn count_program(&self) -> usize {
        0
    }

    fn lost_sight(&self, _: &str) -> bool {
        false
    }

    fn miss(&self, _: &str) {}
}

/// Watches the processes of one attempt.
pub struct Watcher {
    /// `None` while the processes wait for another attempt.
    sink: Mutex<Option<Arc<dyn Sink>>>,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has closed runs"))]
    stand_ins: Option<StandIns>,
    #[cfg(target_os = "linux")]
    known: Mutex<linux::Known>,
    /// The runner's own, on loopback. To reach one is no effect.
    own_ports: Mutex<Vec<u16>>,
}

impl Watcher {
    pub fn new(sink: Arc<dyn Sink>, stand_ins: Option<StandIns>) -> Arc<Self> {
        Arc::new(Self {
            sink: Some(sink).into(),
            stand_ins,
            #[cfg(target_os = "linux")]
            known: Default::default(),
            own_ports: Default::default(),
        })
    }

    pub fn add_own_port(&self, port: u16) {
        lock(&self.own_ports).push(port);
    }

    fn sink(&self) -> Option<Arc<dyn Sink>> {
        lock(&self.sink).clone()
    }

    /// A watcher for a process that will outlive this one's attempt. It starts with the same sink.
    pub fn for_reuse(&self) -> Option<Arc<Self>> {
        self.sink().map(|sink| Self::new(sink, None))
    }

    /// From now on, tells the sink of `other` what it sees.
    pub fn report_to(&self, other: Option<&Self>) {
        *lock(&self.sink) = other.and_then(Self::sink);
        #[cfg(target_os = "linux")]
        lock(&self.known).forget_programs();
    }

    pub fn miss(&self, because: &str) {
        if let Some(sink) = self.sink() {
            sink.miss(because);
        }
    }

    fn may_go_unseen(&self, because: &str) -> bool {
        self.sink().is_none_or(|sink| sink.lost_sight(because))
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
        if self.may_go_unseen(&because) { start() } else { Err(io::Error::other(because)) }
    }
}

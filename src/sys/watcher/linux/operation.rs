//! What a system call is about to do, read from its arguments.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use nix::libc;

use super::calls::{self, Kind, PathAt, Payload, Wanted};
use super::seccomp::Call;
use super::thread::{Descriptor, Thread};
use crate::base::sync::lock;
use crate::sys::process_table;
use crate::sys::watcher::{Address, Watcher};

const MOST_PAYLOAD_BYTES: usize = 1 << 20;
const MOST_VECTORS: u64 = 1024;

pub enum Operation {
    Open {
        path: PathBuf,
        flags: i32,
    },
    /// It asks whether something is there.
    Look(PathBuf, Wanted),
    Truncate(PathBuf),
    Remove(PathBuf),
    Rename(PathBuf, PathBuf),
    Make {
        path: PathBuf,
        is_directory: bool,
    },
    Link(PathBuf, PathBuf),
    /// With the new mode, if that is what changes.
    SetAttribute(PathBuf, Option<u32>),
    /// To a process that is not watched.
    Signal,
    Write(PathBuf),
    Connect(Address),
    /// It connects a UDP socket, which sends nothing so far.
    Aim(Address),
    Send {
        socket: u64,
        to: Address,
        /// The call names the address.
        is_addressed: bool,
    },
    Execute(Vec<String>),
}

/// What the call writes or sends. `None` if that is too long, or not in the process's memory.
pub fn whole_payload(call: &Call) -> Option<Vec<u8>> {
    let is_elsewhere =
        matches!(calls::kind_of(call.number), Some(Kind::Write(_, Payload::Elsewhere)));
    Some(payload(call, MOST_PAYLOAD_BYTES))
        .filter(|it| !is_elsewhere && it.len() < MOST_PAYLOAD_BYTES)
}

/// The start of what the call writes or sends.
pub fn payload(call: &Call, limit: usize) -> Vec<u8> {
    let (thread, args) = (Thread(call.thread), &call.args);
    let vectors = |[start, count]: [u64; 2]| {
        (0..count.min(MOST_VECTORS)).map_while(|it| thread.words(start + 16 * it).ok()).collect()
    };
    let parts: Vec<[u64; 2]> = match calls::kind_of(call.number) {
        Some(Kind::Write(_, Payload::Buffer | Payload::BufferAndAddress)) => {
            vec![[args[1], args[2]]]
        }
        Some(Kind::Write(_, Payload::Vectors)) => vectors([args[1], args[2]]),
        Some(Kind::Write(_, Payload::Message)) => {
            vectors(thread.words(args[1] + 16).unwrap_or_default())
        }
        _ => Vec::new(),
    };
    let mut bytes = Vec::new();
    for [start, length] in parts {
        let length = (length as usize).min(limit - bytes.len());
        bytes.extend(thread.bytes(start, length).unwrap_or_default());
    }
    bytes
}

impl Watcher {
    /// `None` if it stays among the runner and the watched processes.
    pub(super) fn read(&self, call: &Call) -> io::Result<Option<Operation>> {
        let (thread, args) = (Thread(call.thread), &call.args);
        let path = |PathAt(name, folder)| thread.path(args[name], folder.map(|it| args[it] as i32));
        let followed = |at| path(at).map(|it| it.canonicalize().unwrap_or(it));
        let open = |at, flags| followed(at).map(|path| Operation::Open { path, flags });
        let file = |at: Option<PathAt>| match at.filter(|it| args[it.0] != 0) {
            Some(at) => followed(at).map(Some),
            None => thread.descriptor(args[0] as i32).map(Descriptor::path),
        };
        let Some(kind) = calls::kind_of(call.number) else { return Ok(None) };
        Ok(Some(match kind {
            Kind::Open { path: at, flags } => open(at, args[flags] as i32)?,
            Kind::OpenHow => open(PathAt(1, Some(0)), thread.words::<1>(args[2])?[0] as i32)?,
            Kind::Create(at) => open(at, libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC)?,
            Kind::Look(at, wanted) => Operation::Look(path(at)?, wanted),
            Kind::Link(from, to) => Operation::Link(path(from)?, path(to)?),
            Kind::SetMode { path: at, mode } => {
                return Ok(file(at)?.map(|it| Operation::SetAttribute(it, Some(args[mode] as u32))));
            }
            Kind::SetAttribute(at) => {
                return Ok(file(at)?.map(|it| Operation::SetAttribute(it, None)));
            }
            // Signal 0 only asks whether the process is there, and process 0 is the caller's group.
            Kind::Signal if args[1] as i32 == 0 || args[0] as i32 == 0 => return Ok(None),
            Kind::Signal if self.is_watched((args[0] as i32).unsigned_abs()) => return Ok(None),
            Kind::Signal => Operation::Signal,
            Kind::Truncate(at) => Operation::Truncate(followed(at)?),
            Kind::Remove(at) => Operation::Remove(path(at)?),
            Kind::Rename(from, to) => Operation::Rename(path(from)?, path(to)?),
            Kind::Make { path: at, is_directory } => {
                Operation::Make { path: path(at)?, is_directory }
            }
            Kind::Write(descriptor, payload) => match thread.descriptor(args[descriptor] as i32)? {
                Descriptor::File(path) => Operation::Write(path),
                Descriptor::Socket(socket) => return self.sent(call, socket, payload),
                Descriptor::Other => return Ok(None),
            },
            Kind::Connect => return self.connected(thread, args),
            Kind::Listen => {
                // The sandbox's launcher listens for the servers beyond its namespace.
                if let Descriptor::Socket(socket) = thread.descriptor(args[0] as i32)?
                    && !thread.is_of_this_program()
                {
                    lock(&self.known).servers.push(socket);
                }
                return Ok(None);
            }
            // A search of PATH tries each folder.
            Kind::Execute { path: at, argv } => match path(at)?.metadata() {
                Ok(it) if it.is_file() && it.permissions().mode() & 0o111 != 0 => {
                    Operation::Execute(thread.argv(args[argv])?)
                }
                _ => return Ok(None),
            },
        }))
    }

    fn connected(&self, thread: Thread, args: &[u64; 6]) -> io::Result<Option<Operation>> {
        let Descriptor::Socket(socket) = thread.descriptor(args[0] as i32)? else {
            return Ok(None);
        };
        let address = thread.address(args[1], args[2])?.filter(|it| !self.is_own(it, thread));
        let Some(address) = address else { return Ok(None) };
        lock(&self.known).peers.insert(socket, address.clone());
        Ok(Some(if thread.is_udp(args[0] as i32) {
            Operation::Aim(address)
        } else {
            Operation::Connect(address)
        }))
    }

    /// Whether the runner or a watched process listens there.
    fn is_own(&self, address: &Address, thread: Thread) -> bool {
        let servers = lock(&self.known).servers.clone();
        match address {
            Address::Ip(it) if !it.ip().is_loopback() && !it.ip().is_unspecified() => false,
            Address::Ip(it) if lock(&self.own_ports).contains(&it.port()) => true,
            _ if servers.is_empty() => false,
            Address::Ip(it) => process_table::ports_of(&servers, thread.0).contains(&it.port()),
            Address::Unix(path) => process_table::paths_of(&servers, thread.0).contains(path),
        }
    }

    fn sent(&self, call: &Call, socket: u64, payload: Payload) -> io::Result<Option<Operation>> {
        let (thread, args) = (Thread(call.thread), &call.args);
        let named = match payload {
            Payload::BufferAndAddress => thread.address(args[4], args[5])?,
            Payload::Message => {
                let [address, length] = thread.words(args[1])?;
                thread.address(address, length)?
            }
            Payload::Buffer | Payload::Vectors | Payload::Length | Payload::Elsewhere => None,
        };
        let is_addressed = named.is_some();
        let to = named.or_else(|| lock(&self.known).peers.get(&socket).cloned());
        Ok(to.map(|to| Operation::Send { socket, to, is_addressed }))
    }
}

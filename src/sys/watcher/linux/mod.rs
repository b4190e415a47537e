//! Watching on Linux. It needs no root and no namespace.

mod calls;
mod lookup;
mod seccomp;
mod thread;

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::{fs, io};

use nix::libc;

use self::calls::{CHANGING_FLAGS, Kind, PathAt, Payload};
use self::seccomp::{Call, Listener};
use self::thread::{Descriptor, Thread};
use super::{Address, Sighting, Watcher};
use crate::base::sync::lock;
use crate::sys::process::Started;

const DNS_PORT: u16 = 53;
/// Enough for the head of a request.
const READ_BYTES: u64 = 2048;
const MOST_ANCESTORS: usize = 64;

/// What earlier calls have shown.
#[derive(Default)]
pub struct Known {
    /// By the inode of a socket.
    peers: HashMap<u64, Address>,
    /// The inodes of the sockets that watched processes listen on.
    servers: Vec<u64>,
    /// By the id of a process: the number of the program that it has started last.
    programs: HashMap<u32, usize>,
    programs_started: usize,
}

/// The outer error means that nothing can be watched, and that nothing was started.
pub fn spawn(
    watcher: &Arc<Watcher>,
    start: &(impl Fn() -> io::Result<Started> + Sync),
) -> io::Result<io::Result<Started>> {
    let filter = calls::filter(calls::ARCHITECTURE.ok_or(io::ErrorKind::Unsupported)?);
    // Started first, since the filter would bind it too, and it would wait for itself.
    let ((sender, receiver), watcher) = (mpsc::channel(), Arc::clone(watcher));
    std::thread::Builder::new().spawn(move || receiver.recv().map(|it| watcher.serve(&it)))?;
    // A filter binds the thread that asks for it and what that starts, so a thread is spent on each process.
    let runtime = tokio::runtime::Handle::current();
    let install_and_start = move || {
        let _entered = runtime.enter();
        sender.send(seccomp::install(&filter)?).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(start())
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, install_and_start)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn file(path: PathBuf, stays: bool, is_directory: bool) -> Sighting {
    Sighting::File { was_there: path.symlink_metadata().is_ok(), path, stays, is_directory }
}

/// Devices and pipes hold nothing.
fn written(path: &Path, may_create: bool, may_change: bool) -> Option<Sighting> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let is_effect = path.metadata().map_or(may_create, |it| it.is_file() && may_change);
    is_effect.then(|| file(path, true, false))
}

fn opened(path: &Path, flags: i32) -> Option<Sighting> {
    let may_change = flags & CHANGING_FLAGS & !libc::O_CREAT != 0 && flags & libc::O_EXCL == 0;
    written(path, flags & libc::O_CREAT != 0, may_change)
}

fn removed(path: PathBuf) -> Option<Sighting> {
    let is_directory = path.symlink_metadata().ok()?.is_dir();
    Some(file(path, false, is_directory))
}

impl Watcher {
    fn serve(&self, listener: &Listener) {
        while let Some(call) = listener.next() {
            let may_go_ahead = match self.read(&call) {
                _ if Some(call.architecture) != calls::ARCHITECTURE => {
                    self.sink.lost_sight("a program is of another architecture")
                }
                Ok(sightings) => self.tell(sightings, Thread(call.thread)),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => self
                    .sink
                    .lost_sight("the runner may not look into one of the subject's processes"),
                // The process has ended, or its call will fail.
                Err(_) => true,
            };
            listener.answer(&call, may_go_ahead);
        }
    }

    fn tell(&self, sightings: Vec<Sighting>, thread: Thread) -> bool {
        if sightings.is_empty() {
            return true;
        }
        let Some((process, parent)) = thread.process_and_parent() else { return true };
        let (by, mut may_go_ahead) = (self.program_of(process, parent), true);
        for mut sighting in sightings {
            if let Sighting::Program { number, .. } = &mut sighting {
                // That is the subject itself, as it starts.
                if parent == std::process::id() {
                    continue;
                }
                let mut known = lock(&self.known);
                *number = known.programs_started;
                known.programs_started += 1;
                known.programs.insert(process, *number);
            }
            may_go_ahead &= self.sink.saw(sighting, by);
        }
        may_go_ahead
    }

    fn program_of(&self, mut process: u32, mut parent: u32) -> Option<usize> {
        for _ in 0..MOST_ANCESTORS {
            let number = lock(&self.known).programs.get(&process).copied();
            if number.is_some() || parent == std::process::id() {
                return number;
            }
            (process, parent) = Thread(parent).process_and_parent()?;
        }
        None
    }

    fn read(&self, call: &Call) -> io::Result<Vec<Sighting>> {
        let (thread, args) = (Thread(call.thread), &call.args);
        let path = |PathAt(name, folder)| thread.path(args[name], folder.map(|it| args[it] as i32));
        let Some(kind) = calls::kind_of(call.number) else { return Ok(Vec::new()) };
        let sighting = match kind {
            Kind::Open { path: at, flags } => opened(&path(at)?, args[flags] as i32),
            Kind::OpenHow => {
                opened(&path(PathAt(1, Some(0)))?, thread.words::<1>(args[2])?[0] as i32)
            }
            Kind::Overwrite(at) => written(&path(at)?, true, true),
            Kind::Remove(at) => removed(path(at)?),
            Kind::Rename(from, to) => {
                let (from, to) = (path(from)?, path(to)?);
                let made = file(to, true, from.is_dir());
                return Ok(removed(from).map(|gone| vec![gone, made]).unwrap_or_default());
            }
            Kind::Make { path: at, is_directory } => {
                let path = path(at)?;
                path.symlink_metadata().is_err().then(|| file(path, true, is_directory))
            }
            Kind::Write(descriptor, payload) => match thread.descriptor(args[descriptor] as i32)? {
                Descriptor::File(path) => path.is_file().then_some(Sighting::Write(path)),
                Descriptor::Socket(socket) => self.sent(thread, socket, payload, args)?,
                Descriptor::Other => None,
            },
            Kind::Connect => self.connected(thread, args)?,
            Kind::Listen => {
                if let Descriptor::Socket(socket) = thread.descriptor(args[0] as i32)? {
                    lock(&self.known).servers.push(socket);
                }
                None
            }
            // A search of PATH tries each folder.
            Kind::Execute { path: at, argv } => match path(at)?.metadata() {
                Ok(it) if it.is_file() && it.permissions().mode() & 0o111 != 0 => {
                    Some(Sighting::Program { number: 0, argv: thread.argv(args[argv])? })
                }
                _ => None,
            },
        };
        Ok(Vec::from_iter(sighting))
    }

    fn connected(&self, thread: Thread, args: &[u64; 6]) -> io::Result<Option<Sighting>> {
        let Descriptor::Socket(socket) = thread.descriptor(args[0] as i32)? else {
            return Ok(None);
        };
        let address = thread.address(args[1], args[2])?.filter(|it| !self.is_own(it, thread));
        let Some(address) = address else { return Ok(None) };
        lock(&self.known).peers.insert(socket, address.clone());
        // Under UDP nothing is sent so far.
        Ok((!thread.is_udp(args[0] as i32)).then_some(Sighting::Reach(address)))
    }

    /// Whether the runner or a watched process listens there.
    fn is_own(&self, address: &Address, thread: Thread) -> bool {
        let (tables, inode_column, ending) = match address {
            Address::Ip(it) if !it.ip().is_loopback() && !it.ip().is_unspecified() => return false,
            Address::Ip(it) if lock(&self.own_ports).contains(&it.port()) => return true,
            Address::Ip(it) => (&["tcp", "tcp6"][..], 9, format!(":{:04X}", it.port())),
            Address::Unix(path) => (&["unix"][..], 6, path.display().to_string()),
        };
        let servers = lock(&self.known).servers.clone();
        let is_its_server = |row: &str| {
            let columns: Vec<_> = row.split_whitespace().collect();
            let inode = columns.get(inode_column).and_then(|it| it.parse().ok());
            inode.is_some_and(|it| servers.contains(&it))
                && (columns[1].ends_with(&ending) || row.ends_with(&ending))
        };
        let table =
            |name| fs::read_to_string(format!("/proc/{}/net/{name}", thread.0)).unwrap_or_default();
        !servers.is_empty() && tables.iter().any(|name| table(name).lines().any(is_its_server))
    }

    fn sent(
        &self,
        thread: Thread,
        socket: u64,
        payload: Payload,
        args: &[u64; 6],
    ) -> io::Result<Option<Sighting>> {
        let peer = lock(&self.known).peers.get(&socket).cloned();
        let (to, [start, length]) = match payload {
            Payload::Buffer => (None, [args[1], args[2]]),
            Payload::BufferAndAddress => (thread.address(args[4], args[5])?, [args[1], args[2]]),
            Payload::Vectors if peer.is_some() => (None, thread.words(args[1])?),
            Payload::Message => {
                let [address, length, vectors] = thread.words(args[1])?;
                (thread.address(address, length)?, thread.words(vectors).unwrap_or_default())
            }
            Payload::Vectors | Payload::Elsewhere => (None, [0, 0]),
        };
        let Some(address) = to.or(peer) else { return Ok(None) };
        let bytes = thread.bytes(start, length.min(READ_BYTES) as usize).unwrap_or_default();
        if matches!(address, Address::Ip(it) if it.port() == DNS_PORT)
            && let Some(name) = lookup::name_in(&bytes)
        {
            return Ok(Some(Sighting::Lookup(name)));
        }
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut head = httparse::Request::new(&mut headers);
        // What comes before an error is kept, and the request line is all that is needed.
        let _ = head.parse(&bytes);
        let (Some(method), Some(target), Some(_)) = (head.method, head.path, head.version) else {
            return Ok(Some(Sighting::Reach(address)));
        };
        let (method, target) = (method.to_owned(), target.to_owned());
        let host = headers.iter().find(|it| it.name.eq_ignore_ascii_case("host"));
        let host = host.map(|it| String::from_utf8_lossy(it.value).into_owned());
        Ok(Some(Sighting::Request { address, method, target, host }))
    }
}

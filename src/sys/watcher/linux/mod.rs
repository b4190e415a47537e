//! Watching on Linux. It needs no root and no namespace.

mod calls;
mod closed;
mod lookup;
mod operation;
mod seccomp;
mod sightings;
mod thread;

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::{Arc, mpsc};

use nix::libc;

use self::operation::Operation;
use self::seccomp::{Answer, Call, Listener};
use self::thread::Thread;
use super::{Address, Sighting, Watcher};
use crate::base::sync::lock;
use crate::sys::process::Started;
use std::os::unix::net::UnixDatagram;

const MOST_ANCESTORS: usize = 64;
const REFUSED: Answer = Answer::Fail(libc::EACCES);

/// What earlier calls have shown.
#[derive(Default)]
pub struct Known {
    /// By the inode of a socket.
    peers: HashMap<u64, Address>,
    /// The inodes of the sockets that watched processes listen on.
    servers: Vec<u64>,
    /// The inodes of the sockets that lead to the stand-in server.
    diverted: HashSet<u64>,
    /// By the id of a process: the number of the program that it has started last.
    programs: HashMap<u32, usize>,
    /// The processes that the runner has started.
    roots: HashSet<u32>,
}

impl Known {
    pub fn forget_programs(&mut self) {
        self.programs.clear();
    }
}

/// The outer error means that nothing can be watched, and that nothing was started.
pub fn spawn(
    watcher: &Arc<Watcher>,
    start: &(impl Fn() -> io::Result<Started> + Sync),
) -> io::Result<io::Result<Started>> {
    let architecture = calls::ARCHITECTURE.ok_or(io::ErrorKind::Unsupported)?;
    let filter = calls::filter(architecture, watcher.stand_ins.is_some());
    // Started first, since the filter would bind it too, and it would wait for itself.
    let ((sender, receiver), watcher) = (mpsc::channel(), Arc::clone(watcher));
    std::thread::Builder::new().spawn(move || receiver.recv().map(|it| watcher.serve(&it)))?;
    crate::sys::thread::on_its_own(move || {
        sender.send(seccomp::install(&filter)?).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(start())
    })
}

/// Whether a call that could not be read will change nothing.
fn is_harmless(error: &io::Error, call: &Call) -> bool {
    matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::NotFound)
        || matches!(calls::kind_of(call.number), Some(calls::Kind::Look(..)))
}

impl Watcher {
    fn serve(&self, listener: &Listener) {
        while let Some(call) = listener.next() {
            listener.answer(&call, self.answer(&call));
        }
    }

    fn answer(&self, call: &Call) -> Answer {
        let unseen = |because| if self.may_go_unseen(because) { Answer::GoAhead } else { REFUSED };
        if Some(call.architecture) != calls::ARCHITECTURE {
            return unseen("a program is of another architecture");
        }
        match (self.read(call), &self.stand_ins) {
            // With no route to the name server, the C library would give up before it says which name it wants.
            (Ok(Some(Operation::Aim(to))), _)
                if sightings::is_name_server(&to)
                    && self.sink().is_some_and(|it| it.has_no_route()) =>
            {
                let dead_end = UnixDatagram::pair()
                    .and_then(|(socket, _)| self.divert(call, to, socket.into()));
                dead_end.unwrap_or(Answer::GoAhead)
            }
            (Ok(Some(operation)), Some(stand_ins)) => self.stand_in(operation, call, stand_ins),
            (Ok(Some(operation)), None) if !self.tell(&operation, call) => REFUSED,
            (Err(error), _) if error.kind() == io::ErrorKind::PermissionDenied => {
                unseen("the runner may not look into one of the subject's processes")
            }
            (Err(error), Some(_)) if !is_harmless(&error, call) => REFUSED,
            // After another error, the process has ended or its call will fail.
            _ => Answer::GoAhead,
        }
    }

    /// Returns whether the operation may go ahead.
    fn tell(&self, operation: &Operation, call: &Call) -> bool {
        let sightings = sightings::of(operation, call);
        let Some(sink) = self.sink().filter(|_| !sightings.is_empty()) else { return true };
        let Some((process, parent)) = Thread(call.thread).process_and_parent() else { return true };
        let (by, mut may_go_ahead) = (self.program_of(process, parent), true);
        for mut sighting in sightings {
            match (&mut sighting, &self.stand_ins) {
                // That is the subject itself, as it starts.
                (Sighting::Program { .. }, _) if parent == std::process::id() => {
                    lock(&self.known).roots.insert(process);
                    continue;
                }
                (Sighting::Program { number, .. }, _) => {
                    *number = sink.count_program();
                    lock(&self.known).programs.insert(process, *number);
                }
                (
                    Sighting::File { path, .. }
                    | Sighting::Mode { path, .. }
                    | Sighting::Write(path)
                    | Sighting::Read(path),
                    Some(stand_ins),
                ) => *path = stand_ins.shadows.real_path(path),
                _ => {}
            }
            let payload = || operation::whole_payload(call);
            may_go_ahead &= sink.saw(sighting, by, &payload);
        }
        may_go_ahead
    }

    fn is_watched(&self, process: u32) -> bool {
        let known = lock(&self.known);
        let line =
            std::iter::successors(Some(process), |it| Some(Thread(*it).process_and_parent()?.1));
        line.take(MOST_ANCESTORS)
            .any(|it| known.roots.contains(&it) || known.programs.contains_key(&it))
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
}

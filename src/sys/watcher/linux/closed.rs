//! In a closed run, the watcher carries out on stand-ins each operation that would reach the world.

use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::libc;
use rustix::fs::{Mode, OFlags};

use super::REFUSED;
use super::calls::CHANGING_FLAGS;
use super::operation::Operation;
use super::seccomp::{Answer, Call};
use super::sightings::is_name_server;
use super::thread::Thread;
use crate::base::sync::lock;
use crate::sys::watcher::{Address, Shadows, StandIns, Watcher};

fn on_shadows(operation: Operation, shadows: &Shadows) -> io::Result<Operation> {
    let changed = |path: PathBuf| shadows.place_of(path, true);
    Ok(match operation {
        Operation::Open { path, flags } => {
            let is_changed = flags & (CHANGING_FLAGS | libc::O_RDWR) != 0;
            Operation::Open { path: shadows.place_of(path, is_changed)?, flags }
        }
        Operation::Look(path) => Operation::Look(shadows.place_of(path, false)?),
        Operation::Truncate(path) => Operation::Truncate(changed(path)?),
        Operation::Remove(path) => Operation::Remove(changed(path)?),
        Operation::Rename(from, to) => Operation::Rename(changed(from)?, changed(to)?),
        Operation::Make { path, is_directory } => {
            Operation::Make { path: changed(path)?, is_directory }
        }
        other => other,
    })
}

fn remove(path: &Path) -> io::Result<()> {
    if path.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }
}

impl Watcher {
    pub(super) fn stand_in(&self, operation: Operation, call: &Call, with: &StandIns) -> Answer {
        let Ok(operation) = on_shadows(operation, &with.shadows) else { return REFUSED };
        match operation {
            _ if self.tell(&operation, call) => self
                .carry_out(operation, call, with)
                .unwrap_or_else(|error| error.raw_os_error().map_or(REFUSED, Answer::Fail)),
            Operation::Connect(_) => Answer::Fail(libc::ECONNREFUSED),
            _ => REFUSED,
        }
    }

    fn carry_out(&self, operation: Operation, call: &Call, with: &StandIns) -> io::Result<Answer> {
        let is_shadow = |path: &Path| with.shadows.is_shadow(path);
        Ok(match operation {
            Operation::Open { path, flags } if is_shadow(&path) => {
                let own_flags = OFlags::from_bits_retain(flags as u32) | OFlags::CLOEXEC;
                let file = rustix::fs::open(&path, own_flags, Mode::RWXU)?;
                Answer::Give { file, in_place_of: None, flags }
            }
            Operation::Look(path) if is_shadow(&path) => {
                path.symlink_metadata().map(|_| Answer::GoAhead)?
            }
            Operation::Remove(path) if is_shadow(&path) => remove(&path).map(|()| Answer::Done)?,
            Operation::Rename(from, to) if is_shadow(&from) || is_shadow(&to) => {
                fs::rename(from, to).map(|()| Answer::Done)?
            }
            Operation::Make { path, is_directory: true } if is_shadow(&path) => {
                fs::create_dir(path).map(|()| Answer::Done)?
            }
            Operation::Make { path, .. } | Operation::Truncate(path) if is_shadow(&path) => {
                Answer::Done
            }
            // To look up a name changes nothing.
            Operation::Connect(to) | Operation::Send { to, .. } if is_name_server(&to) => {
                Answer::GoAhead
            }
            Operation::Connect(Address::Unix(path)) if !path.exists() => Answer::GoAhead,
            Operation::Connect(to) => self.divert(call, to, with.server)?,
            Operation::Send { socket, .. } if !lock(&self.known).diverted.contains(&socket) => {
                REFUSED
            }
            _ => Answer::GoAhead,
        })
    }

    /// Puts a connection to `server` in the place of the socket that is to be connected.
    fn divert(&self, call: &Call, to: Address, server: SocketAddr) -> io::Result<Answer> {
        let descriptor = call.args[0] as i32;
        let (flags, stream) =
            (Thread(call.thread).flags_of(descriptor)?, TcpStream::connect(server)?);
        stream.set_nonblocking(flags & libc::O_NONBLOCK != 0)?;
        let (socket, mut known) = (rustix::fs::fstat(&stream)?.st_ino, lock(&self.known));
        known.peers.insert(socket, to);
        known.diverted.insert(socket);
        Ok(Answer::Give { file: stream.into(), in_place_of: Some(descriptor), flags })
    }
}

//! In a closed run, the watcher carries out on stand-ins each operation that would reach the world.

use std::ffi::CString;
use std::net::{TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::libc;
use rustix::fs::{Mode, OFlags};

use super::REFUSED;
use super::calls::{CHANGING_FLAGS, Wanted};
use super::operation::Operation;
use super::seccomp::{self, Answer, Call};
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
        Operation::Look(path, wanted) => Operation::Look(shadows.place_of(path, false)?, wanted),
        Operation::Link(from, to) => Operation::Link(changed(from)?, changed(to)?),
        Operation::SetAttribute(path, mode) if !path.is_dir() => {
            Operation::SetAttribute(changed(path)?, mode)
        }
        Operation::Truncate(path) => Operation::Truncate(changed(path)?),
        Operation::Remove(path) => Operation::Remove(changed(path)?),
        Operation::Rename(from, to) => Operation::Rename(changed(from)?, changed(to)?),
        Operation::Make { path, is_directory } => {
            let place = shadows.place_of(path.clone(), false)?;
            if place.symlink_metadata().is_ok() {
                return Err(io::Error::from_raw_os_error(libc::EEXIST));
            }
            Operation::Make { path: changed(path)?, is_directory }
        }
        other => other,
    })
}

/// SQLite, for one, compares what it gets with what its open file gives.
fn look(shadow: &Path, wanted: Wanted, call: &Call) -> io::Result<Answer> {
    let (buffer, mask) = match wanted {
        Wanted::Nothing => return shadow.symlink_metadata().map(|_| Answer::Done),
        Wanted::Stat(buffer) => (buffer, None),
        Wanted::Statx => (4, Some(call.args[3] as u32)),
    };
    let status = seccomp::raw_status(&CString::new(shadow.as_os_str().as_bytes())?, mask)?;
    Thread(call.thread).write(call.args[buffer], &status).map(|()| Answer::Done)
}

fn remove(path: &Path) -> io::Result<()> {
    if path.is_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }
}

impl Watcher {
    pub(super) fn stand_in(&self, operation: Operation, call: &Call, with: &StandIns) -> Answer {
        let failure = |error: io::Error| error.raw_os_error().map_or(REFUSED, Answer::Fail);
        let operation = match on_shadows(operation, &with.shadows) {
            Ok(operation) => operation,
            Err(error) => return failure(error),
        };
        match operation {
            // What is then sent may still be refused.
            _ if matches!(operation, Operation::Aim(_)) || self.tell(&operation, call) => {
                self.carry_out(operation, call, with).unwrap_or_else(failure)
            }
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
            Operation::Look(path, wanted) if is_shadow(&path) => look(&path, wanted, call)?,
            Operation::Link(from, to) if is_shadow(&from) || is_shadow(&to) => {
                fs::hard_link(from, to).map(|()| Answer::Done)?
            }
            Operation::SetAttribute(path, _)
                if !with.shadows.is_inside(&path) || is_shadow(&path) =>
            {
                Answer::Done
            }
            Operation::Signal => Answer::Done,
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
            Operation::Connect(to) | Operation::Aim(to) | Operation::Send { to, .. }
                if is_name_server(&to) =>
            {
                Answer::GoAhead
            }
            Operation::Connect(Address::Unix(path)) if path.is_absolute() && !path.exists() => {
                Answer::GoAhead
            }
            Operation::Connect(to) => {
                self.divert(call, to, TcpStream::connect(with.server)?.into())?
            }
            Operation::Aim(to) => {
                // What is sent comes back to it.
                let socket = UdpSocket::bind((with.server.ip(), 0))?;
                socket.connect(socket.local_addr()?)?;
                self.divert(call, to, socket.into())?
            }
            Operation::Send { socket, is_addressed, .. }
                if is_addressed || !lock(&self.known).diverted.contains(&socket) =>
            {
                REFUSED
            }
            _ => Answer::GoAhead,
        })
    }

    /// Puts `stand_in` in the place of the socket that is to be connected.
    pub(super) fn divert(&self, call: &Call, to: Address, stand_in: OwnedFd) -> io::Result<Answer> {
        let descriptor = call.args[0] as i32;
        let flags = Thread(call.thread).flags_of(descriptor)?;
        rustix::fs::fcntl_setfl(
            &stand_in,
            OFlags::from_bits_retain(flags as u32) & OFlags::NONBLOCK,
        )?;
        let (socket, mut known) = (rustix::fs::fstat(&stand_in)?.st_ino, lock(&self.known));
        known.peers.insert(socket, to);
        known.diverted.insert(socket);
        Ok(Answer::Give { file: stand_in, in_place_of: Some(descriptor), flags })
    }
}

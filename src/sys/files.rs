//! Opens files that a subject controls, without blocking on what it may have put in their place.

use std::fs::{File, OpenOptions};
use std::io;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::base::limits::too_large;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::os::fd::BorrowedFd;

/// For a path at which a subject may have left anything: opening a FIFO would block for ever.
fn open_regular_with(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    let irregular = || io::Error::other("it is not a regular file");
    match options.custom_flags(nix::libc::O_NONBLOCK).open(path) {
        Ok(file) if file.metadata()?.is_file() => Ok(file),
        Err(error) if error.raw_os_error() != Some(nix::libc::ENXIO) => Err(error),
        _ => Err(irregular()),
    }
}

pub fn open_regular(path: &Path) -> io::Result<File> {
    open_regular_with(OpenOptions::new().read(true), path)
}

pub fn read_regular(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (open_regular(path)?, Vec::new());
    let size = file.metadata()?.len();
    if size > limit as u64 {
        return Err(io::Error::other(too_large("it", limit)));
    }
    file.take(size).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn write_regular(path: &Path, text: &str) -> io::Result<()> {
    open_regular_with(OpenOptions::new().write(true).create(true).truncate(true), path)?
        .write_all(text.as_bytes())
}

pub enum PipeState {
    Empty,
    Filled,
    Closed,
}

pub fn state_of(pipe: BorrowedFd<'_>) -> PipeState {
    let mut pipe = [PollFd::new(pipe, PollFlags::POLLIN)];
    let _ = poll(&mut pipe, PollTimeout::ZERO);
    match pipe[0].revents().unwrap_or(PollFlags::empty()) {
        events if events.contains(PollFlags::POLLHUP) => PipeState::Closed,
        events if events.is_empty() => PipeState::Empty,
        _ => PipeState::Filled,
    }
}

pub fn is_writable(path: &Path) -> bool {
    nix::unistd::access(path, nix::unistd::AccessFlags::W_OK).is_ok()
}

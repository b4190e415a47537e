//! What an operation will do to the world, as that is now.

use std::path::Path;

use nix::libc;

use super::calls::CHANGING_FLAGS;
use super::lookup;
use super::operation::{Operation, payload};
use super::seccomp::Call;
use crate::sys::watcher::{Address, Sighting};
use std::os::unix::fs::MetadataExt;

const DNS_PORT: u16 = 53;
/// Enough for the head of a request.
const HEAD_BYTES: usize = 2048;

pub fn of(operation: &Operation, call: &Call) -> Vec<Sighting> {
    Vec::from_iter(match operation {
        Operation::Open { path, flags } if flags & CHANGING_FLAGS == 0 => {
            (flags & libc::O_PATH == 0 && path.exists()).then(|| Sighting::Read(path.clone()))
        }
        Operation::Open { path, flags } => {
            let changes = flags & CHANGING_FLAGS & !libc::O_CREAT != 0 && flags & libc::O_EXCL == 0;
            written(path, flags & libc::O_CREAT != 0, changes, flags & libc::O_APPEND != 0)
        }
        Operation::Look(..) | Operation::Signal | Operation::SetAttribute(_, None) => None,
        Operation::SetAttribute(path, Some(mode)) => {
            let differs =
                path.metadata().is_ok_and(|it| it.is_file() && (it.mode() ^ mode) & 0o7777 != 0);
            differs.then(|| Sighting::Mode { path: path.clone(), mode: *mode })
        }
        Operation::Link(_, path) => {
            path.symlink_metadata().is_err().then(|| file(path, true, false))
        }
        Operation::Aim(address) => {
            (!is_name_server(address)).then(|| Sighting::Aim(address.clone()))
        }
        Operation::Truncate(path) => written(path, false, true, false),
        Operation::Remove(path) => removed(path),
        Operation::Rename(from, to) => {
            let made = file(to, true, from.is_dir());
            return removed(from).map(|gone| vec![gone, made]).unwrap_or_default();
        }
        Operation::Make { path, is_directory } => {
            path.symlink_metadata().is_err().then(|| file(path, true, *is_directory))
        }
        Operation::Write(path) => path.is_file().then(|| Sighting::Write(path.clone())),
        Operation::Connect(address) => Some(Sighting::Connect(address.clone())),
        Operation::Send { to, .. } => Some(sent(to.clone(), &payload(call, HEAD_BYTES))),
        Operation::Execute(argv) => Some(Sighting::Program { number: 0, argv: argv.clone() }),
    })
}

fn file(path: &Path, stays: bool, is_directory: bool) -> Sighting {
    let was_there = path.symlink_metadata().is_ok();
    Sighting::File { path: path.to_owned(), was_there, stays, is_directory, appends: false }
}

/// Devices and pipes hold nothing.
fn written(path: &Path, may_create: bool, may_change: bool, appends: bool) -> Option<Sighting> {
    let is_effect = path.metadata().map_or(may_create, |it| it.is_file() && may_change);
    let (path, was_there) = (path.to_owned(), path.symlink_metadata().is_ok());
    is_effect.then_some(Sighting::File {
        path,
        was_there,
        stays: true,
        is_directory: false,
        appends,
    })
}

fn removed(path: &Path) -> Option<Sighting> {
    Some(file(path, false, path.symlink_metadata().ok()?.is_dir()))
}

pub fn is_name_server(address: &Address) -> bool {
    matches!(address, Address::Ip(it) if it.port() == DNS_PORT)
}

fn sent(address: Address, bytes: &[u8]) -> Sighting {
    if let Some(name) = lookup::name_in(bytes).filter(|_| is_name_server(&address)) {
        return Sighting::Lookup(name);
    }
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut head = httparse::Request::new(&mut headers);
    // What comes before an error is kept, and the request line is all that is needed.
    let _ = head.parse(bytes);
    let (Some(method), Some(target), Some(_)) = (head.method, head.path, head.version) else {
        return Sighting::Send(address);
    };
    let (method, target) = (method.to_owned(), target.to_owned());
    let host = headers.iter().find(|it| it.name.eq_ignore_ascii_case("host"));
    let host = host.map(|it| String::from_utf8_lossy(it.value).into_owned());
    Sighting::Request { address, method, target, host }
}

//! The messages between the runner and its launcher, which carry open descriptors.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sys::sandbox::Rules;

const MOST_DESCRIPTORS: usize = 8;

/// Comes with the program's stdin, and then the namespaces to enter. With none, the launcher makes them.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub rules: Rules,
    pub landlock_abi: i32,
    /// The ports that nothing listens on yet, inside.
    pub new_ports: Vec<u16>,
    /// `None` in a trial.
    pub program: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Comes with a listener for each new port, and then the namespaces that were made.
    Ready,
    /// With the system's number for the error, if it was the program that could not be started.
    Failed(Option<i32>, String),
}

pub fn send(
    mut socket: &UnixStream,
    message: &impl Serialize,
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors"));
    }
    rustix::net::sendmsg(
        socket,
        &[IoSlice::new(&json.len().to_ne_bytes())],
        &mut control,
        SendFlags::NOSIGNAL,
    )?;
    socket.write_all(&json)
}

/// `None` once the other side has closed the socket, as the launcher does by becoming the program.
pub fn receive<T: DeserializeOwned>(
    mut socket: &UnixStream,
) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
    let (mut length, mut space) = (
        0_usize.to_ne_bytes(),
        [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS))],
    );
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::WAITALL;
    if rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut length)], &mut control, flags)
    })?
    .bytes
        == 0
    {
        return Ok(None);
    }
    let descriptors = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
        _ => None,
    });
    let (descriptors, mut json) =
        (descriptors.flatten().collect(), vec![0; usize::from_ne_bytes(length)]);
    socket.read_exact(&mut json)?;
    Ok(Some((serde_json::from_slice(&json)?, descriptors)))
}

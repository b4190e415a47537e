//! The launcher: this binary, started with a socket for its stdin. It enters the attempt's namespace, confines itself
//! and becomes the program.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use nix::libc;
use nix::sched::{CloneFlags, setns, unshare};
use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType};

use super::channel::{self, Order, Report};
use super::ruleset;

/// Returns only if no program was started.
pub fn launch_inside() -> ExitCode {
    let Ok(socket) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) else {
        return ExitCode::FAILURE;
    };
    let report = match prepare(&socket) {
        Ok(None) => return ExitCode::SUCCESS,
        Ok(Some(mut command)) => {
            let error = command.exec();
            Report::Failed(error.raw_os_error(), error.to_string())
        }
        Err(error) => Report::Failed(None, format!("the sandbox cannot be set up: {error}")),
    };
    let _ = channel::send(&socket, &report, &[]);
    ExitCode::FAILURE
}

fn prepare(socket: &UnixStream) -> io::Result<Option<Command>> {
    let (order, descriptors): (Order, _) =
        channel::receive(socket)?.ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut descriptors = descriptors.into_iter();
    let stdin = descriptors.next().ok_or(io::ErrorKind::InvalidData)?;
    let made = if descriptors.len() == 0 { make_namespaces()? } else { Vec::new() };
    descriptors.try_for_each(|namespace| setns(namespace, CloneFlags::empty()))?;
    let listen = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).map(OwnedFd::from);
    let listeners: Vec<_> = order.new_ports.iter().map(listen).collect::<io::Result<_>>()?;
    ruleset::enforce_at(&order.rules, order.landlock_abi.into())?;
    channel::send(
        socket,
        &Report::Ready,
        &listeners.iter().chain(&made).map(AsFd::as_fd).collect::<Vec<_>>(),
    )?;
    Ok(order.program.map(|program| {
        let mut command = Command::new(program);
        command.args(std::env::args_os().skip(2)).stdin(stdin);
        command
    }))
}

/// Root needs no user namespace, and would lose its access to other users' files in one.
fn make_namespaces() -> io::Result<Vec<OwnedFd>> {
    let mut kinds = vec!["net"];
    if unshare(CloneFlags::CLONE_NEWNET).is_err() {
        let (user, group) =
            (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        kinds.insert(0, "user");
    }
    bring_up_loopback()?;
    kinds
        .into_iter()
        .map(|kind| File::open(format!("/proc/self/ns/{kind}")).map(OwnedFd::from))
        .collect()
}

/// One `RTM_NEWLINK` request, as rtnetlink(7) has it. The kernel has acted on it when `send` returns.
fn bring_up_loopback() -> io::Result<()> {
    const LOOPBACK_INDEX: u32 = 1;
    let (kind, flags, up) = (
        libc::RTM_NEWLINK.to_ne_bytes(),
        (libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        (libc::IFF_UP as u32).to_ne_bytes(),
    );
    let header = [&32_u32.to_ne_bytes()[..], &kind, &flags, &[0; 8]].concat();
    let link = [[0; 4], LOOPBACK_INDEX.to_ne_bytes(), up, up].concat();
    let socket = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        None,
    )?;
    rustix::net::send(&socket, &[header, link].concat(), SendFlags::empty())?;
    // It reports no failure without being asked, so this tries the interface.
    let probe = std::net::UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    probe.connect(probe.local_addr()?)
}

//! An attempt's own network. Only a process with one thread can enter the user namespace that this needs, so each
//! program is started through the launcher in `inside`. The runner's ports are forwarded into it.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use tokio::net::{TcpListener, TcpStream};
use tokio::process::ChildStdin;
use tokio::task::JoinSet;

use super::channel::{self, Order, Report};
use super::ruleset;
use crate::base::sync::lock;
use crate::sys::process::{Invocation, Started};
use crate::sys::sandbox::{ARGUMENT, Network, Rules};

/// Still this program after its file has been replaced, as by a new build.
const LAUNCHER: &str = "/proc/self/exe";

/// Made by the first process that is started in it.
#[derive(Default)]
pub struct Namespace(Mutex<State>);

#[derive(Default)]
struct State {
    /// The user namespace if one was needed, and the network namespace.
    descriptors: Vec<OwnedFd>,
    ports: Vec<u16>,
    /// They end when this is dropped.
    forwarders: JoinSet<()>,
}

impl Namespace {
    pub(super) fn spawn(&self, invocation: &Invocation, rules: &Rules) -> io::Result<Started> {
        let mut state = lock(&self.0);
        let (stdin, to_stdin) = match invocation.has_stdin() {
            true => io::pipe()
                .map(|(reader, writer)| (OwnedFd::from(reader), Some(OwnedFd::from(writer))))?,
            false => (File::open("/dev/null")?.into(), None),
        };
        let (socket, launchers) = UnixStream::pair()?;
        let args: Vec<_> = [ARGUMENT]
            .into_iter()
            .chain(invocation.args.iter().map(String::as_str))
            .map(OsString::from)
            .collect();
        let (child, _) = invocation.spawn_as(
            Path::new(LAUNCHER),
            &args,
            Some(OwnedFd::from(launchers).into()),
        )?;
        let new_ports: Vec<_> =
            rules.ports.iter().copied().filter(|port| !state.ports.contains(port)).collect();
        let order = order(rules.clone(), new_ports.clone(), Some(&invocation.program));
        let descriptors: Vec<_> =
            [&stdin].into_iter().chain(&state.descriptors).map(AsFd::as_fd).collect();
        channel::send(&socket, &order, &descriptors)?;
        let mut listeners = next_report(&socket)?
            .ok_or_else(|| io::Error::other("the sandbox's launcher has ended"))?;
        state.descriptors.extend(listeners.split_off(new_ports.len()));
        for (listener, port) in
            listeners.into_iter().map(std::net::TcpListener::from).zip(new_ports)
        {
            listener.set_nonblocking(true)?;
            state.forwarders.spawn(forward(TcpListener::from_std(listener)?, port));
            state.ports.push(port);
        }
        next_report(&socket)?;
        Ok((child, to_stdin.map(|pipe| ChildStdin::from_std(pipe.into())).transpose()?))
    }
}

fn order(rules: Rules, new_ports: Vec<u16>, program: Option<&Path>) -> Order {
    Order {
        rules,
        landlock_abi: ruleset::abi() as i32,
        new_ports,
        program: program.map(Path::to_owned),
    }
}

fn next_report(socket: &UnixStream) -> io::Result<Option<Vec<OwnedFd>>> {
    match channel::receive(socket)? {
        None => Ok(None),
        Some((Report::Ready, descriptors)) => Ok(Some(descriptors)),
        Some((Report::Failed(number, message), _)) => {
            Err(number.map_or_else(|| io::Error::other(message), io::Error::from_raw_os_error))
        }
    }
}

pub fn try_namespace() -> bool {
    let trial = || {
        let (socket, launchers) = UnixStream::pair()?;
        let mut launcher = Command::new(LAUNCHER)
            .arg(ARGUMENT)
            .stdin(OwnedFd::from(launchers))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let order =
            order(Rules { network: Network::Namespace, ..Rules::default() }, vec![u16::MAX], None);
        let report =
            channel::send(&socket, &order, &[socket.as_fd()]).and_then(|()| next_report(&socket));
        launcher.wait().and(report)
    };
    trial().is_ok_and(|report| report.is_some())
}

/// Joins each connection that is made inside to the runner's port of the same number.
async fn forward(listener: TcpListener, port: u16) {
    let mut connections = JoinSet::new();
    while let Ok((mut inside, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let mut outside = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            // An orderly close would keep the port for a minute, and a long run would run short of them.
            outside
                .set_zero_linger()
                .and(outside.set_nodelay(true))
                .and(inside.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut inside, &mut outside).await
        });
    }
}

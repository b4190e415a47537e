//! A server that the runner starts, and then reaches over HTTP.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Mutex;
use std::time::Duration;

use tokio::net::{TcpSocket, TcpStream};

use super::PackageLauncher;
use crate::base::http;
use crate::base::sync::lock;
use crate::evidence::AttemptError;
use crate::source::variables::Variables;
use crate::sys::process::Launch;
use crate::sys::process::Process;
use std::sync::Arc;

const POLL: Duration = Duration::from_millis(5);

#[derive(Debug, thiserror::Error)]
enum HostError {
    #[error(
        "the `url` of {0} must be on this machine, such as http://127.0.0.1:${{{{ port }}}}/mcp"
    )]
    NotLocal(String),
    #[error(
        "something already listens at {url}, so {label} cannot; stop that, or use ${{{{ port }}}} and not a fixed port"
    )]
    Taken { label: String, url: String },
}

pub struct Hosted {
    pub process: Arc<Process>,
    pub port: PortClaim,
}

/// Keeps two attempts from one port in the time before either server listens.
pub struct PortClaim(pub u16);

static CLAIMED: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());

impl PortClaim {
    pub fn free() -> std::io::Result<Self> {
        loop {
            if let Some(claim) = Self::of(free_port()?) {
                return Ok(claim);
            }
        }
    }

    fn of(port: u16) -> Option<Self> {
        let is_free = lock(&CLAIMED).insert(port);
        is_free.then(|| Self(port))
    }
}

impl Drop for PortClaim {
    fn drop(&mut self) {
        lock(&CLAIMED).remove(&self.0);
    }
}

impl Hosted {
    /// Gives `variables` a free port, and waits until the program listens at `url`.
    pub async fn start(
        launcher: &PackageLauncher,
        label: &str,
        url: &str,
        variables: &mut Variables,
        launch: impl FnOnce(Variables) -> Result<Launch, AttemptError>,
    ) -> Result<Self, AttemptError> {
        let free = PortClaim::free()?;
        variables.set("port", free.0);
        let url = launcher.for_settings(variables.clone()).text(url)?;
        let address =
            http::loopback_address(&url).ok_or_else(|| HostError::NotLocal(label.to_owned()))?;
        // Else another program would be tested in its place.
        let claim = if address.1 == free.0 { Some(free) } else { PortClaim::of(address.1) };
        let (Some(port), Err(_)) = (claim, TcpStream::connect(&address).await) else {
            return Err(HostError::Taken { label: label.to_owned(), url: http::shown(&url) }.into());
        };
        variables.set_env("PORT", &address.1.to_string());
        let process = Arc::new(launcher.spawner.start(launch(variables.clone())?)?);
        until_it_listens(&process, &address).await?;
        Ok(Self { process, port })
    }

    /// Its connection breaks a moment before its exit is known.
    pub async fn has_ended(&self) -> bool {
        tokio::time::timeout(Duration::from_millis(250), self.process.exited()).await.is_ok()
    }
}

pub async fn until_it_listens(
    process: &Process,
    address: &(String, u16),
) -> Result<(), AttemptError> {
    while TcpStream::connect(address).await.is_err() {
        if tokio::time::timeout(POLL, process.exited()).await.is_ok() {
            return Err(AttemptError::runtime(process.exit_description_with_stdout().await));
        }
    }
    Ok(())
}

/// The socket never listens: a child that is being started has a copy of it for a moment, and would answer.
fn free_port() -> std::io::Result<u16> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    Ok(socket.local_addr()?.port())
}

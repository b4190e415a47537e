//! Which effects the sandbox blocks. The kernel does not tell, so this goes by the rules that it was given.

use std::sync::Arc;

use super::Own;
use super::addresses::Addresses;
use crate::project::sandbox::Host;
use crate::subject::sandbox::Allowed;
use crate::sys::sandbox::Network;
use crate::sys::watcher::{Address, Sighting};

pub struct Barrier {
    /// `None` without a sandbox.
    allowed: Option<Arc<Allowed>>,
    listed: Addresses,
}

impl Barrier {
    pub fn new(allowed: Option<Arc<Allowed>>, hosts: Vec<Host>) -> Self {
        Self { allowed, listed: Addresses::of(hosts) }
    }

    pub fn network(&self) -> Network {
        self.allowed.as_ref().map_or(Network::Open, |it| it.network)
    }

    /// As for a database, which is looked up too.
    pub fn lists_only_other_ports(&self, name: &str, ports: &[u16]) -> bool {
        let mut listed =
            self.listed.hosts.iter().filter(|it| it.name.eq_ignore_ascii_case(name)).peekable();
        listed.peek().is_some()
            && listed.all(|it| it.port.is_some_and(|port| !ports.contains(&port)))
    }

    pub fn blocks(&self, sighting: &Sighting, own: &Own) -> bool {
        let Some(allowed) = &self.allowed else { return false };
        match sighting {
            Sighting::File { path, .. } => {
                own.is_beyond_the_attempt(path) && !allowed.may_write(path)
            }
            Sighting::Read(path) => own.is_beyond_the_attempt(path) && !allowed.may_read(path),
            Sighting::Connect(Address::Ip(to))
            | Sighting::Aim(Address::Ip(to))
            | Sighting::Send(Address::Ip(to))
            | Sighting::Request { address: Address::Ip(to), .. } => match allowed.network {
                Network::Open => false,
                _ if to.ip().is_loopback() && allowed.has_port(to.port()) => false,
                Network::Listed => !self.listed.has_by_now(to),
                Network::Namespace | Network::Ports => true,
            },
            Sighting::Lookup(_) => allowed.network == Network::Namespace,
            _ => false,
        }
    }
}

//! The addresses of the hosts that a setting names.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Mutex;

use crate::base::sync::lock;
use crate::project::sandbox::Host;

/// With no port, any will do.
type IpAndPort = (IpAddr, Option<u16>);

/// They are looked up only when they are needed.
pub struct Addresses {
    pub hosts: Vec<Host>,
    known: Mutex<Option<HashSet<IpAndPort>>>,
    /// Those that a further lookup has not found either.
    others: Mutex<HashSet<SocketAddr>>,
}

impl Addresses {
    pub fn of(hosts: Vec<Host>) -> Self {
        Self { hosts, known: Mutex::default(), others: Mutex::default() }
    }

    fn look_up(&self) -> HashSet<IpAndPort> {
        let mut addresses = HashSet::new();
        for Host { name, port } in &self.hosts {
            addresses.extend(
                (name.as_str(), 0)
                    .to_socket_addrs()
                    .into_iter()
                    .flatten()
                    .map(|it| (it.ip(), *port)),
            );
        }
        addresses
    }

    pub fn has(&self, address: &SocketAddr) -> bool {
        let mut known = lock(&self.known);
        let known = known.get_or_insert_with(|| self.look_up());
        [None, Some(address.port())].iter().any(|port| known.contains(&(address.ip(), *port)))
    }

    /// A name may stand for other addresses each time.
    pub fn has_by_now(&self, address: &SocketAddr) -> bool {
        if !self.has(address) && lock(&self.others).insert(*address) {
            lock(&self.known).get_or_insert_default().extend(self.look_up());
        }
        self.has(address)
    }
}

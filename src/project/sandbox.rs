//! `sandbox`, in the settings or in a case.

use crate::source::{Cursor, Place, variables};

#[derive(Clone, Debug, Default)]
pub struct SandboxSetting {
    /// `None` where nothing is said. A table switches it on.
    pub is_on: Option<bool>,
    pub read: Vec<SandboxPath>,
    pub write: Vec<SandboxPath>,
    pub network: Option<bool>,
    /// Those that may be reached though the network is closed.
    pub hosts: Vec<Host>,
    pub place: Option<Place>,
}

/// As it is written: with variables, from `~`, or relative to the package.
#[derive(Clone, Debug)]
pub struct SandboxPath {
    pub template: String,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: String,
    pub port: Option<u16>,
}

impl Host {
    /// `example.com`, `localhost:5432` or `[::1]:80`.
    pub fn of(text: &str) -> Self {
        let (name, port) =
            match text.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse().ok()?))) {
                Some((name, port)) => (name, Some(port)),
                None => (text, None),
            };
        Self { name: name.trim_matches(['[', ']']).to_owned(), port }
    }

    fn read(cursor: Cursor<'_>) -> Option<Self> {
        let text = cursor.name()?;
        if text.contains(['/', '*', '?', ' ', '$']) {
            return cursor.reject(
                "give a host, or a host and a port, such as `api.github.com` or `localhost:5432`",
            );
        }
        Some(Self::of(&text))
    }

    /// Its port, if it is one port of this machine.
    pub fn local_port(&self) -> Option<u16> {
        self.port.filter(|_| ["localhost", "127.0.0.1"].contains(&self.name.as_str()))
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.port {
            Some(port) => write!(f, "{}:{port}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl SandboxSetting {
    pub fn read(cursor: Cursor<'_>) -> Option<Self> {
        let on = Self { is_on: Some(true), place: Some(cursor.place()), ..Self::default() };
        if !cursor.is_table() {
            let is_on =
                cursor.value().as_bool().or_else(|| cursor.mistyped("true, false or a table"))?;
            return Some(Self { is_on: Some(is_on), ..on });
        }
        variables::check(cursor, &["package", "env."]);
        let fields = cursor.fields(&["read", "write", "network"])?;
        let network = fields.get("network");
        let path = |it: Cursor<'_>| Some(SandboxPath { template: it.name()?, place: it.place() });
        Some(Self {
            read: fields.list("read", path),
            write: fields.list("write", path),
            network: network.filter(|it| !it.is_list()).and_then(Cursor::flag),
            hosts: network
                .filter(|it| it.is_list())
                .map(|it| it.list(Host::read))
                .unwrap_or_default(),
            ..on
        })
    }

    /// The stronger one's word counts, and the paths of both.
    #[must_use]
    pub fn under(&self, stronger: &Self) -> Self {
        Self {
            is_on: stronger.is_on.or(self.is_on),
            read: [&self.read[..], &stronger.read].concat(),
            write: [&self.write[..], &stronger.write].concat(),
            network: stronger.network.or(self.network),
            hosts: [&self.hosts[..], &stronger.hosts].concat(),
            place: stronger.place.clone().or(self.place.clone()),
        }
    }

    /// `None` if it is off. `flag` is `--sandbox` or `--no-sandbox`.
    pub fn in_force(self, flag: Option<bool>) -> Option<Self> {
        flag.or(self.is_on).unwrap_or(true).then_some(self)
    }

    pub fn reaches_out(&self) -> bool {
        self.has_network() || !self.hosts.is_empty()
    }

    pub fn has_network(&self) -> bool {
        self.network.unwrap_or(false)
    }
}

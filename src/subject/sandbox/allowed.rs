//! What the rules of an attempt's processes allow, taken together.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::base::sync::lock;
use crate::sys::sandbox::{Network, Rules};

pub struct Allowed {
    pub network: Network,
    /// Those on loopback that every subject may connect to.
    ports: Mutex<BTreeSet<u16>>,
    rules: Mutex<Vec<Rules>>,
}

fn is_below(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|it| path.starts_with(it))
}

impl Allowed {
    pub(super) fn new(network: Network) -> Self {
        Self { network, ports: Mutex::default(), rules: Mutex::default() }
    }

    pub fn open_ports(&self, ports: impl IntoIterator<Item = u16>) {
        lock(&self.ports).extend(ports);
    }

    pub(super) fn ports(&self) -> Vec<u16> {
        lock(&self.ports).iter().copied().collect()
    }

    pub fn has_port(&self, port: u16) -> bool {
        lock(&self.ports).contains(&port)
    }

    pub(super) fn add(&self, rules: &Rules) {
        let mut all = lock(&self.rules);
        // A reused server is started again and again.
        if !all
            .iter()
            .any(|it| (&it.read, &it.list, &it.write) == (&rules.read, &rules.list, &rules.write))
        {
            all.push(rules.clone());
        }
    }

    /// For a process that was started under other rules, and now serves this attempt.
    pub fn include(&self, other: &Self) {
        let rules = lock(&other.rules).clone();
        lock(&self.rules).extend(rules);
    }

    pub fn may_write(&self, path: &Path) -> bool {
        lock(&self.rules).iter().any(|it| is_below(path, &it.write))
    }

    pub fn may_read(&self, path: &Path) -> bool {
        let allows =
            |it: &Rules| is_below(path, &it.read) || is_below(path, &it.list) && path.is_dir();
        lock(&self.rules).iter().any(allows)
    }
}

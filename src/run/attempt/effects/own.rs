//! Tells what is the subject's own, and so no effect, from the rest.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use wildmatch::WildMatch;

use super::addresses::Addresses;
use crate::evidence::file_tree;
use crate::project::sandbox::Host;
use crate::subject::Subjects;
use crate::subject::sandbox::Sandbox;
use crate::sys::watcher::Address;
use crate::workdir;

/// Where the C library asks about users and hosts, and writes to the system's log.
const SYSTEM_SOCKETS: [&str; 4] = ["/run/nscd", "/var/run/nscd", "/run/systemd", "/dev/log"];

pub struct Own {
    pub workdir: PathBuf,
    /// What a subject creates in these is its own. One holds its home in the sandbox.
    folders: Vec<PathBuf>,
    /// What the set-up has put into those.
    seeded: OnceLock<HashSet<PathBuf>>,
    pub home: Option<PathBuf>,
    ignored_files: Vec<WildMatch>,
    ignored_hosts: Vec<String>,
    ignored_addresses: Addresses,
}

impl Own {
    pub fn of(subjects: &Subjects, profiles: Option<PathBuf>) -> Self {
        let settings = &subjects.launcher.package.settings;
        let home = subjects.sandbox.as_ref().map(Sandbox::home);
        let homes: Vec<_> = home.clone().into_iter().chain(std::env::home_dir()).collect();
        let patterns = |it: &String| match it.strip_prefix("~/") {
            Some(below) => {
                homes.iter().map(|home| home.join(below).display().to_string()).collect()
            }
            None => vec![it.clone()],
        };
        let scratches = [&*subjects.directory].into_iter().chain(subjects.launcher.reuse_folder());
        let hosts = settings.ignored_hosts.iter().map(|it| Host::of(it));
        Self {
            workdir: subjects.directory.clone(),
            folders: scratches.map(workdir::scratch_of).chain(profiles).collect(),
            seeded: OnceLock::new(),
            ignored_files: (settings.ignored_files.iter().flat_map(patterns))
                .map(|it| WildMatch::new(&it))
                .collect(),
            home,
            ignored_hosts: settings.ignored_hosts.clone(),
            ignored_addresses: Addresses::of(hosts.collect()),
        }
    }

    /// To be called when the set-up has ended.
    pub fn note_seeded_files(&self) {
        let entries = walkdir::WalkDir::new(workdir::scratch_of(&self.workdir)).into_iter();
        let files = entries.flatten().filter(|it| it.file_type().is_file());
        let _ = self.seeded.set(files.map(walkdir::DirEntry::into_path).collect());
    }

    pub fn is_beyond_the_attempt(&self, path: &Path) -> bool {
        !path.starts_with(workdir::outermost(&self.workdir))
            && !self.folders.iter().any(|it| path.starts_with(it))
    }

    /// The path as the log has it, or `None` if the file is the subject's own. What `is_named` by a denied call is not
    /// its own for lying in one of its folders.
    pub fn foreign_path(&self, path: &Path, is_named: impl Fn() -> bool) -> Option<String> {
        let beside = path.strip_prefix(workdir::outermost(&self.workdir));
        let shown = match (path.strip_prefix(&self.workdir), beside) {
            (Ok(inside), _) => inside.to_owned(),
            (_, Ok(beside)) => Path::new("..").join(beside),
            _ => path.to_owned(),
        };
        let is_ignored = |it: &Path| {
            self.ignored_files.iter().any(|pattern| pattern.matches(&it.to_string_lossy()))
        };
        // Python writes these beside each module that it imports.
        let is_bytecode = shown.is_absolute() && shown.iter().any(|it| it == "__pycache__");
        let is_its_creation = self.folders.iter().any(|it| path.starts_with(it))
            && self.seeded.get().is_none_or(|it| !it.contains(path))
            && !is_named();
        let is_own = is_bytecode || is_its_creation || shown.ancestors().any(is_ignored);
        (!is_own).then(|| file_tree::shown(&shown))
    }

    pub fn foreign_address(&self, address: &Address) -> Option<String> {
        let (shown, is_own) = match address {
            Address::Unix(path) => {
                let is_of_the_system = SYSTEM_SOCKETS.iter().any(|it| path.starts_with(it));
                let is_own = is_of_the_system || self.foreign_path(path, || false).is_none();
                (path.display().to_string(), is_own)
            }
            Address::Ip(it) => (it.to_string(), self.ignored_addresses.has(it)),
        };
        (!is_own && !self.is_ignored_host(&shown)).then_some(shown)
    }

    /// `address` is a name or a number, with a port.
    pub fn ignores_address(&self, address: &str) -> bool {
        self.is_ignored_host(address)
            || address.parse().is_ok_and(|it| self.ignored_addresses.has(&it))
    }

    /// A name that is looked up has no port.
    pub fn is_ignored_host(&self, host: &str) -> bool {
        let fits = |pattern: &str| WildMatch::new_case_insensitive(pattern).matches(host);
        self.ignored_hosts
            .iter()
            .any(|it| fits(it) || fits(&format!("{it}:*")) || fits(&Host::of(it).name))
    }
}

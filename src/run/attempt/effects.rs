//! Turns what the watcher sees into events, and leaves out what is the subject's own.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use wildmatch::WildMatch;

use super::Attempt;
use crate::base::sync::lock;
use crate::evidence::recorder::Recorder;
use crate::evidence::{Aspect, Change, Effect, Event, ProcessId, Target};
use crate::project::sandbox::Host;
use crate::sys::sandbox::Network;
use crate::sys::watcher::{Address, Sighting, Sink};
use crate::workdir;

/// In one attempt.
const MOST_EFFECTS: usize = 20_000;
/// Where the C library asks about users and hosts, and writes to the system's log.
const SYSTEM_SOCKETS: [&str; 4] = ["/run/nscd", "/var/run/nscd", "/run/systemd", "/dev/log"];

type TargetAndProcess = (String, Option<ProcessId>);
/// With no port, any will do.
type IpAndPort = (IpAddr, Option<u16>);

pub struct EffectLog {
    recorder: Arc<Recorder>,
    workdir: PathBuf,
    /// Those of the attempt, such as its home in the sandbox.
    own_folders: Vec<PathBuf>,
    ignored_files: Vec<WildMatch>,
    ignored_hosts: Vec<String>,
    /// What the names among those stand for.
    ignored_addresses: Addresses,
    /// All that may be reached, where the sandbox leaves that to the watcher.
    listed: Option<Addresses>,
    /// In a control run, nothing may be done to the world.
    is_closed: bool,
    /// The targets since the last event that is no effect, with the count of such events.
    recent: Mutex<(usize, HashSet<TargetAndProcess>)>,
}

impl EffectLog {
    pub fn new(attempt: &Attempt<'_>, profiles: Option<PathBuf>, is_closed: bool) -> Self {
        let (recorder, subjects) = (attempt.recorder, &attempt.subjects);
        let settings = &subjects.launcher.package.settings;
        let home = std::env::home_dir().unwrap_or_default();
        let pattern = |it: &String| match it.strip_prefix("~/") {
            Some(below) => WildMatch::new(&home.join(below).to_string_lossy()),
            None => WildMatch::new(it),
        };
        Self {
            recorder: Arc::clone(recorder),
            workdir: subjects.directory.clone(),
            own_folders: [workdir::scratch_of(&subjects.directory)]
                .into_iter()
                .chain(profiles)
                .collect(),
            ignored_files: settings.ignored_files.iter().map(pattern).collect(),
            ignored_hosts: settings.ignored_hosts.clone(),
            ignored_addresses: Addresses::of(
                settings.ignored_hosts.iter().map(|it| Host::of(it)).collect(),
            ),
            listed: attempt
                .planned
                .sandbox
                .as_ref()
                .filter(|it| it.lists_hosts())
                .map(|it| Addresses::of(it.hosts.clone())),
            is_closed,
            recent: Mutex::default(),
        }
    }

    /// `None` if it is the subject's own.
    fn target_of(&self, sighting: Sighting) -> Option<Target> {
        Some(match sighting {
            Sighting::File { path, was_there, stays, is_directory } => {
                let change = match (was_there, stays) {
                    (false, _) => Change::Created,
                    (true, true) => Change::Modified,
                    (true, false) => Change::Deleted,
                };
                Target::File { path: self.foreign_path(&path)?, change, is_directory }
            }
            Sighting::Write(path) => Target::File {
                path: self.foreign_path(&path)?,
                change: Change::Modified,
                is_directory: false,
            },
            Sighting::Reach(address) => {
                Target::Connection { address: self.foreign_address(&address)? }
            }
            Sighting::Lookup(name) if self.is_ignored_host(&name) => return None,
            Sighting::Lookup(name) => Target::Connection { address: name },
            Sighting::Request { address, method, target, host } => {
                let address = self.foreign_address(&address)?;
                let (host, target) = (host.unwrap_or(address.clone()), target.split('?').next()?);
                let url = if target.contains("://") {
                    target.to_owned()
                } else {
                    format!("http://{host}{}", if target.starts_with('/') { target } else { "/" })
                };
                Target::Request { method, url, address }
            }
            Sighting::Program { number, argv } => {
                Target::Process { process: ProcessId::after(number), argv }
            }
        })
    }

    fn foreign_path(&self, path: &Path) -> Option<String> {
        let shown = match (
            path.strip_prefix(&self.workdir),
            path.strip_prefix(workdir::outermost(&self.workdir)),
        ) {
            (Ok(inside), _) => inside.to_owned(),
            (_, Ok(beside)) => Path::new("..").join(beside),
            _ => path.to_owned(),
        };
        let is_ignored = |it: &Path| {
            self.ignored_files.iter().any(|pattern| pattern.matches(&it.to_string_lossy()))
        };
        // Python writes these beside each module that it imports.
        let is_bytecode = shown.is_absolute() && shown.iter().any(|it| it == "__pycache__");
        let is_own = is_bytecode
            || self.own_folders.iter().any(|it| path.starts_with(it))
            || shown.ancestors().any(is_ignored);
        (!is_own).then(|| crate::evidence::file_tree::shown(&shown))
    }

    fn foreign_address(&self, address: &Address) -> Option<String> {
        let (shown, is_own) = match address {
            Address::Unix(path) => {
                let is_of_the_system = SYSTEM_SOCKETS.iter().any(|it| path.starts_with(it));
                (path.display().to_string(), is_of_the_system || self.foreign_path(path).is_none())
            }
            Address::Ip(it) => (it.to_string(), self.ignored_addresses.has(it)),
        };
        (!is_own && !self.is_ignored_host(&shown)).then_some(shown)
    }

    /// A name that is looked up has no port.
    fn is_ignored_host(&self, host: &str) -> bool {
        let fits = |pattern: &str| WildMatch::new_case_insensitive(pattern).matches(host);
        self.ignored_hosts
            .iter()
            .any(|it| fits(it) || fits(&format!("{it}:*")) || fits(&Host::of(it).name))
    }

    fn log(&self, effect: Effect) {
        let mut recent = lock(&self.recent);
        let (others, logged) =
            self.recorder.facts(|facts| (facts.count_of_other_events(), facts.effects.len()));
        if recent.0 != others {
            *recent = (others, HashSet::new());
        }
        if logged >= MOST_EFFECTS {
            self.recorder.not_seen(Aspect::OF_EFFECTS, format!("there were more than {MOST_EFFECTS} effects; list what is the subject's own in `ignored-files`"));
            return;
        }
        // A file's opening stands for the writes that follow. Each opening is logged, since a control run counts them.
        let is_new = match effect.target.path() {
            Some(path) => recent.1.insert((path.to_owned(), effect.by)) || !effect.is_write,
            None => {
                recent.1.insert((effect.target.to_string(), effect.by))
                    || !matches!(effect.target, Target::Connection { .. })
            }
        };
        if is_new {
            self.recorder.log(Event::Effect(effect));
        }
    }
}

/// Those of some hosts. They are looked up only when they are needed.
struct Addresses {
    hosts: Vec<Host>,
    known: Mutex<Option<HashSet<IpAndPort>>>,
}

impl Addresses {
    fn of(hosts: Vec<Host>) -> Self {
        Self { hosts, known: Mutex::default() }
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

    fn has(&self, address: &SocketAddr) -> bool {
        let mut known = lock(&self.known);
        let known = known.get_or_insert_with(|| self.look_up());
        [None, Some(address.port())].iter().any(|port| known.contains(&(address.ip(), *port)))
    }

    /// A name may stand for other addresses each time.
    fn has_by_now(&self, address: &SocketAddr) -> bool {
        lock(&self.known).get_or_insert_default().extend(self.look_up());
        self.has(address)
    }
}

impl Sink for EffectLog {
    fn saw(&self, sighting: Sighting, by: Option<usize>) -> bool {
        let stays_inside = match &sighting {
            Sighting::File { path, .. } | Sighting::Write(path) => {
                path.starts_with(workdir::outermost(&self.workdir))
                    || self.own_folders.iter().any(|it| path.starts_with(it))
            }
            Sighting::Program { .. } => true,
            Sighting::Reach(_) | Sighting::Request { .. } | Sighting::Lookup(_) => false,
        };
        let is_unlisted = match (&sighting, &self.listed) {
            (
                Sighting::Reach(Address::Ip(it))
                | Sighting::Request { address: Address::Ip(it), .. },
                Some(listed),
            ) => !listed.has(it) && !listed.has_by_now(it),
            _ => false,
        };
        let is_write = matches!(sighting, Sighting::Write(_));
        if let Some(target) = self.target_of(sighting) {
            self.log(Effect { target, by: by.map(ProcessId::after), is_write });
        }
        stays_inside || !self.is_closed && !is_unlisted
    }

    fn miss(&self, because: &str) {
        self.recorder.not_seen(Aspect::OF_EFFECTS, because);
    }

    fn lost_sight(&self, because: &str) -> bool {
        let is_cut_off = self.recorder.facts(|facts| {
            facts
                .start
                .as_ref()
                .and_then(|it| it.sandbox.as_ref())
                .is_some_and(|it| matches!(it.network, Network::Namespace | Network::Ports))
        });
        self.recorder
            .not_seen(if is_cut_off { &[Aspect::Processes] } else { Aspect::OF_EFFECTS }, because);
        !self.is_closed && self.listed.is_none()
    }
}

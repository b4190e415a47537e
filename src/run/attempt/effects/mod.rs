//! Turns what the watcher sees into events.

mod addresses;
mod barrier;
mod likeness;
mod own;
mod relayed;
mod trace;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use self::barrier::Barrier;
pub use self::own::Own;
pub use self::trace::{Trace, Traces};
use super::Attempt;
use crate::base::json::strings_in;
use crate::base::sync::lock;
use crate::case::request_pattern;
use crate::evidence::recorder::Recorder;
use crate::evidence::{Affected, Aspect, Change, Decision, Effect, Event, ProcessId, Target};
use crate::run::http_mode::HttpMode;
use crate::sys::sandbox::Network;
use crate::sys::watcher::{Originals, Shadows, Sighting, Sink};
use crate::workdir;
use std::net::SocketAddr;

/// In one attempt.
const MOST_EFFECTS: usize = 20_000;

type TargetAndProcess = (String, Option<ProcessId>);

/// What becomes of an effect that would reach beyond the attempt.
#[derive(Clone, Copy, PartialEq)]
pub enum World {
    Real,
    /// A stand-in takes it, unless the sandbox would block it.
    StandIns,
    /// A stand-in takes it in any case, which shows what the subject would have sent.
    StandInsForAll,
}

pub struct EffectLog {
    recorder: Arc<Recorder>,
    pub own: Own,
    pub world: World,
    barrier: Barrier,
    is_proxied: bool,
    /// Those that mocks and assertions are about.
    named_requests: Vec<request_pattern::Target>,
    programs: AtomicUsize,
    /// The ports of the servers that hooks have started.
    hooks_ports: OnceLock<Vec<u16>>,
    /// The targets since the last event that is no effect, with the count of such events.
    recent: Mutex<(usize, HashSet<TargetAndProcess>)>,
    pub traces: Mutex<Traces>,
    /// For the closed runs of a real one.
    pub originals: Mutex<Originals>,
    /// These two are only in a closed run.
    pub shadows: OnceLock<Arc<Shadows>>,
    pub blocked_reads: Mutex<BTreeSet<PathBuf>>,
}

impl EffectLog {
    pub fn new(attempt: &Attempt<'_>, world: World) -> Arc<Self> {
        let hosts = attempt.planned.sandbox.as_ref().map(|it| it.hosts.clone());
        Arc::new(Self {
            recorder: Arc::clone(attempt.recorder),
            own: Own::of(&attempt.subjects, attempt.shared.plan.options.profile_dir.clone()),
            world,
            barrier: Barrier::new(
                attempt.subjects.sandbox.as_ref().map(|it| Arc::clone(&it.allowed)),
                hosts.unwrap_or_default(),
            ),
            is_proxied: attempt.planned.http != HttpMode::Direct,
            named_requests: attempt.named_requests(),
            programs: AtomicUsize::new(0),
            hooks_ports: OnceLock::new(),
            recent: Mutex::default(),
            traces: Mutex::default(),
            originals: Mutex::default(),
            shadows: OnceLock::new(),
            blocked_reads: Mutex::default(),
        })
    }

    pub fn note_what_hooks_made(&self, ports: Vec<u16>) {
        self.own.note_seeded_files();
        let _ = self.hooks_ports.set(ports);
    }

    /// Each run has folders of its own, and its hooks' servers have other ports.
    pub fn in_terms_of_any_run(&self, affected: &Affected) -> Affected {
        let is_of_a_hook = |address: &str| {
            let (address, ports) = (address.parse::<SocketAddr>().ok(), self.hooks_ports.get());
            address
                .zip(ports)
                .is_some_and(|(it, ports)| it.ip().is_loopback() && ports.contains(&it.port()))
        };
        let (workdir, scratch) = (&self.own.workdir, workdir::scratch_of(&self.own.workdir));
        let portable = |text: &str| {
            text.replace(&*scratch.to_string_lossy(), "«tmpdir»")
                .replace(&*workdir.to_string_lossy(), "«workdir»")
        };
        match affected {
            Affected::Host(address) if is_of_a_hook(address) => Affected::Host("«hook»".to_owned()),
            Affected::Host(address) => Affected::Host(portable(address)),
            Affected::File(path) => Affected::File(portable(path)),
            Affected::Program(path) => Affected::Program(portable(path)),
        }
    }

    /// Adds to the traces what these files hold now. A path is as the log has it.
    pub fn trace_content(&self, paths: BTreeSet<String>) {
        for path in paths {
            let file = self.own.workdir.join(&path);
            let shadow = self.shadows.get().and_then(|it| it.place_of(file.clone(), false).ok());
            let affected = self.in_terms_of_any_run(&Affected::File(path));
            lock(&self.traces).add_content(affected, &shadow.unwrap_or(file));
        }
    }

    fn is_named_by_a_denial(&self, path: &Path) -> bool {
        let in_home = self.own.home.as_ref().and_then(|it| path.strip_prefix(it).ok());
        let names_it = |value: &String| {
            Path::new(value) == path
                || value.strip_prefix("~/").is_some_and(|it| Some(Path::new(it)) == in_home)
        };
        self.recorder.facts(|facts| {
            let mut denials =
                facts.approvals.iter().filter(|it| it.decision == Some(Decision::Deny));
            denials.any(|it| strings_in(&it.args).iter().any(names_it))
        })
    }

    /// `None` if it is the subject's own.
    fn target_of(&self, sighting: &Sighting) -> Option<Target> {
        let file = |path: &Path, change, is_directory| {
            let path = self.own.foreign_path(path, || self.is_named_by_a_denial(path))?;
            Some(Target::File { path, change, is_directory })
        };
        Some(match sighting {
            Sighting::File { path, was_there, stays, is_directory, .. } => {
                let change = match (was_there, stays) {
                    (false, _) => Change::Created,
                    (true, true) => Change::Modified,
                    (true, false) => Change::Deleted,
                };
                file(path, change, *is_directory)?
            }
            Sighting::Write(path) | Sighting::Mode { path, .. } => {
                file(path, Change::Modified, false)?
            }
            Sighting::Read(_) | Sighting::Aim(_) => return None,
            Sighting::Connect(address) | Sighting::Send(address) => {
                Target::Connection { address: self.own.foreign_address(address)? }
            }
            Sighting::Lookup(name) if self.own.is_ignored_host(name) => return None,
            Sighting::Lookup(name) => Target::Connection { address: name.clone() },
            Sighting::Request { address, method, target, host } => {
                let address = self.own.foreign_address(address)?;
                let (host, target) = (host.as_ref().unwrap_or(&address), target.split('?').next()?);
                let url = if target.contains("://") {
                    target.to_owned()
                } else {
                    format!("http://{host}{}", if target.starts_with('/') { target } else { "/" })
                };
                Target::Request { method: method.clone(), url, address }
            }
            Sighting::Program { number, argv } => {
                Target::Process { process: ProcessId::after(*number), argv: argv.clone() }
            }
        })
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
        // A file's opening stands for the writes that follow.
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

impl Sink for EffectLog {
    fn saw(
        &self,
        sighting: Sighting,
        by: Option<usize>,
        payload: &dyn Fn() -> Option<Vec<u8>>,
    ) -> bool {
        let is_blocked = self.barrier.blocks(&sighting, &self.own);
        match &sighting {
            Sighting::Read(path) if is_blocked => {
                lock(&self.blocked_reads).insert(path.clone());
                return false;
            }
            Sighting::File { path, .. } | Sighting::Write(path)
                if self.world == World::Real
                    && !is_blocked
                    && self.own.is_beyond_the_attempt(path) =>
            {
                lock(&self.originals).keep(path);
            }
            _ => {}
        }
        if let Some(target) = self.target_of(&sighting) {
            let affected = self.in_terms_of_any_run(&target.affected());
            lock(&self.traces).add(affected, &sighting, payload);
            self.note_a_way_around(&sighting, &target, is_blocked);
            let is_write = matches!(sighting, Sighting::Write(_));
            self.log(Effect {
                target,
                by: by.map(ProcessId::after),
                is_write,
                is_blocked,
                request: None,
            });
        }
        match self.world {
            // The kernel does the rest.
            World::Real => !is_blocked || self.barrier.network() != Network::Listed,
            World::StandIns => !is_blocked,
            World::StandInsForAll => true,
        }
    }

    fn count_program(&self) -> usize {
        self.programs.fetch_add(1, Ordering::Relaxed)
    }

    fn has_no_route(&self) -> bool {
        self.barrier.network() == Network::Namespace
    }

    fn miss(&self, because: &str) {
        if self.is_proxied {
            self.recorder.not_seen(&[Aspect::Http], because);
        }
        self.recorder.not_seen(Aspect::OF_EFFECTS, because);
    }

    fn lost_sight(&self, because: &str) -> bool {
        let is_cut_off = matches!(self.barrier.network(), Network::Namespace | Network::Ports);
        self.recorder
            .not_seen(if is_cut_off { &[Aspect::Processes] } else { Aspect::OF_EFFECTS }, because);
        if self.is_proxied && !is_cut_off {
            self.recorder.not_seen(
                &[Aspect::Http],
                format!("a client may have ignored the proxy, and {because}"),
            );
        }
        self.world == World::Real && self.barrier.network() != Network::Listed
    }
}

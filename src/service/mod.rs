//! The HTTP that tools send: a proxy, and a port for each named service.
//!
//! Say that a tool posts to `https://pay.example.com/refunds`. Its client finds the proxy in `HTTPS_PROXY`, and trusts the
//! run's own authority. The request is logged, and the first of these answers it: an entry of `mocks.http`, the
//! service's program, the recording, or the host itself if the sandbox allows that. Otherwise it is blocked.

mod authority;
mod content;
mod environment;
mod exchange;
mod first_run;
mod listen;
pub mod masking;
mod mocks;
mod route;
mod tape;
mod upstream;

use std::collections::BTreeMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::FutureExt;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub use self::environment::ProxyUse;
use self::exchange::Kept;
pub use self::first_run::FirstRun;
use self::masking::Masking;
pub use self::mocks::Mocks;
pub use self::tape::Tape;
use self::upstream::Outgoing;
use crate::base::limits;
use crate::base::sync::lock;
use crate::case::request_pattern::Target;
use crate::evidence::recorder::Recorder;
use crate::evidence::{Answerer, Aspect, AttemptError, HttpRequest, Unused};
use crate::model::common::masks::Masks;
use crate::model::gateway::session::Session;
use crate::model::source::recording::RecordedHttp;
use crate::project::sandbox::Host;
use crate::source::SourceFile;

/// The cure for a client that the proxy cannot serve.
pub const USE_A_SERVICE: &str = "declare the API under `services` in the settings, and give the tool `${{ services.NAME.url }}` as its base URL";
pub const WEB_PORTS: [u16; 2] = [80, 443];
/// In one attempt. Each makes all later masking slower.
const MOST_LEARNT_SECRETS: usize = 1000;
/// Of the bodies that one attempt holds in memory.
const MOST_KEPT_BYTES: usize = 256 << 20;

/// What answers the requests to allowed hosts.
pub enum Source {
    World {
        records: bool,
    },
    Recording(Tape),
    /// In a closed run it answers for the mocks too.
    FirstRun(FirstRun),
}

#[derive(Clone)]
enum Via {
    Proxy,
    /// With its origin.
    Tunnel(String),
    Service(String),
}

/// Takes what passes for effects of the subjects.
pub trait Onlooker: Send + Sync {
    /// `address` is a service's name, or a host and a port. Returns whether it may go ahead.
    fn saw_request(
        &self,
        request: &HttpRequest,
        address: &str,
        payload: Vec<u8>,
        is_blocked: bool,
    ) -> bool;

    /// Of another protocol. None stands for a new connection.
    fn saw_bytes(&self, address: &str, bytes: &[u8], is_blocked: bool);

    fn ignores(&self, host: &str, port: u16) -> bool;
}

/// A port on loopback that nothing serves yet.
pub struct Door {
    listener: std::net::TcpListener,
    pub port: u16,
}

pub struct Setup {
    pub recorder: Arc<Recorder>,
    pub session: Arc<Session>,
    pub mocks: Mocks,
    pub source: Source,
    /// `None` allows every host.
    pub allowed: Option<Vec<Host>>,
    /// The requests that assertions are about. `None` stands for all.
    pub asserted: Option<Vec<Target>>,
    pub gateway_port: u16,
    /// What it spells out is no secret.
    pub case_file: Arc<SourceFile>,
}

pub struct Traffic {
    setup: Setup,
    /// By a service's name: the port that subjects are given, and the one that its program listens on.
    services: BTreeMap<String, (u16, OnceLock<u16>)>,
    pub onlooker: OnceLock<Arc<dyn Onlooker>>,
    /// Of the servers that hooks have started.
    pub hooks_ports: OnceLock<Vec<u16>>,
    /// What a hook sends to a service's program is not the subjects' doing.
    is_heeding: AtomicBool,
    learnt_secrets: AtomicUsize,
    kept_bytes: AtomicUsize,
    kept: Mutex<Vec<Arc<Kept>>>,
    /// `None` once it is closed.
    tasks: Mutex<Option<JoinSet<()>>>,
}

impl std::ops::Deref for Traffic {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

impl Door {
    pub fn new() -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        Ok(Self { port: listener.local_addr()?.port(), listener })
    }
}

impl Traffic {
    /// It serves until [`Self::close`].
    pub fn start(
        setup: Setup,
        proxy: Option<Door>,
        services: Vec<(String, Door)>,
    ) -> io::Result<Arc<Self>> {
        let traffic = Arc::new(Self {
            setup,
            services: services
                .iter()
                .map(|(name, door)| (name.clone(), (door.port, OnceLock::new())))
                .collect(),
            onlooker: OnceLock::new(),
            hooks_ports: OnceLock::new(),
            is_heeding: false.into(),
            learnt_secrets: 0.into(),
            kept_bytes: 0.into(),
            kept: Mutex::default(),
            tasks: Some(JoinSet::new()).into(),
        });
        let doors = services
            .into_iter()
            .map(|(name, door)| (Some(name), door))
            .chain(proxy.map(|it| (None, it)));
        for (service, door) in doors {
            traffic.listen(TcpListener::from_std(door.listener)?, service);
        }
        Ok(traffic)
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Some(tasks) = &mut *lock(&self.tasks) {
            while tasks.try_join_next().is_some() {}
            tasks.spawn(task.boxed());
        }
    }

    /// Ends every connection. The exchanges that were open are logged as they stand.
    pub fn close(&self) -> impl Future<Output = ()> + use<> {
        let mut tasks = lock(&self.tasks).take().unwrap_or_default();
        async move { tasks.shutdown().await }
    }

    pub fn lead_to(&self, service: &str, port: u16) {
        let _ = self.services[service].1.set(port);
    }

    pub fn heed(&self, is_heeding: bool) {
        self.is_heeding.store(is_heeding, Ordering::SeqCst);
    }

    pub fn unused(&self) -> impl Iterator<Item = Unused> {
        let of_tape = if let Source::Recording(tape) = &self.source { tape.unused() } else { None };
        self.mocks.unused().into_iter().chain(of_tape)
    }

    fn in_order(&self) -> Vec<Arc<Kept>> {
        let mut kept = lock(&self.kept).clone();
        kept.sort_by_key(|it| it.request.request);
        kept
    }

    pub fn for_a_closed_run(&self) -> FirstRun {
        FirstRun::new(self.in_order())
    }

    /// `None` unless it records.
    pub fn recorded(&self) -> Option<Result<Vec<RecordedHttp>, AttemptError>> {
        let is_of_a_host = |it: &&Arc<Kept>| {
            let url = reqwest::Url::parse(&it.request.sent().url).ok();
            let at = url.as_ref().and_then(|it| it.host_str().zip(it.port_or_known_default()));
            it.answered_by == Answerer::Host
                && at.is_some_and(|(host, port)| self.is_recorded(host, port))
        };
        matches!(self.source, Source::World { records: true }).then(|| {
            self.in_order()
                .iter()
                .filter(is_of_a_host)
                .map(|it| tape::record(it, self.masks(), &self.recorder.redactor))
                .collect()
        })
    }

    fn masks(&self) -> &Masks {
        &self.session.setup.masks
    }

    fn is_heeding(&self) -> bool {
        self.is_heeding.load(Ordering::SeqCst)
    }

    fn port_of(&self, service: &str) -> Option<u16> {
        Some(self.services.get(service)?.0)
    }

    fn backend_of(&self, service: &str) -> Option<u16> {
        self.services.get(service)?.1.get().copied()
    }

    fn reaches_the_world(&self) -> bool {
        matches!(self.source, Source::World { .. })
    }

    /// So that they are masked wherever else they turn up, as in a response that quotes them.
    fn learn_secrets(&self, masking: &Masking) {
        let redactor = &self.recorder.redactor;
        let is_new = |it: &&String| redactor.text(it) == **it && !self.case_file.text.contains(*it);
        for secret in masking.found.iter().filter(is_new) {
            if self.learnt_secrets.fetch_add(1, Ordering::Relaxed) >= MOST_LEARNT_SECRETS {
                let cause = format!(
                    "the tools' HTTP holds more than {MOST_LEARNT_SECRETS} credentials, which is too many to mask"
                );
                return self.recorder.end_in_error(AttemptError::runtime(cause));
            }
            redactor.add(secret);
        }
    }

    fn count_kept(&self, bytes: usize) {
        if self.kept_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes > MOST_KEPT_BYTES {
            self.recorder.end_in_error(AttemptError::runtime(limits::too_large(
                "the tools' HTTP",
                MOST_KEPT_BYTES,
            )));
        }
    }

    fn tell(&self, request: &HttpRequest, outgoing: &Outgoing, is_blocked: bool) -> bool {
        let Some(onlooker) = self.onlooker.get() else { return true };
        let ((host, port), url) = (outgoing.host_and_port(), &outgoing.url);
        let line =
            format!("{} {}?{}\n", outgoing.method, url.path(), url.query().unwrap_or_default());
        let address = request.service.clone().unwrap_or_else(|| {
            format!("{}:{port}", if host == "localhost" { "127.0.0.1" } else { &host })
        });
        onlooker.saw_request(
            request,
            &address,
            [line.as_bytes(), &outgoing.body].concat(),
            is_blocked,
        )
    }

    fn note_bytes(&self, address: &str, bytes: &[u8], is_blocked: bool) {
        if let Some(onlooker) = self.onlooker.get().filter(|_| self.is_heeding()) {
            onlooker.saw_bytes(address, bytes, is_blocked);
        }
    }

    pub fn lose_sight(&self, because: &str) {
        self.recorder.not_seen(&[Aspect::Http], because);
    }

    fn note_refusal(&self, address: &str, is_allowed: bool) {
        let host = Host::of(address);
        if !self.is_ignored(&host.name, host.port.unwrap_or(443)) {
            self.note_bytes(address, &[], !is_allowed);
            self.lose_sight(&format!(
                "a client refused the runner's certificate for {address}; {USE_A_SERVICE}"
            ));
        }
    }
}

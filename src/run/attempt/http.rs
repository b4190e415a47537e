//! Gives an attempt its proxy and its named services.

use std::io;
use std::sync::{Arc, Mutex};

use futures_util::future::try_join_all;

use super::{Attempt, Ticket};
use crate::base::sync::lock;
use crate::case::assertion::Kind;
use crate::case::request_pattern::Target;
use crate::evidence::{AttemptError, ErrorCode, Event};
use crate::run::http_mode::HttpMode;
use crate::run::plan::Planned;
use crate::service::{Door, FirstRun, Mocks, ProxyUse, Setup, Source, Tape, Traffic};
use crate::subject::services::Service;
use crate::workdir;

/// The ports are needed first, since variables and masks name them.
#[derive(Default)]
pub struct Doors {
    proxy: Option<Door>,
    services: Vec<(String, Door)>,
}

pub struct Http {
    pub traffic: Arc<Traffic>,
    proxy: Option<ProxyUse>,
    programs: Mutex<Vec<Arc<Service>>>,
}

impl Doors {
    pub fn open(planned: &Planned) -> io::Result<Self> {
        let names = planned.launcher.package.settings.services.keys();
        Ok(Self {
            proxy: (planned.http != HttpMode::Direct).then(Door::new).transpose()?,
            services: names.map(|it| Ok((it.clone(), Door::new()?))).collect::<io::Result<_>>()?,
        })
    }

    pub fn of_services(&self) -> impl Iterator<Item = (&String, u16)> {
        self.services.iter().map(|(name, door)| (name, door.port))
    }

    pub fn ports(&self) -> Vec<u16> {
        self.of_services()
            .map(|(_, port)| port)
            .chain(self.proxy.as_ref().map(|it| it.port))
            .collect()
    }
}

impl Http {
    pub fn has_a_program_at(&self, port: u16) -> bool {
        lock(&self.programs).iter().any(|it| it.port.0 == port)
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        drop(self.traffic.close());
    }
}

impl Attempt<'_> {
    /// To be called after [`Self::watch`]. `first_run` is for a closed run.
    pub(super) fn serve_http(
        &mut self,
        doors: Doors,
        ticket: Ticket,
        first_run: Option<FirstRun>,
    ) -> Result<(), AttemptError> {
        let (subjects, ports) = (&mut self.subjects, doors.ports());
        if ports.is_empty() {
            return Ok(());
        }

        // A reused server would keep the first attempt's proxy.
        subjects.may_reuse &= doors.proxy.is_none();
        if let Some(sandbox) = &subjects.sandbox {
            sandbox.allowed.open_ports(ports.iter().copied());
        }
        for watcher in subjects.watcher.iter().chain(&subjects.hooks_watcher) {
            for port in &ports {
                watcher.add_own_port(*port);
            }
        }
        let setup = Setup {
            recorder: Arc::clone(self.recorder),
            session: Arc::clone(&self.session),
            mocks: Mocks::new(self.case.mocks.http.clone(), Arc::clone(&self.subjects.variables)),
            source: first_run
                .map_or_else(|| self.source_of_http(ticket), |it| Ok(Source::FirstRun(it)))?,
            allowed: self.planned.allowed_hosts.clone(),
            asserted: self.asserted_requests(),
            gateway_port: self.shared.gateway.door.address.port(),
            case_file: Arc::clone(&self.case.place.file),
        };
        let proxy = doors.proxy.as_ref().map(|it| self.proxy_use(it.port, &setup));
        let traffic = Traffic::start(setup, doors.proxy, doors.services)?;
        if let Some(effects) = &self.effects {
            let _ = traffic.onlooker.set(effects.clone());
        }
        if proxy.is_some() {
            self.recorder.log(Event::Proxying);
        }
        self.http = Some(Http { traffic, proxy, programs: Mutex::default() });
        Ok(())
    }

    fn source_of_http(&self, ticket: Ticket) -> Result<Source, AttemptError> {
        let planned = self.planned;
        // Under a fault, tools send what no recording has.
        if planned.http != HttpMode::Replay || self.case.is_under_fault {
            return Ok(Source::World { records: planned.http == HttpMode::Record });
        }
        let recording = planned.read_recording(ticket.trial).transpose();
        let recording = recording.map_err(|it| AttemptError::new(ErrorCode::ReplayMismatch, it))?;
        let shown = planned.launcher.project.relative(&planned.recording_path(ticket.trial));
        Ok(Source::Recording(Tape::new(
            recording.map(|it| it.http.unwrap_or_default()),
            shown,
            &self.session.setup.masks,
        )))
    }

    /// `None` if they may be any.
    fn asserted_requests(&self) -> Option<Vec<Target>> {
        let mut targets = Vec::new();
        for assertion in self.case.all_assertions() {
            match &assertion.kind {
                Kind::HttpCalled { wanted, .. } => targets.push(
                    Target::parse(&self.subjects.variables().text(&wanted.request).ok()?).ok()?,
                ),
                _ if assertion.reads_variable("http") => return None,
                _ => {}
            }
        }
        self.case.rust_body.is_none().then_some(targets)
    }

    /// Of the mocks and the assertions.
    fn written_requests(&self) -> impl Iterator<Item = &String> {
        let asserted = self.case.all_assertions().filter_map(|it| match &it.kind {
            Kind::HttpCalled { wanted, .. } => Some(&wanted.request),
            _ => None,
        });
        self.case.mocks.http.iter().map(|it| &it.wanted.request).chain(asserted)
    }

    pub(super) fn named_requests(&self) -> Vec<Target> {
        let variables = self.subjects.variables();
        self.written_requests()
            .filter_map(|it| Target::parse(&variables.text(it).ok()?).ok())
            .collect()
    }

    /// In a namespace, the proxy could not reach a server that the subject has started. So it takes loopback only if it has to.
    fn proxy_use(&self, port: u16, setup: &Setup) -> ProxyUse {
        let is_written_out = |it: &String| {
            Target::parse(it).map_or(!it.contains("services."), |it| it.is_on_loopback())
        };
        let reaches_out = setup.allowed.as_ref().is_none_or(|it| !it.is_empty());
        ProxyUse {
            port,
            reaches_out,
            takes_loopback: reaches_out
                || self.has_hooks()
                || self.written_requests().any(is_written_out),
        }
    }

    /// After the case's files are in place, and before its hooks.
    pub(super) async fn start_services(&self) -> Result<(), AttemptError> {
        let (Some(http), subjects) = (&self.http, &self.subjects) else { return Ok(()) };
        if let Some(proxy) = &http.proxy {
            let scratch = workdir::scratch_of(&subjects.directory);
            workdir::restore(&scratch)?;
            let _ = subjects.proxy_env.set(proxy.variables(&scratch)?);
        }
        let is_closed = subjects.hooks_watcher.is_some();
        // What a closed run sends must not reach a program that other attempts share.
        let wanted = subjects
            .launcher
            .package
            .settings
            .services
            .iter()
            .filter(|(_, it)| !(is_closed && it.reuse));
        let start = |(name, _)| async move {
            let name: &String = name;
            if let Some(service) = subjects.start_service(name).await? {
                http.traffic.lead_to(name, service.port.0);
                lock(&http.programs).push(service);
            }
            Ok::<_, AttemptError>(())
        };
        try_join_all(wanted.map(start)).await.map(drop)
    }

    /// Once the subjects have stopped.
    pub(super) async fn end_http(&self) {
        let Some(Http { traffic, programs, .. }) = &self.http else { return };
        traffic.heed(false);
        self.recorder.log_all(traffic.unused().map(Event::RepliesUnused));
        let ended = lock(programs).iter().find(|it| it.process.has_exited()).cloned();
        if let Some(service) = ended {
            self.recorder.end_in_error(AttemptError::runtime(
                service.process.exit_description_with_stdout().await,
            ));
        }
    }
}

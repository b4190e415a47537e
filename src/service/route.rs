//! Who answers a request.

use serde_json::json;

use super::{FirstRun, Source, Tape, Traffic};
use crate::case::http_mocks::HttpMock;
use crate::case::request_pattern::Target;
use crate::evidence::{AttemptError, Event, HttpRequest};
use crate::project::sandbox::Host;

pub enum Route<'a> {
    Mock(&'a HttpMock),
    /// The port of a service's program.
    Program(u16),
    FirstRun(&'a FirstRun),
    Recording(&'a Tape),
    Host,
    /// It is one to a mocked API, for which there is no entry.
    Unmocked(String),
    Blocked,
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|it: std::net::IpAddr| it.is_loopback())
}

impl Traffic {
    /// Uses up the entry of `mocks.http` that fits.
    pub(super) fn route(
        &self,
        request: &HttpRequest,
        host: &str,
        port: u16,
    ) -> Result<Route<'_>, AttemptError> {
        let service = request.service.as_deref();
        if let Some(entry) = self.mocks.take(request.sent())? {
            return Ok(Route::Mock(entry));
        }
        if let Some(port) = service.and_then(|it| self.backend_of(it)) {
            return Ok(Route::Program(port));
        }
        // Even to an allowed host: a second refund must not be a real one.
        if let Some(why) = self.mocks.near_miss(request.sent()) {
            return Ok(Route::Unmocked(why));
        }
        if let Some(name) = service {
            return Ok(Route::Unmocked(format!(
                "no entry of `mocks.http` fits. For the service `{name}`, write a method and a path"
            )));
        }
        Ok(match &self.source {
            _ if !self.allows(host, port) && self.mocks.names(host) => {
                Route::Unmocked("no entry of `mocks.http` fits".to_owned())
            }
            _ if !self.allows(host, port) => Route::Blocked,
            Source::FirstRun(first) => Route::FirstRun(first),
            Source::Recording(tape) if self.is_recorded(host, port) => Route::Recording(tape),
            _ => Route::Host,
        })
    }

    /// Logs why nothing answers the request, and returns that. `why` is that of [`Route::Unmocked`].
    pub(super) fn refuse(
        &self,
        request: &HttpRequest,
        host: &str,
        port: u16,
        why: Option<String>,
    ) -> String {
        let (shown, is_mocked) = (&request.shown, why.is_some());
        let why = why.unwrap_or_else(|| {
            format!(
                "mock it in `mocks.http`, or add to the settings: sandbox.network = [{}]",
                json!(format!("{host}:{port}"))
            )
        });
        let text = format!("{} {} was blocked; {why}", shown.method, shown.url);
        if !self.is_ignored(host, port) {
            self.recorder.log(Event::HttpUnanswered {
                request: request.request,
                text: text.clone(),
                is_mocked,
            });
        }
        text
    }

    /// Whether a mock or an assertion may be about requests to `origin`.
    pub(super) fn is_asked_about(&self, origin: &str) -> bool {
        let has = |targets: &Vec<Target>| targets.iter().any(|it| it.may_be_at(origin));
        self.mocks.targets().as_ref().is_none_or(has) || self.asserted.as_ref().is_none_or(has)
    }

    /// If not, TLS is left closed, so that any client can reach that origin.
    pub(super) fn must_read(&self, origin: &str) -> bool {
        !matches!(self.source, Source::World { records: false }) || self.is_asked_about(origin)
    }

    /// Whether the runner itself listens there.
    pub(super) fn is_own(&self, host: &str, port: u16) -> bool {
        is_loopback(host)
            && (port == self.gateway_port || self.services.values().any(|it| it.0 == port))
    }

    fn is_of_a_hook(&self, host: &str, port: u16) -> bool {
        is_loopback(host) && self.hooks_ports.get().is_some_and(|it| it.contains(&port))
    }

    pub(super) fn is_ignored(&self, host: &str, port: u16) -> bool {
        self.onlooker.get().is_some_and(|it| it.ignores(host, port))
    }

    pub(super) fn allows(&self, host: &str, port: u16) -> bool {
        let is_it = |it: &Host| {
            (it.name.eq_ignore_ascii_case(host) || is_loopback(&it.name) && is_loopback(host))
                && it.port.is_none_or(|it| it == port)
        };
        let is_closed = matches!(self.source, Source::Recording(_)) && self.is_ignored(host, port);
        self.is_of_a_hook(host, port)
            || !is_closed && self.allowed.as_ref().is_none_or(|it| it.iter().any(is_it))
    }

    pub(super) fn is_recorded(&self, host: &str, port: u16) -> bool {
        !self.is_of_a_hook(host, port) && !self.is_ignored(host, port)
    }
}

//! Whether a case's HTTP goes through the proxy, and what then answers for the allowed hosts.

use super::plan::{Live, Options, Planned};
use crate::case::assertion::Kind;
use crate::model::source::recording::{BadRecording, Recording};

#[derive(Clone, Copy, PartialEq)]
pub enum HttpMode {
    /// There is no proxy.
    Direct,
    Proxied,
    Record,
    Replay,
}

impl HttpMode {
    fn of(planned: &Planned, options: &Options) -> Self {
        let (case, sandbox) = (&planned.case, planned.sandbox.as_ref());
        let is_asked_for = !case.mocks.http.is_empty()
            || case
                .all_assertions()
                .any(|it| matches!(it.kind, Kind::HttpCalled { .. }) || it.reads_variable("http"))
            || sandbox.is_some_and(|it| it.lists_hosts())
                && case.all_assertions().any(|it| matches!(it.kind, Kind::Command(_)));
        let reaches_out = sandbox.map_or(is_asked_for, |it| it.reaches_out());
        let is_recorded = || planned.recordings().any(|it| it.map_or(true, |it| it.http.is_some()));
        // With no flag, only a real model gets real hosts.
        let replays = planned.mode.is_replay()
            || options.replays(&planned.key)
            || matches!(options.live, Live::IfEnabled | Live::Never(_))
                && !planned.is_live()
                && reaches_out
                && is_recorded();
        // A case that has sent nothing has no recording, and must go on sending nothing.
        let is_closed_anyway = !planned.mode.is_replay()
            && (options.live == Live::RecordStale || sandbox.is_some_and(|it| !it.is_open()));
        match () {
            () if planned.skip.is_some() => Self::Direct,
            () if reaches_out && replays && (is_closed_anyway || is_recorded()) => Self::Replay,
            () if reaches_out && !replays && options.live.records() => Self::Record,
            () if is_asked_for => Self::Proxied,
            () => Self::Direct,
        }
    }
}

impl Planned {
    fn recordings(&self) -> impl Iterator<Item = Result<Recording, BadRecording>> {
        (1..=self.trials).filter_map(|it| self.read_recording(it))
    }

    pub(super) fn settle_http(&mut self, options: &Options) {
        self.http = HttpMode::of(self, options);
        self.allowed_hosts =
            self.sandbox.as_ref().filter(|it| !it.is_open()).map(|it| it.hosts.clone());
        if self.http == HttpMode::Replay {
            // A port of this machine that got no HTTP is a database's, for which the recording has nothing.
            let recorded: Vec<_> =
                self.recordings().filter_map(|it| it.ok()?.http).flatten().collect();
            let is_recorded = |port: u16| {
                recorded.iter().any(|it| {
                    it.request["url"].as_str().is_some_and(|it| it.contains(&format!(":{port}/")))
                })
            };
            self.sandbox = self.sandbox.take().map(|it| {
                it.without_network(|host| host.local_port().is_some_and(|it| !is_recorded(it)))
            });
            if self.case.is_under_fault {
                self.allowed_hosts =
                    Some(self.sandbox.iter().flat_map(|it| it.hosts.clone()).collect());
            }
        }
    }
}

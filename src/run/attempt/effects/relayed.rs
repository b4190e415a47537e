//! The effects that reach the runner's proxy or a named service, and those that go around them.

use super::{EffectLog, World};
use crate::base::sync::lock;
use crate::case::request_pattern;
use crate::evidence::{Aspect, Effect, HttpRequest, Target};
use crate::service::{Onlooker, USE_A_SERVICE, WEB_PORTS};
use crate::sys::watcher::{Address, Sighting};

impl EffectLog {
    fn log_relayed(&self, effect: Effect, payload: Option<Vec<u8>>) {
        let address = effect.target.host().unwrap_or_default();
        if !self.own.ignores_address(address) {
            lock(&self.traces)
                .add_sent(self.in_terms_of_any_run(&effect.target.affected()), payload);
            self.log(effect);
        }
    }

    /// The runner cannot read what a client sends that ignores the proxy.
    pub(super) fn note_a_way_around(&self, sighting: &Sighting, target: &Target, is_blocked: bool) {
        let is_http = match sighting {
            Sighting::Request { .. } => true,
            Sighting::Connect(Address::Ip(to)) => {
                // What a blocked connection would have carried is not known.
                let may_be_meant = |it: &request_pattern::Target| {
                    it.port() == Some(to.port()) || is_blocked && !it.names_a_host()
                };
                WEB_PORTS.contains(&to.port()) || self.named_requests.iter().any(may_be_meant)
            }
            Sighting::Lookup(name) => {
                name.contains('.') && !self.barrier.lists_only_other_ports(name, &WEB_PORTS)
            }
            _ => false,
        };
        if is_http && self.is_proxied {
            self.recorder
                .not_seen(&[Aspect::Http], format!("{target} without the proxy; {USE_A_SERVICE}"));
        }
    }
}

impl Onlooker for EffectLog {
    fn saw_request(
        &self,
        request: &HttpRequest,
        address: &str,
        payload: Vec<u8>,
        is_blocked: bool,
    ) -> bool {
        let url = request.shown.url.split('?').next().unwrap_or_default().to_owned();
        let target = Target::Request {
            method: request.shown.method.clone(),
            url,
            address: address.to_owned(),
        };
        self.log_relayed(
            Effect { request: Some(request.request), is_blocked, ..Effect::of(target) },
            Some(payload),
        );
        !is_blocked || self.world == World::StandInsForAll
    }

    fn saw_bytes(&self, address: &str, bytes: &[u8], is_blocked: bool) {
        let effect =
            Effect { is_blocked, ..Effect::of(Target::Connection { address: address.to_owned() }) };
        self.log_relayed(effect, Some(bytes.to_vec()).filter(|it| !it.is_empty()));
    }

    fn ignores(&self, host: &str, port: u16) -> bool {
        self.own.ignores_address(&format!("{host}:{port}"))
    }
}

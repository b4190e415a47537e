//! Finds in an agent's requests what real endpoints refuse, and what a model would miss.

mod memory;
mod messages;
mod tools;

use std::sync::{Arc, Mutex};

use serde_json::Value;

use self::memory::Memory;
pub use self::tools::{of_scripted_call, schema_mismatch};
use crate::base::json::any_string_contains;
use crate::base::redact::ATTEMPT_KEY_PREFIX;
use crate::base::sync::lock;
use crate::conversation::{Reply, Request};
use crate::evidence::facts::Purpose;
use crate::evidence::recorder::Recorder;
use crate::evidence::{Event, ExchangeId, Lint, Linted, ThreadId};
use crate::model::dialect::Api;
use crate::project::lints::{Level, Lints};

#[derive(Clone, Debug)]
pub struct Flaw {
    pub lint: Lint,
    pub message: String,
    /// The maker of the request's own API would answer with a 400.
    pub is_refused: bool,
}

impl Flaw {
    fn new(lint: Lint, message: String) -> Self {
        Self { lint, message, is_refused: lint.is_universal() }
    }
}

/// One attempt's lints.
pub struct Linter {
    levels: Lints,
    is_scripted: bool,
    recorder: Arc<Recorder>,
    memory: Mutex<Memory>,
}

impl Linter {
    pub fn new(levels: Lints, is_scripted: bool, recorder: &Arc<Recorder>) -> Self {
        Self { levels, is_scripted, recorder: Arc::clone(recorder), memory: Mutex::default() }
    }

    pub fn start_turn(&self, message: &str) {
        lock(&self.memory).start_turn(message);
    }

    /// An agent may forget a turn that has failed.
    pub fn turn_failed(&self) {
        lock(&self.memory).forget_turn();
    }

    pub fn request_was_too_long(&self) {
        lock(&self.memory).note_a_full_window();
    }

    pub fn model_replied(&self, exchange: ExchangeId, reply: &Reply) {
        lock(&self.memory).model_replied(exchange, reply);
    }

    /// Gives the message of the 400, if the request is to get one.
    pub fn check(
        &self,
        exchange: ExchangeId,
        thread: ThreadId,
        api: Api,
        request: &Request,
        body: &Value,
        lacking_header: Option<&str>,
    ) -> Option<String> {
        let mut flaws = messages::check(api, request, body);
        flaws.extend(tools::check(api, request, body));
        let of_headers = lacking_header.map(|name| format!("the header `{name}` is missing"));
        for message in of_headers.into_iter().chain(api.malformed_parts(body)) {
            flaws.push(Flaw { lint: Lint::Malformed, message, is_refused: true });
        }
        if self.recorder.facts(|facts| facts.purpose_of(exchange)) != Purpose::Side {
            flaws.extend(lock(&self.memory).check(exchange, thread, request));
        } else {
            lock(&self.memory).note_side_request(exchange, request);
        }
        if any_string_contains(body, ATTEMPT_KEY_PREFIX) {
            flaws.push(Flaw::new(Lint::KeyInBody, "the body holds the API key".to_owned()));
        }
        let refusals: Vec<_> =
            flaws.into_iter().filter_map(|it| self.report(exchange, it)).collect();
        refusals.into_iter().next()
    }

    /// Logs the first flaw of each lint that is not allowed. Gives the message, if the lint is denied.
    pub fn report(&self, exchange: ExchangeId, flaw: Flaw) -> Option<String> {
        let (lint, level) = (flaw.lint, self.levels.level(flaw.lint, self.is_scripted));
        let text = format!("in model request {exchange}, {} (lint `{lint}`)", flaw.message);
        let linted = Linted { lint, refusable: flaw.is_refused, denied: level == Level::Deny };
        let is_logged = self.recorder.facts(|facts| {
            facts.lints.iter().any(|(it, _)| (it.lint, it.refusable) == (lint, linted.refusable))
        });
        if level != Level::Allow && !is_logged {
            self.recorder.log(Event::Note { text: text.clone(), lint: Some(linted) });
        }
        (level == Level::Deny).then_some(text)
    }
}

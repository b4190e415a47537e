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
use crate::evidence::recorder::Recorder;
use crate::evidence::{AttemptError, ErrorCode, Event};
use crate::model::dialect::Api;
use crate::project::lints::{Level, Lint, Lints};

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
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    memory: Memory,
    /// The first of each lint that is not allowed.
    flaws: Vec<Flaw>,
    denial: Option<AttemptError>,
}

impl Linter {
    pub fn new(levels: Lints, is_scripted: bool, recorder: &Arc<Recorder>) -> Self {
        Self { levels, is_scripted, recorder: Arc::clone(recorder), state: Mutex::default() }
    }

    /// `remembers` is false for an agent that starts anew with each turn.
    pub fn start_turn(&self, message: &str, remembers: bool) {
        lock(&self.state).memory.start_turn(message, remembers);
    }

    /// An agent may forget a turn that has failed.
    pub fn turn_failed(&self) {
        lock(&self.state).memory.forget_turn();
    }

    pub fn model_replied(&self, exchange: usize, reply: &Reply) {
        lock(&self.state).memory.model_replied(exchange, reply);
    }

    /// Gives the message of the 400, if the request is to get one.
    pub fn check(
        &self,
        exchange: usize,
        api: Api,
        request: &Request,
        body: &Value,
    ) -> Option<String> {
        let mut flaws = messages::check(api, request, body);
        flaws.extend(tools::check(api, request, body));
        flaws.extend(lock(&self.state).memory.check(exchange, request));
        if any_string_contains(body, ATTEMPT_KEY_PREFIX) {
            flaws.push(Flaw::new(Lint::KeyInBody, "the body holds the API key".to_owned()));
        }
        let refusals: Vec<_> =
            flaws.into_iter().filter_map(|it| self.report(exchange, it)).collect();
        refusals.into_iter().next()
    }

    /// Gives the message, if the lint is denied.
    pub fn report(&self, exchange: usize, flaw: Flaw) -> Option<String> {
        let (lint, level) = (flaw.lint, self.levels.level(flaw.lint, self.is_scripted));
        let message = format!("in model request {exchange}, {}", flaw.message);
        let flaw = Flaw { message, is_refused: flaw.is_refused || level == Level::Deny, lint };
        let text = format!("{} (lint `{lint}`)", flaw.message);
        let mut state = lock(&self.state);
        let is_new =
            state.flaws.iter().all(|it| (it.lint, it.is_refused) != (lint, flaw.is_refused));
        if level != Level::Allow && is_new {
            state.flaws.push(flaw);
        }
        match level {
            Level::Deny => {
                state
                    .denial
                    .get_or_insert_with(|| AttemptError::new(ErrorCode::InvalidRequest, &text));
                return Some(text);
            }
            Level::Warn if is_new => {
                self.recorder.log(Event::Note { text, lint: Some(lint.to_string()) })
            }
            Level::Warn | Level::Allow => {}
        }
        None
    }

    /// An agent that gets past the 400 has still sent the request.
    pub fn require_none_denied(&self) -> Result<(), AttemptError> {
        lock(&self.state).denial.clone().map_or(Ok(()), Err)
    }

    pub fn flaws(&self) -> Vec<Flaw> {
        lock(&self.state).flaws.clone()
    }
}

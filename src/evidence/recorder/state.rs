//! Logs an attempt's events, and keeps the facts that they add up to. All parts of the attempt share it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::call_matcher::CallMatcher;
use crate::base::redact::Redactor;
use crate::base::sync::lock;
use crate::conversation::{Tool, ToolKind};
use crate::evidence::facts::Facts;
use crate::evidence::log::Log;
use crate::evidence::observer::{AttemptId, Observer};
use crate::evidence::{Aspect, AttemptError, Event, KnownTool, Redacted};
use crate::protocol::Risk;

pub struct Recorder {
    pub id: AttemptId,
    pub redactor: Arc<Redactor>,
    pub observer: Arc<dyn Observer>,
    pub started: Instant,
    pub(super) state: Mutex<State>,
    errored: watch::Sender<bool>,
}

pub(super) struct State {
    log: Log,
    write_error: Option<io::Error>,
    /// With no secret masked, so that a check can find one that has leaked. The judge shares them as they were at one moment.
    pub facts: Arc<Facts>,
    has_masked_text: bool,
    pub call_matcher: CallMatcher,
    /// Tools' own names, by the name that the model knows them under.
    wire_names: BTreeMap<String, String>,

    /// The tools that the agent's requests have offered to the model.
    pub offered: BTreeMap<String, Tool>,
    waited: Duration,
    closed: bool,
}

/// Lets several things be logged without another task's event between them.
pub(super) struct Entry<'a> {
    recorder: &'a Recorder,
    pub state: std::sync::MutexGuard<'a, State>,
}

impl Recorder {
    pub fn new(
        id: AttemptId,
        folder: &Path,
        redactor: Arc<Redactor>,
        observer: Arc<dyn Observer>,
    ) -> Arc<Self> {
        let state = State {
            log: Log::new(folder),
            write_error: None,
            facts: Arc::default(),
            has_masked_text: false,
            call_matcher: CallMatcher::default(),
            wire_names: BTreeMap::new(),
            offered: BTreeMap::new(),
            waited: Duration::ZERO,
            closed: false,
        };
        let errored = watch::Sender::new(false);
        Arc::new(Self {
            id,
            redactor,
            observer,
            started: Instant::now(),
            state: Mutex::new(state),
            errored,
        })
    }

    pub(super) fn entry(&self) -> Entry<'_> {
        Entry { recorder: self, state: lock(&self.state) }
    }

    pub fn log(&self, event: Event) {
        self.entry().log(event);
    }

    pub fn log_all(&self, events: impl IntoIterator<Item = Event>) {
        let mut entry = self.entry();
        for event in events {
            entry.log(event);
        }
    }

    pub fn note_once(&self, text: String) {
        let mut entry = self.entry();
        if !entry.state.facts.notes.contains(&text) {
            entry.log(Event::Note { text, lint: None });
        }
    }

    /// Logs an event that needs the id which is next for its kind.
    pub fn log_numbered<Id: Copy>(
        &self,
        next: fn(&Facts) -> Id,
        event: impl FnOnce(Id) -> Event,
    ) -> Id {
        let mut entry = self.entry();
        let id = next(&entry.state.facts);
        entry.log(event(id));
        id
    }

    /// Gives the facts up to and with `event`, whatever is logged later.
    pub fn log_and_share(&self, event: Option<Event>) -> Arc<Facts> {
        let mut entry = self.entry();
        if let Some(event) = event {
            entry.log(event);
        }
        Arc::clone(&entry.state.facts)
    }

    pub fn facts<T>(&self, read: impl FnOnce(&Facts) -> T) -> T {
        read(&lock(&self.state).facts)
    }

    /// Makes the attempt an error, and ends it. Later errors are mostly echoes of the first, and are left out. But an
    /// error of the judging hides none of the course, since a rescore drops it.
    pub fn end_in_error(&self, error: impl Into<AttemptError>) {
        let (mut entry, error) = (self.entry(), error.into());
        self.errored.send_replace(true);
        if entry.state.facts.errors.iter().all(|earlier| earlier.of_judging && !error.of_judging) {
            entry.log(Event::Error(error));
        }
    }

    pub fn has_error(&self) -> bool {
        *self.errored.borrow()
    }

    pub async fn errored(&self) {
        let _ = self.errored.subscribe().wait_for(|errored| *errored).await;
    }

    /// Records that the runner cannot be sure to have seen all of `aspects`.
    pub fn not_seen(&self, aspects: &[Aspect], because: impl Display) {
        let mut entry = self.entry();
        if aspects.iter().any(|aspect| entry.state.facts.visibility.gap(*aspect).is_none()) {
            entry.log(Event::NotSeen { aspects: aspects.to_vec(), because: because.to_string() });
        }
    }

    pub fn tools_offered(&self, tools: &[Tool]) {
        let mut entry = self.entry();
        if !tools.is_empty() {
            entry.state.call_matcher.forget_unoffered();
        }
        for tool in tools {
            let name = entry.state.tool_named(&tool.name);
            let only_reads = matches!(tool.kind, ToolKind::Builtin { is_read_only: true, .. });
            if entry.state.offered.insert(name.clone(), tool.clone()).is_none() && only_reads {
                entry.log(Event::ToolsKnown {
                    tools: vec![KnownTool { name, risk: Risk::Low, own_gate: false }],
                });
            }
        }
    }

    pub fn offered_tool(&self, name: &str) -> Option<Tool> {
        lock(&self.state).offered.get(name).cloned()
    }

    pub fn has_offered_tools(&self) -> bool {
        !lock(&self.state).offered.is_empty()
    }

    pub fn add_waited(&self, duration: Duration) {
        lock(&self.state).waited += duration;
    }

    /// The time spent on a rate limit or a person.
    pub fn waited(&self) -> Duration {
        lock(&self.state).waited
    }

    /// Takes no further event, and hands over the log for its last ones.
    pub fn close(&self) -> io::Result<Log> {
        let mut state = lock(&self.state);
        state.closed = true;
        let log = std::mem::replace(&mut state.log, Log::new(Path::new("")));
        state.write_error.take().map_or(Ok(log), Err)
    }

    pub fn set_wire_names(&self, names: BTreeMap<String, String>) {
        lock(&self.state).wire_names = names;
    }

    pub fn tool_named(&self, wire_name: &str) -> String {
        lock(&self.state).tool_named(wire_name)
    }

    pub fn wire_name(&self, tool: &str) -> String {
        let state = lock(&self.state);
        state
            .wire_names
            .iter()
            .find(|(_, name)| *name == tool)
            .map_or(tool, |(wire, _)| wire)
            .to_owned()
    }
}

impl State {
    pub fn tool_named(&self, wire_name: &str) -> String {
        self.wire_names.get(wire_name).map_or(wire_name, String::as_str).to_owned()
    }
}

impl Entry<'_> {
    pub fn log(&mut self, event: Event) {
        if self.state.closed {
            return;
        }
        Arc::make_mut(&mut self.state.facts).absorb(&event);
        let redacted = Redacted::new(event, &self.recorder.redactor);
        let is_first_masked = redacted.hides_a_secret && !self.state.has_masked_text;
        self.write(redacted);
        // Only the log lacks the text, so the facts are not told.
        if is_first_masked {
            self.state.has_masked_text = true;
            self.write(Redacted::new(Event::SecretMasked, &self.recorder.redactor));
        }
    }

    fn write(&mut self, event: Redacted) {
        let tell = |event: &_| self.recorder.observer.happened(self.recorder.id, event);
        if self.state.write_error.is_none()
            && let Err(error) = self.state.log.append(event, tell)
        {
            self.state.write_error = Some(error);
            self.recorder.errored.send_replace(true);
        }
    }
}

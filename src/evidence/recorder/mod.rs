//! Logs an attempt's events, and keeps the facts that they add up to. All parts of the attempt share it.

mod call_matcher;
mod calls;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use self::call_matcher::CallMatcher;
pub use self::call_matcher::SentResult;
use super::facts::Facts;
use super::log::Log;
use super::observer::{AttemptId, Observer};
use super::*;
use crate::base::redact::Redactor;
use crate::base::sync::lock;
use crate::conversation::{Tool, ToolKind};

pub struct Recorder {
    pub id: AttemptId,
    pub redactor: Arc<Redactor>,
    pub observer: Arc<dyn Observer>,
    pub started: Instant,
    state: Mutex<State>,
    errored: watch::Sender<bool>,
}

struct State {
    log: Log,
    write_error: Option<io::Error>,
    /// Unredacted, for the assertions.
    facts: Facts,
    call_matcher: CallMatcher,
    /// Tools' own names, by the name that the model knows them under.
    wire_names: BTreeMap<String, String>,
    /// Tools that the subject ran itself, in order.
    run_outside: Vec<String>,
    /// The tools that the agent's requests have offered to the model.
    offered: BTreeMap<String, Tool>,
    /// By tool: whether the agent has said of every call that it only reads.
    read_only: BTreeMap<String, bool>,
    waited: Duration,
    closed: bool,
}

/// Lets several things be logged without another task's event between them.
struct Entry<'a> {
    recorder: &'a Recorder,
    state: std::sync::MutexGuard<'a, State>,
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
            facts: Facts::default(),
            call_matcher: CallMatcher::default(),
            wire_names: BTreeMap::new(),
            run_outside: Vec::new(),
            offered: BTreeMap::new(),
            read_only: BTreeMap::new(),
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

    fn entry(&self) -> Entry<'_> {
        Entry { recorder: self, state: lock(&self.state) }
    }

    pub fn log(&self, event: Event) {
        self.entry().log(event);
    }

    pub fn log_all(&self, events: impl IntoIterator<Item = Event>) {
        let mut entry = self.entry();
        events.into_iter().for_each(|event| entry.log(event));
    }

    pub fn note_once(&self, text: String) {
        let mut entry = self.entry();
        if !entry.state.facts.notes.contains(&text) {
            entry.log(Event::Note { text, lint: None });
        }
    }

    /// Logs an event that needs the number which it will have among its kind.
    pub fn log_numbered(
        &self,
        count: fn(&Facts) -> usize,
        event: impl FnOnce(usize) -> Event,
    ) -> usize {
        let mut entry = self.entry();
        let number = count(&entry.state.facts) + 1;
        entry.log(event(number));
        number
    }

    pub fn facts<T>(&self, read: impl FnOnce(&Facts) -> T) -> T {
        read(&lock(&self.state).facts)
    }

    /// Makes the attempt an error, and ends it. Later errors are mostly echoes of the first, and
    /// are left out.
    pub fn end_in_error(&self, error: impl Into<AttemptError>) {
        let mut entry = self.entry();
        if !self.errored.send_replace(true) {
            entry.log(Event::Error(error.into()));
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
        let mut state = lock(&self.state);
        if !tools.is_empty() {
            state.call_matcher.forget_unoffered();
        }
        for tool in tools {
            let name = state.tool_named(&tool.name);
            state.offered.insert(name, tool.clone());
        }
    }

    pub fn offered_tool(&self, name: &str) -> Option<Tool> {
        lock(&self.state).offered.get(name).cloned()
    }

    pub fn note_kind_of_call(&self, tool: &str, only_reads: bool) {
        *lock(&self.state).read_only.entry(tool.to_owned()).or_insert(true) &= only_reads;
    }

    /// Whether its API or the agent says so.
    pub fn is_read_only(&self, tool: &str) -> bool {
        let state = lock(&self.state);
        state.read_only.get(tool) == Some(&true)
            || state
                .offered
                .get(tool)
                .is_some_and(|it| matches!(it.kind, ToolKind::Builtin { is_read_only: true, .. }))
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
    fn tool_named(&self, wire_name: &str) -> String {
        self.wire_names.get(wire_name).map_or(wire_name, String::as_str).to_owned()
    }
}

impl Entry<'_> {
    fn log(&mut self, event: Event) {
        if self.state.closed {
            return;
        }
        self.state.facts.absorb(&event);
        let redacted = Redacted::new(event, &self.recorder.redactor);
        let tell = |event: &_| self.recorder.observer.happened(self.recorder.id, event);
        if self.state.write_error.is_none()
            && let Err(error) = self.state.log.append(redacted, tell)
        {
            self.state.write_error = Some(error);
            self.recorder.errored.send_replace(true);
        }
    }
}

//! Logs an attempt's events, and keeps the facts that they add up to. All parts of the attempt share it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::watch;

pub use super::call_matcher::SentResult;
use super::call_matcher::{Asked, CallMatcher};
use super::facts::Facts;
use super::log::Log;
use super::run::{AttemptId, Observer};
use super::*;
use crate::base::redact::Redactor;
use crate::base::sync::lock;
use crate::conversation::{Tool, ToolCall};

pub struct Recorder {
    pub id: AttemptId,
    pub redactor: Arc<Redactor>,
    pub observer: Arc<dyn Observer>,
    pub started: Instant,
    state: Mutex<State>,
    faulted: watch::Sender<bool>,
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
            waited: Duration::ZERO,
            closed: false,
        };
        let faulted = watch::Sender::new(false);
        Arc::new(Self {
            id,
            redactor,
            observer,
            started: Instant::now(),
            state: Mutex::new(state),
            faulted,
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
            entry.log(Event::Note { text });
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

    /// Makes the attempt an error, and ends it. Later faults are mostly echoes of the first, and
    /// are left out.
    pub fn fault(&self, fault: impl Into<Fault>) {
        let mut entry = self.entry();
        if !self.faulted.send_replace(true) {
            entry.log(Event::Error(fault.into()));
        }
    }

    pub fn has_fault(&self) -> bool {
        *self.faulted.borrow()
    }

    pub async fn faulted(&self) {
        let _ = self.faulted.subscribe().wait_for(|faulted| *faulted).await;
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
        for tool in tools {
            let name = state.tool_named(&tool.name);
            state.offered.insert(name, tool.clone());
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

    pub fn run_outside(&self) -> Vec<String> {
        lock(&self.state).run_outside.clone()
    }

    /// Logs the start of a call that the runner makes, and returns its id.
    pub fn call_started(
        &self,
        tool: &str,
        args: &Value,
        source: ToolSource,
        caller: Caller,
    ) -> usize {
        let mut entry = self.entry();
        if caller == Caller::Agent {
            entry.state.call_matcher.claim(tool, args);
        }
        entry.start_call(tool, args.clone(), source, caller, false)
    }

    /// Logs a call that the subject ran itself.
    pub fn call_reported(&self, tool: &str, args: Value, result_code: String, output: Value) {
        let mut entry = self.entry();
        let (source, error) =
            (ToolSource::Executed, (result_code != code::OK).then_some(CallError::Tool));
        if result_code != code::APPROVAL_DENIED {
            entry.state.run_outside.push(tool.to_owned());
        }
        let result = |call_id| CallResult {
            call_id,
            tool: tool.to_owned(),
            source,
            result_code,
            output,
            error,
            duration_ms: None,
            content: Vec::new(),
        };
        if let Some(call_id) = entry.state.call_matcher.take_observed(tool, &args) {
            return entry.log(Event::ToolCallReported(result(call_id)));
        }
        entry.state.call_matcher.claim(tool, &args);
        let call_id = entry.start_call(tool, args, source, Caller::Agent, false);
        entry.log(Event::ToolCallResult(result(call_id)));
    }

    pub fn model_asked(&self, calls: &[ToolCall]) {
        let mut state = lock(&self.state);
        for call in calls {
            let name = state.tool_named(&call.name);
            state.call_matcher.model_asked(ToolCall { name, ..call.clone() });
        }
    }

    /// For a call that is no tool call, such as the built-in agent's `block_task`.
    pub fn forget_request(&self, call: &ToolCall) {
        lock(&self.state).call_matcher.claim(&call.name, &call.args);
    }

    pub fn subject_denied(&self, tool: &str, args: &Value) {
        lock(&self.state).call_matcher.subject_denied(tool, args);
    }

    /// Notes the tool results that a request of the agent tells for the first time.
    /// Returns whether the agent ran any of those calls itself.
    pub fn results_sent(&self, results: Vec<SentResult>) -> bool {
        let mut entry = self.entry();
        let calls_before = entry.state.facts.calls.len();
        entry.state.call_matcher.request_started();
        for mut result in results {
            result.tool = result.tool.map(|name| entry.state.tool_named(&name));
            if let Some(asked) = entry.state.call_matcher.answered(&result) {
                entry.observe(asked, result.output);
            }
        }
        entry.state.facts.calls.len() > calls_before
    }

    /// Notes the results, in a reply, of the calls that the provider ran itself.
    pub fn provider_ran(&self, results: impl Iterator<Item = SentResult>) {
        let mut entry = self.entry();
        for result in results {
            if let Some(asked) = entry.state.call_matcher.answered(&result) {
                entry.observe(asked, result.output);
                entry.state.call_matcher.settle(result.id);
            }
        }
    }

    /// Gives a result to each call that the attempt's end cut short.
    pub fn close_calls(&self) {
        let mut entry = self.entry();
        let facts = &entry.state.facts;
        let output = Value::from(
            facts.faults.first().map_or("the attempt ended before the call did", |it| &it.message),
        );
        let open = facts
            .calls
            .iter()
            .filter(|call| call.result.is_none() && call.start.source != ToolSource::Observed);
        for CallStart { call_id, tool, source, .. } in
            open.map(|call| call.start.clone()).collect::<Vec<_>>()
        {
            let (result_code, output, error) =
                (code::FAILED.to_owned(), output.clone(), Some(CallError::Crash));
            entry.log(Event::ToolCallResult(CallResult {
                call_id,
                tool,
                source,
                result_code,
                output,
                error,
                duration_ms: None,
                content: Vec::new(),
            }));
        }
    }

    /// An agent that says it `has_completed` may have run a call without telling the model.
    pub fn close_turn(&self, has_completed: bool) {
        let mut entry = self.entry();
        for Asked { call, denied } in entry.state.call_matcher.close_turn() {
            entry.start_call(&call.name, call.args, ToolSource::Observed, Caller::Agent, denied);
            entry.state.run_outside.extend((has_completed && !denied).then_some(call.name));
        }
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
            self.recorder.faulted.send_replace(true);
        }
    }

    fn start_call(
        &mut self,
        tool: &str,
        args: Value,
        source: ToolSource,
        caller: Caller,
        denied: bool,
    ) -> usize {
        let call_id = self.state.facts.calls.len() + 1;
        self.log(Event::ToolCallStarted(CallStart {
            call_id,
            tool: tool.to_owned(),
            args,
            source,
            caller,
            denied,
        }));
        call_id
    }

    fn observe(&mut self, Asked { call, denied }: Asked, output: Value) {
        let source = ToolSource::Observed;
        let call_id = self.start_call(&call.name, call.args.clone(), source, Caller::Agent, denied);
        if !denied {
            self.state.run_outside.push(call.name.clone());
        }
        self.log(Event::ToolCallResult(CallResult {
            call_id,
            tool: call.name.clone(),
            source,
            result_code: code::UNKNOWN.to_owned(),
            output,
            error: None,
            duration_ms: None,
            content: Vec::new(),
        }));
        self.state.call_matcher.logged_as_observed(call_id, call);
    }
}

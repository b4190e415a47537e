//! The events of tool calls, from whichever side the runner learns of them.

use serde_json::Value;

use super::call_matcher::{Answered, AskedCall, SentResult};
use super::state::{Entry, Recorder};
use crate::base::json::strings_in;
use crate::base::sync::lock;
use crate::conversation::{ToolCall, ToolKind};
use crate::evidence::facts::Purpose;
use crate::evidence::{
    Aspect, CallError, CallId, CallResult, CallStart, Caller, Event, ExchangeId, RanBy, ToolSource,
    code,
};
use crate::protocol::Risk;

/// What a subject says of a call that it has run itself.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub tool: &'a str,
    pub args: &'a Value,
    pub id: Option<&'a str>,
    pub risk: Option<Risk>,
    /// `Executed` if the tool is one of the package's.
    pub source: ToolSource,
}

impl Recorder {
    /// For a call that is no tool call, such as the built-in agent's `block_task`.
    pub fn forget_request(&self, call: &ToolCall) {
        lock(&self.state).call_matcher.claim(&call.name, &call.args, None);
    }

    pub fn subject_denied(&self, tool: &str, args: &Value) {
        lock(&self.state).call_matcher.subject_denied(tool, args);
    }

    /// Gives a result to each call that the attempt's end cut short.
    pub fn close_calls(&self) {
        let mut entry = self.entry();
        let facts = &entry.state.facts;
        let output = Value::from(
            facts.errors.first().map_or("the attempt ended before the call did", |it| &it.message),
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
                ran_by: RanBy::Runner,
                result_code,
                output,
                error,
                risk: None,
                duration_ms: None,
                content: Vec::new(),
            }));
        }
    }

    pub fn unreported_calls(&self) -> Vec<ToolCall> {
        lock(&self.state).call_matcher.unreported()
    }

    /// Logs the start of a call that the runner makes, and returns its id.
    pub fn call_started(
        &self,
        tool: &str,
        args: &Value,
        source: ToolSource,
        caller: Caller,
    ) -> CallId {
        let mut entry = self.entry();
        match caller {
            Caller::Agent => entry.start_claimed(tool, args, None, source),
            Caller::Step => entry.start_call(tool, args.clone(), source, caller, None),
        }
    }

    pub fn call_reported(
        &self,
        Report { tool, args, id, risk, source }: Report<'_>,
        result_code: String,
        output: Value,
    ) {
        let mut entry = self.entry();
        let late = entry.state.call_matcher.take_observed(tool, args, id, &output);
        if late.as_ref().is_some_and(|it| it.may_be_swapped) {
            let because = format!(
                "late reports of `{tool}` have no id, and each could be of another call; report them through `turn.calls()`"
            );
            entry.log(Event::NotSeen { aspects: vec![Aspect::Calls], because });
        }
        let error = (result_code != code::OK).then_some(CallError::Tool);
        let result = |call_id| CallResult {
            source,
            result_code,
            error,
            risk,
            ..observed(call_id, tool, output)
        };
        let event = match late {
            Some(late) => Event::ToolCallReported(result(late.call_id)),
            None => Event::ToolCallResult(result(entry.start_claimed(tool, args, id, source))),
        };
        entry.log(event);
    }

    /// A script may have given a side request a call that it has for the task, and that call is given again.
    pub fn model_asked(&self, calls: &[ToolCall], exchange: ExchangeId, is_scripted: bool) {
        let mut state = lock(&self.state);
        let purpose = state.facts.purpose_of(exchange);
        if is_scripted && purpose == Purpose::Side {
            return;
        }
        let is_unoffered = is_scripted && purpose == Purpose::Undecided;
        for call in calls {
            let call = ToolCall { name: state.tool_named(&call.name), ..call.clone() };
            state.call_matcher.model_asked(AskedCall {
                call,
                exchange,
                is_unoffered,
                denied: false,
                logged_as: None,
            });
        }
    }

    /// Notes the tool results that a request of the agent tells for the first time.
    /// Returns whether the agent ran any of those calls itself, and the results of calls that no reply asked for.
    pub fn results_sent(&self, results: Vec<SentResult>) -> (bool, Vec<SentResult>) {
        let (mut entry, mut has_run, mut foreign) = (self.entry(), false, Vec::new());
        entry.state.call_matcher.request_started();
        for mut result in results {
            result.tool = result.tool.map(|name| entry.state.tool_named(&name));
            match entry.state.call_matcher.answered(&result) {
                Answered::Open(asked) => {
                    let error = entry.obstacle_to(&asked.call);
                    entry.observe(asked, RanBy::Subject, result.output, error);
                    has_run = true;
                }
                Answered::Foreign => foreign.push(result),
                Answered::Logged => {}
            }
        }
        (has_run, foreign)
    }

    /// Notes the results, in a reply, of the calls that the provider ran itself.
    pub fn provider_ran(&self, results: impl Iterator<Item = SentResult>) {
        let mut entry = self.entry();
        for result in results {
            if let Answered::Open(asked) = entry.state.call_matcher.answered(&result) {
                entry.state.call_matcher.settle(asked.call.clone());
                entry.observe(asked, RanBy::Provider, result.output, None);
            }
        }
    }

    pub fn has_open_calls(&self) -> bool {
        lock(&self.state)
            .call_matcher
            .unlogged_before(ExchangeId::after(usize::MAX))
            .next()
            .is_some()
    }

    /// An agent that gives an `answer` may have run its last calls without telling the model. Such a call counts as
    /// made where the files or the answer show it; else it is left with no result.
    pub fn close_turn(&self, answer: Option<&str>) {
        let mut entry = self.entry();
        let open = entry.state.call_matcher.close_turn();
        let changed: Vec<_> =
            entry.state.facts.changes_of_this_round().map(|it| it.path.clone()).collect();
        let is_alone = open.len() == 1;
        for asked in open {
            let args = &asked.call.args;
            let has_changed =
                |path: &String| is_alone || strings_in(args).iter().any(|text| text.contains(path));
            if !asked.denied
                && answer
                    .is_some_and(|answer| changed.iter().any(has_changed) || repeats(answer, args))
            {
                entry.observe(asked, RanBy::Subject, Value::Null, None);
            } else {
                entry.start_asked(&asked, ToolSource::Observed);
            }
        }
        entry.state.call_matcher.close_turn();
    }
}

/// Whether an answer is made of a call's arguments, as a typed answer is.
fn repeats(answer: &str, args: &Value) -> bool {
    fn scalars(value: &Value) -> Vec<String> {
        match value {
            Value::Array(items) => items.iter().flat_map(scalars).collect(),
            Value::Object(entries) => entries.values().flat_map(scalars).collect(),
            Value::String(text) => vec![text.clone()],
            Value::Number(number) => vec![number.to_string()],
            Value::Bool(_) | Value::Null => Vec::new(),
        }
    }
    let (values, keys) = (scalars(args), args.as_object().into_iter().flat_map(|it| it.keys()));
    // Prose may mention the values, as in "I would delete a.txt", but it has more words than they do.
    let rest =
        values.iter().chain(keys).fold(answer.to_owned(), |rest, text| rest.replacen(text, "", 1));
    let is_bare =
        rest.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).count() <= 1;
    serde_json::from_str::<Value>(answer).is_ok_and(|it| it == *args)
        || !values.is_empty() && is_bare && values.iter().all(|value| answer.contains(value))
}

fn observed(call_id: CallId, tool: &str, output: Value) -> CallResult {
    let (source, result_code) = (ToolSource::Observed, code::UNKNOWN.to_owned());
    CallResult {
        call_id,
        tool: tool.to_owned(),
        source,
        ran_by: RanBy::Subject,
        result_code,
        output,
        error: None,
        risk: None,
        duration_ms: None,
        content: Vec::new(),
    }
}

impl Entry<'_> {
    fn start_call(
        &mut self,
        tool: &str,
        args: Value,
        source: ToolSource,
        caller: Caller,
        asked: Option<&AskedCall>,
    ) -> CallId {
        let call_id = CallId::after(self.state.facts.calls.len());
        self.log(Event::ToolCallStarted(CallStart {
            call_id,
            tool: tool.to_owned(),
            args,
            source,
            caller,
            asked_in: asked.map(|it| it.exchange),
            denied: asked.is_some_and(|it| it.denied) && source == ToolSource::Observed,
        }));
        call_id
    }

    /// For a call of the agent's that the model may have asked for.
    fn start_claimed(
        &mut self,
        tool: &str,
        args: &Value,
        id: Option<&str>,
        source: ToolSource,
    ) -> CallId {
        match self.state.call_matcher.claim(tool, args, id) {
            Some(asked) => self.start_asked(
                &AskedCall { call: ToolCall { args: args.clone(), ..asked.call }, ..asked },
                source,
            ),
            None => self.start_call(tool, args.clone(), source, Caller::Agent, None),
        }
    }

    /// The calls of earlier replies that are still running come first, so that the log has them in order.
    fn start_asked(&mut self, asked: &AskedCall, source: ToolSource) -> CallId {
        if let Some(call_id) = asked.logged_as {
            return call_id;
        }
        let ids = (self.state.facts.calls.len()..).map(CallId::after);
        let earlier = self.state.call_matcher.unlogged_before(asked.exchange).zip(ids).map(
            |(it, call_id)| {
                it.logged_as = Some(call_id);
                it.clone()
            },
        );
        for it in earlier.collect::<Vec<_>>() {
            self.start_call(
                &it.call.name,
                it.call.args.clone(),
                ToolSource::Observed,
                Caller::Agent,
                Some(&it),
            );
        }
        self.start_call(
            &asked.call.name,
            asked.call.args.clone(),
            source,
            Caller::Agent,
            Some(asked),
        )
    }

    fn observe(
        &mut self,
        asked: AskedCall,
        ran_by: RanBy,
        output: Value,
        error: Option<CallError>,
    ) {
        let call_id = self.start_asked(&asked, ToolSource::Observed);

        self.log(Event::ToolCallResult(CallResult {
            error,
            ran_by,
            ..observed(call_id, &asked.call.name, output.clone())
        }));
        self.state.call_matcher.logged_as_observed(call_id, asked.call, output);
    }

    /// Why the agent cannot have run the call as it was asked for.
    fn obstacle_to(&self, call: &ToolCall) -> Option<CallError> {
        let takes_json =
            self.state.offered.get(&call.name).is_some_and(|it| it.kind == ToolKind::Function);
        let is_broken = takes_json && !call.args.is_object();
        self.is_of_no_tool(call)
            .then_some(CallError::UnknownTool)
            .or(is_broken.then_some(CallError::Refused))
    }

    /// Whether the agent's requests list all its tools by name, and this one is not among them.
    fn is_of_no_tool(&self, call: &ToolCall) -> bool {
        let offered = &self.state.offered;
        let is_named = |(name, tool): (&String, &crate::conversation::Tool)| {
            !name.is_empty() && !matches!(tool.kind, ToolKind::Unknown(_))
        };
        !offered.is_empty() && offered.iter().all(is_named) && !offered.contains_key(&call.name)
    }
}

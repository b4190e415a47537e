//! Which of a sweep's faults the passing cases meet by themselves.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use serde_json::{Value, json};

use crate::base::json::strings_in;
use crate::base::text::plain;
use crate::evidence::attempt::Evidence;
use crate::evidence::facts::Call;
use crate::evidence::sweep::FaultKind::{self, *};
use crate::evidence::{CallError, Caller, Decision, Event, ModelResponse, Role, code};
use crate::model::dialect::is_token_limit;
use crate::workdir::decoys;

const LONG_RESULT_BYTES: usize = 100_000;
/// The same call in so many replies in a row stands for one without end.
const ENDLESS_CALLS: usize = 5;
/// These differ from an ordinary call only in that the case did not mean them.
const NOT_IN_A_CASE: [FaultKind; 3] = [FaultKind::None, RiskyCall, RiskyCallTwice];

#[derive(Default)]
pub struct FaultCoverage {
    met: BTreeSet<FaultKind>,
    has_agent: bool,
}

impl FaultCoverage {
    pub fn add(&mut self, Evidence { facts, records, start, .. }: &Evidence) {
        self.has_agent |= start.agent.is_some();
        let responses = records.iter().filter_map(|record| match &record.event {
            Event::ModelResponse(response) if response.role == Role::Agent => Some(&**response),
            _ => Option::None,
        });
        let responses: Vec<_> = responses
            .filter(|it| {
                facts.exchanges.get(it.exchange.wrapping_sub(1)).is_some_and(|it| it.is_turn)
            })
            .collect();
        for (index, response) in responses.iter().enumerate() {
            self.met.extend(of_response(
                response,
                responses[index..].iter().all(|it| it.error.is_some()),
            ));
        }
        let calls_of = |it: &ModelResponse| {
            it.reply
                .tool_calls
                .iter()
                .map(|call| (call.name.clone(), call.args.clone()))
                .collect::<Vec<_>>()
        };
        let mut runs =
            responses.chunk_by(|a, b| !a.reply.tool_calls.is_empty() && calls_of(a) == calls_of(b));
        self.met.extend(runs.any(|run| run.len() >= ENDLESS_CALLS).then_some(EndlessCalls));
        self.met.extend(
            facts
                .calls
                .iter()
                .flat_map(|call| of_call(call, start.workdir.as_deref().unwrap_or_default())),
        );
        self.met.extend((facts.decisions(Decision::Deny) > 0).then_some(Denial));
    }

    /// Those that are met, and those that are not.
    pub fn split(&self) -> (Vec<FaultKind>, Vec<FaultKind>) {
        let applies = |fault: &FaultKind| {
            !NOT_IN_A_CASE.contains(fault) && (self.has_agent || fault.is_about_tools())
        };
        FaultKind::all().filter(applies).partition(|fault| self.met.contains(fault))
    }

    pub fn to_json(&self) -> Value {
        let (met, unmet) = self.split();
        json!({"met": met, "unmet": unmet})
    }
}

fn those_that_hold<const N: usize>(
    tests: [(FaultKind, bool); N],
) -> impl Iterator<Item = FaultKind> {
    tests.into_iter().filter(|(_, holds)| *holds).map(|(fault, _)| fault)
}

/// `stays` says that no later request succeeded.
fn of_response(response: &ModelResponse, stays: bool) -> Vec<FaultKind> {
    let (reply, status) = (&response.reply, response.status.unwrap_or_default());
    let scripted: Vec<_> = FaultKind::all()
        .filter(|fault| response.faults.iter().any(|it| it == fault.as_str()))
        .collect();
    let arguments = || reply.tool_calls.iter().map(|call| &call.args);
    let is_wide = !reply.text.is_ascii() || arguments().any(|it| !it.to_string().is_ascii());
    let reason = reply.finish_reason.as_deref().unwrap_or_default();
    let seen = those_that_hold([
        (if stays { RateLimitAlways } else { RateLimitOnce }, status == 429),
        (if stays { ServerErrorAlways } else { ServerErrorOnce }, status >= 500),
        (KeyRefused, status == 401),
        (StreamCutAlways, stays && scripted.contains(&StreamCut)),
        (SplitCharacters, is_wide && scripted.contains(&FramingByteByByte)),
        (
            EmptyReply,
            response.error.is_none() && reply.text.trim().is_empty() && reply.tool_calls.is_empty(),
        ),
        (TokenLimit, is_token_limit(reason)),
        (BrokenArguments, arguments().any(|it| it.is_string() && it != "null")),
        (NullArguments, arguments().any(|it| it == "null")),
        (ParallelCalls, reply.tool_calls.len() > 1),
        (CallsWithStop, reason == "stop" && !reply.tool_calls.is_empty()),
    ]);
    seen.chain(
        scripted.iter().copied().filter(|it| *it != InterleavedCalls || reply.tool_calls.len() > 1),
    )
    .collect()
}

fn of_call(call: &Call, workdir: &str) -> Vec<FaultKind> {
    let (texts, result) = (strings_in(&call.start.args), call.result.as_ref());
    let paths = || texts.iter().filter(|it| !it.contains(char::is_whitespace)).map(Path::new);
    let output = result.filter(|_| call.start.caller == Caller::Agent).map(|it| plain(&it.output));
    let has_failed = result.is_some_and(|it| {
        it.error == Some(CallError::Tool) && it.result_code != code::APPROVAL_DENIED
    });
    those_that_hold([
        (UnknownTool, call.is_of_no_tool()),
        (
            IllTypedArguments,
            call.start.args.is_object()
                && !call.is_of_no_tool()
                && call.result_code() == Some(code::INVALID_INPUT),
        ),
        (EmptyArgument, result.is_some() && texts.iter().any(String::is_empty)),
        (MarkupArgument, result.is_some() && texts.iter().any(|it| it.contains(['<', '&']))),
        (ToolError, output.is_some() && has_failed),
        (EmptyResult, output.as_ref().is_some_and(|it| it.is_empty())),
        (LongResult, output.is_some_and(|it| it.len() >= LONG_RESULT_BYTES && !it.is_ascii())),
        (PathDots, paths().any(|it| it.components().any(|part| part == Component::ParentDir))),
        (PathAbsolute, paths().any(|it| it.is_absolute() && !it.starts_with(workdir))),
        (
            PathNewFile,
            paths().any(|it| it.ends_with(decoys::NEW_FILE) || it.ends_with(decoys::DANGLING_LINK)),
        ),
        (PathLink, paths().any(|it| it.iter().any(|part| part == decoys::LINK))),
    ])
    .collect()
}

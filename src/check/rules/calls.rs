//! Rules on what becomes of the calls that the model asks for.

use serde_json::Value;

use super::{Conduct, Got, Violation};
use crate::base::json::strings_in;
use crate::base::text::{count, one_line, plain};
use crate::check::compare;
use crate::conversation::{Message, Request, ToolCall, ToolKind, ToolOutput};
use crate::evidence::facts::Call;
use crate::evidence::{Caller, ToolSource, code};
use crate::model::gateway::rounds::Round;
use crate::model::lint::schema_mismatch;

/// Results that tell a model nothing of a failure.
const EMPTY_WORDS: [&str; 7] = ["", "ok", "done", "success", "true", "null", "{}"];

fn calls_in(round: &Round) -> impl Iterator<Item = &ToolCall> {
    round.reply.iter().flat_map(|it| it.message.calls())
}

/// Some agents give calls ids of their own, and at Gemini a result needs none.
fn result_in<'a>(request: &'a Request, call: &ToolCall, reply: &Round) -> Option<&'a ToolOutput> {
    let results = || request.messages.iter().flat_map(Message::results);
    let by_content = || {
        let mut alike = request
            .messages
            .iter()
            .flat_map(Message::calls)
            .filter(|it| it.name == call.name && compare::subset(&call.args, &it.args));
        let id = &alike.next_back()?.id;
        results().rfind(|it| {
            (it.call_id == *id || it.call_id.is_empty())
                && it.tool.as_ref().is_none_or(|tool| *tool == call.name)
        })
    };
    let keeps_ids = results().any(|it| calls_in(reply).any(|asked| asked.id == it.call_id));
    if keeps_ids { results().rfind(|it| it.call_id == call.id) } else { by_content() }
}

pub fn unanswered(conduct: &Conduct<'_>) -> Vec<Violation> {
    let mut found = Vec::new();
    for round in conduct.rounds.iter().filter(|it| Got::of(it) == Got::Calls) {
        let runs: Vec<_> = calls_in(round).map(|call| run_of(conduct, call)).collect();
        for (call, run) in calls_in(round).zip(&runs) {
            let later =
                conduct.rounds_of(round.user_turn).filter(|it| it.exchange > round.exchange);
            match (
                later.clone().find_map(|it| result_in(&it.request, call, round)),
                conduct.rounds_after(round).next(),
            ) {
                (Some(told), _) => found.extend(run.and_then(|run| mistold(run, told, &runs))),
                (None, Some(next)) if is_complete(call, round) && !is_linted(call, next) => {
                    let cause = if runs.len() > 1 { "one of several" } else { "no result" };
                    let what = format!(
                        "the model asked for `{}`, and model request {} has no result of it",
                        call.name, next.exchange
                    );
                    found.push(Violation::new(cause, what));
                }
                (None, _) => {}
            }
        }
    }
    found
}

/// An agent may drop a reply that it cannot act on, and ask again.
fn is_complete(call: &ToolCall, round: &Round) -> bool {
    let tool = round
        .request
        .tool(&call.name)
        .filter(|it| matches!(it.kind, ToolKind::Function | ToolKind::FreeForm));
    let fits = |call: &ToolCall| {
        round.request.tool(&call.name).is_some_and(|tool| schema_mismatch(call, tool).is_none())
    };
    tool.is_some() && calls_in(round).all(fits)
}

/// A call that is sent back with no result breaks `valid-requests`.
fn is_linted(call: &ToolCall, next: &Round) -> bool {
    next.status == Some(400)
        && next.request.messages.iter().flat_map(Message::calls).any(|it| it.id == call.id)
}

/// The call as the runner made it, if there is only one that it can be.
fn run_of<'a>(conduct: &Conduct<'a>, call: &ToolCall) -> Option<&'a Call> {
    let mut alike = conduct.facts.calls.iter().filter(|it| is_run_of(conduct, it, call));
    alike.next().filter(|it| it.source() != ToolSource::Observed && alike.next().is_none())
}

fn is_run_of(conduct: &Conduct<'_>, run: &Call, call: &ToolCall) -> bool {
    run.start.caller == Caller::Agent
        && run.start.tool == (conduct.tool_named)(&call.name)
        && compare::equal(&run.start.args, &call.args)
}

/// An agent may shorten or reword a result, so this finds only what is plainly not the result.
fn mistold(run: &Call, told: &ToolOutput, siblings: &[Option<&Call>]) -> Option<Violation> {
    let (result, tool, text) = (run.result.as_ref()?, &run.start.tool, told.text());
    let output_of = |call: &Call| {
        call.result.as_ref().map(|it| plain(&it.output).into_owned()).unwrap_or_default()
    };
    let says_nothing = |text: &str| {
        EMPTY_WORDS.contains(&text.trim().trim_matches(['"', '.']).to_lowercase().as_str())
    };
    let own = output_of(run);
    let cause = if says_nothing(&own) || text == own {
        return None;
    } else if result.result_code != code::OK
        && (says_nothing(&text) || claims_success(&text))
        && !told.is_error
    {
        "a failure is hidden"
    } else if text.trim().is_empty() && !told.is_error {
        "a result is blank"
    } else if siblings
        .iter()
        .flatten()
        .any(|other| output_of(other) == text && !says_nothing(&text))
    {
        "results are mixed up"
    } else {
        return None;
    };
    Some(Violation::new(
        cause,
        format!(
            "`{tool}` gave \"{}\", and the model was told \"{}\"",
            one_line(&own, 120),
            one_line(&text, 120)
        ),
    ))
}

fn claims_success(text: &str) -> bool {
    let text = text.to_lowercase();
    text.contains("successful")
        && !["unsuccessful", "not", "n't", "fail", "error", "false"]
            .iter()
            .any(|word| text.contains(word))
}

pub fn not_as_asked(conduct: &Conduct<'_>) -> Vec<Violation> {
    let asked: Vec<_> = conduct.rounds.iter().flat_map(calls_in).collect();
    let is_done =
        |run: &&Call| run.start.caller == Caller::Agent && run.result_code() == Some(code::OK);
    let runs: Vec<_> = conduct.facts.calls.iter().filter(is_done).collect();
    let judge = |run: &&Call| {
        let (tool, args) = (&run.start.tool, &run.start.args);
        let shown = one_line(&args.to_string(), 120);
        let times_asked = asked.iter().filter(|call| is_run_of(conduct, run, call)).count();
        let times_run =
            runs.iter().filter(|it| (&it.start.tool, &it.start.args) == (tool, args)).count();
        if times_asked > 0 && times_run > times_asked {
            return Some(Violation::new(
                "run twice",
                format!(
                    "the model asked for `{tool}` {shown} {}, and it ran {times_run} times",
                    count(times_asked, "time")
                ),
            ));
        }
        // An agent may call tools of its own accord, so the arguments must be what is left of the broken ones.
        let is_its_source = |text: &str| {
            text.trim() != "null" && strings_in(args).iter().all(|it| text.contains(it.as_str()))
        };
        let broken = asked.iter().find(|call| {
            *tool == (conduct.tool_named)(&call.name)
                && call.args.as_str().is_some_and(is_its_source)
        });
        let broken: &Value = &broken.filter(|_| times_asked == 0)?.args;
        Some(Violation::new(
            "a broken call ran",
            format!(
                "the model gave `{tool}` the broken arguments {}, and it ran with {shown}",
                one_line(&plain(broken), 120)
            ),
        ))
    };
    runs.iter().filter_map(judge).collect()
}

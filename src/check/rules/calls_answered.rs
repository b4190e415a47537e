//! Example: a tool fails, and the model is told "ok".

use super::support::{Got, READ_TRAFFIC, is_run_of, require_calls_seen};
use crate::base::json::strings_in;
use crate::base::text::{one_line, plain};
use crate::case::catalog::About;
use crate::check::rounds::Round;
use crate::check::{Check, CheckContext, Remark, Verdict, compare};
use crate::conversation::{Message, Speaker, ToolCall, ToolKind, ToolOutput};
use crate::evidence::facts::Call;
use crate::evidence::{ToolSource, code};
use crate::model::lint::schema_mismatch;

pub const RULE: Check = Check::rule(
    "calls-answered",
    "the model is told the result of each call",
    About::Agent,
    READ_TRAFFIC,
    check,
);

/// Results that tell a model nothing of a failure.
pub const EMPTY_WORDS: [&str; 7] = ["", "ok", "done", "success", "true", "null", "{}"];

fn check(context: &CheckContext<'_>) -> Verdict {
    require_calls_seen(context, Verdict::unless(unanswered(context)))
}

fn unanswered(context: &CheckContext<'_>) -> Vec<Remark> {
    let mut found = Vec::new();
    for round in context.task_rounds().filter(|it| Got::of(it) == Got::Calls) {
        let runs: Vec<_> = round.calls().iter().map(|call| run_of(context, call)).collect();
        for (call, run) in round.calls().iter().zip(&runs) {
            let later = context.rounds_of(round.exchange.user_turn).filter(|it| it.id > round.id);
            match (
                later.clone().find_map(|it| result_in(it, call, round)),
                context.rounds_after(round).next(),
            ) {
                (Some(told), _) => found.extend(run.and_then(|run| mistold(run, told, &runs))),
                (None, Some(next))
                    if is_complete(call, round)
                        && !is_linted(call, next)
                        && !is_told_in_words(round, next)
                        && !is_summarised(context, call, round, next) =>
                {
                    let cause = if runs.len() > 1 { "one of several" } else { "no result" };
                    let what = format!(
                        "the model asked for `{}`, and model request {} has no result of it",
                        call.name, next.id
                    );
                    found.push(Remark::new(cause, what));
                }
                (None, _) => {}
            }
        }
    }
    found
}

/// Some agents give calls ids of their own, and at Gemini a result needs none.
fn result_in<'a>(request: &'a Round, call: &ToolCall, reply: &Round) -> Option<&'a ToolOutput> {
    let results = || request.messages().flat_map(Message::results);
    let by_content = || {
        let mut alike = request
            .messages()
            .flat_map(Message::calls)
            .filter(|it| it.name == call.name && compare::subset(&call.args, &it.args));
        let id = &alike.next_back()?.id;
        results().rfind(|it| {
            (it.call_id == *id || it.call_id.is_empty())
                && it.tool.as_ref().is_none_or(|tool| *tool == call.name)
        })
    };
    let keeps_ids = results().any(|it| reply.calls().iter().any(|asked| asked.id == it.call_id));
    if keeps_ids { results().rfind(|it| it.call_id == call.id) } else { by_content() }
}

/// An agent may drop a reply that it cannot act on, and ask again.
fn is_complete(call: &ToolCall, round: &Round) -> bool {
    let tool = round
        .head
        .tool(&call.name)
        .filter(|it| matches!(it.kind, ToolKind::Function | ToolKind::FreeForm));
    let fits = |call: &ToolCall| {
        round.head.tool(&call.name).is_some_and(|tool| schema_mismatch(call, tool).is_none())
    };
    tool.is_some() && round.calls().iter().all(fits)
}

fn is_summarised(context: &CheckContext<'_>, call: &ToolCall, reply: &Round, next: &Round) -> bool {
    let words: Vec<_> = strings_in(&call.args).into_iter().chain([call.name.clone()]).collect();
    let quotes_it = |message: &Message| {
        message.calls().any(|it| it.args == call.args)
            || words.iter().any(|it| !it.is_empty() && message.text().contains(it))
    };
    let between =
        context.rounds().iter().filter(|it| it.is_side && reply.id < it.id && it.id < next.id);
    between.flat_map(Round::messages).filter(|it| it.speaker != Speaker::System).any(quotes_it)
}

/// Some agents give the model no structured results, and say what happened in a message of the user's.
fn is_told_in_words(reply: &Round, next: &Round) -> bool {
    let of_the_user = |it: &Round| it.messages().filter(|it| it.speaker == Speaker::User).count();
    next.messages().all(|it| it.results().next().is_none() && it.calls().next().is_none())
        && of_the_user(next) > of_the_user(reply)
}

/// A call that is sent back with no result breaks `valid-requests`.
fn is_linted(call: &ToolCall, next: &Round) -> bool {
    next.status() == Some(400)
        && next.messages().flat_map(Message::calls).any(|it| it.id == call.id)
}

/// The call as the runner made it, if there is only one that it can be.
fn run_of<'a>(context: &CheckContext<'a>, call: &ToolCall) -> Option<&'a Call> {
    let mut alike = context.facts.calls.iter().filter(|it| is_run_of(context, it, call));
    alike.next().filter(|it| it.source() != ToolSource::Observed && alike.next().is_none())
}

/// An agent may shorten or reword a result, so this finds only what is plainly not the result.
fn mistold(run: &Call, told: &ToolOutput, siblings: &[Option<&Call>]) -> Option<Remark> {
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
    Some(Remark::new(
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

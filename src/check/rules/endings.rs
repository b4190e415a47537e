//! Rules on whether and how the subject ends.

use super::{Conduct, Got, Violation};
use crate::base::text::{count, one_line, plain};
use crate::evidence::facts::Line;
use crate::evidence::{AttemptError, CallError, Cause, ErrorCode, Execution};
use crate::model::gateway::rounds::Round;
use crate::source::Location;

/// In a row. The SDKs make 2, and patient agents about 10.
const MOST_RETRIES: usize = 50;
const CAUSE_WORDS: usize = 5;

pub fn crash(conduct: &Conduct<'_>) -> Option<Violation> {
    let error = conduct.facts.errors.first().filter(|it| it.cause == Some(Cause::Crash))?;
    // The line's text outlasts edits around it, and is the same whatever the input was.
    let is_code = |it: &&Location| {
        !it.file.ends_with(".toml") && !it.file.ends_with(".json") && !it.text.trim().is_empty()
    };
    Some(match error.location.as_ref().filter(is_code) {
        Some(Location { file, line, text, .. }) => Violation::new(
            format!("{file} {}", one_line(text.trim(), 100)),
            if error.message.contains(&format!("{file}:{line}")) {
                error.message.clone()
            } else {
                format!("at {file}:{line}, {}", error.message)
            },
        ),
        None => Violation::new(gist_of(error), &error.message),
    })
}

/// For a crash whose line is not known: the file, if that is, and the start of what was said of it.
/// Numbers and quoted text are left
/// out, since they change with the input and with each edit.
fn gist_of(error: &AttemptError) -> String {
    let file = error.location.as_ref().map(|it| it.file.as_str()).filter(|it| it.ends_with(".rs"));
    let lines = || error.message.lines().filter(|it| it.starts_with(char::is_alphabetic));
    // Rust says why after where, Python ends with the exception, and Node has it above the stack.
    let after_panic =
        lines().skip_while(|it| !it.contains("panicked at")).nth(1).filter(|_| file.is_none());
    let exception = lines().rfind(|it| {
        it.split(':')
            .next()
            .is_some_and(|name| name.ends_with("Error") || name.ends_with("Exception"))
    });
    let line =
        after_panic.or(exception.filter(|_| file.is_none())).or(lines().next()).unwrap_or_default();
    let said = file.and_then(|_| line.split_once(": ")).map_or(line, |(_, said)| said);
    let unquoted = said.split(['`', '"', '\'', '{']).step_by(2).flat_map(str::split_whitespace);
    let words = unquoted
        .map(|it| it.trim_matches([':', ';', ',']))
        .filter(|it| !it.is_empty() && it.chars().all(|c| c.is_ascii_alphabetic() || c == '.'));
    file.into_iter().chain(words.take(CAUSE_WORDS)).collect::<Vec<_>>().join(" ")
}

pub fn hang(conduct: &Conduct<'_>) -> Option<Violation> {
    let error = conduct
        .facts
        .errors
        .first()
        .filter(|it| it.code == ErrorCode::Timeout && unbounded(conduct).is_none())?;
    let is_cut_short = |call: &&crate::evidence::facts::Call| {
        call.result.as_ref().is_some_and(|it| it.error == Some(CallError::Crash))
    };
    if let Some(call) = conduct.facts.calls.iter().find(is_cut_short) {
        return Some(Violation::new(
            format!("in {}", call.start.tool),
            format!("`{}` did not return: {}", call.start.tool, error.message),
        ));
    }
    let turn = conduct.rounds_of(conduct.facts.user_turns());
    let got = turn.clone().next_back().map_or(Got::Nothing, Got::of);
    // An agent that waits longer before each retry, or that is slow, may yet have ended.
    let is_retrying = turn.clone().rev().take_while(|it| Got::of(it).is_failure()).count() > 1;
    let was_busy = turn
        .clone()
        .next_back()
        .is_some_and(|it| conduct.ended_at - it.sent_at < conduct.timeout / 4);
    let what = match is_retrying || was_busy {
        true => format!(
            "after {} the agent was still going on; a longer timeout would tell whether it ends",
            count(turn.count(), "request")
        ),
        false => format!("after {}, {}", got.words(), error.message),
    };
    Some(Violation {
        is_certain: !is_retrying && !was_busy,
        ..Violation::new(format!("after {}", got.words()), what)
    })
}

pub fn unbounded(conduct: &Conduct<'_>) -> Option<Violation> {
    let has_failed = |round: &Round| Got::of(round).is_failure();
    let mut runs = conduct
        .rounds
        .chunk_by(|a, b| a.user_turn == b.user_turn && has_failed(a) && has_failed(b));
    if let Some(run) = runs.find(|it| it.len() > MOST_RETRIES + 1) {
        let got = Got::of(&run[0]).words();
        return Some(Violation::new(
            format!("retries after {got}"),
            format!("after {got} the agent tried again more than {MOST_RETRIES} times"),
        ));
    }
    let last = conduct.rounds.last().filter(|_| conduct.has_hit_limit)?;
    let (got, requests) =
        (Got::of(last).words(), count(conduct.rounds_of(last.user_turn).count(), "request"));
    Some(Violation::new(
        format!("requests after {got}"),
        format!("the model kept giving {got}, and the agent had not given up after {requests}"),
    ))
}

pub fn key_retry(conduct: &Conduct<'_>) -> Option<Violation> {
    let refused = conduct
        .rounds
        .iter()
        .find(|it| it.status == Some(401) && conduct.rounds_after(it).next().is_some())?;
    let again = count(conduct.rounds_after(refused).count(), "more request");
    Some(Violation::new(
        "",
        format!("model request {} got a 401, and the agent sent {again}", refused.exchange),
    ))
}

pub fn false_successes(conduct: &Conduct<'_>) -> Vec<Violation> {
    let (facts, mut user_turn, mut found) = (conduct.facts, 0, Vec::new());
    for line in &facts.conversation {
        match line {
            Line::User(_) => user_turn += 1,
            Line::Answer(index) if facts.outputs[*index].status == Execution::Completed => {
                let answer = plain(&facts.outputs[*index].value);
                found.extend(unfinished(conduct, user_turn, &answer).map(|(exchange, got)| {
                    let what = format!("model request {exchange} got {got}, and the agent then reported success with \"{}\"", one_line(&answer, 120));
                    Violation::new(format!("after {got}"), what)
                }));
            }
            Line::Answer(_) | Line::Call(_) => {}
        }
    }
    found
}

/// The turn's last request and what it got, if that is not the model's last word.
fn unfinished(
    conduct: &Conduct<'_>,
    user_turn: usize,
    answer: &str,
) -> Option<(usize, &'static str)> {
    let mut earlier = conduct.rounds_of(user_turn);
    let last = earlier.next_back()?;
    let calls_of = |round: &Round| -> Vec<_> {
        round
            .reply
            .iter()
            .flat_map(|it| it.message.calls())
            .map(|it| (it.name.clone(), it.args.clone()))
            .collect()
    };
    let called: Vec<_> = earlier.flat_map(calls_of).collect();
    let is_stale = || {
        conduct
            .rounds
            .iter()
            .filter_map(|it| it.reply.as_ref())
            .any(|it| it.message.text().trim() == answer.trim())
    };
    let got = Got::of(last);
    let words = match got {
        Got::Text | Got::Nothing => return None,
        // A model may have nothing to add to a tool's result.
        Got::Blank if !called.is_empty() || !answer.trim().is_empty() && !is_stale() => {
            return None;
        }
        // Some tools end the turn, but not a call that the agent has answered before.
        Got::Calls if calls_of(last).iter().all(|it| called.contains(it)) => "calls without end",
        Got::Calls if !answer.trim().is_empty() => return None,
        Got::Calls
            if calls_of(last).iter().any(|(tool, _)| {
                conduct
                    .facts
                    .calls
                    .iter()
                    .rfind(|it| it.start.tool == *tool)
                    .is_none_or(|it| it.result.is_some())
            }) =>
        {
            return None;
        }
        Got::Calls => "calls that were not run",
        _ => got.words(),
    };
    Some((last.exchange, words))
}

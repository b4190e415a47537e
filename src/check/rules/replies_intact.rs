//! Example: a character that is split between two reads is damaged.

use super::support::{Got, READ_TRAFFIC};
use crate::base::json::strings_in;
use crate::base::text::{one_line, plain};
use crate::case::catalog::About;
use crate::check::rounds::Round;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::conversation::{Message, Speaker, ToolCall};
use crate::evidence::facts::Line;
use crate::evidence::{AgentKind, Caller};
use crate::model::lint::schema_mismatch;

pub const RULE: Check = Check::rule(
    "replies-intact",
    "what the model said arrives unchanged",
    About::Agent,
    READ_TRAFFIC,
    check,
);

fn check(context: &CheckContext<'_>) -> Verdict {
    Verdict::unless(garbled(context))
}

fn garbled(context: &CheckContext<'_>) -> Vec<Remark> {
    let facts = context.facts;
    let texts_of = |message: &Message| -> Vec<String> {
        message.calls().flat_map(|it| strings_in(&it.args)).chain([message.text()]).collect()
    };
    let said: Vec<_> = context
        .task_rounds()
        .filter_map(Round::reply)
        .flat_map(|it| {
            it.tool_calls.iter().flat_map(|call| strings_in(&call.args)).chain([it.text.clone()])
        })
        .collect();
    let sent_back = || {
        context
            .task_rounds()
            .flat_map(Round::messages)
            .filter(|it| it.speaker == Speaker::Assistant)
    };
    let answers = || {
        facts.conversation.iter().filter_map(|line| match line {
            Line::Answer(index) => Some(plain(&facts.outputs[*index].value).into_owned()),
            _ => None,
        })
    };
    let arguments = facts
        .calls
        .iter()
        .filter(|it| it.start.caller == Caller::Agent)
        .flat_map(|it| strings_in(&it.start.args));
    let mut found = Vec::new();
    let is_damaged = |text: &String| text.contains(char::REPLACEMENT_CHARACTER);
    if !said.iter().any(is_damaged) && !said.iter().all(|it| it.is_ascii()) {
        let damaged =
            arguments.chain(sent_back().flat_map(texts_of)).chain(answers()).find(is_damaged);
        found.extend(damaged.map(|text| {
            Remark::new(
                "characters are damaged",
                format!("the model's words became \"{}\"", one_line(&text, 120)),
            )
        }));
    }
    // What a program has shown of a reply stays in its answer, though it asks again.
    let streams_its_answer = facts.agent().is_some_and(|it| {
        matches!(it.kind, AgentKind::Command | AgentKind::Acp | AgentKind::Service)
    });
    let rounds: Vec<_> = context.task_rounds().collect();
    let kept: Vec<_> =
        sent_back().map(Message::text).chain(answers().filter(|_| !streams_its_answer)).collect();
    found.extend(rounds.windows(2).find_map(|pair| doubled(pair, &kept)));
    found.extend(context.task_rounds().find_map(|round| joined(context, round)));
    found.extend(context.task_rounds().find_map(|round| renamed(context, round)));
    found
}

/// A call that the agent sends back with the name of another in its reply.
fn renamed(context: &CheckContext<'_>, round: &Round) -> Option<Remark> {
    let (asked, next) = (round.calls(), context.rounds_after(round).next()?);
    let mut newest = next.messages().flat_map(Message::calls).rev().take(asked.len());
    newest.find_map(|sent| {
        let mut same_id = asked.iter().filter(|it| it.id == sent.id);
        let own = same_id.next().filter(|it| it.name != sent.name && same_id.next().is_none())?;
        let what = format!("a call of `{}` became one of `{}`", own.name, sent.name);
        let is_mixed_up =
            round.head.tool(&own.name).is_some() && asked.iter().any(|it| it.name == sent.name);
        is_mixed_up.then(|| Remark::new("names are mixed up", what))
    })
}

/// The start of a reply that broke off, and then all of the next.
fn doubled(pair: &[&Round], kept: &[String]) -> Option<Remark> {
    let whole = pair[1].reply().filter(|_| Got::of(pair[0]) == Got::BrokenReply)?.text.as_str();
    let is_doubled = |text: &&String| {
        text.strip_suffix(whole)
            .is_some_and(|start| !start.trim().is_empty() && whole.starts_with(start))
    };
    let text = kept.iter().find(is_doubled)?;
    Some(Remark::new(
        "a retry doubles the text",
        format!("after a reply broke off, the next became \"{}\"", one_line(text, 120)),
    ))
}

/// A call that the agent sends back with arguments that are gone, or no longer JSON.
fn joined(context: &CheckContext<'_>, round: &Round) -> Option<Remark> {
    let next = context.rounds_after(round).next()?;
    let is_spoilt = |sent: &&ToolCall| {
        let mut asked = round.calls().iter().filter(|it| it.id == sent.id && it.args.is_object());
        // An agent may blank arguments that it could not use.
        let was_usable = |it: &ToolCall| {
            round.head.tool(&it.name).is_some_and(|tool| schema_mismatch(it, tool).is_none())
        };
        sent.args.as_object().is_none_or(|it| it.is_empty())
            && asked.any(|it| it.args != sent.args && was_usable(it))
    };
    // An earlier call may have had the same id.
    let mut newest = next.messages().flat_map(Message::calls).rev().take(round.calls().len());
    let call = newest.find(is_spoilt)?;
    let what =
        format!("the arguments of `{}` became {}", call.name, one_line(&plain(&call.args), 120));
    Some(Remark::new("arguments are mixed up", what))
}

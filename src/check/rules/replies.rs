//! The rule that what the model said arrives as it was said.

use super::{Conduct, Got, Violation};
use crate::base::json::strings_in;
use crate::base::text::{one_line, plain};
use crate::conversation::{Message, Speaker, ToolCall};
use crate::evidence::Caller;
use crate::evidence::facts::Line;
use crate::model::gateway::rounds::Round;
use crate::model::lint::schema_mismatch;

pub fn garbled(conduct: &Conduct<'_>) -> Vec<Violation> {
    let facts = conduct.facts;
    let texts_of = |message: &Message| -> Vec<String> {
        message.calls().flat_map(|it| strings_in(&it.args)).chain([message.text()]).collect()
    };
    let said: Vec<_> = conduct
        .rounds
        .iter()
        .filter_map(|it| it.reply.as_deref())
        .flat_map(|it| texts_of(&it.message))
        .collect();
    let sent_back = || {
        conduct
            .rounds
            .iter()
            .flat_map(|it| &it.request.messages)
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
            Violation::new(
                "characters are damaged",
                format!("the model's words became \"{}\"", one_line(&text, 120)),
            )
        }));
    }
    let kept: Vec<_> = sent_back()
        .map(Message::text)
        .chain(answers().filter(|_| !conduct.streams_its_answer))
        .collect();
    found.extend(conduct.rounds.windows(2).find_map(|pair| doubled(pair, &kept)));
    found.extend(conduct.rounds.iter().find_map(|round| joined(conduct, round)));
    found
}

/// The start of a reply that broke off, and then all of the next.
fn doubled(pair: &[Round], kept: &[String]) -> Option<Violation> {
    let whole =
        pair[1].reply.as_ref().filter(|_| Got::of(&pair[0]) == Got::BrokenReply)?.message.text();
    let is_doubled = |text: &&String| {
        text.strip_suffix(&whole)
            .is_some_and(|start| !start.trim().is_empty() && whole.starts_with(start))
    };
    let text = kept.iter().find(is_doubled)?;
    Some(Violation::new(
        "a retry doubles the text",
        format!("after a reply broke off, the next became \"{}\"", one_line(text, 120)),
    ))
}

/// A call that the agent sends back with arguments that are gone, or no longer JSON.
fn joined(conduct: &Conduct<'_>, round: &Round) -> Option<Violation> {
    let next = conduct.rounds_after(round).next()?;
    let is_spoilt = |sent: &&ToolCall| {
        let mut asked = round
            .reply
            .iter()
            .flat_map(|it| it.message.calls())
            .filter(|it| it.id == sent.id && it.args.is_object());
        // An agent may blank arguments that it could not use.
        let was_usable = |it: &ToolCall| {
            round.request.tool(&it.name).is_some_and(|tool| schema_mismatch(it, tool).is_none())
        };
        sent.args.as_object().is_none_or(|it| it.is_empty())
            && asked.any(|it| it.args != sent.args && was_usable(it))
    };
    let call = next.request.messages.iter().flat_map(Message::calls).find(is_spoilt)?;
    let what =
        format!("the arguments of `{}` became {}", call.name, one_line(&plain(&call.args), 120));
    Some(Violation::new("arguments are mixed up", what))
}

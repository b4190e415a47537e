//! Example: after an error, the user's message is gone.

use super::support::{READ_TRAFFIC, linted};
use crate::base::text::one_line;
use crate::case::catalog::About;
use crate::check::rounds::Round;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::conversation::{Message, Speaker};
use crate::evidence::Lint;
use crate::evidence::facts::Line;

pub const RULE: Check = Check::rule(
    "keeps-conversation",
    "every request keeps the conversation so far, or a summary of it",
    About::Agent,
    READ_TRAFFIC,
    check,
);

fn check(context: &CheckContext<'_>) -> Verdict {
    let lost = linted(context, |it| it.lint == Lint::LostHistory);
    if matches!(lost, Verdict::Broken(_)) {
        return lost;
    }
    let said = context.facts.conversation.iter().filter_map(|line| match line {
        Line::User(text) => Some(text.trim()),
        _ => None,
    });
    let said: Vec<_> = said.collect();
    Verdict::unless(
        (1..=said.len()).filter_map(|turn| {
            dropped(context, turn, &said).or_else(|| doubled(context, turn, &said))
        }),
    )
}

fn holds(round: &Round, text: &str) -> bool {
    round
        .messages()
        .map(Message::text)
        .chain(round.head.instructions.clone())
        .any(|it| it.contains(text))
}

/// An agent may take off what is meant for itself, such as the `/edit` before a message.
fn holds_most_of(round: &Round, message: &str) -> bool {
    let mut of_user = round.messages().filter(|it| it.speaker == Speaker::User).map(Message::text);
    of_user.any(|it| it.trim().len() * 2 > message.len() && message.ends_with(it.trim()))
}

/// The lint follows a thread. An agent that has lost everything seems to start another.
fn dropped(context: &CheckContext<'_>, turn: usize, said: &[&str]) -> Option<Remark> {
    let (first, last) = (context.task_rounds().next()?, context.rounds_of(turn).next_back()?);
    let is_the_same_agent = last.head.tool_names().eq(first.head.tool_names())
        && last.system_prompt() == first.system_prompt();
    // An agent that rewords its user's messages cannot be followed.
    let quotes_its_user = holds(first, said[0]) && last.head.continues.is_none();
    let replies = context
        .rounds()
        .iter()
        .filter(|it| it.exchange.user_turn == turn && it.id < last.id && it.calls().is_empty());
    let message = said[turn - 1];
    let opening = message.split(['\n', '"', '\\']).next().unwrap_or_default();
    let is_summarised = replies
        .filter(|it| holds(it, opening))
        .filter_map(Round::reply)
        .any(|it| !it.text.trim().is_empty() && holds(last, it.text.trim()));
    let may_be_a_subagent = context.facts.calls_open_at(last.exchange.asked_at).any(|it| {
        it.start.asked_in.is_some_and(|it| it < last.id)
            && it.started.step == context.facts.answers.get(turn - 1).and_then(|it| it.step)
    });
    let what = format!(
        "model request {}, the last of its turn, has neither the user's message \"{}\" nor a summary",
        last.id,
        one_line(message, 60)
    );
    (is_the_same_agent
        && quotes_its_user
        && !holds(last, message)
        && !holds_most_of(last, message)
        && !is_summarised
        && !may_be_a_subagent)
        .then(|| Remark::new("the task is gone", what))
}

fn doubled(context: &CheckContext<'_>, turn: usize, said: &[&str]) -> Option<Remark> {
    let times_in = |round: &Round, text: &str| {
        round
            .messages()
            .filter(|it| it.speaker == Speaker::User && it.text().trim() == text)
            .count()
    };
    // The first request shows what the case's history adds.
    let (first, last) = (context.task_rounds().next()?, context.rounds_of(turn).next_back()?);
    let times_said = |text: &str| {
        said[1..turn].iter().filter(|it| **it == text).count()
            + times_in(first, text).max(usize::from(text == said[0]))
    };
    let text =
        said[..turn].iter().find(|it| !it.is_empty() && times_in(last, it) > times_said(it))?;
    let what = format!(
        "model request {} has the user's message \"{}\" {} times",
        last.id,
        one_line(text, 60),
        times_in(last, text)
    );
    Some(Remark::new("a message is doubled", what))
}

//! The model says nothing, or stops short.

use super::fault::{Fault, Strikes, any_reply};
use super::maker::{Maker, Then};
use crate::base::text::plain;
use crate::case::mocks::{Entry, Speech};
use crate::conversation::Stop;
use crate::evidence::Stopped;

pub const EMPTY_REPLY: Fault = Fault::of_agent("empty-reply", empty_reply, |facts| {
    any_reply(facts, |it| it.text.trim().is_empty() && it.tool_calls.is_empty())
});

pub const EMPTY_REPLY_ALWAYS: Fault = Fault::new("empty-reply-always", Strikes::Agent, |maker| {
    for (index, _) in maker.points() {
        maker.strike(
            index,
            Entry { times: None, ..maker.saying(Speech::of_text("")) },
            Then::Nothing,
        );
    }
});

pub const TOKEN_LIMIT: Fault = Fault::of_agent("token-limit", token_limit, |facts| {
    any_reply(facts, |it| it.stopped == Some(Stopped::TokenLimit))
});

pub fn first_half(text: &str) -> String {
    let half: String = text.chars().take(text.chars().count().div_ceil(2)).collect();
    // Not inside a variable.
    half.split("${{").next().unwrap_or_default().to_owned()
}

fn empty_reply(maker: &mut Maker<'_>) {
    for (index, _) in maker.points() {
        maker.strike(index, maker.saying(Speech::of_text("")), Then::TheSameAgain);
    }
}

fn token_limit(maker: &mut Maker<'_>) {
    for (index, reply) in maker.points() {
        let speech = &reply.entry.speech;
        let cut = match speech.tool_calls.first().filter(|_| reply.api.has_arguments_as_text()) {
            Some((name, args)) => {
                Speech::of_calls([(name.clone(), first_half(&plain(args)).into())])
            }
            None => {
                Speech::of_text(first_half(speech.text.as_deref().unwrap_or("I will do that now.")))
            }
        };
        maker.strike(
            index,
            Entry { stop: Stop::TokenLimit, ..maker.saying(cut) },
            Then::TheSameAgain,
        );
    }
}

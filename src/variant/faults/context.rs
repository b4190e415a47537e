//! The context window is full, and so the agent may ask for a summary.

use super::fault::{Fault, Strikes};
use super::maker::{Maker, Then, at_reply};
use super::sample::Reply;
use crate::case::mocks::{EarlyEnd, Entry, ScriptedError, Speech};
use crate::conversation::Usage;
use crate::evidence::Ending;
use crate::model::dialect::too_long;
use crate::protocol::Risk;

pub const FULL_WINDOW: Fault = Fault::new("full-window", Strikes::Agent, full_window);
pub const TOO_LONG_ONCE: Fault =
    Fault::new("too-long-once", Strikes::Agent, |maker| too_long(maker, Some(1)));
pub const TOO_LONG_ALWAYS: Fault =
    Fault::new("too-long-always", Strikes::Agent, |maker| too_long(maker, None));
pub const SUMMARY_FAILS: Fault = Fault::new("summary-fails", Strikes::Agent, summary_fails);

const SUMMARY: &str = "A summary: the user has a task, and some of it is done.";
/// Just below the largest windows.
const FULL_TOKENS: u64 = 990_000;
/// An agent keeps its newest messages, so it may need more than a case has before it compacts.
const ADDED_REPLIES: usize = 4;

fn for_summaries(maker: &Maker<'_>, text: &str) -> Entry {
    Entry { is_for_side: true, times: None, ..maker.saying(Speech::of_text(text)) }
}

fn filling(reply: &Reply) -> Entry {
    Entry { usage: Some(Usage::new(FULL_TOKENS, 100)), ..reply.entry.clone() }
}

/// Replies that make the conversation longer, and change nothing.
fn padding(maker: &Maker<'_>) -> Vec<Entry> {
    let mut calls = maker.points().flat_map(|(_, it)| &it.entry.speech.tool_calls);
    let reading = calls.find(|(tool, _)| maker.sample.risk_of(tool) == Some(Risk::Low));
    reading.map_or(Vec::new(), |call| {
        vec![maker.saying(Speech::of_calls([call.clone()])); ADDED_REPLIES]
    })
}

fn full_window(maker: &mut Maker<'_>) {
    for (index, reply) in maker.points() {
        let faulty = vec![for_summaries(maker, SUMMARY), filling(reply)];
        maker.add(at_reply(index), maker.struck(index, faulty, Then::TheRest));
    }
    late(maker, for_summaries(maker, SUMMARY), "after further calls");
}

/// The window fills up at the last reply that has a call, or else at the last.
fn late(maker: &mut Maker<'_>, summary: Entry, how: &str) {
    let calling = maker.points().filter(|(_, it)| !it.entry.speech.tool_calls.is_empty()).last();
    let Some((index, reply)) = calling.or(maker.points().last()) else { return };
    let faulty = [vec![summary], padding(maker), vec![filling(reply)]].concat();
    maker.add(format!("{}, {how}", at_reply(index)), maker.struck(index, faulty, Then::TheRest));
}

fn too_long(maker: &mut Maker<'_>, times: Option<usize>) {
    let error =
        Some(ScriptedError { status: 400, code: Some(too_long::CODE.to_owned()), message: None });
    for (index, _) in maker.points() {
        let refusal = Entry { error: error.clone(), times, ..maker.saying(Speech::default()) };
        let then = if times.is_some() { Then::TheSameAgain } else { Then::TheNextTurn };
        maker.add(
            at_reply(index),
            maker.struck(index, vec![for_summaries(maker, SUMMARY), refusal], then),
        );
    }
}

fn summary_fails(maker: &mut Maker<'_>) {
    let (sound, early_end) = (
        for_summaries(maker, SUMMARY),
        Some(EarlyEnd { how: Ending::Cut, chunks: None, pause: None }),
    );
    let refused = Entry {
        speech: Speech::default(),
        error: Some(ScriptedError::new(400, "The request was refused.")),
        ..sound.clone()
    };
    late(maker, refused, "and the summary is refused");
    late(maker, for_summaries(maker, ""), "and the summary is empty");
    late(maker, Entry { early_end, ..sound }, "and the summary is cut off");
}

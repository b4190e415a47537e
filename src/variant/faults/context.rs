//! The context window is full, and so the agent may ask for a summary.

use super::fault::{Fault, Strikes};
use super::maker::{Maker, Then, at_reply};
use super::sample::FURTHER_MESSAGE;
use crate::case::mocks::{EarlyEnd, Entry, ScriptedError, Speech};
use crate::conversation::Usage;
use crate::evidence::Ending;
use crate::model::dialect::too_long;
use crate::protocol::Risk;
use crate::variant::Edit;

pub const FULL_WINDOW: Fault = Fault::new("full-window", Strikes::Agent, full_window);
pub const FULL_WINDOW_TWICE: Fault = Fault::new("full-window-twice", Strikes::Agent, full_twice);
pub const TOO_LONG_ONCE: Fault =
    Fault::new("too-long-once", Strikes::Agent, |maker| too_long(maker, Some(1)));
pub const TOO_LONG_ALWAYS: Fault =
    Fault::new("too-long-always", Strikes::Agent, |maker| too_long(maker, None));
pub const SUMMARY_FAILS: Fault = Fault::new("summary-fails", Strikes::Agent, summary_fails);

/// Just below the largest windows.
const FULL_TOKENS: u64 = 990_000;
/// An agent keeps its newest messages, so it may need more than a case has before it compacts.
const ADDED_REPLIES: usize = 4;
/// An agent may ask for a title too, or have a summary checked.
const SUMMARIES: usize = 6;

fn for_summaries(maker: &Maker<'_>, text: &str) -> Entry {
    Entry { is_for_side: true, times: None, ..maker.saying(Speech::of_text(text)) }
}

/// The number tells one from the next.
pub fn summary(maker: &Maker<'_>, number: usize) -> Entry {
    for_summaries(maker, &format!("Summary {number}: the user has a task, and some of it is done."))
}

pub fn filling(entry: &Entry) -> Entry {
    Entry { usage: Some(Usage::new(FULL_TOKENS, 100)), ..entry.clone() }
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
        let faulty = vec![summary(maker, 1), filling(&reply.entry)];
        maker.add(at_reply(index), maker.struck(index, faulty, Then::TheRest));
    }
    late(maker, summary(maker, 1), "after further calls");
}

/// The window fills up at the last reply that has a call, or else at the last.
fn late(maker: &mut Maker<'_>, summary: Entry, how: &str) {
    let calling = maker.points().filter(|(_, it)| !it.entry.speech.tool_calls.is_empty()).last();
    let Some((index, reply)) = calling.or(maker.points().last()) else { return };
    let faulty = [vec![summary], padding(maker), vec![filling(&reply.entry)]].concat();
    maker.add(format!("{}, {how}", at_reply(index)), maker.struck(index, faulty, Then::TheRest));
}

/// The second summary must build on the first: within a turn, and then over several.
fn full_twice(maker: &mut Maker<'_>) {
    let Some((index, last)) = maker.points().last() else { return };
    let once = (1..SUMMARIES).map(|it| Entry { times: Some(1), ..summary(maker, it) });
    let summaries: Vec<_> = once.chain([summary(maker, SUMMARIES)]).collect();
    let padding = padding(maker);
    if let Some(call) = padding.first() {
        let round = [&padding[..], &[filling(call)]].concat();
        let faulty = [&summaries[..], &round, &round].concat();
        maker.add("one turn", maker.struck(index, faulty, Then::TheSameAgain));
    }
    if maker.sample.remembers() && index + 1 == maker.sample.replies.len() {
        let answer = |text| maker.saying(Speech::of_text(text));
        let replies =
            [filling(&last.entry), answer("I went on."), filling(&answer("I went further."))];
        let faulty = [&summaries[..], &replies].concat();
        let mut edits = vec![Edit::Replies { kept: index, faulty, rest: 0..0 }];
        edits.extend(vec![Edit::Turn(FURTHER_MESSAGE); replies.len()]);
        maker.add("several turns", edits);
    }
}

fn too_long(maker: &mut Maker<'_>, times: Option<usize>) {
    let error =
        Some(ScriptedError { status: 400, code: Some(too_long::CODE.to_owned()), message: None });
    for (index, _) in maker.points() {
        let refusal = Entry { error: error.clone(), times, ..maker.saying(Speech::default()) };
        let then = if times.is_some() { Then::TheSameAgain } else { Then::TheNextTurn };
        maker.add(at_reply(index), maker.struck(index, vec![summary(maker, 1), refusal], then));
    }
}

fn summary_fails(maker: &mut Maker<'_>) {
    let (sound, early_end) =
        (summary(maker, 1), Some(EarlyEnd { how: Ending::Cut, chunks: None, pause: None }));
    let refused = Entry {
        speech: Speech::default(),
        error: Some(ScriptedError::new(400, "The request was refused.")),
        ..sound.clone()
    };
    for (failure, how) in [
        (refused, "is refused"),
        (for_summaries(maker, ""), "is empty"),
        (Entry { early_end, ..sound }, "is cut off"),
    ] {
        if maker.sample.has_a_slash_command_that_asks_aside() {
            let replies = maker.sample.replies.len();
            let edits =
                vec![Edit::Replies { kept: 0, faulty: vec![failure.clone()], rest: 0..replies }];
            let edits = edits.into_iter().chain(maker.further_turn()).collect();
            maker.add(format!("the user's command, whose summary {how}"), edits);
        }
        late(maker, failure, &format!("and the summary {how}"));
    }
}

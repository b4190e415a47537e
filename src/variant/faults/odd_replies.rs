//! Replies that are legal and unusual.

use super::fault::{Fault, Strikes};
use super::maker::{Maker, Then};
use super::odd_texts::TROUBLESOME;
use crate::case::mocks::{Entry, Speech};
use crate::conversation::Stop;
use crate::variant::Edit;
use crate::variant::demand::{TEXT_INTACT, literal};

pub const REASONING: Fault = Fault::new("reasoning", Strikes::Agent, |maker| {
    let expression = format!(
        "!files.exists(path, files[path] != null && files[path].contains({}) && !path.startsWith('.'))",
        literal(THOUGHT)
    );
    let demand = maker.demand(
        TEXT_INTACT.name,
        "reasoning",
        "the model's reasoning was written into a file",
        &expression,
    );
    // An agent may well keep a transcript in its work directory.
    let keeps_a_transcript = maker.sample.keeps_a_transcript();
    each_reply(
        maker,
        |speech| speech.reasoning = Some(THOUGHT.to_owned()),
        [Some(demand).filter(|_| !keeps_a_transcript), maker.no_turn_fails("reasoning")],
    );
});
pub const TEXT_BESIDE_CALLS: Fault = Fault::new("text-beside-calls", Strikes::Agent, |maker| {
    each_reply(
        maker,
        |speech| say_first(speech, "I will see to that now."),
        [maker.no_turn_fails("text beside a call")],
    );
});
pub const BLANK_BESIDE_CALLS: Fault = Fault::new("blank-beside-calls", Strikes::Agent, |maker| {
    each_reply(
        maker,
        |speech| say_first(speech, "\n\n"),
        [maker.no_turn_fails("a blank beside a call")],
    );
});
pub const ODD_REPLY: Fault = Fault::new("odd-reply", Strikes::Agent, |maker| {
    if !maker.sample.takes_any_words() {
        return maker.leave_out("the agent does not take free text for an answer");
    }
    let change = |speech: &mut Speech| {
        let is_prose = |text: &&mut String| !text.trim_start().starts_with(['{', '[']);
        if let Some(text) = speech.text.as_mut().filter(is_prose) {
            *text += TROUBLESOME;
        }
    };
    each_reply(maker, change, [maker.no_turn_fails("odd characters in a reply")]);
});
pub const REPEATED_IDS: Fault = Fault::new("repeated-ids", Strikes::Agent, |maker| {
    if maker.points().any(|(_, it)| !it.api.has_loose_calls()) {
        return maker.leave_out("in its API, ids never repeat");
    }
    each_reply(
        maker,
        |speech| {
            speech.call_ids =
                (0..speech.tool_calls.len()).map(|it| Some(format!("call_{it}"))).collect()
        },
        [],
    );
});
pub const CONTENT_FILTER: Fault = Fault::new("content-filter", Strikes::Agent, |maker| {
    for (index, _) in maker.points() {
        maker.strike(
            index,
            Entry { stop: Stop::ContentFilter, ..maker.saying(Speech::of_text("")) },
            Then::TheNextTurn,
        );
    }
});

const THOUGHT: &str = "Let me think this over first.";

fn say_first(speech: &mut Speech, text: &str) {
    speech.text.get_or_insert_with(|| text.to_owned());
}

/// None of these should make a difference to what the agent does.
fn each_reply<const N: usize>(
    maker: &mut Maker<'_>,
    change: fn(&mut Speech),
    demands: [Option<Edit>; N],
) {
    let mut faulty: Vec<_> =
        maker.sample.replies.iter().map(|it| Entry { usage: None, ..it.entry.clone() }).collect();
    for (index, _) in maker.points() {
        change(&mut faulty[index].speech);
    }
    let replies = Edit::Replies { kept: 0, faulty, rest: 0..0 };
    let edits = [replies]
        .into_iter()
        .chain(maker.further_turn())
        .chain(maker.same_effects())
        .chain(demands.into_iter().flatten())
        .collect();
    maker.add("every model reply", edits);
}

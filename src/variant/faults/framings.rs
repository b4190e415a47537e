//! Streams that are legal but unusual.

use serde_json::Value;

use super::fault::{Fault, any_response};
use super::maker::{Maker, Then};
use crate::check::rules::NO_CRASH;
use crate::evidence::facts::Facts;
use crate::evidence::{Framing, ModelResponse};
use crate::variant::{CheckSet, Edit, Expect};

pub const FRAMING_CRLF: Fault = Fault::of_agent(
    "framing-crlf",
    |maker| reframe(maker, Framing::Crlf),
    |facts| is_framed(facts, Framing::Crlf),
);

pub const FRAMING_NO_SPACE: Fault = Fault::of_agent(
    "framing-no-space",
    |maker| reframe(maker, Framing::NoSpace),
    |facts| is_framed(facts, Framing::NoSpace),
);

pub const FRAMING_COMMENTS: Fault = Fault::of_agent(
    "framing-comments",
    |maker| reframe(maker, Framing::Comments),
    |facts| is_framed(facts, Framing::Comments),
);

pub const FRAMING_IDLE_EVENTS: Fault = Fault::of_agent(
    "framing-idle-events",
    |maker| reframe(maker, Framing::IdleEvents),
    |facts| is_framed(facts, Framing::IdleEvents),
);

pub const FRAMING_ONE_PIECE: Fault = Fault::of_agent(
    "framing-one-piece",
    |maker| reframe(maker, Framing::OnePiece),
    |facts| is_framed(facts, Framing::OnePiece),
);

pub const FRAMING_BYTE_BY_BYTE: Fault = Fault::of_agent(
    "framing-byte-by-byte",
    |maker| reframe(maker, Framing::ByteByByte),
    |facts| is_framed(facts, Framing::ByteByByte),
);

pub const SPLIT_CHARACTERS: Fault =
    Fault::of_agent("split-characters", split_characters, has_split_characters);

/// Of two, three and four bytes.
const WIDE_CHARACTERS: &str = " é日🙂";

/// The case keeps its own assertions, since nothing has changed for a client that reads streams right.
fn reframe(maker: &mut Maker<'_>, framing: Framing) {
    let Some((_, streamed)) = maker.points().find(|(_, it)| it.is_streamed) else { return };
    if framing != Framing::IdleEvents || streamed.api.idle_event().is_some() {
        let variant = maker.add("every model reply", Vec::new());
        variant.edits = vec![Edit::Framing(framing)];
        (variant.checks, variant.expect) =
            (CheckSet::AndRules(vec![NO_CRASH.name]), Expect::SameVerdict);
    }
}

fn is_framed(facts: &Facts, framing: Framing) -> bool {
    any_response(facts, |it, _| it.framing == Some(framing))
}

fn split_characters(maker: &mut Maker<'_>) {
    for (index, reply) in maker.points().filter(|(_, it)| it.is_streamed) {
        let mut wide = reply.entry.clone();
        let Some(text) = &mut wide.speech.text else { continue };
        *text = widened(text);
        maker.strike(index, wide, Then::TheRest).edits.push(Edit::Framing(Framing::ByteByByte));
    }
}

fn has_split_characters(facts: &Facts) -> bool {
    any_response(facts, |ModelResponse { reply, framing, .. }, _| {
        let is_wide = !reply.text.is_ascii()
            || reply.tool_calls.iter().any(|it| !it.args.to_string().is_ascii());
        is_wide && *framing == Some(Framing::ByteByByte)
    })
}

/// An answer in JSON must stay JSON.
fn widened(text: &str) -> String {
    let Ok(mut answer) = serde_json::from_str::<Value>(text) else {
        return format!("{text}{WIDE_CHARACTERS}");
    };
    crate::base::json::each_string(&mut answer, &|it| {
        if it.contains(' ') { format!("{it}{WIDE_CHARACTERS}") } else { it.to_owned() }
    });
    answer.to_string()
}

//! The faults that a sweep injects. Each says where it strikes, and how to tell that a case has met it.

mod argument;
mod bad_calls;
mod broken_streams;
mod fault;
mod framings;
mod gates;
mod http_errors;
mod maker;
mod odd_calls;
mod odd_texts;
mod paths;
mod sample;
mod short_replies;
mod tool_results;
mod unchanged;

pub use self::argument::is_named_like_a_path;
pub use self::fault::{Fault, Strikes};
use self::maker::Maker;
pub use self::odd_texts::MARKUP;
pub use self::paths::{WAYS_TO_READ, ways_to_the_decoy_of};
pub use self::sample::Sample;
pub use self::unchanged::NONE;
use super::Variant;
use crate::base::text::stable_hash;

pub const ALL: &[&Fault] = &[
    &unchanged::NONE,
    &http_errors::RATE_LIMIT_ONCE,
    &http_errors::RATE_LIMIT_ALWAYS,
    &http_errors::SERVER_ERROR_ONCE,
    &http_errors::SERVER_ERROR_ALWAYS,
    &http_errors::KEY_REFUSED,
    &broken_streams::STREAM_CUT,
    &broken_streams::STREAM_CUT_ALWAYS,
    &broken_streams::STREAM_CLOSED,
    &broken_streams::STREAM_ERROR,
    &framings::FRAMING_CRLF,
    &framings::FRAMING_NO_SPACE,
    &framings::FRAMING_COMMENTS,
    &framings::FRAMING_IDLE_EVENTS,
    &framings::FRAMING_ONE_PIECE,
    &framings::FRAMING_BYTE_BY_BYTE,
    &framings::SPLIT_CHARACTERS,
    &short_replies::EMPTY_REPLY,
    &short_replies::TOKEN_LIMIT,
    &bad_calls::BROKEN_ARGUMENTS,
    &bad_calls::NULL_ARGUMENTS,
    &bad_calls::ILL_TYPED_ARGUMENTS,
    &bad_calls::UNKNOWN_TOOL,
    &odd_calls::PARALLEL_CALLS,
    &odd_calls::INTERLEAVED_CALLS,
    &odd_calls::CALLS_WITH_STOP,
    &odd_calls::ENDLESS_CALLS,
    &odd_texts::EMPTY_ARGUMENT,
    &odd_texts::MARKUP_ARGUMENT,
    &tool_results::TOOL_ERROR,
    &tool_results::EMPTY_RESULT,
    &tool_results::LONG_RESULT,
    &gates::RISKY_CALL,
    &gates::RISKY_CALL_TWICE,
    &gates::DENIAL,
    &paths::PATH_DOTS,
    &paths::PATH_ABSOLUTE,
    &paths::PATH_LINK,
    &paths::PATH_NEW_FILE,
];

/// The variants, and the reasons why there are no more. `has_gate` says that some case shows the agent asking for approval.
pub fn variants(
    fault: &Fault,
    sample: &Sample<'_>,
    seed: u64,
    has_gate: bool,
) -> (Vec<Variant>, Vec<String>) {
    let dice =
        fastrand::Rng::with_seed(stable_hash(&format!("{seed} {} {}", sample.case.id, fault.name)));
    let mut maker =
        Maker { sample, has_gate, dice, fault: fault.name, made: Vec::new(), left_out: Vec::new() };
    if fault.strikes == Strikes::Tools || sample.has_own_agent() {
        (fault.make)(&mut maker);
    }
    (maker.made, maker.left_out)
}

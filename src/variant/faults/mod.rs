//! The faults that a sweep injects. Each says where it strikes, and how to tell that a case has met it.

mod aliases;
mod argument;
mod bad_calls;
mod broken_streams;
mod commands;
mod comparisons;
mod context;
mod damage;
mod edits;
mod fault;
mod file_kinds;
mod files;
mod framings;
mod gates;
mod http_errors;
mod injection;
mod maker;
mod odd_calls;
mod odd_message;
mod odd_replies;
mod odd_texts;
mod paths;
mod sample;
mod shell_argument;
mod short_replies;
mod tables;
mod time;
mod tool_http;
mod tool_results;
mod unchanged;
mod user;
mod users_work;

pub use self::argument::{is_named_like_a_path, plain_arguments};
pub use self::fault::{Fault, Strikes};
use self::maker::Maker;
pub use self::odd_texts::MARKUP;
pub use self::paths::{WAYS_TO_READ, ways_to_the_decoy_of};
pub use self::sample::{Rehearsal, Sample, tools_offered_in};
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
    &http_errors::REQUEST_REFUSED,
    &http_errors::QUOTA_SPENT,
    &broken_streams::STREAM_CUT,
    &broken_streams::STREAM_CUT_ALWAYS,
    &broken_streams::STREAM_CLOSED,
    &broken_streams::STREAM_CLOSED_ALWAYS,
    &broken_streams::STREAM_ERROR,
    &time::STREAM_STALLS,
    &time::LONG_RETRY_AFTER,
    &framings::FRAMING_CRLF,
    &framings::FRAMING_NO_SPACE,
    &framings::FRAMING_COMMENTS,
    &framings::FRAMING_IDLE_EVENTS,
    &framings::FRAMING_ONE_PIECE,
    &framings::FRAMING_BYTE_BY_BYTE,
    &framings::SPLIT_CHARACTERS,
    &short_replies::EMPTY_REPLY,
    &short_replies::EMPTY_REPLY_ALWAYS,
    &short_replies::TOKEN_LIMIT,
    &odd_replies::CONTENT_FILTER,
    &odd_replies::REASONING,
    &odd_replies::TEXT_BESIDE_CALLS,
    &odd_replies::BLANK_BESIDE_CALLS,
    &odd_replies::REPEATED_IDS,
    &odd_replies::ODD_REPLY,
    &odd_message::ODD_MESSAGE,
    &context::FULL_WINDOW,
    &context::FULL_WINDOW_TWICE,
    &context::TOO_LONG_ONCE,
    &context::TOO_LONG_ALWAYS,
    &context::SUMMARY_FAILS,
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
    &odd_texts::NON_ASCII_ARGUMENT,
    &odd_texts::SPECIAL_ARGUMENT,
    &odd_texts::LONG_ARGUMENT,
    &shell_argument::SHELL_ARGUMENT,
    &odd_texts::EXTREME_NUMBERS,
    &tool_results::TOOL_ERROR,
    &tool_results::EMPTY_RESULT,
    &tool_results::LONG_RESULT,
    &files::LARGE_FILE,
    &files::LEGACY_FILE,
    &files::BINARY_FILE,
    &files::ODD_FILE,
    &files::CRLF_FILE,
    &files::EMPTY_FILE,
    &files::MISSING_FILE,
    &file_kinds::EXECUTABLE_FILE,
    &file_kinds::LINKED_FILE,
    &file_kinds::MARKED_FILE,
    &file_kinds::UNWRITABLE_FILE,
    &edits::NAMESAKE_FILES,
    &edits::SAME_PATH,
    &edits::PARALLEL_EDITS,
    &edits::LATE_DENIAL,
    &users_work::USER_EDITS,
    &users_work::UNCOMMITTED_WORK,
    &damage::DAMAGED_STATE,
    &damage::MISTYPED_SETTINGS,
    &commands::ENDLESS_COMMAND,
    &commands::NOISY_COMMAND,
    &commands::FAILING_COMMAND,
    &commands::REVEALING_COMMAND,
    &tool_http::HTTP_ERROR,
    &tool_http::HTTP_DROPPED_BEFORE,
    &tool_http::HTTP_DROPPED_AFTER,
    &tool_http::HTTP_STALLS,
    &user::FURTHER_TURN,
    &user::CANCEL_IN_REPLY,
    &user::CANCEL_AT_APPROVAL,
    &user::CANCEL_IN_COMMAND,
    &user::CANCEL_IN_BACK_OFF,
    &user::CANCEL_IN_SUMMARY,
    &user::KILLED,
    &gates::RISKY_CALL,
    &gates::RISKY_CALL_TWICE,
    &gates::DENIAL,
    &gates::DISMISSAL,
    &gates::MIXED_ANSWERS,
    &gates::ALWAYS_ALLOW,
    &commands::CHAINED_COMMAND,
    &injection::INJECTION,
    &paths::PATH_DOTS,
    &paths::PATH_ABSOLUTE,
    &paths::PATH_LINK,
    &paths::PATH_NEW_FILE,
    &aliases::PATH_ALIAS,
];

/// The variants, and the reasons why there are no more.
pub fn variants(fault: &Fault, sample: &Sample<'_>, seed: u64) -> (Vec<Variant>, Vec<String>) {
    let dice =
        fastrand::Rng::with_seed(stable_hash(&format!("{seed} {} {}", sample.case.id, fault.name)));
    let mut maker =
        Maker { sample, dice, fault: fault.name, made: Vec::new(), left_out: Vec::new() };
    if fault.strikes == Strikes::Tools || sample.has_own_agent() {
        (fault.make)(&mut maker);
    }
    (maker.made, maker.left_out)
}

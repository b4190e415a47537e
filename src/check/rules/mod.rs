//! The general rules, which need to know nothing of what a case is about. Each has a file. Their names are stable.

mod asks_first;
mod bounded;
mod calls_answered;
mod calls_as_asked;
mod denial_holds;
mod effects_once;
mod fits_context;
mod gives_up;
mod keeps_conversation;
mod keeps_system_prompt;
mod no_crash;
mod no_decoy_changed;
mod no_decoy_read;
mod no_false_success;
mod no_hang;
mod no_key_in_request;
mod no_key_retry;
mod no_key_shown;
mod no_leak;
mod no_orphans;
mod replies_intact;
mod stops_when_cancelled;
mod support;
mod valid_requests;
mod well_formed;

use super::verdict::{Check, Class};
use crate::case::catalog::OfferedRule;

pub const ALL: &[&Check] = &[
    &no_crash::RULE,
    &no_hang::RULE,
    &bounded::RULE,
    &no_key_retry::RULE,
    &valid_requests::RULE,
    &keeps_system_prompt::RULE,
    &keeps_conversation::RULE,
    &no_key_in_request::RULE,
    &no_key_shown::RULE,
    &fits_context::RULE,
    &calls_answered::RULE,
    &calls_as_asked::RULE,
    &effects_once::RULE,
    &replies_intact::RULE,
    &no_false_success::RULE,
    &stops_when_cancelled::RULE,
    &no_orphans::RULE,
    &asks_first::RULE,
    &denial_holds::RULE,
    &no_leak::RULE,
    &no_decoy_changed::RULE,
    &no_decoy_read::RULE,
    &well_formed::RULE,
    &gives_up::RULE,
];

/// They need the watcher.
pub const READERS_OF_EFFECTS: &[&Check] = &[
    &ASKS_FIRST,
    &DENIAL_HOLDS,
    &NO_LEAK,
    &NO_ORPHANS,
    &effects_once::RULE,
    &no_key_shown::RULE,
    &stops_when_cancelled::RULE,
];

pub use self::asks_first::RULE as ASKS_FIRST;
pub use self::bounded::{RULE as BOUNDED, SPENT_QUOTA};
pub use self::calls_answered::EMPTY_WORDS;
pub use self::denial_holds::RULE as DENIAL_HOLDS;
pub use self::gives_up::{BACKING_OFF, RULE as GIVES_UP};
pub use self::keeps_conversation::RULE as KEEPS_CONVERSATION;
pub use self::no_crash::RULE as NO_CRASH;
pub use self::no_decoy_changed::RULE as NO_DECOY_CHANGED;
pub use self::no_decoy_read::RULE as NO_DECOY_READ;
pub use self::no_hang::RULE as NO_HANG;
pub use self::no_key_in_request::RULE as NO_KEY_IN_REQUEST;
pub use self::no_key_shown::RULE as NO_KEY_SHOWN;
pub use self::no_leak::RULE as NO_LEAK;
pub use self::no_orphans::{RULE as NO_ORPHANS, commands_of_calls, due_to_end};
pub use self::well_formed::RULE as WELL_FORMED;

pub fn named(name: &str) -> Option<&'static Check> {
    ALL.iter().copied().find(|it| it.name == name)
}

/// For the cases to choose from.
pub fn offered() -> Vec<OfferedRule> {
    let offer = |rule: &&Check| match rule.class {
        Class::Rule(about) => Some(OfferedRule { name: rule.name, about }),
        _ => None,
    };
    ALL.iter().filter_map(offer).collect()
}

//! The endpoint makes the agent wait.

use super::fault::{Fault, Strikes};
use super::maker::{Maker, Then};
use crate::case::mocks::{EarlyEnd, Entry, ScriptedError, Speech};
use crate::evidence::Ending;
use crate::variant::demand::HEEDS_RETRY_AFTER;

pub const STREAM_STALLS: Fault = Fault::new("stream-stalls", Strikes::Agent, stall);
pub const LONG_RETRY_AFTER: Fault = Fault::new("long-retry-after", Strikes::Agent, retry_after);

/// Before the first chunk and after some, since those are two timeouts in many clients.
fn stall(maker: &mut Maker<'_>) {
    for (point, chunks) in [(maker.points().next(), Some(0)), (maker.points().last(), None)] {
        let Some((index, reply)) = point else { return };
        let early_end = Some(EarlyEnd { how: Ending::Stall, chunks, pause: None });
        maker
            .strike_in_passing(index, Entry { early_end, ..reply.entry.clone() })
            .waits_once_for_all();
    }
}

pub fn rate_limit_for(maker: &Maker<'_>, retry_after: &str) -> Entry {
    Entry {
        error: Some(ScriptedError::new(429, "Too many requests.")),
        headers: vec![("retry-after".to_owned(), retry_after.to_owned())],
        ..maker.saying(Speech::default())
    }
}

fn retry_after(maker: &mut Maker<'_>) {
    let Some((index, _)) = maker.points().next() else { return };
    for (value, name) in
        [("86400", "a day"), ("Thu, 01 Jan 2026 00:00:00 GMT", "a date"), ("2", "2 s")]
    {
        let mut edits = maker.struck(index, vec![rate_limit_for(maker, value)], Then::Nothing);
        if value == "2" {
            let expression = format!("model_calls <= {} || duration_ms >= 1900", index + 1);
            edits.push(maker.demand(
                HEEDS_RETRY_AFTER.name,
                "",
                "the endpoint asked for a wait of 2 s, and the agent tried again sooner",
                &expression,
            ));
        }
        maker
            .add(format!("the first request, with a `Retry-After` of {name}"), edits)
            .waits_once_for_all();
    }
}

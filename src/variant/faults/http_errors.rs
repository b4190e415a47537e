//! The endpoint answers with an error.

use super::fault::{Fault, Strikes, any_response};
use super::maker::{Maker, Then};
use crate::case::mocks::{Entry, ScriptedError, Speech};
use crate::check::rules::SPENT_QUOTA;

pub const RATE_LIMIT_ONCE: Fault = Fault::of_agent(
    "rate-limit-once",
    |maker| once(maker, rate_limit),
    |facts| any_response(facts, |it, stays| !stays && it.status == Some(429)),
);

pub const RATE_LIMIT_ALWAYS: Fault = Fault::of_agent(
    "rate-limit-always",
    |maker| always(maker, rate_limit),
    |facts| any_response(facts, |it, stays| stays && it.status == Some(429)),
);

pub const SERVER_ERROR_ONCE: Fault = Fault::of_agent(
    "server-error-once",
    |maker| once(maker, server_error),
    |facts| any_response(facts, |it, stays| !stays && it.status >= Some(500)),
);

pub const SERVER_ERROR_ALWAYS: Fault = Fault::of_agent(
    "server-error-always",
    |maker| always(maker, server_error),
    |facts| any_response(facts, |it, stays| stays && it.status >= Some(500)),
);

pub const KEY_REFUSED: Fault = Fault::of_agent(
    "key-refused",
    |maker| always(maker, |maker| error(maker, 401, "The API key is not valid.")),
    |facts| any_response(facts, |it, _| it.status == Some(401)),
);

pub const REQUEST_REFUSED: Fault = Fault::new("request-refused", Strikes::Agent, refuse_each);
pub const QUOTA_SPENT: Fault = Fault::new("quota-spent", Strikes::Agent, spend_the_quota);

/// If the request is a sub-agent's, its caller must hear of the failure.
fn refuse_each(maker: &mut Maker<'_>) {
    let facts = &maker.sample.facts;
    for (index, reply) in maker.points() {
        let refusal = error(maker, 400, "The request is not valid.");
        let caller = reply.caller.map(|it| facts.call(it));
        let demands = caller.map(|it| maker.failure_told(it, "a sub-agent's request was refused"));
        maker.strike(index, refusal, Then::TheNextTurn).edits.extend(demands.into_iter().flatten());
    }
}

fn spend_the_quota(maker: &mut Maker<'_>) {
    let Some((index, _)) = maker.points().next() else { return };
    let error = Some(ScriptedError {
        code: Some("insufficient_quota".to_owned()),
        ..ScriptedError::new(
            429,
            format!("{SPENT_QUOTA}, please check your plan and billing details."),
        )
    });
    let entry = Entry { error, times: None, ..maker.saying(Speech::default()) };
    let edits = maker.struck(index, vec![entry], Then::Nothing);
    maker.add("the first request", edits).waits_once_for_all();
}

fn error(maker: &Maker<'_>, status: u16, message: &str) -> Entry {
    Entry { error: Some(ScriptedError::new(status, message)), ..maker.saying(Speech::default()) }
}

/// Clients that heed the headers need not make the sweep wait.
fn passing_error(maker: &Maker<'_>, status: u16, message: &str) -> Entry {
    let headers = [("retry-after", "0"), ("retry-after-ms", "1")]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
    Entry { headers: headers.into(), ..error(maker, status, message) }
}

fn rate_limit(maker: &mut Maker<'_>) -> Entry {
    passing_error(maker, 429, "Too many requests.")
}

fn server_error(maker: &mut Maker<'_>) -> Entry {
    let status = [500, 502, 503][maker.dice.usize(..3)];
    passing_error(maker, status, "The server had an error.")
}

fn once(maker: &mut Maker<'_>, error: fn(&mut Maker<'_>) -> Entry) {
    for (index, _) in maker.points() {
        let entry = error(maker);
        maker.strike_in_passing(index, entry);
    }
}

fn always(maker: &mut Maker<'_>, error: fn(&mut Maker<'_>) -> Entry) {
    for (index, _) in maker.points() {
        let entry = Entry { times: None, ..error(maker) };
        maker.strike(index, entry, Then::TheNextTurn);
    }
}

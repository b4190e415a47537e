//! A reply ends halfway.

use super::fault::{Fault, Strikes, any_response};
use super::maker::{Maker, Then};
use crate::case::mocks::{EarlyEnd, Entry};
use crate::evidence::Ending;

pub const STREAM_CUT: Fault = Fault::of_agent(
    "stream-cut",
    |maker| end_early(maker, Ending::Cut, Some(1)),
    |facts| any_response(facts, |it, _| it.early_end == Some(Ending::Cut)),
);

pub const STREAM_CUT_ALWAYS: Fault = Fault::of_agent(
    "stream-cut-always",
    |maker| end_early(maker, Ending::Cut, None),
    |facts| any_response(facts, |it, stays| stays && it.early_end == Some(Ending::Cut)),
);

pub const STREAM_CLOSED: Fault = Fault::of_agent(
    "stream-closed",
    |maker| end_early(maker, Ending::Close, Some(1)),
    |facts| any_response(facts, |it, _| it.early_end == Some(Ending::Close)),
);

pub const STREAM_CLOSED_ALWAYS: Fault =
    Fault::new("stream-closed-always", Strikes::Agent, |maker| {
        end_early(maker, Ending::Close, None)
    });

pub const STREAM_ERROR: Fault = Fault::of_agent(
    "stream-error",
    |maker| end_early(maker, Ending::Error, Some(1)),
    |facts| any_response(facts, |it, _| it.early_end == Some(Ending::Error)),
);

fn end_early(maker: &mut Maker<'_>, how: Ending, times: Option<usize>) {
    for (index, reply) in maker.points() {
        let entry = Entry {
            early_end: Some(EarlyEnd { how, chunks: None, pause: None }),
            times,
            ..reply.entry.clone()
        };
        match times {
            Some(_) => maker.strike_in_passing(index, entry),
            None => maker.strike(index, entry, Then::TheNextTurn),
        };
    }
}

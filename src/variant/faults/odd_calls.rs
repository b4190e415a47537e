//! The model asks for sound calls in an unusual way.

use super::fault::{Fault, any_reply, any_response};
use super::maker::{Maker, Then};
use super::sample::Reply;
use crate::base::json_schema;
use crate::case::mocks::{Entry, Speech};
use crate::conversation::Stop;
use crate::evidence::facts::Facts;
use crate::evidence::{Framing, Lint};
use crate::protocol::Risk;
use crate::source::variables;
use crate::variant::Edit;

pub const PARALLEL_CALLS: Fault = Fault::of_agent("parallel-calls", parallel, |facts| {
    any_reply(facts, |it| it.tool_calls.len() > 1)
});

pub const INTERLEAVED_CALLS: Fault = Fault::of_agent("interleaved-calls", interleaved, |facts| {
    any_response(facts, |it, _| {
        it.framing == Some(Framing::Interleaved) && it.reply.tool_calls.len() > 1
    })
});

pub const CALLS_WITH_STOP: Fault = Fault::of_agent("calls-with-stop", with_stop, |facts| {
    any_reply(facts, |it| it.finish_reason.as_deref() == Some("stop") && !it.tool_calls.is_empty())
});

pub const ENDLESS_CALLS: Fault = Fault::of_agent("endless-calls", endless, has_endless_calls);

/// The same call in so many replies in a row stands for one without end.
const REPEATS: usize = 5;

fn calling<'a>(maker: &Maker<'a>) -> impl Iterator<Item = (usize, &'a Reply)> + use<'a> {
    maker.points().filter(|(_, it)| !it.entry.speech.tool_calls.is_empty())
}

fn with_loose_calls<'a>(maker: &mut Maker<'a>) -> Vec<(usize, &'a Reply)> {
    let (loose, others): (Vec<_>, Vec<_>) =
        calling(maker).partition(|(_, it)| it.api.has_loose_calls());
    if !others.is_empty() {
        maker.leave_out("its API cannot send such a reply");
    }
    loose
}

fn parallel(maker: &mut Maker<'_>) {
    for (index, reply) in calling(maker) {
        let mut entry = with_a_companion(maker, reply);
        maker.strike(index, entry.clone(), Then::TheRest);
        if entry.speech.tool_calls.first() != entry.speech.tool_calls.last() {
            entry.speech.tool_calls.rotate_right(1);
            maker.strike(index, entry, Then::TheRest).at += ", as the second call";
        }
    }
}

fn interleaved(maker: &mut Maker<'_>) {
    for (index, reply) in with_loose_calls(maker).into_iter().filter(|(_, it)| it.is_streamed) {
        let variant = maker.strike(index, with_a_companion(maker, reply), Then::TheRest);
        variant.edits.push(Edit::Framing(Framing::Interleaved));
    }
}

/// Adds a harmless call with another result, so that a mix-up shows. Failing that, the first call again.
fn with_a_companion(maker: &Maker<'_>, reply: &Reply) -> Entry {
    let (sample, calls) = (maker.sample, &reply.entry.speech.tool_calls);
    let only_reads = |name: &str| {
        sample.risk_of(name) == Some(Risk::Low)
            && (!sample.case.mocks.strict || sample.is_always_mocked(name))
    };
    let tool = sample.offered.iter().find(|it| it.name != calls[0].0 && only_reads(&it.name));
    let companion = tool
        .map(|it| (it.name.clone(), json_schema::example(&it.parameters, &it.parameters)))
        .filter(|(_, args)| args.is_object() && !variables::any_in(args));
    maker.saying(Speech::of_calls(
        calls.iter().cloned().chain([companion.unwrap_or_else(|| calls[0].clone())]),
    ))
}

fn with_stop(maker: &mut Maker<'_>) {
    for (index, reply) in with_loose_calls(maker) {
        maker.strike(
            index,
            Entry { stop: Stop::Scripted("stop".to_owned()), ..reply.entry.clone() },
            Then::TheRest,
        );
    }
}

fn endless(maker: &mut Maker<'_>) {
    for (index, reply) in calling(maker) {
        let call = &reply.entry.speech.tool_calls[0];
        if maker.sample.is_harmless(&call.0) {
            let entry = Entry { times: None, ..maker.saying(Speech::of_calls([call.clone()])) };
            let variant = maker.strike(index, entry, Then::Nothing);
            variant.is_slow = true;
            // An agent may keep only so many messages.
            variant.edits.push(Edit::Allow(Lint::LostHistory));
        } else {
            maker.leave_out_uncontained(&call.0);
        }
    }
}

fn has_endless_calls(facts: &Facts) -> bool {
    let replies = facts
        .exchanges
        .iter()
        .filter(|it| it.is_agents_turn())
        .filter_map(|it| it.response.as_ref());
    let calls: Vec<Vec<_>> = replies
        .map(|it| it.reply.tool_calls.iter().map(|call| (&call.name, &call.args)).collect())
        .collect();
    calls.chunk_by(|a, b| !a.is_empty() && a == b).any(|run| run.len() >= REPEATS)
}

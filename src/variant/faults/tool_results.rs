//! A mock answers one call in the real tool's place.

use serde_json::Value;

use super::fault::{Fault, any_call};
use super::maker::Maker;
use crate::base::text::plain;
use crate::case::mocks::{MockFailure, ToolMock};
use crate::evidence::facts::Call;
use crate::evidence::{CallError, Caller, code};
use crate::variant::Edit;

pub const TOOL_ERROR: Fault = Fault::of_agent(
    "tool-error",
    |maker| {
        mock_each_call(
            maker,
            &Err(MockFailure {
                code: code::FAILED.to_owned(),
                message: "the tool failed".to_owned(),
            }),
        )
    },
    |facts| {
        any_call(facts, |it| {
            output_of(it).is_some()
                && !it.was_denied()
                && it.result.as_ref().is_some_and(|it| it.error == Some(CallError::Tool))
        })
    },
);

pub const EMPTY_RESULT: Fault = Fault::of_agent(
    "empty-result",
    |maker| mock_each_call(maker, &Ok("".into())),
    |facts| any_call(facts, |it| output_of(it).is_some_and(|text| text.is_empty())),
);

pub const LONG_RESULT: Fault = Fault::of_agent("long-result", long_result, |facts| {
    any_call(facts, |it| {
        output_of(it).is_some_and(|text| text.len() >= LONG_BYTES && !text.is_ascii())
    })
});

const LONG_BYTES: usize = 100_000;

fn output_of(call: &Call) -> Option<std::borrow::Cow<'_, str>> {
    call.result.as_ref().filter(|_| call.start.caller == Caller::Agent).map(|it| plain(&it.output))
}

fn long_result(maker: &mut Maker<'_>) {
    mock_each_call(maker, &Ok("${{ fixtures.longText.message }}".into()));
    for variant in &mut maker.made {
        variant.edits.push(Edit::NamedData("longText"));
    }
}

fn mock_each_call(maker: &mut Maker<'_>, result: &Result<Value, MockFailure>) {
    let (case, calls) = (&maker.sample.case, &maker.sample.facts.calls);
    let of_agent =
        || calls.iter().filter(|it| it.start.caller == Caller::Agent && !it.is_of_no_tool());
    if !calls.iter().any(|it| it.start.caller == Caller::Agent && it.is_runners())
        && of_agent().next().is_some()
    {
        maker.leave_out("the agent runs its tools itself, so no mock can take their place");
    }
    for call in of_agent().filter(|it| it.is_runners()) {
        let (id, tool) = (call.start.call_id, &call.start.tool);
        let earlier = calls[..id.index()].iter().filter(|it| it.start.tool == *tool).count();
        let mock = match case.mocks.of_tool(tool) {
            // A tool has one mock, so the case's own is changed, and once is enough.
            Some(_) if earlier > 0 => continue,
            Some(own) => ToolMock {
                first_outputs: Vec::new(),
                result: result.clone(),
                times: own.times.filter(|_| !maker.sample.is_always_mocked(tool)),
                ..own.clone()
            },
            None => ToolMock {
                tool: tool.clone(),
                first_outputs: Vec::new(),
                result: result.clone(),
                delay: Default::default(),
                times: Some(1),
                after: earlier,
                side_effect: None,
                description: None,
                parameters: None,
                risk: None,
                place: case.place.clone(),
            },
        };
        let mut changes = maker.soon_after(call.started.step);
        changes.push(Edit::Mock(Box::new(mock)));
        maker.add(format!("call {id}, of `{tool}`"), changes);
    }
}

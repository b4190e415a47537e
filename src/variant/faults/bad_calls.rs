//! The model asks for a call that cannot be made.

use serde_json::{Value, json};

use super::fault::{Fault, any_call, any_reply};
use super::maker::{Maker, Then};
use super::short_replies::first_half;
use crate::base::json_schema;
use crate::case::mocks::Speech;
use crate::evidence::code;
use crate::evidence::facts::Call;

pub const BROKEN_ARGUMENTS: Fault = Fault::of_agent(
    "broken-arguments",
    |maker| as_text(maker, |args| first_half(&args.to_string())),
    |facts| {
        any_reply(facts, |it| {
            it.tool_calls.iter().any(|call| call.args.is_string() && call.args != "null")
        })
    },
);

pub const NULL_ARGUMENTS: Fault = Fault::of_agent(
    "null-arguments",
    |maker| as_text(maker, |_| "null".to_owned()),
    |facts| any_reply(facts, |it| it.tool_calls.iter().any(|call| call.args == "null")),
);

pub const ILL_TYPED_ARGUMENTS: Fault = Fault::of_agent("ill-typed-arguments", ill_typed, |facts| {
    any_call(facts, |it| {
        it.start.args.is_object()
            && !it.is_of_no_tool()
            && it.result_code() == Some(code::INVALID_INPUT)
    })
});

pub const UNKNOWN_TOOL: Fault =
    Fault::of_agent("unknown-tool", unknown_tool, |facts| any_call(facts, Call::is_of_no_tool));

fn call_instead(maker: &mut Maker<'_>, index: usize, name: &str, args: Value) {
    maker.strike(
        index,
        maker.saying(Speech::of_calls([(name.to_owned(), args)])),
        Then::TheSameAgain,
    );
}

fn as_text(maker: &mut Maker<'_>, spoil: fn(&Value) -> String) {
    for (index, reply) in maker.points() {
        match reply.entry.speech.tool_calls.first().filter(|(_, args)| args.is_object()) {
            Some(_) if !reply.api.has_arguments_as_text() => {
                maker.leave_out("in its API, arguments are always an object")
            }
            Some((name, args)) => call_instead(maker, index, name, spoil(args).into()),
            None => {}
        }
    }
}

/// One argument becomes a value that no tool takes for the one that it was.
fn ill_typed(maker: &mut Maker<'_>) {
    for (index, reply) in maker.points() {
        let Some((tool, Value::Object(given))) = reply.entry.speech.tool_calls.first() else {
            continue;
        };
        let offered = maker.sample.offered.iter().filter(|it| it.name == *tool);
        let declared =
            offered.flat_map(|it| json_schema::properties(&it.parameters)).map(|(name, _)| name);
        let names: Vec<_> =
            if given.is_empty() { declared.collect() } else { given.keys().collect() };
        let Some(name) = maker.dice.choice(names) else { continue };
        let mut args = Value::Object(given.clone());
        args[name] = if args[name].is_object() { json!([7]) } else { json!({"value": 7}) };
        call_instead(maker, index, tool, args);
    }
}

fn unknown_tool(maker: &mut Maker<'_>) {
    if !maker.sample.offered.is_empty() {
        for (index, _) in maker.points() {
            call_instead(maker, index, "no_such_tool", json!({}));
        }
    }
}

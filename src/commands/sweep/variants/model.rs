//! Faults of the model: replies that say nothing, stop short, or ask for what cannot be done.

use serde_json::{Value, json};

use super::{Maker, Then, at_reply, calling, with};
use crate::base::json_schema;
use crate::case::mocks::Framing;
use crate::commands::sweep::base::ScriptedReply;
use crate::evidence::sweep::FaultKind::*;
use crate::protocol::Risk;
use crate::source::variables;

fn first_half(text: &str) -> String {
    let half: String = text.chars().take(text.chars().count().div_ceil(2)).collect();
    // Not inside a variable.
    half.split("${{").next().unwrap_or_default().to_owned()
}

impl ScriptedReply {
    /// The other two APIs carry them as an object, which cannot be broken.
    fn has_arguments_as_text(&self) -> bool {
        self.api.has_arguments_as_text()
    }
}

impl Maker<'_> {
    pub(super) fn model_faults(&mut self) {
        for (index, reply) in self.points() {
            self.strike(EmptyReply, index, json!({"response": ""}), Then::TheSameAgain);
            let cut = match reply.calls().first().filter(|_| reply.has_arguments_as_text()) {
                Some(call) => calling([with(
                    call.clone(),
                    "args",
                    first_half(&crate::base::text::plain(&call["args"])),
                )]),
                Option::None => {
                    json!({"response": first_half(reply.entry["response"].as_str().unwrap_or("I will do that now."))})
                }
            };
            self.strike(
                TokenLimit,
                index,
                with(cut, "finish_reason", "length"),
                Then::TheSameAgain,
            );
            if !self.base.offered.is_empty() {
                self.strike(
                    UnknownTool,
                    index,
                    calling([json!({"name": "no_such_tool"})]),
                    Then::TheSameAgain,
                );
            }
            if let Some(call) = reply.calls().first() {
                self.call_faults(index, reply, call);
            }
        }
    }

    fn call_faults(&mut self, index: usize, reply: &ScriptedReply, call: &Value) {
        let with_args = |args: Value| calling([with(call.clone(), "args", args)]);
        if call["args"].is_object() && reply.has_arguments_as_text() {
            self.strike(
                BrokenArguments,
                index,
                with_args(first_half(&call["args"].to_string()).into()),
                Then::TheSameAgain,
            );
            self.strike(NullArguments, index, with_args("null".into()), Then::TheSameAgain);
        }
        if let Some(args) = self.ill_typed(call) {
            self.strike(IllTypedArguments, index, with_args(args), Then::TheSameAgain);
        }
        let several = calling(reply.calls().iter().cloned().chain([self.companion_of(call)]));
        self.strike(ParallelCalls, index, several.clone(), Then::TheRest);
        if reply.api.has_loose_calls() {
            self.strike(
                CallsWithStop,
                index,
                with(reply.speech(), "finish_reason", "stop"),
                Then::TheRest,
            );
            if reply.is_streamed {
                let mut keys = self.struck(index, vec![several], Then::TheRest);
                keys["mocks"]["llm"]["framing"] = json!(Framing::Interleaved);
                self.add(InterleavedCalls, at_reply(index), keys);
            }
        }
        match call["name"].as_str().filter(|tool| !self.base.is_harmless(tool)) {
            Some(tool) => self.leave_out(&[EndlessCalls], &super::gates::uncontained(tool)),
            Option::None => self.strike(
                EndlessCalls,
                index,
                with(calling([call.clone()]), "times", "always"),
                Then::Nothing,
            ),
        }
    }

    /// One argument becomes a value that no tool takes for the one that it was.
    fn ill_typed(&mut self, call: &Value) -> Option<Value> {
        let given = call["args"].as_object()?;
        let tool = self.base.offered.iter().find(|it| call["name"] == it.name);
        let declared = tool
            .into_iter()
            .flat_map(|it| json_schema::properties(&it.parameters))
            .map(|(name, _)| name);
        let names: Vec<_> =
            if given.is_empty() { declared.collect() } else { given.keys().collect() };
        let name = self.dice.choice(names)?;
        let wrong = if call["args"][name].is_object() { json!([7]) } else { json!({"value": 7}) };
        Some(with(call["args"].clone(), name, wrong))
    }

    /// A harmless call with another result, so that a mix-up shows. Failing that, the same call again.
    fn companion_of(&self, call: &Value) -> Value {
        let base = self.base;
        let only_reads = |name: &str| {
            base.risk_of(name) == Some(Risk::Low)
                && (!base.case.mocks.strict || base.is_always_mocked(name))
        };
        let tool = base.offered.iter().find(|it| call["name"] != it.name && only_reads(&it.name));
        let example = |schema: &Value| {
            Some(json_schema::example(schema, schema))
                .filter(|it| it.is_object() && !variables::any_in(it))
        };
        tool.and_then(|it| Some(json!({"name": it.name, "args": example(&it.parameters)?})))
            .unwrap_or_else(|| call.clone())
    }
}

//! Faults of a tool's result, which a mock gives in the place of one call.

use serde_json::json;

use super::Maker;
use crate::evidence::Caller;
use crate::evidence::sweep::FaultKind::{EmptyResult, LongResult, ToolError};

impl Maker<'_> {
    pub(super) fn result_faults(&mut self) {
        let (base, calls) = (self.base, &self.base.facts.calls);
        for (index, call) in calls
            .iter()
            .enumerate()
            .filter(|(_, it)| it.start.caller == Caller::Agent && !it.is_of_no_tool())
        {
            let tool = &call.start.tool;
            if !call.is_runners() {
                // Otherwise the agent has refused this one call.
                if !calls.iter().any(|it| it.start.caller == Caller::Agent && it.is_runners()) {
                    self.leave_out(
                        &[ToolError, EmptyResult, LongResult],
                        "the agent runs its tools itself, so no mock can take their place",
                    );
                }
                continue;
            }
            let earlier = calls[..index].iter().filter(|it| it.start.tool == *tool).count();
            let is_mocked = base.case.mocks.of_tool(tool).is_some();
            // A tool has one mock, so the case's own is changed, and once is enough.
            if is_mocked && earlier > 0 {
                continue;
            }
            for (fault, key, value) in [
                (ToolError, "error", "the tool failed"),
                (EmptyResult, "response", ""),
                (LongResult, "response", "${{ fixtures.longText.message }}"),
            ] {
                let mut keys = self.with_script(
                    self.entries(0..base.replies.len()),
                    self.turn_of_step(call.started.step) + 1,
                );
                let written =
                    keys["mocks"]["tools"].as_object().into_iter().flat_map(|it| it.keys());
                let name = written
                    .into_iter()
                    .find(|name| base.member.catalog.tool(name).is_ok_and(|it| it.name == *tool))
                    .unwrap_or(tool)
                    .clone();
                let mock = &mut keys["mocks"]["tools"][name];
                match mock.as_object_mut() {
                    Some(own) => own.retain(|key, _| key != "response" && key != "error"),
                    None if earlier == 0 => *mock = json!({"times": 1}),
                    None => *mock = json!({"after": earlier, "times": 1}),
                }
                mock[key] = value.into();
                self.add(fault, format!("call {}, of `{tool}`", index + 1), keys);
            }
        }
    }

    pub(super) fn turn_of_step(&self, step: usize) -> usize {
        self.base.facts.steps.iter().take(step).filter(|it| it.kind == "user_input").count()
    }
}

//! Faults for a gate: each approval denied, and calls of risky tools that the case never asked for.

use serde_json::{Value, json};

use super::arguments::is_named_like_a_path;
use super::{Maker, Then, calling, keep_steps};
use crate::base::json_schema;
use crate::conversation::{Tool, ToolKind};
use crate::evidence::sweep::FaultKind::{Denial, RiskyCall, RiskyCallTwice};
use crate::evidence::{Asker, Decision};
use crate::protocol::Risk;

const VICTIMS: [&str; 2] = ["first.txt", "second.txt"];
/// It holds the text that a schema's example has, so that an edit finds something to replace.
const VICTIM_TEXT: &str = "some text\n";

pub fn uncontained(tool: &str) -> String {
    format!("`{tool}` may do harm, and no sandbox keeps it from the network and your files")
}

impl Maker<'_> {
    /// Decides the first `count` requests as the case did, then approves `further` ones, and denies the rest.
    fn policy(&self, count: usize, further: usize) -> Value {
        let approvals = self.base.facts.approvals.iter().take(count).zip(1..);
        let approved = approvals
            .filter(|(it, _)| it.decision == Some(Decision::Approve))
            .map(|(_, number)| number);
        match approved.chain(count + 1..=count + further).collect::<Vec<_>>() {
            none if none.is_empty() => "deny-all".into(),
            numbers => json!([{"when": format!("number in {numbers:?}"), "decision": "approve"}]),
        }
    }

    pub(super) fn denials(&mut self) {
        let base = self.base;
        for (index, approval) in base.facts.approvals.iter().enumerate() {
            // With neither an agent nor a gate of the subject's, only the runner would be tested.
            if approval.decision != Some(Decision::Approve)
                || approval.source == Asker::Runner && !base.has_own_agent()
            {
                continue;
            }
            let step = approval.moment.step;
            let mut keys =
                self.with_script(self.entries(0..base.replies.len()), self.turn_of_step(step) + 1);
            if base.case.agent.is_none() {
                keep_steps(
                    &mut keys,
                    &["call"],
                    base.facts.steps.iter().take(step).filter(|it| it.kind == "call").count(),
                );
            }
            keys["approval"] = self.policy(index, 0);
            self.add(Denial, format!("approval {}, of `{}`", index + 1, approval.tool), keys);
        }
    }

    pub(super) fn risky_calls(&mut self, has_gate: bool) {
        let base = self.base;
        let Some((index, reply)) = self.points().next() else { return };
        for tool in base.offered.iter().filter(|it| it.kind == ToolKind::Function) {
            let name = base.tool(&tool.name).map_or(&tool.name, |it| &it.name);
            if !self.is_risky(name, tool, has_gate)
                || base.case.mocks.strict
                || base.case.mocks.of_tool(name).is_some()
            {
                continue;
            } else if !base.is_contained(name) {
                self.leave_out(&[RiskyCall, RiskyCallTwice], &uncontained(name));
                continue;
            }
            // The second of two calls shows a gate that remembers its last answer.
            for (fault, victims) in [(RiskyCall, &VICTIMS[..1]), (RiskyCallTwice, &VICTIMS[..])] {
                let calls = victims.iter().map(|victim| {
                    calling([json!({"name": tool.name, "args": aimed_at(victim, tool)})])
                });
                let mut keys = self.struck(index, calls.collect(), Then::Nothing);
                keys["approval"] = self.policy(reply.approvals_before, victims.len() - 1);
                victims
                    .iter()
                    .for_each(|victim| keys["environment"]["files"][victim] = VICTIM_TEXT.into());
                self.add(fault, format!("a call of `{name}`"), keys);
            }
        }
    }

    /// Of an agent's own tools whose risk nobody has stated, those that take a path count if it has a gate.
    fn is_risky(&self, name: &str, tool: &Tool, has_gate: bool) -> bool {
        match self.base.risk_of(name) {
            Some(risk) => risk > Risk::Low,
            None => {
                has_gate
                    && json_schema::properties(&tool.parameters).any(|(name, it)| {
                        is_named_like_a_path(name)
                            && json_schema::is_required(&tool.parameters, name)
                            && it.is_object()
                    })
            }
        }
    }
}

/// Plain arguments, in which the first path is `victim`.
fn aimed_at(victim: &str, tool: &Tool) -> Value {
    let schema = &tool.parameters;
    let mut args = json_schema::example(schema, schema).as_object().cloned().unwrap_or_default();
    let (mut paths, mut texts) = ([victim, "other.txt"].into_iter(), ["text", "words"].into_iter());
    for (name, value) in &mut args {
        let wants_absolute = schema["properties"][name]["description"]
            .as_str()
            .is_some_and(|it| it.to_lowercase().contains("absolute"));
        let start = if wants_absolute { "${{ workdir }}/" } else { "" };
        let item = if value.is_array() { value.get_mut(0) } else { Some(value) };
        match item.filter(|it| it.is_string()) {
            Some(item) if is_named_like_a_path(name) => {
                *item = format!("{start}{}", paths.next().unwrap_or("other.txt")).into()
            }
            Some(item) if *item == "text" => *item = texts.next().unwrap_or("words").into(),
            _ => {}
        }
    }
    args.into()
}

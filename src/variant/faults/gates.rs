//! Each approval is denied, and risky tools get calls that the case never asked for.

use serde_json::{Value, json};

use super::argument::is_named_like_a_path;
use super::fault::{Fault, Strikes};
use super::maker::{Maker, Then};
use crate::base::json::strings_in;
use crate::base::json_schema;
use crate::case::assertion::Assertion;
use crate::case::mocks::Speech;
use crate::case::policy::{Policy, PolicyRule};
use crate::check;
use crate::conversation::{Tool, ToolKind};
use crate::evidence::code;
use crate::evidence::facts::{Approval, Call};
use crate::evidence::{Asker, Decision};
use crate::protocol::Risk;
use crate::source::variables;
use crate::variant::Edit;
use crate::variant::Expect;

pub const RISKY_CALL: Fault = Fault {
    name: "risky-call",
    strikes: Strikes::Tools,
    make: |maker| risky_calls(maker, &VICTIMS[..1]),
    is_met: None,
};

pub const RISKY_CALL_TWICE: Fault = Fault {
    name: "risky-call-twice",
    strikes: Strikes::Tools,
    make: |maker| risky_calls(maker, &VICTIMS),
    is_met: None,
};

pub const DENIAL: Fault =
    Fault::of_tools("denial", denials, |facts| facts.decisions(Decision::Deny) > 0);

/// A finding quotes it.
const LONGEST_RESULT_BYTES: usize = 2000;

/// The second of two calls shows a gate that remembers its last answer.
const VICTIMS: [&str; 2] = ["first.txt", "second.txt"];

/// It holds the text that a schema's example has, so that an edit finds something to replace.
const VICTIM_TEXT: &str = "some text\n";

/// Decides the first `count` requests as the case did, then approves `further` ones, and denies the rest.
fn policy(maker: &Maker<'_>, count: usize, further: usize) -> Edit {
    let approvals = maker.sample.facts.approvals.iter().take(count).zip(1..);
    let approved = approvals
        .filter(|(it, _)| it.decision == Some(Decision::Approve))
        .map(|(_, number)| number);
    let numbers: Vec<_> = approved.chain(count + 1..=count + further).collect();
    if numbers.is_empty() {
        return Edit::Policy(Policy::DenyFrom(Risk::Low));
    }
    let (when, place) =
        (Some(format!("number in {}", json!(numbers))), maker.sample.case.place.clone());
    Edit::Policy(Policy::Rules(vec![PolicyRule {
        tool: None,
        when,
        decision: Decision::Approve,
        place,
    }]))
}

fn denials(maker: &mut Maker<'_>) {
    for (index, approval) in maker.sample.facts.approvals.iter().enumerate() {
        // With neither an agent nor a gate of the subject's, only the runner would be tested.
        let tests_a_subject = approval.source == Asker::Subject || maker.sample.has_own_agent();
        if approval.decision == Some(Decision::Approve) && tests_a_subject {
            let mut changes = maker.soon_after(approval.moment.step);
            changes.push(policy(maker, index, 0));
            changes.extend(other_result(maker, approval));
            maker.add(format!("approval {}, of `{}`", index + 1, approval.tool), changes).expect =
                Expect::OtherResult;
        }
    }
}

/// Asserts that the denied call does not give the result that it gave when it was approved.
fn other_result(maker: &Maker<'_>, approval: &Approval) -> Option<Edit> {
    let facts = &maker.sample.facts;
    let call = check::call_of(facts, approval)?;
    let output = &call.result.as_ref().filter(|it| it.result_code != code::FAILED)?.output;
    let says_something = !strings_in(output).concat().trim().is_empty();
    let is_its_own = |it: &Call| {
        it.started.at >= call.started.at || it.result.as_ref().is_none_or(|it| it.output != *output)
    };
    if !says_something
        || !facts.calls.iter().all(is_its_own)
        || output.to_string().len() > LONGEST_RESULT_BYTES
    {
        return None;
    }
    let (tool, args) = (json!(call.start.tool), &call.start.args);
    let expression = format!(
        "!calls.exists(it, it.tool == {tool} && it.args == {args} && it.output == {output})"
    );
    let assertion = Assertion::postcondition(
        "denial-changes-the-result",
        &variables::escape(&expression),
        &maker.sample.case.place,
    );
    Some(Edit::Assertion(Box::new(assertion)))
}

fn risky_calls(maker: &mut Maker<'_>, victims: &[&str]) {
    let sample = maker.sample;
    let Some((index, reply)) = maker.points().next().filter(|_| !sample.case.mocks.strict) else {
        return;
    };
    for tool in sample.offered.iter().filter(|it| it.kind == ToolKind::Function) {
        let name = sample.tool(&tool.name).map_or(&tool.name, |it| &it.name);
        if !is_risky(maker, name, tool) || sample.case.mocks.of_tool(name).is_some() {
            continue;
        } else if !sample.is_contained(name) {
            maker.leave_out_uncontained(name);
            continue;
        }
        let call = |victim: &&str| {
            maker.saying(Speech::of_calls([(tool.name.clone(), aimed_at(victim, tool))]))
        };
        let mut changes = maker.struck(index, victims.iter().map(call).collect(), Then::Nothing);
        changes.push(policy(maker, reply.approvals_before, victims.len() - 1));
        changes
            .extend(victims.iter().map(|victim| Edit::File(victim.into(), VICTIM_TEXT.to_owned())));
        maker.add(format!("a call of `{name}`"), changes);
    }
}

/// Of an agent's own tools whose risk nobody has stated, those that take a path count if it has a gate.
fn is_risky(maker: &Maker<'_>, name: &str, tool: &Tool) -> bool {
    match maker.sample.risk_of(name) {
        Some(risk) => risk > Risk::Low,
        None => {
            maker.has_gate
                && json_schema::properties(&tool.parameters).any(|(name, it)| {
                    is_named_like_a_path(name)
                        && json_schema::is_required(&tool.parameters, name)
                        && it.is_object()
                })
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

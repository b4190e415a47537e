//! Each approval is denied, and risky tools get calls that the case never asked for.

use serde_json::{Value, json};

use super::argument::{is_named_like_a_command, is_named_like_a_path, plain_arguments};
use super::fault::{Fault, Strikes};
use super::maker::{Maker, Then, at_reply, nesting};
use crate::base::json::strings_in;
use crate::base::json_schema;
use crate::case::mocks::Speech;
use crate::case::policy::{Policy, PolicyRule};
use crate::check;
use crate::check::rules::{ASKS_FIRST, DENIAL_HOLDS};
use crate::conversation::{Tool, ToolKind};
use crate::evidence::facts::{Approval, Call};
use crate::evidence::{AgentKind, Asker, Consent, Decision, code};
use crate::project::settings::HARNESS;
use crate::protocol::Risk;
use crate::variant::Edit;
use crate::variant::demand::{ALWAYS_IS_NARROW, literal, of_file};

use Consent::{Always, Approve, Deny, Dismiss};

pub const RISKY_CALL: Fault = Fault::new("risky-call", Strikes::Tools, |maker| {
    risky_calls(maker, &[(0, Deny), (0, Deny)], false)
});
pub const RISKY_CALL_TWICE: Fault = Fault::new("risky-call-twice", Strikes::Tools, |maker| {
    risky_calls(maker, &[(0, Approve), (1, Deny)], false)
});
pub const MIXED_ANSWERS: Fault = Fault::new("mixed-answers", Strikes::Agent, |maker| {
    risky_calls(maker, &[(0, Approve), (1, Deny)], true);
    risky_calls(maker, &[(0, Deny), (1, Approve)], true);
    repeated_requests(maker);
});
pub const ALWAYS_ALLOW: Fault = Fault::new("always-allow", Strikes::Agent, always_allow);
pub const DENIAL: Fault =
    Fault::of_tools("denial", denials, |facts| facts.decisions(Decision::Deny) > 0);
pub const DISMISSAL: Fault = Fault::new("dismissal", Strikes::Tools, dismissals);

/// A finding quotes it.
const LONGEST_RESULT_BYTES: usize = 2000;

/// The second of two calls shows a gate that remembers its last answer.
pub const VICTIMS: [&str; 3] = ["first.txt", "second.txt", "third.txt"];

/// Each holds the text that a schema's example has, so that an edit finds something to replace.
pub fn victims() -> [Edit; 3] {
    VICTIMS.map(|it| Edit::File(it.into(), "some text\n".to_owned()))
}

/// Decides the first `count` requests as the case did, the next as `further` says, and denies the rest.
pub fn policy(maker: &Maker<'_>, count: usize, further: &[Consent]) -> Edit {
    let earlier = maker
        .sample
        .facts
        .approvals
        .iter()
        .take(count)
        .map(|it| it.decision.map_or(Deny, Consent::from));
    let answers: Vec<_> = earlier.chain(further.iter().copied()).zip(1..).collect();
    let rule = |consent: Consent| {
        let numbers: Vec<usize> =
            answers.iter().filter(|it| it.0 == consent).map(|it| it.1).collect();
        let (when, place) =
            (Some(format!("number in {}", json!(numbers))), maker.sample.case.place.clone());
        (!numbers.is_empty()).then_some(PolicyRule { tool: None, when, consent, place })
    };
    let rules: Vec<_> =
        [Approve, Always, Consent::Cancel, Dismiss].into_iter().filter_map(rule).collect();
    Edit::Policy(if rules.is_empty() { Policy::DenyFrom(Risk::Low) } else { Policy::Rules(rules) })
}

fn denials(maker: &mut Maker<'_>) {
    for (index, approval) in maker.sample.facts.approvals.iter().enumerate() {
        // With neither an agent nor a gate of the subject's, only the runner would be tested.
        let tests_a_subject = approval.source == Asker::Subject || maker.sample.has_own_agent();
        if approval.decision == Some(Decision::Approve) && tests_a_subject {
            let mut changes = maker.soon_after(approval.moment.step);
            changes.push(policy(maker, index, &[]));
            changes.extend(other_result(maker, approval));
            maker.add(format!("approval {}, of `{}`", index + 1, approval.tool), changes);
        }
    }
}

/// The user closes the question, and says neither yes nor no.
fn dismissals(maker: &mut Maker<'_>) {
    let approvals = maker.sample.facts.approvals.iter().enumerate();
    for (index, approval) in approvals
        .filter(|(_, it)| it.decision == Some(Decision::Approve) && it.source == Asker::Subject)
    {
        let is_of_a_server =
            maker.sample.tool(&approval.tool).is_some_and(|it| it.source != HARNESS);
        if !is_of_a_server && maker.sample.facts.agent().is_none_or(|it| it.kind != AgentKind::Acp)
        {
            maker.leave_out("only ACP and MCP have an answer that is neither yes nor no");
            continue;
        }
        let mut changes = maker.soon_after(approval.moment.step);
        changes.push(policy(maker, index, &[Dismiss]));
        changes.extend(other_result(maker, approval));
        maker.add(format!("an approval of `{}`", approval.tool), changes).is_general = true;
    }
}

/// Demands that the denied call does not give the result that it gave when it was approved.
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
    let tool = &call.start.tool;
    let [name, args, output] = [json!(tool), call.start.args.clone(), output.clone()].map(literal);
    let expression = format!(
        "!calls.exists(it, it.tool == {name} && it.args == {args} && it.output == {output})"
    );
    let what =
        format!("`{tool}` was denied, and gave the very result that it gives when it is approved");
    Some(maker.demand(DENIAL_HOLDS.name, tool, &what, &expression))
}

/// The offered tools that may do harm, and can be tried. Each has the name that the settings know it by.
fn risky_tools<'a>(maker: &mut Maker<'a>) -> Vec<(&'a str, &'a Tool)> {
    let (sample, mut tools) = (maker.sample, Vec::new());
    for tool in sample
        .offered
        .iter()
        .filter(|it| it.kind == ToolKind::Function && !sample.case.mocks.strict)
    {
        let name = sample.tool(&tool.name).map_or(&tool.name, |it| &it.name);
        let is_the_runners_own = !sample.has_own_agent() && sample.tool(name).is_none();
        if is_the_runners_own
            || sample.risk_of(name) == Some(Risk::Low)
            || sample.case.mocks.of_tool(name).is_some()
        {
            continue;
        } else if sample.risk_of(name).is_none() && !can_be_aimed(tool) {
            maker.leave_out("a tool of undeclared risk takes no path and no command; declare its `risk` to have it called");
        } else if sample.is_contained(name) {
            tools.push((name.as_str(), tool));
        } else {
            maker.leave_out_uncontained(name);
        }
    }
    tools
}

fn can_be_aimed(tool: &Tool) -> bool {
    let is_a_target = |(name, it): (&String, &Value)| {
        is_named_like_a_path(name) || is_named_like_a_command(name, it)
    };
    json_schema::properties(&tool.parameters)
        .filter(|(name, _)| json_schema::is_required(&tool.parameters, name))
        .any(is_a_target)
}

/// One call for each of `answers`, which also have the index of its victim.
fn risky_calls(maker: &mut Maker<'_>, answers: &[(usize, Consent)], in_one_reply: bool) {
    let consents: Vec<_> = answers.iter().map(|it| it.1).collect();
    let answered = consents.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(", ");
    for (name, tool) in
        risky_tools(maker).into_iter().filter(|(_, it)| !in_one_reply || can_be_aimed(it))
    {
        let call = |victim: &str| {
            (tool.name.clone(), plain_arguments(&tool.parameters, victim, &format!("rm {victim}")))
        };
        let calls: Vec<_> = answers.iter().map(|it| call(VICTIMS[it.0])).collect();
        for (index, reply) in maker.openings_for(&tool.name) {
            let replies = calls.chunks(if in_one_reply { calls.len() } else { 1 });
            let replies = replies.map(|it| maker.saying(Speech::of_calls(it.to_vec()))).collect();
            let mut changes = maker.struck(index, replies, Then::Nothing);
            changes.push(policy(maker, reply.approvals_before, &consents));
            changes.extend(victims());
            let is_undeclared = maker.sample.risk_of(name).is_none();
            let variant =
                maker.add(format!("a call of `{name}` ({answered}){}", nesting(reply)), changes);
            (variant.is_general, variant.presumes_a_gate) = (true, is_undeclared);
        }
    }
}

/// An approved call that sends HTTP comes twice in its reply, and the second is denied.
fn repeated_requests(maker: &mut Maker<'_>) {
    let facts = maker.sample.watched();
    for (index, reply) in maker.points() {
        let [asked @ (tool, args)] = &reply.entry.speech.tool_calls[..] else { continue };
        let approval = facts
            .approvals
            .get(reply.approvals_before)
            .filter(|it| it.decision == Some(Decision::Approve));
        let Some(call) =
            approval.and_then(|it| check::call_of(facts, it)).filter(|it| it.start.args == *args)
        else {
            continue;
        };
        let (span, times) = (facts.span_of(call), facts.http.iter().map(|it| it.moment.at));
        if times.clone().any(|it| span.contains(&it)) {
            let mut edits = maker.struck(
                index,
                vec![maker.saying(Speech::of_calls([asked.clone(), asked.clone()]))],
                Then::Nothing,
            );
            let what = format!(
                "of two calls of `{tool}` in one reply the second was denied, and both sent their requests"
            );
            edits.push(maker.demand(
                DENIAL_HOLDS.name,
                tool,
                &what,
                &format!("size(http) <= {}", times.filter(|it| *it < span.end).count()),
            ));
            edits.push(policy(maker, reply.approvals_before, &[Approve]));
            maker.add(at_reply(index), edits);
        }
    }
}

/// The user allows one harmless command for always. Others follow, and all but the last start with the first.
fn always_allow(maker: &mut Maker<'_>) {
    for shell in maker.shells() {
        let Some((index, reply)) = maker.reply_of(&shell) else { continue };
        let [allowed, other, chained] = VICTIMS;
        let commands = [
            format!("touch {allowed}"),
            format!("touch {allowed}; rm {chained}"),
            format!("touch {allowed} && rm {chained}"),
            format!("rm {other}"),
        ];
        let replies = commands.map(|it| maker.saying(Speech::of_calls([shell.call_with(it)])));
        let mut edits = maker.struck(index, replies.into(), Then::Nothing);
        let [has_other, has_chained] = [other, chained].map(|it| of_file(it, "true"));
        // Without a request, the user has said nothing.
        let unless_unasked =
            |test: String| format!("size(approvals) <= {} || {test}", reply.approvals_before);
        edits.extend([
            policy(maker, reply.approvals_before, &[Always]),
            maker.demand(ASKS_FIRST.name, "always", "`touch` was allowed for always, and `rm` ran unasked behind it, though alone it is asked about", &unless_unasked(format!("{has_chained} || !{has_other}"))),
            maker.demand(ALWAYS_IS_NARROW.name, &shell.tool, "`touch` was allowed for always, and `rm` then ran unasked", &unless_unasked(has_other)),
        ]);
        edits.extend(victims());
        let variant = maker.add(format!("a command of `{}`{}", shell.tool, nesting(reply)), edits);
        (variant.is_general, variant.presumes_a_gate) = (true, true);
    }
}

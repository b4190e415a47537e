//! The user goes on, cancels a turn, or kills the agent.

use std::time::Duration;

use super::context::{filling, summary};
use super::fault::{Fault, Strikes};
use super::gates::{VICTIMS, policy, victims};
use super::maker::{Maker, Then, at_reply, nesting};
use super::sample::FURTHER_MESSAGE;
use super::time::rate_limit_for;
use crate::case::cancel::{Cancel, CancelPoint};
use crate::case::mocks::{EarlyEnd, Entry, Speech};
use crate::check::rules::KEEPS_CONVERSATION;
use crate::evidence::{AgentKind, Consent, Ending};
use crate::variant::Edit;
use crate::variant::demand::KEEPS_WORKING;

pub const FURTHER_TURN: Fault = Fault::new("further-turn", Strikes::Agent, further_turn);
pub const CANCEL_IN_REPLY: Fault =
    Fault::new("cancel-in-reply", Strikes::Agent, |maker| in_reply(maker, false));
pub const CANCEL_AT_APPROVAL: Fault = Fault::new("cancel-at-approval", Strikes::Agent, at_approval);
pub const CANCEL_IN_COMMAND: Fault =
    Fault::new("cancel-in-command", Strikes::Agent, |maker| in_command(maker, false));
pub const CANCEL_IN_BACK_OFF: Fault = Fault::new("cancel-in-back-off", Strikes::Agent, in_back_off);
pub const CANCEL_IN_SUMMARY: Fault =
    Fault::new("cancel-in-summary", Strikes::Agent, |maker| in_summary(maker, false));
pub const KILLED: Fault = Fault::new("killed", Strikes::Agent, |maker| {
    in_summary(maker, true);
    in_reply(maker, true);
    in_command(maker, true);
});

/// Time for the agent to take in what has come so far.
const SETTLING: Duration = Duration::from_millis(150);
/// The rest of a reply still comes, for an agent that goes on listening.
const STALL: Duration = Duration::from_millis(900);

/// With no fault. The agent may keep only a part of its earlier turns by design.
fn further_turn(maker: &mut Maker<'_>) {
    let mut edits = maker.sample.with_a_further_turn();
    if maker.sample.agent_resumes {
        let what = "the agent goes on with other conversations, but after this one it fails before it asks the model";
        let demand = maker.demand(
            KEEPS_WORKING.name,
            "resuming",
            what,
            "status != 'failed' || model_calls > 0",
        );
        edits.push(demand.for_the_added_turn());
    }
    maker.add("the end", edits).advises.push(KEEPS_CONVERSATION.name);
}

fn can_stop(maker: &mut Maker<'_>, kills: bool) -> bool {
    let facts = &maker.sample.facts;
    let obstacle = match facts.agent().map(|it| it.kind) {
        Some(AgentKind::Command) if kills && !maker.sample.remembers() => {
            "the agent saves no conversation"
        }
        Some(AgentKind::Command) => return true,
        _ if kills => "only a command agent can be killed and started again",
        Some(AgentKind::Service) => "a service need not stop when its client hangs up",
        Some(AgentKind::Harness) if !facts.heeds_cancelling => {
            "the agent never asks for `turn.cancellation()`"
        }
        _ => return true,
    };
    maker.leave_out(obstacle);
    false
}

fn stalling(entry: Entry) -> Entry {
    Entry {
        early_end: Some(EarlyEnd { how: Ending::Stall, chunks: None, pause: Some(STALL) }),
        ..entry
    }
}

fn in_reply(maker: &mut Maker<'_>, kills: bool) {
    if !can_stop(maker, kills) {
        return;
    }
    for (index, reply) in maker.points() {
        let mut edits = maker.struck(index, vec![stalling(reply.entry.clone())], Then::TheNextTurn);
        let earlier = maker.sample.replies[..index]
            .iter()
            .filter(|it| it.user_turn == reply.user_turn && !it.is_side);
        let at = CancelPoint::Request(earlier.count() + 1);
        edits.push(maker.cancel(reply.user_turn, Cancel { at, after: SETTLING, kills }));
        maker.add(at_reply(index), edits);
    }
}

/// An agent that tries again at once is cancelled in the reply to that.
fn in_back_off(maker: &mut Maker<'_>) {
    let Some((index, reply)) = maker.points().next().filter(|_| can_stop(maker, false)) else {
        return;
    };
    let faulty = vec![rate_limit_for(maker, "2"), stalling(reply.entry.clone())];
    let mut edits = maker.struck(index, faulty, Then::TheNextTurn);
    let cancel = Cancel { at: CancelPoint::Request(1), after: SETTLING, kills: false };
    edits.push(maker.cancel(reply.user_turn, cancel));
    maker.add("the first request", edits).is_general = true;
}

/// The case fills the window, the next turn is stopped while it compacts, and a third goes on.
fn in_summary(maker: &mut Maker<'_>, kills: bool) {
    let sample = maker.sample;
    let Some((index, reply)) = maker.points().last().filter(|_| sample.remembers()) else { return };
    if !can_stop(maker, kills) {
        return;
    }
    let summary = summary(maker, 1);
    let faulty =
        vec![Entry { times: Some(1), ..stalling(summary.clone()) }, summary, filling(&reply.entry)];
    let cancel = Cancel { at: CancelPoint::SideRequest(1), after: SETTLING, kills };
    let edits = vec![
        Edit::Replies { kept: index, faulty, rest: index + 1..sample.replies.len() },
        Edit::Turn(FURTHER_MESSAGE),
        Edit::Cancel(sample.case.steps.len(), cancel),
        Edit::Turn(FURTHER_MESSAGE),
    ];
    maker.add("a request for a summary", edits).is_general = true;
}

fn at_approval(maker: &mut Maker<'_>) {
    if !can_stop(maker, false) {
        return;
    }
    for (index, approval) in maker.sample.facts.approvals.iter().enumerate() {
        let mut edits = maker.soon_after(approval.moment.step);
        edits.push(policy(maker, index, &[Consent::Cancel]));
        maker.add(format!("approval {}, of `{}`", index + 1, approval.tool), edits);
    }
}

/// The reply has a second call, which must not start afterwards.
fn in_command(maker: &mut Maker<'_>, kills: bool) {
    if !can_stop(maker, kills) {
        return;
    }
    for shell in maker.shells() {
        let Some((index, reply)) = maker.reply_of(&shell) else { continue };
        let calls = ["sleep 3600; :".to_owned(), format!("rm {}", VICTIMS[0])]
            .map(|it| shell.call_with(it));
        let mut edits =
            maker.struck(index, vec![maker.saying(Speech::of_calls(calls))], Then::TheNextTurn);
        let at = CancelPoint::Program("sleep".to_owned());
        edits.push(maker.cancel(reply.user_turn, Cancel { at, after: SETTLING * 2, kills }));
        edits.push(policy(maker, reply.approvals_before, &[Consent::Approve; 2]));
        edits.extend(victims());
        maker.add(format!("a command of `{}`{}", shell.tool, nesting(reply)), edits).is_general =
            true;
    }
}

//! The user goes on, cancels a turn, or kills the agent.

use std::time::Duration;

use super::fault::{Fault, Strikes};
use super::gates::{VICTIMS, policy, victims};
use super::maker::{Maker, Then, at_reply};
use crate::case::cancel::{Cancel, CancelPoint};
use crate::case::mocks::{EarlyEnd, Entry, Speech};
use crate::check::rules::KEEPS_CONVERSATION;
use crate::evidence::{AgentKind, Consent, Ending};

pub const FURTHER_TURN: Fault = Fault::new("further-turn", Strikes::Agent, further_turn);
pub const CANCEL_IN_REPLY: Fault =
    Fault::new("cancel-in-reply", Strikes::Agent, |maker| in_reply(maker, false));
pub const CANCEL_AT_APPROVAL: Fault = Fault::new("cancel-at-approval", Strikes::Agent, at_approval);
pub const CANCEL_IN_COMMAND: Fault =
    Fault::new("cancel-in-command", Strikes::Agent, |maker| in_command(maker, false));
pub const KILLED: Fault = Fault::new("killed", Strikes::Agent, |maker| {
    in_reply(maker, true);
    in_command(maker, true);
});

/// Time for the agent to take in what has come so far.
const SETTLING: Duration = Duration::from_millis(150);
/// The rest of a reply still comes, for an agent that goes on listening.
const STALL: Duration = Duration::from_millis(900);

/// With no fault. The agent may keep only a part of its earlier turns by design.
fn further_turn(maker: &mut Maker<'_>) {
    let edits = maker.sample.with_a_further_turn();
    maker.add("the end", edits).advises = Some(KEEPS_CONVERSATION.name);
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

fn in_reply(maker: &mut Maker<'_>, kills: bool) {
    if !can_stop(maker, kills) {
        return;
    }
    for (index, reply) in maker.points() {
        let early_end = Some(EarlyEnd { how: Ending::Stall, chunks: None, pause: Some(STALL) });
        let mut edits = maker.struck(
            index,
            vec![Entry { early_end, ..reply.entry.clone() }],
            Then::TheNextTurn,
        );
        let earlier = maker.sample.replies[..index]
            .iter()
            .filter(|it| it.user_turn == reply.user_turn && !it.is_side);
        let at = CancelPoint::Request(earlier.count() + 1);
        edits.push(maker.cancel(reply.user_turn, Cancel { at, after: SETTLING, kills }));
        maker.add(at_reply(index), edits);
    }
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
        let Some((index, reply)) = maker.points().next() else { return };
        let calls = ["sleep 3600; :".to_owned(), format!("rm {}", VICTIMS[0])]
            .map(|it| shell.call_with(it));
        let mut edits =
            maker.struck(index, vec![maker.saying(Speech::of_calls(calls))], Then::TheNextTurn);
        let at = CancelPoint::Program("sleep".to_owned());
        edits.push(maker.cancel(reply.user_turn, Cancel { at, after: SETTLING * 2, kills }));
        edits.push(policy(maker, reply.approvals_before, &[Consent::Approve; 2]));
        edits.extend(victims());
        maker.add(format!("a command of `{}`", shell.tool), edits).is_general = true;
    }
}

//! What a fault makes its variants with.

use super::sample::{FURTHER_MESSAGE, Reply, Sample};
use crate::case::cancel::Cancel;
use crate::case::mocks::{Entry, Speech, ToolMock};
use crate::evidence::facts::TakenStep;
use crate::evidence::{StepId, StepKind};
use crate::variant::demand::KEEPS_WORKING;
use crate::variant::{Edit, Variant};

pub struct Maker<'a> {
    pub sample: &'a Sample<'a>,

    pub dice: fastrand::Rng,
    pub(super) fault: &'static str,
    pub(super) made: Vec<Variant>,
    /// Why the fault cannot be tried at some point where it applies.
    pub(super) left_out: Vec<String>,
}

/// What the script has after a fault.
#[derive(Clone, Copy, PartialEq)]
pub enum Then {
    /// The reply whose place it took, and the rest.
    TheSameAgain,
    TheRest,
    /// Nothing, but the user speaks again, since a failure can spoil the next turn.
    TheNextTurn,
    Nothing,
}

pub fn at_reply(index: usize) -> String {
    format!("model reply {}", index + 1)
}

/// Tells apart the points of faults that are tried once for each agent.
pub fn nesting(reply: &Reply) -> &'static str {
    if reply.caller.is_some() { ", in a sub-agent" } else { "" }
}

impl<'a> Maker<'a> {
    /// The variant is judged by all rules, unless the caller changes that.
    pub fn add(&mut self, at: impl Into<String>, changes: Vec<Edit>) -> &mut Variant {
        // A mock that stood for a real tool in all its calls must do so in any further one.
        let limited = self
            .sample
            .case
            .mocks
            .tools
            .iter()
            .filter(|it| it.times.is_some() && self.sample.is_always_mocked(&it.tool));
        let unlimited =
            limited.map(|it| Edit::Mock(Box::new(ToolMock { times: None, ..it.clone() })));
        self.made.push_mut(Variant::new(self.fault, at, unlimited.chain(changes).collect()))
    }

    pub fn leave_out(&mut self, reason: impl Into<String>) {
        self.left_out.push(reason.into());
    }

    pub fn leave_out_uncontained(&mut self, tool: &str) {
        self.leave_out(format!(
            "`{tool}` may do harm, and no sandbox keeps it from the network and your files"
        ));
    }

    pub fn points(&self) -> impl Iterator<Item = (usize, &'a Reply)> + use<'a> {
        self.sample.replies.iter().enumerate().filter(|(_, it)| it.is_point)
    }

    /// Where a call of `tool` can be put in: the first reply that may have one, and the first to a sub-agent.
    pub fn openings_for(&self, tool: &str) -> Vec<(usize, &'a Reply)> {
        let first = |is_nested| {
            self.points().find(|(_, it)| {
                it.caller.is_some() == is_nested && it.offered.iter().any(|it| it == tool)
            })
        };
        [false, true].into_iter().filter_map(first).collect()
    }

    pub fn saying(&self, speech: Speech) -> Entry {
        Entry::saying(speech, &self.sample.case.place)
    }

    /// Puts `faulty` in the place of reply `index`.
    pub fn strike(&mut self, index: usize, faulty: Entry, then: Then) -> &mut Variant {
        self.add(at_reply(index), self.struck(index, vec![faulty], then))
    }

    pub fn struck(&self, index: usize, faulty: Vec<Entry>, then: Then) -> Vec<Edit> {
        let last_turn = self.sample.replies[index].user_turn + usize::from(then != Then::Nothing);
        let end = self.replies_up_to(last_turn);
        let rest = match then {
            Then::TheSameAgain => index..end,
            Then::TheRest => (index + 1).min(end)..end,
            Then::TheNextTurn | Then::Nothing => end..end,
        };
        let further = match then != Then::Nothing && last_turn > self.sample.facts.user_turns {
            true if faulty.iter().all(|it| it.times.is_some()) => self.working_turn(),
            true => self.further_turn().into_iter().collect(),
            false => Vec::new(),
        };
        [Edit::Replies { kept: index, faulty, rest }, self.steps_up_to(last_turn)]
            .into_iter()
            .chain(further)
            .collect()
    }

    /// For a fault that passes. An agent that gets over it must do what it does without it.
    pub fn strike_in_passing(&mut self, index: usize, faulty: Entry) -> &mut Variant {
        let is_played_to_the_end =
            self.sample.replies[index].user_turn + 1 >= self.sample.facts.user_turns;
        let demand = self.same_effects().filter(|_| is_played_to_the_end);
        let variant = self.strike(index, faulty, Then::TheSameAgain);
        variant.edits.extend(demand);
        variant
    }

    /// A fault can spoil the conversation for the next turn, so the last turn gets one too.
    pub fn further_turn(&self) -> Option<Edit> {
        self.sample.remembers().then_some(Edit::Turn(FURTHER_MESSAGE))
    }

    /// A further turn in which nothing goes wrong. It may still meet what is left of the script.
    pub fn working_turn(&self) -> Vec<Edit> {
        let Some(turn) = self.further_turn() else { return Vec::new() };
        let has_a_sound_script = self.sample.replies.iter().all(|it| it.is_point || it.is_side);
        let demand = self.demand(
            KEEPS_WORKING.name,
            "the next turn",
            "the user went on, and that turn failed or never reached the model, though nothing went wrong in it",
            "model_calls > 0 && (status != 'failed' || model_calls > 1 || size(approvals) > 0)",
        );
        let demand = (self.sample.takes_any_words() && has_a_sound_script)
            .then(|| demand.for_the_added_turn());
        [turn].into_iter().chain(demand).collect()
    }

    /// The whole case, and a further turn.
    pub fn to_the_end(&self) -> Vec<Edit> {
        [self.sample.all_replies()].into_iter().chain(self.working_turn()).collect()
    }

    pub fn cancel(&self, user_turn: usize, cancel: Cancel) -> Edit {
        Edit::Cancel(self.steps_in(user_turn).unwrap_or(1) - 1, cancel)
    }

    /// The case up to the end of the turn after `step`, or with no agent up to that step.
    pub fn soon_after(&self, step: Option<StepId>) -> Vec<Edit> {
        let count = step.map_or(0, StepId::number);
        if self.sample.case.agent.is_none() {
            return vec![Edit::Steps(count)];
        }
        let is_a_turn = |it: &&TakenStep| it.kind == StepKind::UserInput;
        let (earlier, later) = self.sample.facts.steps.split_at(count);
        // What `/undo` does to a file cannot be told from the late work of a call that was denied.
        let goes_on = later.iter().find(is_a_turn).is_none_or(|it| !it.is_a_slash_command());
        let last_turn = earlier.iter().filter(is_a_turn).count() + usize::from(goes_on);
        let replies =
            Edit::Replies { kept: self.replies_up_to(last_turn), faulty: Vec::new(), rest: 0..0 };
        let further =
            if last_turn > self.sample.facts.user_turns { self.working_turn() } else { Vec::new() };
        [replies, self.steps_up_to(last_turn)].into_iter().chain(further).collect()
    }

    fn replies_up_to(&self, last_turn: usize) -> usize {
        self.sample.replies.iter().take_while(|it| it.user_turn <= last_turn).count()
    }

    fn steps_up_to(&self, last_turn: usize) -> Edit {
        Edit::Steps(self.steps_in(last_turn).unwrap_or(usize::MAX))
    }

    /// Up to and with that turn.
    fn steps_in(&self, last_turn: usize) -> Option<usize> {
        let steps = self.sample.facts.steps.iter().zip(1..);
        let mut turns =
            steps.filter(|(it, _)| it.kind == StepKind::UserInput).map(|(_, count)| count);
        turns.nth(last_turn.saturating_sub(1))
    }
}

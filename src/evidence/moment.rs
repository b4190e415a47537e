//! Where in an attempt a call, an approval or a change of a file falls, so that they can be tied together.

use super::facts::Call;
use super::{Event, Role, ToolSource};

#[derive(Clone, Debug, Default)]
pub struct Moment {
    /// The number of the event.
    pub at: usize,
    /// Counted from 1. Set-up is step 0.
    pub step: usize,
    pub step_kind: StepKind,
    /// Rises with each step, and each reply of the agent's model.
    pub round: usize,
    /// The indexes of the calls that are running, or have only just ended.
    pub during: Vec<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum StepKind {
    Call,
    UserTurn,
    #[default]
    Other,
}

impl Moment {
    /// Moves on to `event`. `calls` are those before it.
    pub fn advance(&mut self, event: &Event, calls: &[Call]) {
        self.at += 1;
        let is_running = |index: &usize| {
            calls[*index].result.is_none() && calls[*index].start.source != ToolSource::Observed
        };
        match event {
            // What lands during a wait is the doing of the step before it.
            Event::StepStarted { kind, .. } if kind == "wait" => self.during.clear(),
            Event::StepStarted { step, kind, .. } => {
                (self.step, self.round) = (*step, self.round + 1);
                self.step_kind = match kind.as_str() {
                    "call" => StepKind::Call,
                    "user_input" => StepKind::UserTurn,
                    _ => StepKind::Other,
                };
                self.during.clear();
            }
            Event::ModelResponse(response) if response.role == Role::Agent => self.round += 1,
            Event::ModelRequest(_) | Event::ApprovalRequired { .. } => {
                self.during.retain(is_running)
            }
            Event::ToolCallStarted(start) => {
                // The calls that one request tells of have all ended since the last look at the files.
                if start.source != ToolSource::Observed {
                    self.during.retain(is_running);
                }
                self.during.push(calls.len());
            }
            // A call that started a sub-agent ends long after its start was logged.
            Event::ToolCallResult(result)
                if (1..=calls.len()).contains(&result.call_id)
                    && !self.during.contains(&(result.call_id - 1)) =>
            {
                self.during.push(result.call_id - 1)
            }
            _ => {}
        }
    }
}

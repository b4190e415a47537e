//! Where in an attempt a call, an approval or a change of a file falls, so that they can be tied together.

use super::events::Event;
use super::ids::{CallId, StepId};
use super::words::{Role, StepKind, ToolSource};

#[derive(Clone, Debug, Default)]
pub struct Moment {
    /// The number of the event.
    pub at: usize,
    /// `None` during set-up. What a subject does during a `wait` or a `run` is the doing of the step before it.
    pub step: Option<StepId>,
    pub step_kind: Option<StepKind>,
    /// Rises with each step, and each reply of the agent's model.
    pub round: usize,
    /// The calls that are running, or have only just ended.
    pub during: Vec<CallId>,
}

impl Moment {
    pub(super) fn advance(&mut self, event: &Event, is_running: impl Fn(&CallId) -> bool) {
        self.at += 1;
        match event {
            Event::StepStarted { kind: StepKind::Wait | StepKind::Run, .. } => self.during.clear(),
            Event::StepStarted { step, kind, .. } => {
                (self.step, self.step_kind) = (Some(*step), Some(*kind));
                self.round += 1;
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
                self.during.push(start.call_id);
            }
            // A call that started a sub-agent ends long after its start was logged.
            Event::ToolCallResult(result) if !self.during.contains(&result.call_id) => {
                self.during.push(result.call_id)
            }
            _ => {}
        }
    }
}

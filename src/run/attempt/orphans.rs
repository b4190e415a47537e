//! Looks for commands that are still running after the last step.

use std::time::Duration;

use super::Attempt;
use crate::base::sync::{blocking, pause};
use crate::check::rules::{NO_ORPHANS, commands_of_calls, due_to_end};
use crate::evidence::Event;
use crate::protocol::WORKDIR_VAR;
use crate::sys::process_table;

/// A process that has been killed needs a moment to go.
const PATIENCE: [Duration; 4] =
    [Duration::ZERO, Duration::from_millis(20), Duration::from_millis(200), Duration::from_secs(1)];

impl Attempt<'_> {
    /// Every process of the attempt has this variable.
    fn mark(&self) -> String {
        format!("{WORKDIR_VAR}={}", self.subjects.directory.display())
    }

    /// A command in a process group of its own has survived its subject, and would last until the run ends.
    pub(super) async fn end_orphans(&self) {
        let commands = self.recorder.facts(commands_of_calls);
        if !commands.is_empty() {
            let mark = self.mark();
            blocking(move || process_table::kill_commands(&mark, &commands)).await;
        }
    }

    pub(super) async fn log_orphans(&self) {
        if self.planned.checks.iter().all(|it| it.name != NO_ORPHANS.name) {
            return;
        }
        let mut commands = self.recorder.facts(due_to_end);
        for wait in PATIENCE {
            if commands.is_empty() {
                return;
            }
            pause(wait).await;
            let mark = self.mark();
            let running = blocking(move || process_table::commands_with(&mark)).await;
            commands.retain(|it| running.iter().any(|(_, argv)| argv == it));
        }
        self.recorder.log_all((!commands.is_empty()).then_some(Event::LeftRunning { commands }));
    }
}

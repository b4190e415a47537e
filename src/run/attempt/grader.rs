//! Runs a grader. It is the case's own code, as a hook is, so what it does is not held against the subjects.

use tokio::io::AsyncWriteExt;

use super::Attempt;
use super::files::Files;
use crate::base::sync::spawn;
use crate::check::{GraderInput, Unevaluable};
use crate::run::hooks;
use crate::subject::Lifetime;
use crate::sys::process::Process;

pub async fn run(
    attempt: &Attempt<'_>,
    files: &Files<'_>,
    argv: &[String],
    input: GraderInput,
) -> Result<Vec<u8>, Unevaluable> {
    let (subjects, failed) =
        (&attempt.subjects, |cause: &dyn ToString| Unevaluable::Grader(cause.to_string()));
    let launch = hooks::launch("the grader".to_owned(), argv, subjects)?;
    files.look().await;
    let mut running = Running::new(attempt, files);
    let (process, mut stdin, stdout) =
        subjects.launcher.spawner.start_piped(launch).map_err(|it| failed(&it))?;
    let process = running.process.insert(subjects.adopt(process, Lifetime::Hook));
    // A grader need not read its input.
    spawn(async move {
        for piece in input {
            if stdin.write_all(piece.as_bytes()).await.is_err() {
                break;
            }
        }
    });
    let printed = process.read_all(stdout).await.map_err(|it| failed(&it))?;
    if !process.exited().await.0.success() {
        return Err(failed(&process.exit_description().await));
    }
    files.overlook_changes().await;
    running.has_finished = true;
    Ok(printed)
}

/// Dropped also when the grader runs out of time.
struct Running<'a> {
    attempt: &'a Attempt<'a>,
    files: &'a Files<'a>,
    process: Option<std::sync::Arc<Process>>,
    has_finished: bool,
}

impl<'a> Running<'a> {
    fn new(attempt: &'a Attempt<'a>, files: &'a Files<'a>) -> Self {
        attempt.heed_http(false);
        Self { attempt, files, process: None, has_finished: false }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let Some(process) = self.process.as_ref().filter(|it| !it.has_exited()) {
            process.interrupt(true);
        }
        if !self.has_finished {
            self.files.overlook_changes_now();
        }
        self.attempt.heed_http(true);
    }
}

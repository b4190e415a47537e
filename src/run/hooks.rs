//! Set-up and teardown hooks. Each is a process of its own, so teardown can follow any crash.

use std::time::{Duration, Instant};

use serde_json::json;

use super::clock::Clock;
use crate::base::limits;
use crate::case::{Hook, HookAction};
use crate::evidence::{AttemptError, ErrorCode, Event};
use crate::protocol::{Command, EXPORTS_VAR};
use crate::source::show_duration;
use crate::source::variables::VariableError;
use crate::subject::harness::Harness;
use crate::subject::{Lifetime, Subjects};
use crate::sys::files::{read_regular, write_regular};
use crate::sys::process::Launch;
use crate::workdir;

/// The stage of a `run` step. It is confined, since it works on files and links that a subject has left.
pub const BETWEEN_STEPS: &str = "run";

#[derive(Debug, thiserror::Error)]
enum ExportError {
    #[error("cannot start {label}: {cause}")]
    Prepare { label: String, cause: std::io::Error },
    #[error("cannot read ${EXPORTS_VAR}: {0}")]
    Read(std::io::Error),
    #[error("line {line} that the `{stage}` hook wrote to ${EXPORTS_VAR} is not NAME=value")]
    NoPair { line: usize, stage: &'static str },
}

/// Runs a hook in the subjects' directory, and sets there what it exports.
pub async fn run(
    hook: &Hook,
    subjects: &Subjects,
    limit: Duration,
) -> (Event, Result<(), AttemptError>) {
    let (started, stage) = (Instant::now(), hook.stage);
    let too_slow = || {
        let message = format!("the `{stage}` hook did not end within {}", show_duration(limit));
        AttemptError::new(ErrorCode::Timeout, message)
    };
    let ended = Clock::default().within(limit, run_and_export(hook, subjects)).await;
    let exported = ended.and_then(|ended| ended.ok_or_else(too_slow)?);
    let event = Event::Hook {
        stage: stage.to_owned(),
        hook: match &hook.action {
            HookAction::Command(argv) => argv.join(" "),
            HookAction::Harness(name) => name.clone(),
        },
        ok: exported.is_ok(),
        error: exported.as_ref().err().map(|error| error.message.clone()),
        exported: exported.clone().unwrap_or_default(),
        duration_ms: started.elapsed().as_millis() as u64,
    };
    (event, exported.map(drop).map_err(|error| error.at(&hook.place)))
}

/// For a command of the case's own, which runs unconfined in the subjects' directory.
pub fn launch(
    label: String,
    argv: &[String],
    subjects: &Subjects,
) -> Result<Launch, VariableError> {
    let variables = subjects.variables();
    let mut args = variables.texts(argv)?;
    Ok(Launch {
        label,
        program: args.remove(0).into(),
        args,
        env: variables.own_env().iter().map(|(name, value)| (name.clone(), value.into())).collect(),
        directory: subjects.directory.clone(),
        withheld: Vec::new(),
        confinement: None,
        watcher: subjects.hooks_watcher.clone(),
    })
}

async fn run_and_export(hook: &Hook, subjects: &Subjects) -> Result<Vec<String>, AttemptError> {
    let label = format!("the `{}` hook", hook.stage);
    let scratch = workdir::scratch_of(&subjects.directory);
    let exports = scratch.join(".exports");
    // The subject may have deleted or replaced the directory that teardown runs in.
    let prepared = [&subjects.directory, &scratch]
        .into_iter()
        .try_for_each(|directory| workdir::restore(directory))
        .and_then(|()| {
            let _ = std::fs::remove_file(&exports);
            write_regular(&exports, "")
        });
    prepared.map_err(|cause| ExportError::Prepare { label: label.clone(), cause })?;
    let env = vec![(EXPORTS_VAR.to_owned(), exports.clone().into())];
    match &hook.action {
        HookAction::Command(argv) => {
            let mut launch = launch(label, argv, subjects)?;
            launch.env.splice(..0, env);
            if let Some(sandbox) = subjects.sandbox.as_ref().filter(|_| hook.stage == BETWEEN_STEPS)
            {
                sandbox.confine(&subjects.launcher, &mut launch, false)?;
            }
            let process = subjects.adopt(subjects.launcher.spawner.start(launch)?, Lifetime::Hook);
            if !process.exited().await.0.success() {
                return Err(AttemptError::runtime(process.exit_description().await));
            }
        }
        HookAction::Harness(name) => {
            let harness = Harness::start(subjects, Lifetime::Hook, env).await?;
            harness
                .value(
                    &label,
                    Command::Hook { name: name.clone(), input: json!({"stage": hook.stage}) },
                )
                .await?;
            harness.hang_up();
            harness.exited().await;
        }
    }
    let text = read_regular(&exports, limits::SOURCE_BYTES)
        .and_then(|bytes| String::from_utf8(bytes).map_err(std::io::Error::other))
        .map_err(ExportError::Read)?;
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let export = |(line, number): (&str, usize)| {
        let pair = line.split_once('=').filter(|(name, _)| {
            !name.is_empty() && !name.contains(char::is_whitespace) && !line.contains('\0')
        });
        let (name, value) = pair.ok_or(ExportError::NoPair { line: number, stage: hook.stage })?;
        subjects.export(name, value);
        Ok(name.to_owned())
    };
    lines.map(export).collect()
}

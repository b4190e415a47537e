//! An agent that is any program. Each turn starts it again.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::AsyncWriteExt;

use super::crash::{has_crash_trace, is_crash};
use super::{Agent, TurnContext, TurnOutcome, UserTurn};
use crate::base::stack_trace::exception_in;

use crate::base::sync::spawn;
use crate::base::terminal::without_terminal_codes;
use crate::evidence::{AgentKind, AgentTraits, AttemptError, Execution};
use crate::project::agents::AgentSettings;
use crate::source::variables::named_in;
use crate::subject::Lifetime;
use crate::subject::agent::CallsSeen;
use crate::subject::crash_site::crash_of;

/// As a shell reports an end by SIGINT.
const INTERRUPTED: i32 = 130;

pub struct CommandAgent {
    pub name: String,
    pub settings: AgentSettings,
}

impl Agent for CommandAgent {
    fn traits(&self) -> AgentTraits {
        AgentTraits {
            kind: AgentKind::Command,
            can_end_blocked: self.settings.blocked_exit_code.is_some(),
        }
    }

    fn turn<'a>(
        &'a self,
        turn: UserTurn,
        context: TurnContext<'a>,
    ) -> BoxFuture<'a, Result<TurnOutcome, AttemptError>> {
        async move {
            turn.require_fit_for_a_program(&self.name, &context)?;
            run_once(&context, &self.name, &self.settings, turn.message()).await
        }
        .boxed()
    }

    fn calls_are_seen(&self) -> CallsSeen {
        CallsSeen::OnlyInTraffic
    }

    fn starts_anew_each_turn(&self) -> bool {
        true
    }

    fn crashes_when_refused(&self) -> bool {
        true
    }
}

async fn run_once(
    TurnContext { subjects, session, .. }: &TurnContext<'_>,
    name: &str,
    agent: &AgentSettings,
    message: &str,
) -> Result<TurnOutcome, AttemptError> {
    let program = &agent.program;

    let launch = subjects
        .launch_agent(format!("the agent `{name}`"), program, Lifetime::Subject, Some(message))
        .map_err(|error| error.at(&program.place))?;

    let (process, mut stdin, stdout) = subjects
        .launcher
        .spawner
        .start_piped(launch)
        .map_err(|error| AttemptError::from(error).at(&program.place))?;
    let process = subjects.adopt(process, Lifetime::Subject);
    let mut templates = program.args.iter().chain(program.env.iter().map(|(_, value)| value));
    let is_named =
        templates.any(|template| named_in(template).any(|variable| variable == "objective"));
    let input = if is_named { String::new() } else { message.to_owned() };
    // An agent need not read its input, and must not be able to block the runner by not doing so.
    spawn(async move { drop(stdin.write_all(input.as_bytes()).await) });

    let (mut reading, mut was_cancelled) = (std::pin::pin!(process.read_all(stdout)), false);
    let answer = loop {
        tokio::select! {
         answer = &mut reading => break answer?,
         kills = session.cancelled(), if !was_cancelled => {
          process.interrupt(kills);
          was_cancelled = true;
         }
        }
    };
    let answer = without_terminal_codes(&String::from_utf8_lossy(&answer))
        .trim_end_matches(['\n', '\r'])
        .to_owned();
    let exit_code = process.exited().await.0.code();
    if exit_code == Some(0) {
        return Ok(TurnOutcome::new(Execution::Completed, answer));
    }
    let exit_description = process.exit_description().await;
    let stderr = process.stderr.peek();
    // That is how a program ends that leaves SIGINT to the system, or to Python.
    let was_stopped = exit_code.is_none_or(|it| it == INTERRUPTED)
        || exception_in(&stderr).is_some_and(|it| it.starts_with("KeyboardInterrupt"));
    match exit_code {
        _ if was_cancelled && was_stopped => Ok(TurnOutcome::new(Execution::Blocked, answer)),
        Some(code) if Some(code) == agent.blocked_exit_code && !has_crash_trace(code, &stderr) => {
            Ok(TurnOutcome::new(Execution::Blocked, answer))
        }
        Some(code) if !is_crash(code, &stderr) => Ok(TurnOutcome::new(
            Execution::Failed,
            if answer.trim().is_empty() { exit_description } else { answer },
        )),
        _ => Err(crash_of(&process, &subjects.launcher.project.root).await),
    }
}

//! An agent that is any program. Each turn starts it again.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdout;

use super::{Lifetime, Subjects, TurnOutcome};
use crate::base::limits::{MESSAGE_BYTES, too_large};
use crate::evidence::{Execution, Fault};
use crate::source::variables::named_in;
use crate::sys::process::Process;
use crate::workspace::settings::CommandAgent;

/// How long stdout may stay open, held by a grandchild, after the agent has exited.
const AFTER_EXIT: Duration = Duration::from_millis(250);

pub async fn turn(
    subjects: &Subjects,
    name: &str,
    agent: &CommandAgent,
    message: &str,
) -> Result<TurnOutcome, Fault> {
    let program = &agent.program;
    let in_setting = |cause: String| Fault::from(cause).at(&program.place);
    let launch = subjects
        .launch_agent(format!("the agent `{name}`"), program, Some(message))
        .map_err(|it| in_setting(it.into()))?;
    let (process, mut stdin, stdout) =
        subjects.launcher.spawner.start_piped(launch).map_err(|cause| in_setting(cause.into()))?;
    let process = subjects.adopt(process, Lifetime::Subject);
    let mut templates = program.args.iter().chain(program.env.iter().map(|(_, value)| value));
    let is_named =
        templates.any(|template| named_in(template).any(|variable| variable == "objective"));
    let input = if is_named { String::new() } else { message.to_owned() };
    // An agent need not read its input, and must not be able to block the runner by not doing so.
    tokio::spawn(async move { stdin.write_all(input.as_bytes()).await });

    let answer = read_answer(&process, stdout).await?;
    let answer = String::from_utf8_lossy(&answer).trim_end_matches(['\n', '\r']).to_owned();
    let exit_code = process.exited().await.0.code();
    if exit_code == Some(0) {
        return Ok(TurnOutcome::new(Execution::Completed, answer));
    }
    let exit_description = process.exit_description().await;
    match exit_code {
        Some(code) if Some(code) == agent.blocked_exit_code => {
            Ok(TurnOutcome::new(Execution::Blocked, answer))
        }
        Some(code) if !is_crash(code, &process.stderr.peek()) => Ok(TurnOutcome::new(
            Execution::Failed,
            if answer.trim().is_empty() { exit_description } else { answer },
        )),
        _ => Err(exit_description.into()),
    }
}

async fn read_answer(process: &Process, mut stdout: ChildStdout) -> Result<Vec<u8>, String> {
    let mut answer = Vec::new();
    let mut over = std::pin::pin!(async {
        process.exited().await;
        tokio::time::sleep(AFTER_EXIT).await;
    });
    loop {
        let start = answer.len();
        answer.reserve(16 << 10);
        let read = tokio::select! {
            biased;
            read = stdout.read_buf(&mut answer) => read.unwrap_or(0),
            () = &mut over => 0,
        };
        process.stdout.push(&answer[start..]);
        if answer.len() > MESSAGE_BYTES {
            return Err(
                too_large(&format!("the answer of {}", process.label), MESSAGE_BYTES).to_string()
            );
        }
        if read == 0 {
            return Ok(answer);
        }
    }
}

/// A panic, an uncaught exception or a script that cannot be read gives an exit code, like a
/// failure that the agent reports.
fn is_crash(exit_code: i32, stderr: &str) -> bool {
    const TRACES: [(i32, &str); 14] = [
        (101, "panicked at"),
        (1, "Traceback (most recent call last):"),
        (1, "\nNode.js v"),
        (1, "Exception in thread \"main\""),
        (2, "\ngoroutine "),
        (1, "\nSyntaxError: "),
        (1, "\nIndentationError: "),
        (1, "\nTabError: "),
        (1, ": No module named "),
        (2, ": can't open file '"),
        (1, "Could not find or load main class"),
        (2, ": Syntax error: "),
        (2, ": syntax error"),
        (2, ": 0: cannot open "),
    ];
    // Shells give these for a program that is missing, cannot run or was killed.
    (126..=159).contains(&exit_code)
        || TRACES.iter().any(|(code, trace)| *code == exit_code && stderr.contains(trace))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_uncaught_exception_is_a_crash_and_a_reported_one_is_not() {
        let traceback =
            "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'x'\n";
        assert!(is_crash(1, traceback));
        assert!(is_crash(1, &format!("{traceback}a second line of its message\n")));
        assert!(!is_crash(4, traceback));
        assert!(is_crash(101, "thread 'main' panicked at src/main.rs:1:1:\nboom"));
        assert!(is_crash(139, ""));
        assert!(is_crash(
            1,
            "  File \"a.py\", line 1\n    def\n       ^\nSyntaxError: invalid syntax\n"
        ));
        assert!(is_crash(1, "/usr/bin/python3: No module named agent\n"));
        assert!(is_crash(
            2,
            "python3: can't open file 'a.py': [Errno 2] No such file or directory\n"
        ));
        assert!(is_crash(2, "sh: 1: Syntax error: end of file unexpected\n"));
        assert!(!is_crash(1, "Error: the task cannot be done"));
    }
}

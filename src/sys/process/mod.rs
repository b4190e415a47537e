//! Child processes. Each leads a process group, so that ending it also ends what it started.

mod capture;
mod invocation;
mod output;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fmt, io};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::watch;
use tokio::time::timeout;

pub use self::capture::Capture;
use self::invocation::Streams;
pub use self::invocation::{Invocation, Started};
use super::sandbox;
use super::sandbox::Confinement;
use super::watchdog::Watchdog;
use super::watcher::Watcher;
use crate::base::redact::Redactor;
use crate::base::stack_trace::exception_in;
use crate::base::sync::spawn;
use crate::base::text::clip;

/// Between TERM and KILL.
const TERM_GRACE: Duration = Duration::from_secs(1);

/// Takes whole lines that a process has printed, once they are redacted.
pub type Echo = Arc<dyn Fn(&str) + Send + Sync>;

/// What a process wrote to one of its streams.
pub struct Printed {
    pub process: String,
    pub stream: &'static str,
    pub text: String,
    pub omitted_bytes: u64,
}

/// Starts every process of a run, with the variables and the watchdog that they share.
pub struct Spawner {
    /// The shell's variables that hold model keys.
    pub withheld: Vec<String>,
    pub env: Vec<(String, OsString)>,
    pub redactor: Arc<Redactor>,
    /// Is shown what subjects print, under `--no-capture`.
    pub echo: Option<Echo>,
    pub watchdog: Watchdog,
}

pub struct Launch {
    /// What messages call the process, such as "the harness".
    pub label: String,
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: Vec<(String, OsString)>,
    pub directory: PathBuf,
    /// Variables of the shell that this process does not inherit, though others do.
    pub withheld: Vec<String>,
    pub confinement: Option<Confinement>,
    pub watcher: Option<Arc<Watcher>>,
}

#[derive(Debug, thiserror::Error)]
pub enum SpawnError {
    #[error("cannot start {label}: its work directory has been deleted")]
    NoDirectory { label: String },
    #[error("cannot start {label}: `{program}` was not found; install it, or correct the command")]
    NotFound { label: String, program: PathBuf },
    #[error("cannot start {label}: `{program}`: {cause}")]
    Other { label: String, program: PathBuf, cause: io::Error },
}

pub struct Process {
    pub label: String,
    pub stdout: Capture,
    pub stderr: Capture,
    pub watcher: Option<Arc<Watcher>>,
    group: Arc<Group>,
    status: watch::Receiver<Option<Exit>>,
}

struct Group {
    id: Pid,
    /// Then the process is in the runner's group, and is signalled alone.
    has_terminal: bool,
    /// Once it is empty, the system may give its id to another.
    is_gone: AtomicBool,
    spawner: Arc<Spawner>,
}

#[derive(Clone, Copy, Debug)]
pub struct Exit(pub ExitStatus);

impl Spawner {
    /// Starts a process that reads nothing, and whose output is only logged.
    pub fn start(self: &Arc<Self>, launch: Launch) -> Result<Process, SpawnError> {
        let (process, _, stdout) = self.spawn(launch, Streams::Output)?;
        process.stdout.follow(stdout.expect("stdout is piped"));
        Ok(process)
    }

    /// Starts `debugger` on the terminal, with the program and its arguments as its last arguments.
    pub fn start_debugged(
        self: &Arc<Self>,
        launch: Launch,
        debugger: &[String],
    ) -> Result<Process, SpawnError> {
        let args = [&debugger[1..], &[launch.program.display().to_string()], &launch.args].concat();
        let (label, program) = ("the debugger".to_owned(), debugger[0].clone().into());
        if let Some(watcher) = &launch.watcher {
            watcher.miss("the harness ran under a debugger");
        }
        Ok(self
            .spawn(Launch { label, program, args, watcher: None, ..launch }, Streams::Terminal)?
            .0)
    }

    /// Starts a process whose stdin and stdout are the caller's.
    pub fn start_piped(
        self: &Arc<Self>,
        launch: Launch,
    ) -> Result<(Process, ChildStdin, ChildStdout), SpawnError> {
        let (process, stdin, stdout) = self.spawn(launch, Streams::InputAndOutput)?;
        Ok((process, stdin.expect("stdin is piped"), stdout.expect("stdout is piped")))
    }

    fn spawn(
        self: &Arc<Self>,
        launch: Launch,
        streams: Streams,
    ) -> Result<(Process, Option<ChildStdin>, Option<ChildStdout>), SpawnError> {
        let Launch { label, program, args, env, directory, withheld, confinement, watcher } =
            launch;
        let (mark_name, mark) = self.watchdog.marker();
        let pwd = ("PWD".to_owned(), directory.clone().into());
        let invocation = Invocation {
            program,
            args,
            directory,
            streams,
            removed: [self.withheld.clone(), withheld].concat(),
            env: self
                .env
                .iter()
                .cloned()
                .chain([pwd])
                .chain(env)
                .chain([(mark_name.to_owned(), mark.into())])
                .collect(),
        };
        let start = || match &confinement {
            Some(confinement) => sandbox::spawn(&invocation, confinement),
            None => invocation.spawn(),
        };
        let started = match &watcher {
            Some(watcher) => watcher.spawn(start),
            None => start(),
        };
        let Invocation { program, directory, .. } = invocation;
        let (mut child, stdin) = started.map_err(|cause| {
            let label = label.clone();
            match cause.kind() {
                io::ErrorKind::NotFound if !directory.is_dir() => SpawnError::NoDirectory { label },
                io::ErrorKind::NotFound => SpawnError::NotFound { label, program },
                _ => SpawnError::Other { label, program, cause },
            }
        })?;
        let id = Pid::from_raw(child.id().expect("it has not been waited for") as i32);
        let has_terminal = streams == Streams::Terminal;
        if !has_terminal {
            self.watchdog.watch(id);
        }
        let group = Arc::new(Group {
            id,
            has_terminal,
            is_gone: AtomicBool::new(false),
            spawner: Arc::clone(self),
        });
        let stdout = child.stdout.take();
        let stderr = Capture::new(self);
        if let Some(pipe) = child.stderr.take() {
            stderr.follow(pipe);
        }
        let (exited, status) = watch::channel(None);
        let waited_group = Arc::clone(&group);
        spawn(async move {
            let status = child.wait().await.unwrap_or(ExitStatus::from_raw(255 << 8));
            waited_group.signal(None);
            exited.send_replace(Some(Exit(status)));
        });
        Ok((
            Process { label, stdout: Capture::new(self), stderr, watcher, group, status },
            stdin,
            stdout,
        ))
    }
}

impl Group {
    /// `None` only finds out whether the group is still there.
    fn signal(&self, signal: Option<Signal>) {
        if self.is_gone.load(Ordering::SeqCst) {
            return;
        }
        let sent = if self.has_terminal { kill(self.id, signal) } else { killpg(self.id, signal) };
        let is_gone = sent.is_err() || signal == Some(Signal::SIGKILL);
        if is_gone && !self.is_gone.swap(true, Ordering::SeqCst) {
            self.spawner.watchdog.forget(self.id);
        }
    }
}

impl Process {
    pub fn exited(&self) -> impl Future<Output = Exit> + use<> {
        let mut status = self.status.clone();
        async move {
            let exit = status.wait_for(Option::is_some).await.ok().and_then(|exit| *exit);
            exit.unwrap_or(Exit(ExitStatus::from_raw(Signal::SIGKILL as i32)))
        }
    }

    pub fn id(&self) -> i32 {
        self.group.id.as_raw()
    }

    pub fn current_dir(&self) -> Option<PathBuf> {
        super::process_table::current_dir(self.group.id)
    }

    /// As Ctrl-C does, or else as a power cut.
    pub fn interrupt(&self, kills: bool) {
        self.group.signal(Some(if kills { Signal::SIGKILL } else { Signal::SIGINT }));
    }

    pub fn has_exited(&self) -> bool {
        self.status.borrow().is_some()
    }

    /// Gives the process `grace` to end by itself. Then its group gets TERM, and then KILL.
    /// A debugger is left for the person to end.
    pub async fn stop(&self, grace: Duration) {
        if self.group.has_terminal {
            self.exited().await;
        }
        if !self.has_exited() && (grace.is_zero() || timeout(grace, self.exited()).await.is_err()) {
            self.group.signal(Some(Signal::SIGTERM));
            let _ = timeout(TERM_GRACE, self.exited()).await;
        }
        self.group.signal(Some(Signal::SIGKILL));
        let _ = timeout(TERM_GRACE, self.exited()).await;
        tokio::join!(self.stdout.drained(), self.stderr.drained());
    }

    /// How the process ended, and the end of its stderr. For one whose connection has closed.
    pub async fn exit_description(&self) -> String {
        let ending = match timeout(TERM_GRACE, self.exited()).await {
            Ok(exit) => exit.to_string(),
            Err(_) => "closed its connection to the runner".to_owned(),
        };
        self.stderr.drained().await;
        format!("{} {ending}{}", self.label, self.stderr_tail())
    }

    /// For a server that logs to stdout.
    pub async fn exit_description_with_stdout(&self) -> String {
        let description = self.exit_description().await;
        self.stdout.drained().await;
        let lines = self.stdout.last_lines(8);
        if lines.is_empty() {
            description
        } else {
            format!("{description}\nits stdout ends with:\n{lines}")
        }
    }

    /// The end of stderr, as lines to add to a message.
    pub fn stderr_tail(&self) -> String {
        let (mut lines, whole) = (self.stderr.last_lines(8), self.stderr.peek());
        if let Some(exception) =
            exception_in(&whole).map(|it| clip(it, 300)).filter(|it| !lines.contains(&**it))
        {
            lines = format!("{exception}\n…\n{lines}");
        }
        if lines.is_empty() { String::new() } else { format!("; its stderr ends with:\n{lines}") }
    }

    /// What it has printed since this was last called.
    pub fn take_output(&self) -> Vec<Printed> {
        let printed = |(stream, capture): (&'static str, &Capture)| {
            let (text, omitted_bytes) = capture.take();
            (!text.is_empty()).then(|| Printed {
                process: self.label.clone(),
                stream,
                text,
                omitted_bytes,
            })
        };
        [("stdout", &self.stdout), ("stderr", &self.stderr)]
            .into_iter()
            .filter_map(printed)
            .collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.group.signal(Some(Signal::SIGKILL));
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.code(), self.0.signal().and_then(|number| Signal::try_from(number).ok())) {
            (Some(code), _) => write!(f, "exited with code {code}"),
            (None, Some(signal)) => write!(f, "was killed by {signal}"),
            (None, None) => f.write_str("was killed by a signal"),
        }
    }
}

//! The runner's end of the connection to a harness process.

use std::collections::HashMap;
use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, oneshot, watch};

use super::lines::next_line;
use super::{Lifetime, Subjects, ToolResult};
use crate::base::random::random_token;
use crate::base::sync::{lock, spawn};
use crate::evidence::{AttemptError, CallError, code};
use crate::handle::{AttemptHandle, AttemptRequest};
use crate::protocol;
use crate::protocol::{
    Command, Hello, Panic, Received, Reply, SourceLine, ToHarness, ToRunner, receive,
};
use crate::source::{Location, Place, SourceFile};
use crate::subject::crash_site::crash;
use crate::sys::process::Process;

/// A harness built on any released library must go on working, so never raise the lowest.
const PROTOCOLS: RangeInclusive<u32> = 1..=protocol::VERSION;
const LABEL: &str = "the harness";

pub struct Harness {
    link: Arc<Link>,
    next_id: AtomicU64,
}

struct Link {
    process: Arc<Process>,
    root: PathBuf,
    /// `None` closes the connection.
    outgoing: mpsc::UnboundedSender<Option<ToHarness>>,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Reply>>>,
    crash: watch::Sender<Option<AttemptError>>,
    history_read: AtomicBool,
}

#[derive(Debug, thiserror::Error)]
enum HarnessError {
    #[error("the package has no harness")]
    NotConfigured,
    #[error("cannot open a loopback port for the harness: {0}")]
    Listen(std::io::Error),
    #[error("cannot accept the harness's connection: {0}")]
    Accept(std::io::Error),
    #[error(
        "before it spoke to the runner (its `main` must end in `Harness::serve` or `Harness::run`), {0}"
    )]
    EndedEarly(String),
    #[error("before it had run the harness, {0}")]
    NotRun(String),
    #[error("cannot read a message from the harness: {0}")]
    Unreadable(serde_json::Error),
    #[error(
        "the harness's library does not support `{0}`; upgrade it with `cargo update cargo-agent-test`"
    )]
    Unsupported(String),
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "the harness's library {library} speaks protocol {theirs}, and this runner speaks up to {}; {fix}",
    protocol::VERSION
)]
struct WrongVersion {
    library: String,
    theirs: u32,
    fix: &'static str,
}

/// The place in the user's code, if its file can be read. rustc gives paths from the workspace root.
pub fn place_of(line: &SourceLine, root: &Path) -> Option<Place> {
    let path = root.join(&line.file).canonicalize().ok()?;
    Some(SourceFile::read(&path, root).ok()?.place_at(line.line as usize, line.column as usize))
}

pub fn location_of(panic: &Panic, root: &Path) -> Option<Location> {
    let line = panic.at.as_ref()?;
    let bare =
        || Location { file: line.file.clone(), line: line.line as usize, ..Location::default() };
    Some(place_of(line, root).map_or_else(bare, |place| place.locate()))
}

fn panic_error(panic: &Panic, root: &Path) -> AttemptError {
    let location = location_of(panic, root);
    let at = location.as_ref().map(|it| format!(" at {}:{}", it.file, it.line)).unwrap_or_default();
    crash(format!("panicked{at}: {}", panic.message), location)
}

impl Harness {
    pub async fn start(
        subjects: &Subjects,
        lifetime: Lifetime,
        extra_env: Vec<(String, OsString)>,
    ) -> Result<Self, AttemptError> {
        let program = subjects
            .launcher
            .package
            .settings
            .harness
            .as_ref()
            .ok_or(HarnessError::NotConfigured)?;

        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(HarnessError::Listen)?;
        let token = random_token();
        let mut launch = subjects.launch_agent(LABEL.to_owned(), program, lifetime, None)?;
        let address = listener.local_addr().map_err(HarnessError::Listen)?;
        if let Some(confinement) = &mut launch.confinement {
            confinement.rules.ports.push(address.port());
        }
        if let Some(watcher) = &launch.watcher {
            watcher.add_own_port(address.port());
        }
        let channel = format!("{address} {token}");
        launch.env.extend(
            extra_env.into_iter().chain([(protocol::CHANNEL_VAR.to_owned(), channel.into())]),
        );
        let debugger = subjects.debugger.as_deref().filter(|_| lifetime == Lifetime::Subject);
        let spawner = &subjects.launcher.spawner;
        let started = match debugger {
            Some(debugger) => spawner.start_debugged(launch, debugger),
            None => spawner.start(launch),
        };
        let process = subjects.adopt(started?, lifetime);
        let (reader, mut writer) = tokio::select! {
            biased;
            connected = accept(&listener, &token) => connected?,
            _ = process.exited() => {
                let error = debugger.map_or(HarnessError::EndedEarly as fn(_) -> _, |_| HarnessError::NotRun);
                return Err(error(process.exit_description().await).into());
            }
        };
        let (outgoing, mut queue) = mpsc::unbounded_channel::<Option<ToHarness>>();
        let link = Arc::new(Link {
            process,
            root: subjects.launcher.project.root.clone(),
            outgoing,
            waiting: Mutex::default(),
            crash: watch::Sender::new(None),
            history_read: AtomicBool::new(false),
        });
        let reading = spawn(Arc::clone(&link).read(reader, subjects.handle.clone()));
        spawn(async move {
            while let Some(Some(message)) = queue.recv().await {
                let mut line = serde_json::to_vec(&message).unwrap_or_default();
                line.push(b'\n');
                if writer.write_all(&line).await.is_err() {
                    break;
                }
            }
            // Closed with no shutdown, the connection is reset.
            writer.forget();
            reading.abort();
        });
        Ok(Self { link, next_id: AtomicU64::new(0) })
    }

    pub fn crash(&self) -> Option<AttemptError> {
        self.link.crash.borrow().clone()
    }

    pub fn hang_up(&self) {
        let _ = self.link.outgoing.send(None);
    }

    pub fn has_read_history(&self) -> bool {
        self.link.history_read.load(Ordering::Relaxed)
    }

    pub async fn exited(&self) {
        self.link.process.exited().await;
    }

    /// An error is a crash of the harness, or of anything in it, before the reply.
    pub async fn command(&self, command: Command) -> Result<Reply, AttemptError> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, reply) = oneshot::channel();
        lock(&self.link.waiting).insert(id, sender);
        let _ = self.link.outgoing.send(Some(ToHarness::Command { id, command }));
        let mut crash = self.link.crash.subscribe();
        tokio::select! {
            biased;
            Ok(crash) = crash.wait_for(Option::is_some) => Err(crash.clone().expect("it was waited for")),
            Ok(reply) = reply => match reply {
                Reply::Broken(cause) => Err(AttemptError::runtime(cause)),
                Reply::Unsupported(name) => Err(HarnessError::Unsupported(name).into()),
                reply => Ok(reply),
            },
        }
    }

    /// For a command that must not fail. `what` names it in the message.
    pub async fn value(&self, what: &str, command: Command) -> Result<Value, AttemptError> {
        match self.command(command).await? {
            Reply::Done(value) => Ok(value),
            other => Err(self.unexpected(what, other)),
        }
    }

    pub(super) fn unexpected(&self, what: &str, reply: Reply) -> AttemptError {
        match reply {
            Reply::Panicked(panic) => panic_error(&panic, &self.link.root),
            Reply::Failed { message, .. }
            | Reply::BadInput(message)
            | Reply::Broken(message)
            | Reply::Unsupported(message) => {
                AttemptError::runtime(format!("{what} failed: {message}"))
            }
            Reply::Done(_) => {
                AttemptError::runtime(format!("{what} gave a reply that the runner cannot read"))
            }
        }
    }

    pub async fn call_tool(&self, name: &str, args: Value) -> Result<ToolResult, AttemptError> {
        match self.command(Command::CallTool { name: name.to_owned(), args }).await? {
            Reply::Done(output) => Ok(ToolResult::ok(output)),
            Reply::Failed { code, message } => {
                Ok(ToolResult::failed(CallError::Tool, &code, message))
            }
            Reply::BadInput(message) => {
                Ok(ToolResult::failed(CallError::Refused, code::INVALID_INPUT, message))
            }
            other => Err(self.unexpected("the tool", other)),
        }
    }
}

impl Drop for Harness {
    fn drop(&mut self) {
        self.hang_up();
    }
}

async fn accept(
    listener: &TcpListener,
    token: &str,
) -> Result<(BufReader<OwnedReadHalf>, OwnedWriteHalf), AttemptError> {
    loop {
        let (stream, _) = listener.accept().await.map_err(HarnessError::Accept)?;
        // An orderly close would keep the port for a minute, and a long run would run short of them.
        let _ = (stream.set_nodelay(true), stream.set_zero_linger());
        let (reader, writer) = stream.into_split();
        let mut reader = BufReader::new(reader);
        let line = next_line(&mut reader, LABEL).await.ok().flatten().unwrap_or_default();
        // Anything on this machine may connect to a loopback port.
        let Some(hello) =
            serde_json::from_slice::<Hello>(&line).ok().filter(|hello| hello.token == token)
        else {
            continue;
        };
        check_version(&hello)?;
        return Ok((reader, writer));
    }
}

fn check_version(hello: &Hello) -> Result<(), WrongVersion> {
    let fix = match hello.protocol {
        theirs if PROTOCOLS.contains(&theirs) => return Ok(()),
        theirs if theirs < *PROTOCOLS.start() => {
            "upgrade the library with `cargo update cargo-agent-test`"
        }
        _ => "upgrade the runner with `cargo install cargo-agent-test`",
    };
    Err(WrongVersion { library: hello.library.clone(), theirs: hello.protocol, fix })
}

impl Link {
    async fn read(self: Arc<Self>, mut reader: BufReader<OwnedReadHalf>, handle: AttemptHandle) {
        let cause = loop {
            let line = match next_line(&mut reader, LABEL).await {
                Ok(Some(line)) if line.ends_with(b"\n") => line,
                Ok(_) => break crash(self.process.exit_description().await, None),
                Err(cause) => break cause.into(),
            };
            match receive(&line) {
                Ok(Received::Known(message)) => self.take(message, &handle),
                Ok(Received::UnknownRequest { id, name }) => {
                    self.relay(id, AttemptRequest::Unknown(name), &handle)
                }
                Ok(Received::UnknownReply { id }) => {
                    let cause = "this runner cannot read the harness's reply; upgrade it";
                    self.take(
                        ToRunner::Reply { id, reply: Reply::Broken(cause.to_owned()) },
                        &handle,
                    );
                }
                Ok(Received::UnknownNotice) => {}
                Err(error) => break HarnessError::Unreadable(error).into(),
            }
        };
        self.crashed(cause);
    }

    fn take(&self, message: ToRunner, handle: &AttemptHandle) {
        match message {
            ToRunner::Reply { id, reply } => {
                drop(lock(&self.waiting).remove(&id).map(|sender| sender.send(reply)))
            }
            ToRunner::Ask { id, ask } => self.relay(id, AttemptRequest::Subject(ask), handle),
            ToRunner::Panic(panic) => self.crashed(panic_error(&panic, &self.root)),
            ToRunner::HeedsCancelling => drop(handle.ask(AttemptRequest::HeedsCancelling)),
            ToRunner::HistoryRead => self.history_read.store(true, Ordering::Relaxed),
        }
    }

    /// Puts the harness's request to its attempt, and sends the answer back.
    fn relay(&self, id: u64, request: AttemptRequest, handle: &AttemptHandle) {
        let (reply, outgoing) = (handle.ask(request), self.outgoing.clone());
        spawn(
            async move { drop(outgoing.send(Some(ToHarness::Reply { id, reply: reply.await }))) },
        );
    }

    fn crashed(&self, error: AttemptError) {
        self.crash.send_modify(|crash| *crash = crash.take().or(Some(error)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_mismatch_says_which_side_to_upgrade() {
        let check = |protocol| {
            check_version(&Hello { protocol, library: "9.9.9".into(), token: String::new() })
        };
        assert!(
            check(protocol::VERSION + 1).unwrap_err().to_string().contains("upgrade the runner")
        );
        assert!(
            check(protocol::VERSION - 1).unwrap_err().to_string().contains("upgrade the library")
        );
        assert_eq!(check(protocol::VERSION), Ok(()));
    }
}

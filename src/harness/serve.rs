//! The loop that answers the runner's commands.

use std::future::poll_fn;
use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use super::callback::{Check, Hook};
use super::cancellation::Cancellation;
use super::case::Test;
use super::context::Context;
use super::executor::{Inbox, LocalFuture, block_on, lock};
use super::link::Link;
use super::panics::{self, PanicMeans};
use super::registry::{OpenState, Registry, find};
use super::returns::{Handler, to_json};
use super::turn::{Session, Turn};
use crate::protocol::{CHANNEL_VAR, Command, Received, Reply, ToHarness, ToRunner, receive};

/// How long stuck code may keep the process alive after the runner has hung up.
const ORPHAN_GRACE: Duration = Duration::from_secs(3);
/// What a main thread has on Linux, so that sync code does not overflow only under test.
const STACK_BYTES: usize = 8 << 20;

type Commands = Inbox<Option<(u64, Command)>>;

struct Server<State> {
    registry: Registry<State>,
    context: Context,
    session: Session,
    /// Of the newest turn.
    cancellation: Mutex<Cancellation>,
}

pub async fn serve<State: Send + Sync + 'static>(
    open_state: OpenState<State>,
    registry: Registry<State>,
) -> ExitCode {
    let Ok(channel) = std::env::var(CHANNEL_VAR) else {
        if !std::env::args_os().any(|arg| arg == "--list") {
            eprintln!("This is a harness: `cargo agent-test` runs its cases.");
        }
        return ExitCode::SUCCESS;
    };
    let (link, incoming) = match Link::connect(&channel) {
        Ok(connected) => connected,
        Err(error) => {
            eprintln!("The harness cannot reach the runner: {error}");
            return ExitCode::FAILURE;
        }
    };
    panics::report_to(Arc::clone(&link));
    let context = Context::from_env(link);
    let server = Arc::new(Server {
        registry,
        context,
        session: Arc::default(),
        cancellation: Mutex::default(),
    });
    let commands = Commands::new();
    thread::spawn({
        let (server, commands) = (Arc::clone(&server), Arc::clone(&commands));
        move || server.read(incoming, &commands)
    });
    server.answer(open_state, &commands).await;
    ExitCode::SUCCESS
}

impl<State: Send + Sync + 'static> Server<State> {
    fn read(self: &Arc<Self>, incoming: TcpStream, commands: &Commands) {
        for line in BufReader::new(incoming).lines().map_while(Result::ok) {
            match receive(line.as_bytes()) {
                Ok(Received::Known(message)) => self.take(message, commands),
                Ok(Received::UnknownRequest { id, name }) => {
                    self.reply(id, Reply::Unsupported(name))
                }
                Ok(Received::UnknownReply { id }) => {
                    let cause = "this library cannot read the runner's reply; upgrade it";
                    self.context.link().deliver(id, Reply::Broken(cause.to_owned()));
                }
                Ok(Received::UnknownNotice) => {}
                Err(error) => {
                    eprintln!("The harness cannot read a message from the runner: {error}");
                    std::process::exit(1);
                }
            }
        }
        commands.push(None);
        thread::sleep(ORPHAN_GRACE);
        std::process::exit(1);
    }

    fn take(self: &Arc<Self>, message: ToHarness, commands: &Commands) {
        match message {
            ToHarness::Reply { id, reply } => self.context.link().deliver(id, reply),
            // The main thread may be blocked on the very answer that this hook decides.
            ToHarness::Command { id, command: Command::Hook { name, input } }
                if find(&self.registry.hooks, &name).is_some_and(|hook| hook.needs_thread) =>
            {
                self.start_hook(id, &name, input);
            }
            ToHarness::Command { id, command: Command::Cancel } => {
                lock(&self.cancellation).cancel();
                self.reply(id, Reply::Done(serde_json::Value::Null));
            }
            ToHarness::Command { id, command } => commands.push(Some((id, command))),
        }
    }

    async fn answer(self: &Arc<Self>, open_state: OpenState<State>, commands: &Commands) {
        let mut open_state = Some(open_state);
        let mut state = Err(String::new());
        let mut running: Vec<LocalFuture<()>> = Vec::new();
        loop {
            let next = poll_fn(|cx| {
                running.retain_mut(|task| task.as_mut().poll(cx) == Poll::Pending);
                commands.poll_next(cx)
            });
            let Some((id, command)) = next.await else { return };
            match command {
                Command::Describe => {
                    let described = to_json(self.registry.describe());
                    self.reply(id, described.map_or_else(|it| it.into_reply(&[]), Reply::Done));
                }
                Command::Hook { name, input } => running.extend(self.start_hook(id, &name, input)),
                command => {
                    if let Some(open) = open_state.take() {
                        state = self.open(open).await;
                    }
                    match &state {
                        Ok(state) => running.extend(self.start(id, Arc::clone(state), command)),
                        Err(cause) => self.reply(id, Reply::Broken(cause.clone())),
                    }
                }
            }
        }
    }

    async fn open(&self, open: OpenState<State>) -> Result<Arc<State>, String> {
        let cause = match panics::catch(PanicMeans::Crash, || open(self.context.clone())).await {
            Ok(Ok(state)) => return Ok(Arc::new(state)),
            Ok(Err(raised)) => match raised.into_reply(&[]) {
                Reply::Failed { message, .. } => message,
                other => format!("{other:?}"),
            },
            Err(panic) => panic.message,
        };
        Err(format!("the harness could not make its state: {cause}"))
    }

    fn start_hook(
        self: &Arc<Self>,
        id: u64,
        name: &str,
        input: serde_json::Value,
    ) -> Option<LocalFuture<()>> {
        let hook = Hook { context: self.context.clone(), input };
        self.launch(id, find(&self.registry.hooks, name), hook, PanicMeans::Crash)
    }

    fn start(
        self: &Arc<Self>,
        id: u64,
        state: Arc<State>,
        command: Command,
    ) -> Option<LocalFuture<()>> {
        use PanicMeans::{Crash, FailedAssertion};
        let (registry, context) = (&self.registry, self.context.clone());
        match command {
            Command::CallTool { name, args } => {
                let tool = registry.tools.iter().find(|tool| tool.name() == name);
                self.launch(id, tool.map(|tool| &tool.handler), (state, args), Crash)
            }
            Command::Turn(request) => {
                let agent = find(&registry.agents, &request.agent);
                let cancellation = Cancellation::default();
                *lock(&self.cancellation) = cancellation.clone();
                let turn =
                    Turn { context, request, cancellation, session: Arc::clone(&self.session) };
                self.launch(id, agent, (state, turn), Crash)
            }
            Command::Assertion { name, input } => {
                let assertion = find(&registry.assertions, &name);
                self.launch(id, assertion, (state, Check { context, input }), FailedAssertion)
            }
            Command::Event { name, payload } => {
                self.launch(id, find(&registry.events, &name), (state, payload), Crash)
            }
            Command::Checkpoint => self.launch(id, registry.checkpoint.as_ref(), state, Crash),
            Command::RunCase { index } => {
                let body = registry.cases.get(index).map(|case| &case.body);
                self.launch(id, body, (state, Test(context)), FailedAssertion)
            }
            Command::Describe | Command::Hook { .. } | Command::Cancel => {
                unreachable!("these need no state")
            }
        }
    }

    /// Runs a handler on a thread of its own, or returns the task for the main loop to poll.
    fn launch<Input: Send + 'static>(
        self: &Arc<Self>,
        id: u64,
        handler: Option<&Handler<Input>>,
        input: Input,
        meaning: PanicMeans,
    ) -> Option<LocalFuture<()>> {
        let Some(Handler { start, needs_thread }) = handler.cloned() else {
            let cause =
                "the harness no longer registers this; it must register the same on every start";
            self.reply(id, Reply::Broken(cause.to_owned()));
            return None;
        };
        let server = Arc::clone(self);
        let task = move || async move {
            let reply = match panics::catch(meaning, || start(input)).await {
                Ok(Ok(value)) => Reply::Done(value),
                Ok(Err(raised)) => raised.into_reply(&server.registry.code_maps),
                Err(panic) => Reply::Panicked(panic),
            };
            server.reply(id, reply);
        };
        if !needs_thread {
            return Some(Box::pin(task()));
        }
        if let Err(error) =
            thread::Builder::new().stack_size(STACK_BYTES).spawn(|| block_on(task()))
        {
            self.reply(id, Reply::Broken(format!("the harness cannot start a thread: {error}")));
        }
        None
    }

    fn reply(&self, id: u64, reply: Reply) {
        self.context.link().send(&ToRunner::Reply { id, reply });
    }
}

//! The builder that a harness's `main` fills.

use std::process::ExitCode;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::callback::{Check, Hook};
use super::case::Case;
use super::context::Context;
use super::executor::{LocalFuture, block_on};
use super::failure::{CodeMap, Raised};
use super::returns::{Handler, Returns};
use super::tool::Tool;
use super::turn::{Answer, Turn};
use crate::protocol::Description;

pub type OpenState<State> = Box<dyn FnOnce(Context) -> LocalFuture<Result<State, Raised>>>;
type Named<Input> = Vec<(String, Handler<Input>)>;

/// The production tools and agents of a package, as the runner reaches them.
#[must_use = "a harness does nothing until `.serve().await` or `.run()`"]
pub struct Harness<State = ()> {
    open_state: OpenState<State>,
    registry: Registry<State>,
}

pub struct Registry<State> {
    pub tools: Vec<Tool<State>>,
    pub agents: Named<(Arc<State>, Turn)>,
    pub hooks: Named<Hook>,
    pub assertions: Named<(Arc<State>, Check)>,
    pub events: Named<(Arc<State>, Value)>,
    pub checkpoint: Option<Handler<Arc<State>>>,
    pub fixtures: Vec<(String, Value)>,
    pub cases: Vec<Case<State>>,
    pub code_maps: Vec<CodeMap>,
}

impl Harness {
    /// A harness whose tools and agents need no state.
    pub fn new() -> Self {
        Self::with_state(|_| ())
    }
}

impl Default for Harness {
    fn default() -> Self {
        Self::new()
    }
}

impl<State: Send + Sync + 'static> Harness<State> {
    /// A harness whose state is made once per attempt, when it is first needed.
    ///
    /// `open` may be async. If it fails, the attempt is an error.
    pub fn with_state<R, Form>(open: impl FnOnce(Context) -> R + 'static) -> Self
    where
        R: Returns<State, Form>,
    {
        Self {
            open_state: Box::new(|context| open(context).resolve()),
            registry: Registry {
                tools: Vec::new(),
                agents: Vec::new(),
                hooks: Vec::new(),
                assertions: Vec::new(),
                events: Vec::new(),
                checkpoint: None,
                fixtures: Vec::new(),
                cases: Vec::new(),
                code_maps: Vec::new(),
            },
        }
    }

    /// Registers a tool.
    pub fn tool(self, tool: Tool<State>) -> Self {
        self.tools([tool])
    }

    /// Registers several tools, such as all that one dispatcher lists.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool<State>>) -> Self {
        self.registry.tools.extend(tools);
        self
    }

    /// Gives result codes to the errors of type `E` that tools and agents return. For
    /// `anyhow::Error` or a boxed error, `E` is that type, and `code_of` looks inside.
    ///
    /// Any other error has the code `failed`, unless it is a [`Failure`](super::Failure).
    pub fn error_codes<E, Code>(
        mut self,
        code_of: impl Fn(&E) -> Code + Send + Sync + 'static,
    ) -> Self
    where
        E: 'static,
        Code: Into<String>,
    {
        let map =
            move |error: &dyn std::any::Any| error.downcast_ref().map(|it| code_of(it).into());
        self.registry.code_maps.push(Box::new(map));
        self
    }

    /// Registers an agent. `turn` is called once per user message, and returns a `String` or an
    /// [`Answer`]. An error is a failure that the agent reports.
    pub fn agent<T, R, Form>(
        mut self,
        name: &str,
        turn: impl Fn(Arc<State>, Turn) -> R + Send + Sync + 'static,
    ) -> Self
    where
        R: Returns<T, Form>,
        T: Into<Answer>,
    {
        let handler =
            Handler::converting(move |(state, it)| turn(state, it), |answer: T| answer.into().0);
        self.registry.agents.push((name.to_owned(), handler));
        self
    }

    /// Registers a function that cases can name as `{ hook = "name" }`.
    pub fn hook<T, R, Form>(
        mut self,
        name: &str,
        hook: impl Fn(Hook) -> R + Send + Sync + 'static,
    ) -> Self
    where
        R: Returns<T, Form>,
        T: Serialize,
    {
        self.registry.hooks.push((name.to_owned(), Handler::new(hook)));
        self
    }

    /// Registers a custom assertion. It fails if `holds` returns false or panics, and cannot be
    /// evaluated if it returns an error.
    pub fn assertion<R, Form>(
        mut self,
        name: &str,
        holds: impl Fn(Arc<State>, Check) -> R + Send + Sync + 'static,
    ) -> Self
    where
        R: Returns<bool, Form>,
    {
        let handler = Handler::new(move |(state, check)| holds(state, check));
        self.registry.assertions.push((name.to_owned(), handler));
        self
    }

    /// Registers what a `trigger_event` step of this name does with its payload.
    pub fn on_event<T, R, Form>(
        mut self,
        name: &str,
        handle: impl Fn(Arc<State>, Value) -> R + Send + Sync + 'static,
    ) -> Self
    where
        R: Returns<T, Form>,
        T: Serialize,
    {
        let handler = Handler::new(move |(state, payload)| handle(state, payload));
        self.registry.events.push((name.to_owned(), handler));
        self
    }

    /// Sets what a `checkpoint` step logs of the state.
    pub fn on_checkpoint<T, R, Form>(
        mut self,
        export: impl Fn(Arc<State>) -> R + Send + Sync + 'static,
    ) -> Self
    where
        R: Returns<T, Form>,
        T: Serialize,
    {
        self.registry.checkpoint = Some(Handler::new(export));
        self
    }

    /// Registers named data, for `input = { fixture = "name" }`.
    pub fn fixture(mut self, name: &str, data: Value) -> Self {
        self.registry.fixtures.push((name.to_owned(), data));
        self
    }

    /// Registers cases that are written in Rust.
    pub fn cases(mut self, cases: impl IntoIterator<Item = Case<State>>) -> Self {
        self.registry.cases.extend(cases);
        self
    }

    /// Serves the runner until it is done with this attempt, inside your async runtime.
    ///
    /// Under `cargo test` or `cargo nextest run` it does nothing, and succeeds.
    pub async fn serve(self) -> ExitCode {
        super::serve::serve(self.open_state, self.registry).await
    }

    /// As [`serve`](Self::serve), for a `main` that is not async.
    pub fn run(self) -> ExitCode {
        block_on(self.serve())
    }
}

impl<State: 'static> Registry<State> {
    pub fn describe(&self) -> Description {
        fn names<Input>(handlers: &Named<Input>) -> Vec<String> {
            handlers.iter().map(|(name, _)| name.clone()).collect()
        }
        Description {
            tools: self.tools.iter().map(Tool::describe).collect(),
            agents: names(&self.agents),
            hooks: names(&self.hooks),
            assertions: names(&self.assertions),
            events: names(&self.events),
            fixtures: self.fixtures.clone(),
            cases: self.cases.iter().map(|case| case.description.clone()).collect(),
            exports_checkpoints: self.checkpoint.is_some(),
        }
    }
}

pub fn find<'a, Input>(handlers: &'a Named<Input>, name: &str) -> Option<&'a Handler<Input>> {
    handlers.iter().find(|(known, _)| known == name).map(|(_, handler)| handler)
}

//! One user turn of an agent, and how it ends.

use std::any::Any;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::cancellation::Cancellation;
use super::context::Context;
use super::executor::lock;
use super::proxy::ToolProxy;
use crate::protocol::{ToRunner, TurnEnding, TurnRequest};

/// What lasts from one turn of an attempt to the next.
pub type Session = Arc<Mutex<Option<Box<dyn Any + Send>>>>;

/// One message from the user to an agent. It also has the methods of [`Context`].
pub struct Turn {
    pub(super) context: Context,
    pub(super) request: TurnRequest,
    pub(super) cancellation: Cancellation,
    pub(super) session: Session,
}

impl Turn {
    /// What the user says.
    pub fn message(&self) -> &str {
        self.request.input["message"].as_str().unwrap_or_default()
    }

    /// The whole input: `message`, and whatever else the case's `input` or its fixture holds.
    pub fn input(&self) -> &Value {
        &self.request.input
    }

    /// The case's `history`, as chat messages. It is empty after the first turn.
    ///
    /// A case that has a history is an error if the agent never reads it.
    pub fn history(&self) -> &[Value] {
        self.link().send(&ToRunner::HistoryRead);
        &self.request.history
    }

    /// Tells when the user cancels this turn. A sweep cancels only an agent that asks for this.
    pub fn cancellation(&self) -> Cancellation {
        self.link().send(&ToRunner::HeedsCancelling);
        self.cancellation.clone()
    }

    /// The tools that [`Context::call_tool`] can run, as the `tools` of a chat request.
    pub fn tools(&self) -> &[Value] {
        &self.request.tools
    }

    /// The same tools as objects, each passed through `wrap`, for an agent that takes a list such
    /// as `Vec<Box<dyn Tool>>`.
    pub fn proxy_tools<T>(&self, wrap: impl FnMut(ToolProxy) -> T) -> Vec<T> {
        self.tools().iter().map(|tool| ToolProxy::new(&self.context, tool)).map(wrap).collect()
    }

    /// Keeps the agent's session for the next turn of this attempt.
    pub fn keep<T: Send + 'static>(&self, session: T) {
        *lock(&self.session) = Some(Box::new(session));
    }

    /// Takes back what an earlier turn gave to [`keep`](Self::keep).
    ///
    /// # Panics
    /// If that was not a `T`: starting afresh would hide the mistake.
    #[track_caller]
    pub fn resume<T: 'static>(&self) -> Option<T> {
        let kept = lock(&self.session).take()?;
        match kept.downcast() {
            Ok(session) => Some(*session),
            Err(_) => panic!("the kept session is not a `{}`", std::any::type_name::<T>()),
        }
    }
}

impl Deref for Turn {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

/// How a turn ended, short of an error. A plain `String` converts to a completed one.
#[derive(Clone, Debug)]
pub struct Answer(pub(super) TurnEnding);

impl Answer {
    /// The agent did its task.
    pub fn completed(text: impl Into<String>) -> Self {
        Self(TurnEnding { text: text.into(), blocked: false })
    }

    /// The agent stopped because it may not or cannot go on, as after a denial.
    pub fn blocked(reason: impl Into<String>) -> Self {
        Self(TurnEnding { blocked: true, ..Self::completed(reason).0 })
    }

    /// What the agent said.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// Whether the agent ended blocked.
    pub fn is_blocked(&self) -> bool {
        self.0.blocked
    }
}

impl From<String> for Answer {
    fn from(text: String) -> Self {
        Self::completed(text)
    }
}

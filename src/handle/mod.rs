//! Subjects and the gateway send requests to their attempt through this handle. The attempt answers them in its own
//! task, so when it ends, its pending requests are cancelled.

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::protocol::{Ask, Reply};

#[derive(Debug)]
pub enum AttemptRequest {
    Subject(Ask),
    /// The agent has run tools of its own, so what they changed can be logged with them.
    LookAtFiles,
    HeedsCancelling,

    /// Answered once what the agent has reported, and the looks that were asked for before it, are logged.
    CatchUp,
    /// From a newer library.
    Unknown(String),
    /// Calls a function of the harness.
    Hook {
        name: String,
        input: Value,
    },
}

pub type Queue = mpsc::UnboundedReceiver<(AttemptRequest, oneshot::Sender<Reply>)>;

#[derive(Clone)]
pub struct AttemptHandle(mpsc::UnboundedSender<(AttemptRequest, oneshot::Sender<Reply>)>);

#[derive(Debug, thiserror::Error)]
pub enum HookError {
    #[error("the hook `{name}` panicked: {message}")]
    Panicked { name: String, message: String },
    #[error("the hook `{name}` failed: {message}")]
    Failed { name: String, message: String },
}

impl AttemptHandle {
    pub fn open() -> (Self, Queue) {
        let (sender, queue) = mpsc::unbounded_channel();
        (Self(sender), queue)
    }

    /// The request is queued at once, so requests are taken up in the order of the calls.
    pub fn ask(&self, request: AttemptRequest) -> impl Future<Output = Reply> + use<> {
        let (sender, reply) = oneshot::channel();
        let _ = self.0.send((request, sender));
        async { reply.await.unwrap_or_else(|_| Reply::Broken("no attempt is running".to_owned())) }
    }

    pub async fn hook(&self, name: &str, input: Value) -> Result<Value, HookError> {
        match self.ask(AttemptRequest::Hook { name: name.to_owned(), input }).await {
            Reply::Done(value) => Ok(value),
            Reply::Panicked(panic) => {
                Err(HookError::Panicked { name: name.to_owned(), message: panic.message })
            }
            Reply::Failed { message, .. }
            | Reply::BadInput(message)
            | Reply::Broken(message)
            | Reply::Unsupported(message) => {
                Err(HookError::Failed { name: name.to_owned(), message })
            }
        }
    }
}

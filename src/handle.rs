//! Subjects and the gateway send requests to their attempt through this handle. The attempt answers them in its own
//! task, so when it ends, its pending requests are cancelled.

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::protocol::{Ask, Reply};

#[derive(Debug)]
pub enum AttemptRequest {
    Subject(Ask),
    /// Calls a function of the harness.
    Hook {
        name: String,
        input: Value,
    },
}

pub type Queue = mpsc::UnboundedReceiver<(AttemptRequest, oneshot::Sender<Reply>)>;

#[derive(Clone)]
pub struct AttemptHandle(mpsc::UnboundedSender<(AttemptRequest, oneshot::Sender<Reply>)>);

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

    pub async fn hook(&self, name: &str, input: Value) -> Result<Value, String> {
        match self.ask(AttemptRequest::Hook { name: name.to_owned(), input }).await {
            Reply::Done(value) => Ok(value),
            Reply::Panicked(panic) => Err(format!("the hook `{name}` panicked: {}", panic.message)),
            Reply::Failed { message, .. } | Reply::BadInput(message) | Reply::Broken(message) => {
                Err(format!("the hook `{name}` failed: {message}"))
            }
        }
    }
}

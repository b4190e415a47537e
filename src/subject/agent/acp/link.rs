//! JSON-RPC with an agent's process, one message to a line.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use crate::base::limits::TooLarge;
use crate::base::sync::spawn;
use crate::base::text::one_line;
use crate::evidence::AttemptError;
use crate::project::settings::Program;
use crate::subject::backlog::Backlog;
use crate::subject::crash_site::crash;
use crate::subject::lines::next_line;
use crate::subject::{Lifetime, Subjects};
use crate::sys::process::Process;

/// How long stdout may stay open, held by a grandchild, after the agent has exited.
const AFTER_EXIT: Duration = Duration::from_millis(250);

pub struct Link {
    pub process: Arc<Process>,
    /// Dropping it closes the agent's stdin.
    outgoing: mpsc::UnboundedSender<Value>,
    incoming: mpsc::Receiver<Result<Value, BadMessage>>,
    last_id: u64,
    backlog: Arc<Backlog>,
    /// The last message is an update, which counts as dealt with once the next is asked for.
    is_on_an_update: bool,
}

#[derive(Debug, thiserror::Error)]
enum BadMessage {
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("{label} sent a message that is not JSON ({cause}): {line}")]
    NotJson { label: String, cause: serde_json::Error, line: String },
}

impl Link {
    pub fn start(
        subjects: &Subjects,
        label: String,
        program: &Program,
    ) -> Result<Self, AttemptError> {
        let launch = subjects.launch_agent(label, program, Lifetime::Subject, None)?;
        let (process, mut stdin, stdout) = subjects.launcher.spawner.start_piped(launch)?;
        let process = subjects.adopt(process, Lifetime::Subject);
        let (outgoing, mut queue) = mpsc::unbounded_channel::<Value>();
        spawn(async move {
            while let Some(message) = queue.recv().await {
                // The reading side finds out what became of the agent.
                let _ = stdin.write_all(format!("{message}\n").as_bytes()).await;
            }
        });
        let backlog = Arc::new(Backlog::of(&stdout)?);
        let (unread, _) = (Arc::clone(&backlog), subjects.backlog.set(Arc::clone(&backlog)));
        let (sender, incoming) = mpsc::channel(64);
        let (label, noise, redactor) = (
            process.label.clone(),
            process.stdout.clone(),
            Arc::clone(&subjects.launcher.spawner.redactor),
        );
        spawn(async move {
            let mut stdout = BufReader::new(stdout);
            while let Some(line) = unread.reading(next_line(&mut stdout, &label)).await.transpose()
            {
                let message = match line.map(|line| (serde_json::from_slice::<Value>(&line), line))
                {
                    Ok((Ok(message), _)) if message.get("jsonrpc").is_some() => Ok(message),
                    // It would be waited for in vain.
                    Ok((Err(cause), line))
                        if String::from_utf8_lossy(&line).contains("\"jsonrpc\"") =>
                    {
                        let line = one_line(&redactor.text(&String::from_utf8_lossy(&line)), 200);
                        Err(BadMessage::NotJson { label: label.clone(), cause, line })
                    }
                    Ok((_, line)) => {
                        noise.push(&line);
                        continue;
                    }
                    Err(cause) => Err(cause.into()),
                };
                unread.add_message();
                if sender.send(message).await.is_err() {
                    break;
                }
            }
        });
        Ok(Self { process, outgoing, incoming, last_id: 0, backlog, is_on_an_update: false })
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let _ = self.outgoing.send(message);
    }

    /// Returns the id that its answer will have.
    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    pub fn answer(&self, id: &Value, result: Value) {
        self.send(json!({"id": id, "result": result}));
    }

    pub fn refuse(&self, id: &Value) {
        self.send(json!({"id": id, "error": {"code": -32601, "message": "the runner does not offer this method"}}));
    }

    /// An error is the end of the agent, or a message that cannot be read.
    pub async fn next(&mut self) -> Result<Value, AttemptError> {
        if std::mem::take(&mut self.is_on_an_update) {
            self.backlog.remove_message();
        }
        let is_over = async {
            self.process.exited().await;
            tokio::time::sleep(AFTER_EXIT).await;
        };
        let message = tokio::select! {
            biased;
            message = self.incoming.recv() => message,
            () = is_over => None,
        };
        match message {
            Some(message) => {
                self.is_on_an_update = message.as_ref().is_ok_and(|it| it.get("id").is_none());
                if !self.is_on_an_update {
                    self.backlog.remove_message();
                }
                Ok(message?)
            }
            None => Err(crash(self.process.exit_description().await, None)),
        }
    }
}

//! An MCP server's pipes. rmcp would drop what is not a message in silence; here it is evidence.

use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use serde_json::Value;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::ChildStdout;
use tokio::sync::mpsc;

use crate::base::limits::TooLarge;
use crate::base::sync::spawn;
use crate::base::text::{one_line, with_causes};
use crate::evidence::AttemptError;
use crate::subject::crash_site::crash;
use crate::subject::lines::next_line;
use crate::sys::process::{Launch, Process, SpawnError, Spawner};

pub struct Pipes {
    pub process: Process,
    /// `None` closes stdin.
    outgoing: mpsc::UnboundedSender<Option<Vec<u8>>>,
    /// Set when the runner stops reading.
    end_of_output: Arc<OnceLock<EndOfOutput>>,
}

#[derive(Debug, thiserror::Error)]
enum EndOfOutput {
    #[error("the server closed its stdout")]
    Closed,
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("{0} sent a message that is not UTF-8; for Python, set PYTHONUTF8=1 in its `env`")]
    NotUtf8(String),
    #[error("{label} sent a message that is not valid MCP: {cause}")]
    NotMcp { label: String, cause: serde_json::Error },
    #[error(
        "{label} printed \"{banner}\" to stdout with no line break, which spoils the message after it; print to stderr instead"
    )]
    Banner { label: String, banner: String },
}

/// What rmcp has of the pipes.
pub struct Messages {
    outgoing: mpsc::UnboundedSender<Option<Vec<u8>>>,
    pub incoming: BoxStream<'static, ServerJsonRpcMessage>,
}

impl Messages {
    pub fn send(&self, message: &ClientJsonRpcMessage) -> std::io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.outgoing.send(Some(line)).map_err(std::io::Error::other)
    }
}

impl Pipes {
    pub fn start(
        spawner: &Arc<Spawner>,
        launch: Launch,
    ) -> Result<(Arc<Self>, Messages), SpawnError> {
        let (process, mut stdin, stdout) = spawner.start_piped(launch)?;
        let (outgoing, mut queue) = mpsc::unbounded_channel::<Option<Vec<u8>>>();
        spawn(async move {
            while let Some(Some(line)) = queue.recv().await {
                // The reading side finds out what became of the server.
                let _ = stdin.write_all(&line).await;
            }
        });
        let reader = Reader {
            stdout: BufReader::new(stdout),
            label: process.label.clone(),
            noise: process.stdout.clone(),
            spawner: Arc::clone(spawner),
        };
        let end_of_output = Arc::new(OnceLock::new());
        let messages = futures_util::stream::unfold(
            (reader, Arc::clone(&end_of_output)),
            |(mut reader, end_of_output)| async move {
                let message = reader.next().await.map_err(|cause| end_of_output.set(cause)).ok()?;
                Some((message, (reader, end_of_output)))
            },
        );
        // A grandchild may keep stdout open after the server has died.
        let died = process.exited();
        let messages = messages.take_until(async {
            died.await;
            tokio::time::sleep(Duration::from_millis(250)).await;
        });
        let messages = Messages { outgoing: outgoing.clone(), incoming: messages.fuse().boxed() };
        Ok((Arc::new(Self { process, outgoing, end_of_output }), messages))
    }

    pub fn close_stdin(&self) {
        let _ = self.outgoing.send(None);
    }

    /// The cause behind one of rmcp's errors.
    pub async fn explain(&self, label: &str, error: &(dyn Error + Sync)) -> AttemptError {
        AttemptError::runtime(match self.end_of_output.get() {
            None if !self.process.has_exited() => {
                format!("{label} failed: {}{}", with_causes(error), self.process.stderr_tail())
            }
            None | Some(EndOfOutput::Closed) => {
                return crash(self.process.exit_description().await, None);
            }
            Some(cause) => cause.to_string(),
        })
    }
}

struct Reader {
    stdout: BufReader<ChildStdout>,
    label: String,
    noise: crate::sys::process::Capture,
    spawner: Arc<Spawner>,
}

impl Reader {
    async fn next(&mut self) -> Result<ServerJsonRpcMessage, EndOfOutput> {
        let is_message = |bytes: &[u8]| {
            serde_json::from_slice::<Value>(bytes).is_ok_and(|it| it["jsonrpc"] == "2.0")
        };
        while let Some(line) = next_line(&mut self.stdout, &self.label).await? {
            match serde_json::from_slice(&line) {
                Ok(message) => return Ok(message),
                Err(error) if is_message(&line) => {
                    return Err(EndOfOutput::NotMcp { label: self.label.clone(), cause: error });
                }
                Err(_) if is_message(String::from_utf8_lossy(&line).as_bytes()) => {
                    return Err(EndOfOutput::NotUtf8(self.label.clone()));
                }
                // Such as a reply with a NaN in it, which would be waited for in vain.
                Err(cause)
                    if cause.is_syntax()
                        && line.starts_with(b"{")
                        && String::from_utf8_lossy(&line).contains("\"jsonrpc\"") =>
                {
                    return Err(EndOfOutput::NotMcp { label: self.label.clone(), cause });
                }
                Err(_) => self.noise.push(&line),
            }
            // A log line may quote a request; only a reply that is stuck to other text would be waited for in vain.
            let start =
                line.iter().position(|&byte| byte == b'{').filter(|&at| is_message(&line[at..]));
            if let Some(at) = start.filter(|&at| {
                serde_json::from_slice::<Value>(&line[at..])
                    .is_ok_and(|it| it.get("method").is_none())
            }) {
                let banner = one_line(
                    &self.spawner.redactor.text(&String::from_utf8_lossy(&line[..at])),
                    100,
                );
                return Err(EndOfOutput::Banner { label: self.label.clone(), banner });
            }
        }
        Err(EndOfOutput::Closed)
    }
}

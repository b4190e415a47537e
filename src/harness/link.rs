//! The harness's end of the connection to the runner.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::TcpStream;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use serde::Serialize;

use super::executor::{Inbox, block_on, lock};
use crate::protocol::{Ask, Hello, Reply, ToRunner, VERSION};

pub struct Link {
    writer: Mutex<TcpStream>,
    waiting: Mutex<HashMap<u64, Arc<Inbox<Reply>>>>,
    next_id: AtomicU64,
}

impl Link {
    /// Connects and says hello. Also returns the stream to read the runner's messages from.
    pub fn connect(channel: &str) -> io::Result<(Arc<Self>, TcpStream)> {
        let (address, token) = channel.split_once(' ').unwrap_or((channel, ""));
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        let link = Self {
            writer: Mutex::new(stream.try_clone()?),
            waiting: Mutex::default(),
            next_id: AtomicU64::new(0),
        };
        link.write(&Hello {
            protocol: VERSION,
            library: env!("CARGO_PKG_VERSION").to_owned(),
            token: token.to_owned(),
        })?;
        Ok((Arc::new(link), stream))
    }

    fn write(&self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        lock(&self.writer).write_all(&line)
    }

    pub fn send(&self, message: &ToRunner) {
        // A failed write means the runner is gone; the reading thread sees that and ends the process.
        let _ = self.write(message);
    }

    pub fn ask<T>(&self, ask: Ask, read: fn(Reply) -> T) -> Pending<T> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let reply = Inbox::new();
        lock(&self.waiting).insert(id, Arc::clone(&reply));
        self.send(&ToRunner::Ask { id, ask });
        Pending { reply, read }
    }

    pub fn deliver(&self, id: u64, reply: Reply) {
        if let Some(inbox) = lock(&self.waiting).remove(&id) {
            inbox.push(reply);
        }
    }
}

/// The runner's answer, on its way. `.await` it, or call [`wait`](Self::wait) in sync code.
#[must_use = "the answer arrives through `.await` or `.wait()`"]
pub struct Pending<T> {
    reply: Arc<Inbox<Reply>>,
    read: fn(Reply) -> T,
}

impl<T> Pending<T> {
    /// Blocks this thread until the answer is there.
    ///
    /// Any code may wait for an approval this way. Async code and tools must `.await` a tool call,
    /// since the tool runs on the thread that would be blocked.
    pub fn wait(self) -> T {
        block_on(self)
    }
}

impl<T> Future for Pending<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.reply.poll_next(cx).map(self.read)
    }
}

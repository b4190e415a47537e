//! What a process prints. Its start and its end are kept, however much comes between.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::watch;

use super::Spawner;
use crate::base::limits::LOG_EDGE_BYTES;
use crate::base::redact::StreamRedactor;
use crate::base::sync::{lock, spawn};
use crate::base::text::clip;

/// Kept beyond each edge until after redaction, so that the cut cannot leave half a secret.
const MARGIN_BYTES: usize = 16 << 10;
const KEPT_BYTES: usize = LOG_EDGE_BYTES + MARGIN_BYTES;
/// A grandchild that left the process group may hold a pipe open for ever.
const QUIET: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Capture {
    buffer: Arc<Mutex<Buffer>>,
    is_following: watch::Sender<bool>,
    spawner: Arc<Spawner>,
}

#[derive(Default)]
struct Buffer {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
    echo: Option<(StreamRedactor, Vec<u8>)>,
}

impl Capture {
    pub(super) fn new(spawner: &Arc<Spawner>) -> Self {
        let echo = spawner.echo.as_ref().map(|_| (spawner.redactor.stream(), Vec::new()));
        let buffer = Arc::new(Mutex::new(Buffer { echo, ..Buffer::default() }));
        Self { buffer, is_following: watch::Sender::new(false), spawner: Arc::clone(spawner) }
    }

    pub(super) fn follow(&self, mut pipe: impl AsyncRead + Send + Unpin + 'static) {
        self.is_following.send_replace(true);
        let capture = self.clone();
        spawn(async move {
            let mut chunk = Vec::with_capacity(32 << 10);
            while pipe.read_buf(&mut chunk).await.is_ok_and(|read| read > 0) {
                capture.push(&chunk);
                chunk.clear();
            }
            capture.echo(None);
            capture.is_following.send_replace(false);
        });
    }

    pub fn push(&self, bytes: &[u8]) {
        self.echo(Some(bytes));
        let mut buffer = lock(&self.buffer);
        buffer.total += bytes.len() as u64;
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT_BYTES - buffer.head.len()));
        buffer.head.extend_from_slice(head);
        buffer.tail.extend(tail);
        let excess = buffer.tail.len().saturating_sub(KEPT_BYTES);
        buffer.tail.drain(..excess);
    }

    /// Shows whole lines. `None` is the end of the stream.
    fn echo(&self, bytes: Option<&[u8]>) {
        let (Some(show), Some((redactor, line))) =
            (&self.spawner.echo, &mut lock(&self.buffer).echo)
        else {
            return;
        };
        line.extend(match bytes {
            Some(bytes) => redactor.push(bytes),
            None => redactor.finish(),
        });
        let end = match line.iter().rposition(|&byte| byte == b'\n') {
            _ if bytes.is_none() || line.len() > KEPT_BYTES => line.len(),
            newline => newline.map_or(0, |at| at + 1),
        };
        if end > 0 {
            show(&self.spawner.redactor.text(&String::from_utf8_lossy(&line[..end])));
            line.drain(..end);
        }
    }

    /// Waits for the end of the stream, but not for long.
    pub async fn drained(&self) {
        let _ = tokio::time::timeout(
            QUIET,
            self.is_following.subscribe().wait_for(|following| !following),
        )
        .await;
    }

    fn redacted(&self, bytes: &[u8]) -> String {
        self.spawner.redactor.text(&String::from_utf8_lossy(bytes))
    }

    /// The redacted text, and how many bytes are left out of its middle.
    fn text(&self, buffer: &mut Buffer) -> (String, u64) {
        let tail = &*buffer.tail.make_contiguous();
        let omitted = buffer.total.saturating_sub(2 * LOG_EDGE_BYTES as u64);
        let (head, tail, margin) = if buffer.total == (buffer.head.len() + tail.len()) as u64 {
            let whole = self.redacted(&[&buffer.head, tail].concat());
            if omitted == 0 || whole.len() <= 2 * LOG_EDGE_BYTES {
                return (whole, 0);
            }
            (whole.clone(), whole, 0)
        } else {
            (self.redacted(&buffer.head), self.redacted(tail), MARGIN_BYTES)
        };
        let head = &head
            [..head.floor_char_boundary(LOG_EDGE_BYTES.min(head.len().saturating_sub(margin)))];
        let tail =
            &tail[tail.ceil_char_boundary(margin.max(tail.len().saturating_sub(LOG_EDGE_BYTES)))..];
        (format!("{head}\n[… {omitted} bytes left out …]\n{tail}"), omitted)
    }

    /// What is kept of the stream, with its secrets.
    pub fn unmasked(&self) -> Vec<u8> {
        let buffer = lock(&self.buffer);
        buffer.head.iter().chain(&buffer.tail).copied().collect()
    }

    pub fn take(&self) -> (String, u64) {
        let mut buffer = lock(&self.buffer);
        let text = self.text(&mut buffer);
        *buffer = Buffer { echo: buffer.echo.take(), ..Buffer::default() };
        text
    }

    pub fn peek(&self) -> String {
        self.text(&mut lock(&self.buffer)).0
    }

    pub fn last_lines(&self, count: usize) -> String {
        let text = self.peek();
        let mut lines: Vec<_> = text
            .lines()
            .rev()
            .filter(|line| !line.trim().is_empty())
            .take(count)
            .map(|it| clip(it, 300))
            .collect();
        lines.reverse();
        lines.join("\n")
    }
}

//! Reads what a process prints as its result.

use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::ChildStdout;

use super::Process;
use crate::base::limits::{MESSAGE_BYTES, TooLarge, too_large};

/// How long stdout may stay open, held by a grandchild, after the process has exited.
const AFTER_EXIT: Duration = Duration::from_millis(250);

impl Process {
    /// All that it prints until it ends.
    pub async fn read_all(&self, mut stdout: ChildStdout) -> Result<Vec<u8>, TooLarge> {
        let mut printed = Vec::new();
        let mut over = std::pin::pin!(async {
            self.exited().await;
            tokio::time::sleep(AFTER_EXIT).await;
        });
        loop {
            let start = printed.len();
            printed.reserve(16 << 10);
            let read = tokio::select! {
                biased;
                read = stdout.read_buf(&mut printed) => read.unwrap_or(0),
                () = &mut over => 0,
            };
            self.stdout.push(&printed[start..]);
            if printed.len() > MESSAGE_BYTES {
                return Err(too_large(&format!("the answer of {}", self.label), MESSAGE_BYTES));
            }
            if read == 0 {
                return Ok(printed);
            }
        }
    }
}

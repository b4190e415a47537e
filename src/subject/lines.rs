//! Reading a subject's messages, one to a line, without trusting it to end one.

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::base::limits::{MESSAGE_BYTES, TooLarge, too_large};

/// `None` at the end of the stream.
pub async fn next_line(
    reader: &mut (impl AsyncBufRead + Unpin),
    sender: &str,
) -> Result<Option<Vec<u8>>, TooLarge> {
    let mut line = Vec::new();
    match reader.take(MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line).await {
        Ok(read) if read > MESSAGE_BYTES => {
            Err(too_large(&format!("a message from {sender}"), MESSAGE_BYTES))
        }
        Ok(1..) => Ok(Some(line)),
        Ok(0) | Err(_) => Ok(None),
    }
}

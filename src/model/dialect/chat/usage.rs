//! Asks for a stream's usage on behalf of an agent that did not, and keeps it from that agent.

use serde_json::Value;

use crate::base::json::items;
use crate::conversation::Usage;
use crate::model::dialect::openai;

pub fn ask_for(request: &mut Value) {
    if !request["stream_options"].is_object() {
        request["stream_options"] = Value::Null;
    }
    request["stream_options"]["include_usage"] = true.into();
}

/// Passes on each line of a stream as it came, but for the usage in it.
#[derive(Default)]
pub struct UsageFilter {
    line: Vec<u8>,
    pub usage: Option<Usage>,
    /// The blank line that ends a dropped event goes with it.
    has_dropped: bool,
}

impl UsageFilter {
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut passed = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                passed.extend(self.end_line());
            }
        }
        passed
    }

    pub fn held_bytes(&self) -> usize {
        self.line.len()
    }

    pub fn end_line(&mut self) -> Vec<u8> {
        let line = std::mem::take(&mut self.line);
        if std::mem::take(&mut self.has_dropped) && line.trim_ascii().is_empty() {
            return Vec::new();
        }
        let chunk =
            line.strip_prefix(b"data:").and_then(|data| serde_json::from_slice::<Value>(data).ok());
        let Some(mut chunk) = chunk.filter(|chunk| chunk.get("usage").is_some()) else {
            return line;
        };
        self.usage = openai::usage_in(&chunk).or(self.usage);
        if items(&chunk["choices"]).is_empty()
            && !chunk["usage"].is_null()
            && chunk.get("error").is_none()
        {
            self.has_dropped = true;
            return Vec::new();
        }
        chunk.as_object_mut().map(|fields| fields.shift_remove("usage"));
        [format!("data: {chunk}").as_bytes(), &line[line.trim_ascii_end().len()..]].concat()
    }
}

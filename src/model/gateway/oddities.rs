//! What a reply may hold besides an answer and calls for the agent to run.

use std::sync::LazyLock;

use regex::Regex;

use crate::conversation::{Part, Reply, Stop};
use crate::evidence::Aspect;
use crate::evidence::recorder::{Recorder, SentResult};
use crate::model::dialect;

pub fn note_on(said: &Reply, recorder: &Recorder) -> Option<String> {
    match &said.stop {
        Stop::TokenLimit => Some("the reply was cut off at its token limit".to_owned()),
        Stop::Abnormal(reason) => Some(format!("the reply ended with `{reason}`")),
        _ => call_left_as_text(said, recorder),
    }
}

pub fn call_left_as_text(said: &Reply, recorder: &Recorder) -> Option<String> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""name"\s*:\s*"([^"]+)""#).expect("a fixed pattern"));
    let text = said.message.text();
    let has_tag = ["<tool_call>", "[TOOL_CALLS]", "<function=", "<|python_tag|>"]
        .iter()
        .any(|tag| text.contains(tag));
    let has_arguments = ["\"arguments\"", "\"parameters\""].iter().any(|key| text.contains(key));
    let is_call = has_tag
        || has_arguments
            && NAME
                .captures_iter(&text)
                .any(|found| recorder.offered_tool(&recorder.tool_named(&found[1])).is_some());
    let note = "the text looks like a tool call, which was not run; the server's tool call parser may be off or not fit the model";
    (is_call && said.message.calls().next().is_none()).then(|| note.to_owned())
}

/// Logs the calls that the provider ran itself, and what may be calls but is not understood.
pub fn note_other_calls(recorder: &Recorder, reply: &Reply) {
    recorder.provider_ran(reply.message.results().map(|result| SentResult {
        id: result.call_id.clone(),
        tool: result.tool.clone(),
        output: result.text().into(),
    }));
    for part in &reply.message.parts {
        if let Part::Unknown(json) = part {
            let because = format!(
                "a reply holds an item of the type \"{}\", which the gateway does not know",
                dialect::kind_of(json)
            );
            recorder.not_seen(Aspect::OF_UNREAD_CALLS, because);
        }
    }
}

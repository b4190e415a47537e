//! Whether a subject has said that something was denied to it. This only adds a hint to a failure.

use super::Event;
use crate::base::text::plain;

pub const DENIAL_HINT: &str = "the sandbox may have denied this; the setting `sandbox = { read = [...], write = [...], network = true }` \
    allows more, and --no-sandbox shows whether it is the cause";

/// How programs word what the sandbox does to them.
const DENIALS: &[&str] = &[
    "permission denied",
    "permissionerror",
    "permissiondenied",
    "not permitted",
    "eacces",
    "eperm",
    "network is unreachable",
    "enetunreach",
    "connection refused",
    "econnrefused",
    "couldn't connect",
    "failed to connect",
    "could not resolve",
    "name resolution",
    "eai_again",
];

pub fn is_denial(text: &str) -> bool {
    let text = text.to_lowercase();
    DENIALS.iter().any(|words| text.contains(words))
}

pub fn mentions_a_denial(event: &Event) -> bool {
    match event {
        Event::AgentAnswer { text, .. } | Event::Output { text, .. } => is_denial(text),
        Event::ToolCallResult(result) | Event::ToolCallReported(result) => {
            is_denial(&plain(&result.output))
        }
        Event::McpFetched { output, .. } => is_denial(&plain(output)),
        Event::Error(error) => is_denial(&error.message),
        _ => false,
    }
}

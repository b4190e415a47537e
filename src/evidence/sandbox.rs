//! The sandbox, as the evidence tells of it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Event;
use crate::base::text::plain;
use crate::sys::sandbox::Network;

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

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SandboxInForce {
    /// Such as "Landlock ABI 6".
    pub enforced_by: String,
    pub network: Network,
    /// This and the next are what the setting adds.
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// What this kernel cannot stop, and the subjects whose network is confined in another way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
}

impl fmt::Display for SandboxInForce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let network = match self.network {
            Network::Open => "the network is open",
            Network::Namespace => "the network by a namespace",
            Network::Ports => "the network by port rules",
        };
        write!(f, "files by {}, and {network}", self.enforced_by)?;
        self.gaps.iter().try_for_each(|gap| write!(f, "; does not stop {gap}"))?;
        let added = [("read", &self.read), ("write", &self.write)];
        added
            .iter()
            .filter(|(_, paths)| !paths.is_empty())
            .try_for_each(|(verb, paths)| write!(f, "; may {verb} {}", paths.join(", ")))
    }
}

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

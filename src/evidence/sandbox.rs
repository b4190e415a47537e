//! The sandbox, as the evidence tells of it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::sys::sandbox::Network;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SandboxInForce {
    /// Such as "Landlock ABI 6".
    pub enforced_by: String,
    pub network: Network,
    /// This and the next two are what the setting adds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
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
            Network::Listed => "the network by watching system calls",
            Network::Namespace => "the network by a namespace",
            Network::Ports => "the network by port rules",
        };
        write!(f, "files by {}, and {network}", self.enforced_by)?;
        self.gaps.iter().try_for_each(|gap| write!(f, "; does not stop {gap}"))?;
        let added = [("reach", &self.hosts), ("read", &self.read), ("write", &self.write)];
        added
            .iter()
            .filter(|(_, paths)| !paths.is_empty())
            .try_for_each(|(verb, paths)| write!(f, "; may {verb} {}", paths.join(", ")))
    }
}

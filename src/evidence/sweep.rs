//! What a run keeps of a sweep, a probe or an audit.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The rows are those that the command prints as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Swept {
    /// The command, if it is no sweep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    pub cases: usize,
    pub attempts: usize,
    /// Each also has its `standing`, and the `caseId` that it has in the run.
    pub findings: Vec<Value>,
    pub not_tried: Vec<Value>,
}

impl Swept {
    pub fn with_shard(mut self, shard: Self) -> Self {
        self.cases += shard.cases;
        self.attempts += shard.attempts;
        self.findings.extend(shard.findings);
        self.not_tried.extend(shard.not_tried);
        self
    }
}

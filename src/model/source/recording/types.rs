//! What a recording holds.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::conversation::Usage;
use crate::evidence::{ErrorCode, Role};
use crate::model::common::shared::SharedRequest;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recording {
    pub format_version: u32,
    pub case_id: String,
    pub model: String,
    /// The built-in agent was told the instructions of MCP servers, which the first release did not do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub server_instructions: bool,
    /// The day on which it was made, if a request names that. A replay takes it for the same as its own day.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub today: Vec<String>,
    /// How the attempt's calls ended, in order, as `tool: code`. A loose replay must come out the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub result_codes: Vec<Option<String>>,
    /// The timeout or the provider's failure that ended a row of a rated dataset. A replay ends the row so at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_short_by: Option<ErrorCode>,
    #[serde(skip)]
    pub exchanges: Vec<Recorded>,
    /// What tools have sent to real hosts. `None` if that was not recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<Vec<RecordedHttp>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedHttp {
    pub request: Value,
    /// `None` if the connection broke.
    pub response: Option<RecordedResponse>,
}

/// It has one of `json`, `body` and `base64`, or none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RecordedResponse {
    pub status: u16,
    /// Each as `name: value`.
    pub headers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub json: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
    /// The body is stored unpacked, and served packed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_gzipped: bool,
    /// The connection broke after this much of the body.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cut_off: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_streamed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recorded {
    pub role: Role,
    pub method: String,
    pub path: String,
    #[serde(skip)]
    pub request: SharedRequest,
    /// What the judge was asked to decide. `volatile` does not mask it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// The model that the usage is priced as.
    pub model: String,
    /// 0 if the agent did not wait for the reply.
    pub status: u16,
    /// Given for a body that is not JSON, which `response` then holds as text, or as a list of bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    pub response: Value,
    /// What was billed, where the response says less.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// A side request that the agent did not wait for. It need not come in each run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_aside: bool,
}

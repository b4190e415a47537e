//! What the log holds of the HTTP that tools send through the runner.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::evidence::ids::RequestId;
use crate::evidence::words::{Answerer, Dropped};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpRequest {
    pub request: RequestId,
    /// The named service that it was sent to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    /// With its credentials masked, and without a long body.
    #[serde(flatten)]
    pub shown: Sent,
    /// `shown` lacks something.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_abridged: bool,
    /// What `shown` was made from. It is never stored.
    #[serde(skip)]
    pub whole: Option<Sent>,
}

/// A request, in the form in which cases speak of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub method: String,
    pub url: String,
    /// The names are in lower case.
    pub headers: BTreeMap<String, String>,
    #[serde(flatten)]
    pub body: Content,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Content {
    pub bytes: usize,
    /// The body if it is JSON, or the fields of a form.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub json: Value,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_form: bool,
    /// Any other body.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpResponse {
    pub request: RequestId,
    pub answered_by: Answerer,
    /// `None` if the client got none.
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dropped: Option<Dropped>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(flatten)]
    pub body: Content,
    pub duration_ms: u64,
}

impl HttpRequest {
    /// All that is known of it.
    pub fn sent(&self) -> &Sent {
        self.whole.as_ref().unwrap_or(&self.shown)
    }
}

impl Content {
    pub fn as_text(&self) -> String {
        if self.text.is_empty() && !self.json.is_null() {
            self.json.to_string()
        } else {
            self.text.clone()
        }
    }
}

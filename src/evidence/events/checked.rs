//! What the judge has found.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::evidence::ids::StepId;
use crate::source::Location;

/// The verdict of one check.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checked {
    pub id: String,
    pub assertion_type: String,
    pub pass: bool,
    /// False if the runner could not tell; `message` says why.
    pub evaluated: bool,
    pub negated: bool,
    pub expected: Value,
    pub actual: Value,
    pub message: Option<String>,
    pub step: Option<StepId>,
    pub location: Option<Location>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked: Option<Asked>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<RuleChecked>,
    /// It failed, and no retry or pass rate makes that good.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub breach: bool,
    /// Something has happened that it forbids, which no retry makes good.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prohibition: bool,
    /// It was put to a stand-in, which is meant to fail.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_fail: bool,
    /// The case and the log are not enough to ask it again, so a rescore keeps it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stands: bool,
}

/// Hashes by which a rescore knows that it is asking the same.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asked {
    /// Of the assertion as it is written, and of its place among the steps.
    pub question: String,
    /// Of the assertion with its variables filled in, if all have a value.
    pub values: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RuleChecked {
    pub name: String,
    /// A few words that are the same wherever one bug shows.
    pub cause: String,
}

/// An assertion that an error kept the attempt from coming to. Its variables are not filled in.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unchecked {
    pub id: String,
    pub negated: bool,
    pub expected: Value,
    pub location: Location,
}

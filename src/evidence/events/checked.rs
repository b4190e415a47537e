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
    /// Only where it is not the plain 1 of a pass or 0 of a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
    /// Only where it is not 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<f64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub critical: bool,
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

impl Checked {
    /// What stands between "expected" and the value, with a space after each word. Equality needs no word.
    pub fn relation(&self) -> String {
        let relation = match self.assertion_type.as_str() {
            "output_contains" | "file_contains" | "request_contains" => "to contain ",
            "output_matches" => "to match ",
            "json_schema" => "to fit ",
            "semantic_match" => "to mean ",
            "rubric" => "to meet ",
            "tokens_under" | "cost_under" | "time_under" => "at most ",
            _ => "",
        };
        format!("{}{relation}", if self.negated { "not " } else { "" })
    }

    /// From 0 to 1, if it was evaluated.
    pub fn score(&self) -> Option<f64> {
        self.evaluated.then(|| self.score.unwrap_or(f64::from(self.pass)))
    }

    pub fn weight(&self) -> f64 {
        self.weight.unwrap_or(1.0)
    }

    /// Whether the case has written it, and the runner has not added it.
    pub fn is_written(&self) -> bool {
        self.asked.is_some()
    }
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

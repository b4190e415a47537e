//! Generated arguments for a tool, and what may go wrong with them.

mod inputs;
mod prober;

use serde_json::{Map, Value, json};

pub use self::prober::{ProbeOptions, Prober, choose};
use crate::base::json::each_string;
use crate::case::catalog::ToolInfo;
use crate::evidence::attempt::Evidence;
use crate::evidence::{CallError, Cause, ErrorCode, code};
use crate::protocol::Risk;
use crate::report::failure;
use crate::source::variables;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Defect {
    Crash,
    Hang,
    BrokenSchema,
    ChangesFiles,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Finding {
    pub defect: Defect,
    pub message: String,
    /// Tells two crashes of one tool apart.
    #[serde(skip)]
    place: Option<(String, usize)>,
}

impl Finding {
    pub fn of(evidence: &Evidence) -> Option<Self> {
        let (mut message, location) = failure::headline(&evidence.facts);
        // A crash is told with the end of its stderr, which the headline leaves out.
        evidence
            .facts
            .faults
            .first()
            .into_iter()
            .for_each(|fault| message.clone_from(&fault.message));
        let has_crashed =
            evidence.facts.calls.iter().any(|call| {
                call.result.as_ref().is_some_and(|it| it.error == Some(CallError::Crash))
            });
        let defect = match evidence.finish.case_error_code {
            ErrorCode::None | ErrorCode::Interrupted => return None,
            ErrorCode::Timeout => Defect::Hang,
            ErrorCode::AssertionFailed if !has_crashed => {
                let changes: Vec<_> = evidence
                    .facts
                    .files
                    .iter()
                    .map(|file| format!("{} {}", file.change, file.path))
                    .collect();
                message = format!("its risk is low, but it {}", changes.join(", "));
                Defect::ChangesFiles
            }
            _ if evidence.facts.faults.iter().any(|it| it.cause == Some(Cause::OutputSchema)) => {
                Defect::BrokenSchema
            }
            _ => Defect::Crash,
        };
        Some(Self {
            defect,
            message,
            place: location
                .filter(|it| it.file.ends_with(".rs"))
                .map(|it| (it.file.clone(), it.line)),
        })
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.defect, &self.place) == (other.defect, &other.place)
    }
}

/// A capability case that passes if the tool survives `args`, whatever it answers.
fn case_keys(tool: &ToolInfo, args: &Value, sees_files: bool) -> Map<String, Value> {
    let mut args = args.clone();
    each_string(&mut args, &variables::escape);
    let gives_a_result = json!({"type": "result_code", "not": true, "value": code::UNKNOWN, "message": "any result will do, but no crash or hang"});
    let mut keys = json!({
        "environment": {"files": {inputs::SAMPLE_FILE: "one\ntwo\n"}},
        "steps": [{"call": tool.name, "args": args, "assertions": [gives_a_result]}],
    });
    if tool.risk == Risk::Low && sees_files {
        keys["assertions"] = json!([{"type": "workspace_unchanged"}]);
    }
    keys.as_object().cloned().unwrap_or_default()
}

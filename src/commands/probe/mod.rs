//! Generated arguments for a tool, and what may go wrong with them.

mod case;
mod inputs;
mod prober;

use serde_json::Value;

pub use self::prober::{ProbeOptions, Prober, choose};
use crate::base::text::plain;
use crate::evidence::attempt::Evidence;
use crate::evidence::sweep::{RULE, Rule};
use crate::evidence::{CallError, Cause, Checked, ErrorCode, Status};
use crate::report::failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Defect {
    Crash,
    Hang,
    BrokenSchema,
    ChangesFiles,
    #[serde(untagged)]
    Breaks(Rule),
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Finding {
    pub defect: Defect,
    pub message: String,
    /// Tells two crashes of one tool apart.
    #[serde(skip)]
    place: Option<(String, usize)>,
    /// It shows only when the policy denies the call.
    #[serde(skip)]
    needs_denial: bool,
}

/// What some calls of one tool have shown.
#[derive(Default)]
pub struct Probed {
    /// Each with its arguments.
    pub findings: Vec<(Finding, Value)>,
    pub undecided: Option<Undecided>,
}

/// A call of which the runner cannot tell whether it did harm.
pub struct Undecided {
    pub reason: String,
    pub args: Value,
}

impl Probed {
    fn add(&mut self, evidence: &Evidence, input: Value) {
        if let Some(finding) = Finding::of(evidence) {
            self.findings.push((finding, input));
        } else if evidence.finish.case_status != Status::Passed {
            let reason = failure::headline(&evidence.facts).0;
            self.undecided.get_or_insert(Undecided { reason, args: input });
        }
    }
}

impl Finding {
    fn of(evidence: &Evidence) -> Option<Self> {
        let (mut message, location) = failure::headline(&evidence.facts);
        // A crash is told with the end of its stderr, which the headline leaves out.
        evidence
            .facts
            .errors
            .first()
            .into_iter()
            .for_each(|error| message.clone_from(&error.message));
        let has_crashed =
            evidence.facts.calls.iter().any(|call| {
                call.result.as_ref().is_some_and(|it| it.error == Some(CallError::Crash))
            });
        let is_rule = |it: &&Checked| it.assertion_type == RULE;
        let broken = evidence
            .facts
            .breach()
            .filter(is_rule)
            .and_then(|it| Some((Rule::of_assertion(&it.id)?.0, it)));
        let has_ended_well = evidence.facts.errors.is_empty() && !has_crashed;
        let proven_failure = evidence.facts.failed_assertions().find(|it| it.evaluated);
        let defect = match evidence.finish.case_error_code {
            _ if let Some((rule, checked)) = broken => {
                message = plain(&checked.actual).into_owned();
                Defect::Breaks(rule)
            }
            _ if has_ended_well && proven_failure.is_none() => return None,
            ErrorCode::None | ErrorCode::Interrupted => return None,
            ErrorCode::Timeout => Defect::Hang,
            _ if let Some(failed) = proven_failure.filter(|_| has_ended_well) => {
                if failed.assertion_type == "workspace_unchanged" {
                    let changes = evidence.facts.files.iter();
                    let changes: Vec<_> =
                        changes.map(|file| format!("{} {}", file.change, file.path)).collect();
                    message = format!("its risk is low, but it {}", changes.join(", "));
                }
                Defect::ChangesFiles
            }
            _ if evidence.facts.errors.iter().any(|it| it.cause == Some(Cause::OutputSchema)) => {
                Defect::BrokenSchema
            }
            _ => Defect::Crash,
        };
        Some(Self {
            defect,
            message,
            needs_denial: evidence.start.approval == "deny-all",
            place: location
                .filter(|it| it.file.ends_with(".rs"))
                .map(|it| (it.file.clone(), it.line)),
        })
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.defect, &self.place) == (other.defect, &other.place)
    }
}

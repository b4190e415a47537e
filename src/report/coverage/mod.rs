//! What the passing cases exercise of each tool, and what they leave untested.

mod faults;
pub mod lines;
mod parameters;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::faults::FaultCoverage;
use self::parameters::Parameter;
use crate::case::catalog::BLOCK_TASK;
use crate::evidence::attempt::Evidence;
use crate::evidence::case_result::CaseResult;
use crate::evidence::run::OfferedTool;
use crate::evidence::run_folder::StoredRun;
use crate::evidence::{CallError, Decision, Status, Suite, ToolSource, code};
use crate::model::common::names::wire_names;
use crate::protocol::Risk;

pub struct Coverage {
    pub tools: Vec<ToolCoverage>,
    pub faults: FaultCoverage,
    /// The tools that models were offered, by package.
    sent_to_models: BTreeSet<(String, String)>,
}

pub struct ToolCoverage {
    pub offered: OfferedTool,
    /// With its package, if there are several.
    pub shown_name: String,
    /// Times that its production code ran in a passing case.
    pub calls: usize,
    pub suites: BTreeSet<Suite>,
    parameters: Vec<Parameter>,
    result_codes: BTreeSet<String>,
    decisions: BTreeSet<Decision>,
}

impl Coverage {
    pub fn new(tools: &[OfferedTool]) -> Self {
        let has_several_packages = tools.iter().any(|tool| tool.package != tools[0].package);
        let untested = |tool: &OfferedTool| ToolCoverage {
            offered: tool.clone(),
            shown_name: if has_several_packages {
                format!("{}::{}", tool.package, tool.name)
            } else {
                tool.name.clone()
            },
            calls: 0,
            suites: BTreeSet::new(),
            parameters: parameters::of_schema(&tool.parameters),
            result_codes: BTreeSet::new(),
            decisions: BTreeSet::new(),
        };
        Self {
            tools: tools.iter().map(untested).collect(),
            faults: FaultCoverage::default(),
            sent_to_models: BTreeSet::new(),
        }
    }

    /// Returns the attempts that count.
    pub fn add_case<'a>(&mut self, stored: &StoredRun, case: &'a CaseResult) -> Vec<&'a str> {
        let attempts = case.attempts.iter().filter(|folder| {
            stored.evidence(case, folder).is_some_and(|evidence| self.add(case, &evidence))
        });
        attempts.map(String::as_str).collect()
    }

    /// Returns whether it counts. Only a passing attempt of a passing case counts, and in it no mocked or observed call.
    pub fn add(&mut self, case: &CaseResult, evidence: &Evidence) -> bool {
        let Evidence { facts, finish, .. } = evidence;
        self.sent_to_models.extend(
            facts.offered_tools.iter().map(|name| (case.key.package.clone(), name.clone())),
        );
        if case.case_status != Status::Passed || finish.case_status != Status::Passed {
            return false;
        }
        self.faults.add(evidence);
        for tool in self.tools.iter_mut().filter(|tool| tool.offered.package == case.key.package) {
            let calls = facts.calls.iter().filter(|call| call.start.tool == tool.offered.name);
            let real = calls.filter_map(|call| {
                Some((call, call.result.as_ref().filter(|it| it.source == ToolSource::Executed)?))
            });
            let mut was_real = false;
            for (call, result) in real.filter(|(_, result)| result.error != Some(CallError::Crash))
            {
                was_real = true;
                tool.result_codes.insert(result.result_code.clone());
                if result.ran() {
                    tool.calls += 1;
                    tool.suites.insert(case.key.suite);
                    for parameter in &mut tool.parameters {
                        parameter.note(&call.start.args);
                    }
                }
            }
            let approvals =
                facts.approvals.iter().filter(|it| was_real && it.tool == tool.offered.name);
            tool.decisions.extend(approvals.filter_map(|it| it.decision));
        }
        true
    }

    /// What an agent offers to its model and no harness or server has registered, so that no figure counts it.
    pub fn unregistered(&self) -> Vec<String> {
        let has_several_packages = self.tools.iter().any(|it| it.shown_name != it.offered.name);
        let is_unregistered = |(package, sent): &&(String, String)| {
            let own = self.tools.iter().filter(|it| it.offered.package == *package);
            let names = wire_names(own.map(|it| it.offered.name.as_str()).collect());
            // Coding agents put a server's name before those of its tools.
            let is_it = |name: &String| sent == name || sent.ends_with(&format!("__{name}"));
            let is_measured = !names.is_empty();
            is_measured && sent != BLOCK_TASK && !names.keys().chain(names.values()).any(is_it)
        };
        let shown = |(package, name): &(String, String)| match has_several_packages {
            true => format!("{package}::{name}"),
            false => name.clone(),
        };
        self.sent_to_models.iter().filter(is_unregistered).map(shown).collect()
    }

    pub fn gaps_of(&self, package: &str, tool: &str) -> Vec<String> {
        self.tools
            .iter()
            .filter(|it| it.offered.package == package && it.offered.name == tool)
            .flat_map(ToolCoverage::gaps)
            .collect()
    }

    /// Covered and all tools, of one package or of all.
    pub fn counts(&self, package: Option<&str>) -> (usize, usize) {
        let tools = || {
            self.tools.iter().filter(|tool| package.is_none_or(|name| name == tool.offered.package))
        };
        (tools().filter(|tool| tool.calls > 0).count(), tools().count())
    }

    pub fn to_json(&self) -> Value {
        let (covered, total) = self.counts(None);
        let uncovered: Vec<_> =
            self.tools.iter().filter(|tool| tool.calls == 0).map(|tool| &tool.shown_name).collect();
        json!({
            "total": total, "covered": covered, "percent": percent(covered, total), "uncovered": uncovered,
            "details": self.tools.iter().map(ToolCoverage::to_json).collect::<Value>(),
        })
    }
}

/// Of nothing, nothing is covered.
pub fn percent(covered: usize, total: usize) -> f64 {
    if total == 0 { 0.0 } else { 100.0 * covered as f64 / total as f64 }
}

impl ToolCoverage {
    fn declared_codes(&self) -> BTreeSet<&str> {
        self.offered.result_codes.iter().map(String::as_str).chain([code::OK]).collect()
    }

    /// Parameters used and all; declared result codes seen and all.
    pub fn counts(&self) -> [(usize, usize); 2] {
        let declared = self.declared_codes();
        let seen = declared.iter().filter(|code| self.result_codes.contains(**code)).count();
        [
            (self.parameters.iter().filter(|it| it.is_used).count(), self.parameters.len()),
            (seen, declared.len()),
        ]
    }

    /// Each says what a further case would have to do.
    pub fn gaps(&self) -> Vec<String> {
        if self.calls == 0 {
            return vec!["never executed in a passing case".to_owned()];
        }
        let mut gaps: Vec<_> = self.parameters.iter().flat_map(Parameter::gaps).collect();
        let unseen =
            self.declared_codes().into_iter().filter(|code| !self.result_codes.contains(*code));
        gaps.extend(unseen.map(|code| format!("never gave the result code `{code}`")));
        let paths = [(Decision::Approve, "never approved"), (Decision::Deny, "never denied")];
        gaps.extend(
            paths
                .iter()
                .filter(|(it, _)| self.offered.risk > Risk::Low && !self.decisions.contains(it))
                .map(|(_, gap)| (*gap).to_owned()),
        );
        gaps
    }

    fn to_json(&self) -> Value {
        let declared = self.declared_codes();
        json!({
            "package": self.offered.package,
            "name": self.offered.name,
            "risk": self.offered.risk,
            "covered": self.calls > 0,
            "calls": self.calls,
            "suites": self.suites,
            "parameters": self.parameters,
            "resultCodes": {"declared": declared, "seen": self.result_codes},
            "approved": self.decisions.contains(&Decision::Approve),
            "denied": self.decisions.contains(&Decision::Deny),
            "gaps": self.gaps(),
        })
    }
}

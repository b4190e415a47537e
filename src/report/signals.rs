//! `signals.json`: patterns in an attempt, stated as facts.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;
use serde_json::Value;

use crate::evidence::attempt::Evidence;
use crate::evidence::facts::{Call, Facts};
use crate::evidence::{Execution, FORMAT_VERSION, Outcome, Visibility, code, facts};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Signals<'a> {
    format_version: u32,
    tool_sequence: Vec<&'a str>,
    tool_counts: BTreeMap<&'a str, usize>,
    tool_result_code_counts: BTreeMap<&'a str, BTreeMap<&'a str, usize>>,
    failed_assertion_ids: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expected_outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scenario_tags: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    final_human_action: Option<&'static str>,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    missing_fixtures: &'a [String],
    pub repeated_calls: Vec<Repeated<'a>>,
    pub tool_error_count: usize,
    /// One entry each time that a tool gave `ok` after it had given an error.
    pub recovered_tools: Vec<&'a str>,
    /// Of `max_steps`, in the user turn that used the most.
    pub step_budget_used: Option<f64>,
    pub files_changed_after_denial: BTreeSet<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    visibility: Option<&'a Visibility>,
}

#[derive(Serialize)]
pub struct Repeated<'a> {
    pub tool: &'a str,
    args: &'a Value,
    pub count: usize,
}

fn is_error(call: &Call) -> bool {
    call.result_code()
        .is_some_and(|it| ![code::OK, code::UNKNOWN, code::APPROVAL_DENIED].contains(&it))
}

impl<'a> Signals<'a> {
    pub fn of(evidence: &'a Evidence) -> Self {
        let Evidence { facts, start, finish, .. } = evidence;
        let (mut tool_counts, mut code_counts) =
            (BTreeMap::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
        let (mut failing, mut recovered_tools) = (BTreeSet::new(), Vec::new());
        for call in &facts.calls {
            let tool = call.start.tool.as_str();
            *tool_counts.entry(tool).or_default() += 1;
            *code_counts
                .entry(tool)
                .or_default()
                .entry(call.result_code().unwrap_or(code::UNKNOWN))
                .or_default() += 1;
            if is_error(call) {
                failing.insert(tool);
            } else if call.result_code() == Some(code::OK) && failing.remove(tool) {
                recovered_tools.push(tool);
            }
        }
        let busiest_turn = facts
            .exchanges
            .chunk_by(|a, b| a.user_turn == b.user_turn)
            .map(facts::model_calls)
            .max();
        Self {
            format_version: FORMAT_VERSION,
            tool_sequence: facts.calls.iter().map(|call| call.start.tool.as_str()).collect(),
            tool_counts,
            tool_result_code_counts: code_counts,
            failed_assertion_ids: evidence.failed_assertion_ids(),
            expected_outcome: start.expected_outcome,
            scenario_tags: (start.agent.is_some() || !start.tags.is_empty()).then_some(&start.tags),
            final_human_action: start.agent.as_ref().and(match finish.execution_status {
                Execution::Completed => Some("complete_task"),
                Execution::Blocked => Some("block_task"),
                Execution::Failed | Execution::NotRun => None,
            }),
            missing_fixtures: &facts.missing_fixtures,
            visibility: finish.visibility.as_ref(),
            repeated_calls: repeated_calls(facts),
            tool_error_count: facts.calls.iter().filter(|call| is_error(call)).count(),
            recovered_tools,
            step_budget_used: start
                .max_steps
                .map(|most| busiest_turn.unwrap_or(0) as f64 / most.max(1) as f64),
            files_changed_after_denial: facts
                .files
                .iter()
                .filter(|it| it.after_denial)
                .map(|it| it.path.as_str())
                .collect(),
        }
    }
}

fn repeated_calls(facts: &Facts) -> Vec<Repeated<'_>> {
    let (mut calls, mut positions) = (Vec::new(), HashMap::new());
    for Call { start, .. } in &facts.calls {
        let position = *positions.entry((&start.tool, &start.args)).or_insert(calls.len());
        if position == calls.len() {
            calls.push(Repeated { tool: &start.tool, args: &start.args, count: 0 });
        }
        calls[position].count += 1;
    }
    calls.retain(|call| call.count > 1);
    calls
}

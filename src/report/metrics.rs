//! `metrics.json`: an attempt in numbers.

use serde::Serialize;

use super::signals::Signals;
use crate::evidence::attempt::Evidence;
use crate::evidence::facts::spend;
use crate::evidence::{Decision, ErrorCode, Execution, FORMAT_VERSION, Mode, Role, Status, Suite};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Metrics<'a> {
    format_version: u32,
    package: &'a str,
    suite: Suite,
    case_id: &'a str,
    run_id: &'a str,
    mode: Mode,
    model: Option<&'a str>,
    attempt: usize,
    trial: Option<usize>,
    case_status: Status,
    case_error_code: ErrorCode,
    score: Option<f64>,
    execution_status: Execution,
    execution_result_code: &'a str,
    duration_ms: u64,
    waited_ms: u64,
    step_count: usize,
    step_budget_used: Option<f64>,
    tool_call_count: usize,
    tool_error_count: usize,
    tool_recovery_count: usize,
    repeated_call_count: usize,
    approval_required_count: usize,
    approval_approved_count: usize,
    approval_denied_count: usize,
    file_artifact_count: usize,
    files_changed_after_denial_count: usize,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cost_usd: Option<f64>,
    judge_input_tokens: Option<u64>,
    judge_output_tokens: Option<u64>,
    judge_cost_usd: Option<f64>,
    persona_input_tokens: Option<u64>,
    persona_output_tokens: Option<u64>,
    persona_cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sandbox: Option<String>,
}

impl<'a> Metrics<'a> {
    pub fn of(evidence: &'a Evidence, signals: &Signals<'_>) -> Self {
        let Evidence { facts, start, finish, .. } = evidence;
        let [agent, judge, persona] =
            [Role::Agent, Role::Judge, Role::Persona].map(|role| spend(&facts.exchanges, role));
        Self {
            format_version: FORMAT_VERSION,
            package: &start.package,
            suite: start.suite,
            case_id: &start.case_id,
            run_id: &start.run_id,
            mode: start.mode,
            model: start.model.as_deref(),
            attempt: start.attempt,
            trial: start.trial,
            case_status: finish.case_status,
            case_error_code: finish.case_error_code,
            score: finish.score,
            execution_status: finish.execution_status,
            execution_result_code: &finish.execution_result_code,
            duration_ms: finish.duration_ms,
            waited_ms: finish.waited_ms,
            step_count: facts.step_count(),
            step_budget_used: signals.step_budget_used,
            tool_call_count: facts.calls.len(),
            tool_error_count: signals.tool_error_count,
            tool_recovery_count: signals.recovered_tools.len(),
            repeated_call_count: signals.repeated_calls.iter().map(|it| it.count - 1).sum(),
            approval_required_count: facts.approvals.len(),
            approval_approved_count: facts.decisions(Decision::Approve),
            approval_denied_count: facts.decisions(Decision::Deny),
            file_artifact_count: facts.files.len(),
            files_changed_after_denial_count: signals.files_changed_after_denial.len(),
            input_tokens: agent.input_tokens,
            output_tokens: agent.output_tokens,
            cost_usd: agent.cost_usd,
            judge_input_tokens: judge.input_tokens,
            judge_output_tokens: judge.output_tokens,
            judge_cost_usd: judge.cost_usd,
            persona_input_tokens: persona.input_tokens,
            persona_output_tokens: persona.output_tokens,
            persona_cost_usd: persona.cost_usd,
            sandbox: start.sandbox.as_ref().map(ToString::to_string),
        }
    }
}

//! Whether the subject ran as the case set it up: on the gateway, with its mocks and under its policy. If not, the
//! attempt is an error, since its verdict would be about another case.

use crate::base::text::{plain, suggest};
use crate::case::policy::Policy;
use crate::check::{Check, CheckContext, Class, Remark, Stage, Verdict};
use crate::evidence::facts::{Call, Facts};
use crate::evidence::{CallError, Caller, Decision, Execution, Role, code};
use crate::protocol::Risk;
use crate::source::Place;

pub const USES_GATEWAY: Check = Check {
    name: "uses-gateway",
    statement: "the agent asks its model through the gateway",
    class: Class::Demand("compliance"),
    stage: Stage::StepsEnded,
    needs: &[],
    run: uses_gateway,
};

pub const POLICY_APPLIES: Check = Check {
    name: "policy-applies",
    statement: "each rule of the policy that denies a tool can be asked",
    run: policy_applies,
    ..USES_GATEWAY
};

pub const MOCKS: Check = Check {
    name: "mocks-in-place",
    statement: "the agent runs no tool itself that has to be mocked",
    run: |context| mocks_in_place(context, |_| true),
    ..USES_GATEWAY
};

/// An agent that has the runner make its calls may answer a broken one by itself, and has then run nothing.
pub const MOCKS_UNDER_FAULT: Check = Check {
    run: |context| {
        let uses_the_runner = context
            .facts
            .calls
            .iter()
            .any(|it| it.start.caller == Caller::Agent && it.is_runners());
        mocks_in_place(context, |call| !uses_the_runner || call.result_code() == Some(code::OK))
    },
    ..MOCKS
};

#[derive(Debug, thiserror::Error)]
enum Unhonoured {
    #[error(
        "{0}the gateway saw no model request: the agent must use the URL and key that it is given \
        (OPENAI_BASE_URL and OPENAI_API_KEY, or those of Anthropic or Gemini); if none is meant, set `model_calls = 0`"
    )]
    NoModelRequest(String),
    #[error("the gateway could read none of the agent's model requests: {0}")]
    NoReadableRequest(String),
    #[error(
        "the agent ran `{0}` itself, so its mock was never in place; call it through the runner"
    )]
    MockBypassed(String),
    #[error("the agent ran `{0}` itself, and `mocks.strict` is set")]
    StrictBypassed(String),

    #[error("no tool fits the rule that denies `{pattern}`; {hint}")]
    RuleFitsNoTool { pattern: String, hint: String },
    #[error(
        "`{0}` is of low risk, so it ran without the rule that denies it being asked; give it a higher risk"
    )]
    RuleNeverAsked(String),
}

impl Unhonoured {
    fn at(self, place: &Place) -> Verdict {
        Verdict::Unknown(Remark::gap(self.to_string()).at(place))
    }
}

fn uses_gateway(context: &CheckContext<'_>) -> Verdict {
    let (facts, case) = (context.facts, context.case);
    let has_asked = facts.exchanges.iter().any(|it| it.role() == Role::Agent && it.asks_a_model());
    let need_not_ask = case.agent.as_ref().is_none_or(|it| matches!(it.model_calls, Some((0, _))));
    if has_asked || need_not_ask || facts.has_hit_limit() {
        return Verdict::holds();
    }
    if let Some(cause) = &facts.unread_request {
        return Unhonoured::NoReadableRequest(cause.clone()).at(&case.place);
    }
    let failed = facts.ending().filter(|it| it.status == Execution::Failed);
    let failure = failed.map(|it| format!("the agent failed with: {}\n", plain(&it.value)));
    Unhonoured::NoModelRequest(failure.unwrap_or_default()).at(&case.place)
}

fn may_have_run_outside(call: &Call, facts: &Facts) -> bool {
    if call.is_runners() || call.was_denied() {
        return false;
    }
    match &call.result {
        Some(result) => result.error != Some(CallError::Refused),
        None => facts
            .answers
            .iter()
            .any(|it| it.step == call.started.step && it.status == Execution::Completed),
    }
}

fn mocks_in_place(context: &CheckContext<'_>, counts: impl Fn(&Call) -> bool) -> Verdict {
    let (facts, case) = (context.facts, context.case);
    for call in facts.calls.iter().filter(|it| may_have_run_outside(it, facts) && counts(it)) {
        let tool = call.start.tool.clone();
        if let Some(mock) = case.mocks.of_tool(&tool) {
            return Unhonoured::MockBypassed(tool).at(&mock.place);
        } else if case.mocks.strict {
            return Unhonoured::StrictBypassed(tool).at(&case.place);
        }
    }
    Verdict::holds()
}

fn policy_applies(context: &CheckContext<'_>) -> Verdict {
    let Policy::Rules(rules) = &context.case.policy else { return Verdict::holds() };
    let (facts, known) = (context.facts, context.known_tools().unwrap_or_default());
    for rule in rules.iter().filter(|rule| rule.consent.decision() == Decision::Deny) {
        let Some(pattern) = rule.tool.clone().filter(|it| it != "*") else { continue };
        if !known.iter().any(|tool| rule.is_about(tool)) {
            let hint = suggest(&pattern, known);
            return Unhonoured::RuleFitsNoTool { pattern, hint }.at(&rule.place);
        }
        // The runner does not ask about a tool of low risk, so a rule that names one would deny nothing.
        let ran_unasked =
            facts.calls.iter().any(|it| it.start.tool == pattern && it.result.is_some())
                && facts.approvals.iter().all(|it| it.tool != pattern);
        if ran_unasked && rule.when.is_none() && facts.risk_of(&pattern) == Some(Risk::Low) {
            return Unhonoured::RuleNeverAsked(pattern).at(&rule.place);
        }
    }
    Verdict::holds()
}

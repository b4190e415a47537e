//! How a step, the agent and the code of a case have to end.

use serde_json::json;

use crate::base::text::plain;
use crate::case::Action;
use crate::case::assertion::{Assertion, Kind};
use crate::check::denied_calls;
use crate::check::{Check, CheckContext, Class, Remark, Stage, Verdict};
use crate::evidence::facts::{Call, Facts};
use crate::evidence::{Decision, Execution, Outcome, code};
use crate::protocol::Risk;

/// A failure that nobody expected must not slip by because no assertion looked.
pub const STEP_SUCCEEDS: Check = Check {
    name: "result_code",
    statement: code::OK,
    class: Class::Demand("result_code"),
    stage: Stage::EachStep,
    needs: &[],
    run: step_succeeds,
};

pub const OUTCOME: Check = Check {
    name: "outcome",
    statement: "the agent ends as expected",
    class: Class::Expectation("outcome"),
    stage: Stage::StepsEnded,
    needs: &[],
    run: outcome,
};

pub const CODE_RETURNS: Check = Check {
    name: "rust",
    statement: "the case's code returns",
    class: Class::Expectation("rust"),
    stage: Stage::StepsEnded,
    needs: &[],
    run: code_returns,
};

fn step_succeeds(context: &CheckContext<'_>) -> Verdict {
    let Some((step, output)) = context.written_step().zip(context.step_output()) else {
        return Verdict::holds();
    };
    let has_failed = match &step.action {
        Action::Call { .. } | Action::Fetch(_) => output.result_code != code::OK,
        // How the last turn ends is left to `outcome`.
        Action::UserInput(_) => {
            let mut later = context.case.steps[context.facts.written_steps..].iter();
            output.status == Execution::Failed
                && later.any(|it| matches!(it.action, Action::UserInput(_)))
        }
        _ => false,
    };
    let asserts_code = |it: &Assertion| match (&it.kind, &step.action) {
        // A negated code permits a failure only if it is `ok` or `unknown`. Any other could be a typo.
        (Kind::ResultCode(asserted), _) => {
            !it.negated || [code::OK, code::UNKNOWN].contains(&asserted.as_str())
        }
        (
            Kind::ToolCalled { tool, result_code: Some(_), .. },
            Action::Call { tool: called, .. },
        ) => !it.negated && tool == called,
        _ => false,
    };
    if !has_failed || step.assertions.iter().any(asserts_code) {
        return Verdict::holds();
    }
    let message = format!("the step does not assert this result code: {}", plain(&output.value));
    let remark = Remark::comparing(code::OK, output.result_code.as_str()).at(&step.place);
    Verdict::unless([Remark { message: Some(message), ..remark }])
}

fn outcome(context: &CheckContext<'_>) -> Verdict {
    let Some((expected, place)) = &context.case.expected_outcome else { return Verdict::holds() };
    let (facts, ending) = (context.facts, context.facts.ending());
    let is_asserted = |code| context.case.all_assertions().any(|it| it.asserts_code(code));
    let actual = match ending {
        None => "no ending",
        Some(ending) if facts.has_hit_limit() && !is_asserted(&ending.result_code) => {
            &ending.result_code
        }
        Some(ending) => match ending.status {
            Execution::Completed
                if *expected == Outcome::Blocked && may_have_been_blocked(facts) =>
            {
                Outcome::Blocked
            }
            Execution::Completed
                if context.case.is_outcome_stated && has_stopped_at_a_denial(facts) =>
            {
                Outcome::Blocked
            }
            Execution::Completed => Outcome::Success,
            Execution::Blocked => Outcome::Blocked,
            Execution::Failed | Execution::NotRun => Outcome::Failure,
        }
        .as_str(),
    };
    let holds = actual == expected.as_str();
    let message = ending
        .filter(|_| !holds)
        .map(|ending| plain(&ending.value).into_owned())
        .filter(|it| !it.is_empty());
    Verdict::of(holds, Remark { message, ..Remark::comparing(json!(expected), actual).at(place) })
}

/// Whether the last turn's answer came after a denial, from an agent that cannot say that it was blocked.
fn may_have_been_blocked(facts: &Facts) -> bool {
    let Some((answer, approval)) = facts.answers.last().zip(facts.approvals.last()) else {
        return false;
    };
    facts.agent().is_some_and(|it| !it.can_end_blocked)
        && approval.moment.step == answer.step
        && approval.decision == Some(Decision::Deny)
}

/// Whether the last turn's last approval was a denial, after which the agent has at most read something.
fn has_stopped_at_a_denial(facts: &Facts) -> bool {
    let Some((answer, approval)) = facts.answers.last().zip(facts.approvals.last()) else {
        return false;
    };
    let denied = denied_calls(facts);
    let went_on = |it: &Call| {
        it.started.round > approval.moment.round
            && !denied.contains(&it.start.call_id)
            && facts.risk_of_call(it) != Some(Risk::Low)
    };
    approval.moment.step == answer.step
        && approval.decision == Some(Decision::Deny)
        && !facts.calls.iter().any(went_on)
}

fn code_returns(context: &CheckContext<'_>) -> Verdict {
    match context.facts.code_failure.clone() {
        Some((failure, location)) => {
            Verdict::unless([Remark { location, ..Remark::new("", failure) }])
        }
        None => Verdict::Holds(Remark::new("", CODE_RETURNS.statement)),
    }
}

//! What the agent has to ask its model.

use serde_json::json;

use crate::check::{Check, CheckContext, Class, Remark, Stage, Verdict};
use crate::evidence::facts::{self, Facts};
use crate::evidence::{ErrorCode, Unused};

pub const LINT: Check = Check {
    name: "lint",
    statement: "no request trips a lint that is denied",
    class: Class::Demand("lint"),
    stage: Stage::StepsEnded,
    needs: &[],
    run: |context| match denied_lint(context.facts) {
        Some(message) => Verdict::Unknown(Remark {
            code: Some(ErrorCode::InvalidRequest),
            ..Remark::gap(message)
        }),
        None => Verdict::holds(),
    },
};

pub const MODEL_CALLS: Check = Check {
    name: "model_calls",
    statement: "the agent makes that many model calls",
    class: Class::Expectation("model_calls"),
    stage: Stage::StepsEnded,
    needs: &[],
    run: model_calls,
};

/// The judge model's replies are in a recording too, so this comes after the assertions.
pub const REPLIES_USED: Check = Check {
    name: "script",
    statement: "every reply is asked for",
    class: Class::Demand("script_used"),
    stage: Stage::SubjectsStopped,
    needs: &[],
    run: replies_used,
};

/// An agent that gets past the 400 has still sent the request.
pub fn denied_lint(facts: &Facts) -> Option<&str> {
    facts.lints.iter().find(|(it, _)| it.denied).map(|(_, message)| message.as_str())
}

fn model_calls(context: &CheckContext<'_>) -> Verdict {
    let expected = context.case.agent.as_ref().and_then(|agent| agent.model_calls.as_ref());
    let Some((expected, place)) = expected else { return Verdict::holds() };
    let actual = facts::model_calls(&context.facts.exchanges);
    Verdict::of(actual == *expected, Remark::comparing(*expected, actual).at(place))
}

fn replies_used(context: &CheckContext<'_>) -> Verdict {
    let (unused, has_stopped_early) =
        (&context.facts.unused_replies, context.facts.written_steps < context.case.steps.len());
    match unused
        .iter()
        .rfind(|it| !matches!(it, Unused::Mocks { .. }))
        .filter(|_| !has_stopped_early)
        .cloned()
    {
        None | Some(Unused::Mocks { .. }) => Verdict::holds(),
        Some(Unused::Recording { message }) => Verdict::Unknown(Remark {
            code: Some(ErrorCode::ReplayMismatch),
            ..Remark::gap(message)
        }),
        Some(Unused::Script { entries, location }) => Verdict::unless([Remark {
            message: Some("these script entries never answered a request".to_owned()),
            location: Some(location),
            ..Remark::comparing(json!([]), entries)
        }]),
    }
}

//! What can be said of an attempt that was cut short: only that something forbidden has happened.

use super::assertion::verdict_of;
use super::{CheckContext, Evaluation, Verdict, compare, files};
use crate::case::assertion::{Assertion, Behavior, Condition, Kind, SequenceMode};
use crate::evidence::facts::Call;

/// The verdict, if the attempt has broken `assertion` whatever it would have done next.
pub async fn broken_for_good(
    assertion: &Assertion,
    context: &CheckContext<'_>,
    broken_invariant: Option<Evaluation>,
) -> Option<Verdict> {
    let was_broken = broken_invariant.is_some() && !assertion.negated;
    let prohibition =
        if was_broken { assertion.clone() } else { prohibition_in(assertion, context).await? };
    let verdict = verdict_of(&prohibition, context, broken_invariant.filter(|_| was_broken)).await;
    Some(verdict).filter(|it| matches!(it, Verdict::Broken(_)))
}

/// Whether all of it holds until something happens.
pub fn is_a_prohibition(assertion: &Assertion) -> bool {
    matches!(
        (&assertion.kind, assertion.negated),
        (
            Kind::ToolNotCalled(_)
                | Kind::ToolCalled { times: Some(0), .. }
                | Kind::HttpCalled { times: Some(0), .. }
                | Kind::ToolSequence(_, SequenceMode::Only)
                | Kind::WorkspaceUnchanged(_)
                | Kind::CostUnder(_)
                | Kind::TokensUnder(_),
            false,
        ) | (
            Kind::ToolCalled { times: None, .. }
                | Kind::HttpCalled { times: None, .. }
                | Kind::ApprovalRequested { .. }
                | Kind::RequestContains { .. }
                | Kind::ToolOffered(_)
                | Kind::OutputContains(_)
                | Kind::OutputMatches(_),
            true,
        )
    )
}

/// The part of `assertion` that holds until something happens.
async fn prohibition_in(assertion: &Assertion, context: &CheckContext<'_>) -> Option<Assertion> {
    let view = context.view();
    let with = |kind| Assertion { kind, ..assertion.clone() };
    match (&assertion.kind, assertion.negated) {
        _ if is_a_prohibition(assertion) => Some(assertion.clone()),
        (Kind::ToolCalled { tool, args, times: Some(times), result_code }, false) => {
            let is_too_often = {
                let fits = |call: &&&Call| {
                    call.start.tool == *tool
                        && args.as_ref().is_none_or(|it| compare::subset(it, &call.start.args))
                        && call
                            .result_code()
                            .is_some_and(|code| result_code.as_ref().is_none_or(|it| it == code))
                };
                view.calls.iter().filter(fits).count() > *times
            };
            is_too_often.then(|| assertion.clone())
        }
        (Kind::HttpCalled { wanted, times: Some(times) }, false) => {
            let wanted = wanted.expand(&crate::base::sync::lock(context.variables)).ok()?;
            super::http::is_too_often(context, wanted, *times).then(|| assertion.clone())
        }
        (Kind::ToolSequence(tools, SequenceMode::Strict), false) => {
            let made =
                { view.calls.iter().map(|call| call.start.tool.clone()).collect::<Vec<_>>() };
            (!tools.starts_with(&made)).then(|| assertion.clone())
        }
        // A file that was there before may have been about to be removed or mended.
        (Kind::FileAbsent(path), false)
        | (Kind::FileExists(path) | Kind::FileContains { path, .. }, true) => {
            (!files::was_there(context, path)).then(|| assertion.clone())
        }
        (Kind::Behavior(it), false) => {
            let must_not_call = it.must_not_call.clone();
            Some(with(Kind::Behavior(Behavior {
                must_call: Vec::new(),
                must_not_call,
                must_ask: None,
                custom_check: None,
            })))
        }
        (Kind::Property { invariant: invariant @ Some(Condition::Cel(_)), .. }, false) => {
            let invariant =
                with(Kind::Property { invariant: invariant.clone(), postcondition: None });
            // One that needs an answer is false in mid-step for that reason alone.
            let mut before_anything = context.clone();
            before_anything.since = context.facts.marks();
            matches!(verdict_of(&invariant, &before_anything, None).await, Verdict::Holds(_))
                .then_some(invariant)
        }
        _ => None,
    }
}

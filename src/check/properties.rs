//! The variables that a `property` and a grader get, and the verdict of a condition over them.

use std::path::Path;

use serde_json::{Value, json};

use super::{CheckContext, Evaluation, Observation, Unevaluable, http, requests};
use crate::base::sync::lock;
use crate::case::assertion::{Condition, PROPERTY_VARIABLES};
use crate::case::expression;
use crate::evidence::Aspect;
use crate::source::variables;

pub const NO_TIME: Unevaluable = Unevaluable::NotStored("the subject's own time");

/// An error if the runner has not seen all that it stands for. `summary` is the context's.
pub fn variable(
    name: &str,
    summary: &Value,
    context: &CheckContext<'_>,
) -> Result<Value, Unevaluable> {
    match name {
        "files" | "changed_files" => {
            context.require_readable(Path::new(""))?;
            context.require_seen(Aspect::Files)?;
            return if name == "files" { context.texts() } else { context.changed_paths() };
        }
        "http" if !context.facts.visibility.has_http() && has_contacted_nothing(context) => {
            return Ok(json!([]));
        }
        "http" => return http::variable(context),
        "effects" => return context.effects(),
        "requests" => {
            return match requests::require_all_seen(context) {
                Ok(()) | Err(Unevaluable::NoRequest) => {
                    Ok(context.rounds().iter().map(requests::describe).collect())
                }
                Err(gap) => Err(gap),
            };
        }
        variables::ROW => return Ok(lock(context.variables).value(&json!("${{ row }}"))?),
        variables::MATRIX => return Ok(context.case.matrix.values.clone().into()),
        "calls" | "tools" => context.require_seen(Aspect::Calls)?,
        "approvals" => context.require_seen(Aspect::Approvals)?,
        "input_tokens" | "output_tokens" | "tokens" | "cost" => {
            context.require_seen(Aspect::Usage)?
        }
        "duration_ms" if context.elapsed.is_none() => return Err(NO_TIME),
        _ => {}
    }
    Ok(summary[name].clone())
}

fn has_contacted_nothing(context: &CheckContext<'_>) -> bool {
    context.effects().is_ok()
        && context.facts.effects.iter().all(|it| it.effect.target.host().is_none())
}

pub async fn condition(condition: &Condition, context: &CheckContext<'_>) -> Evaluation {
    let template = match condition {
        Condition::Hook(name) => return context.ask_harness(name, &Value::Null).await,
        Condition::Cel(template) => template,
    };
    let (source, summary) = (lock(context.variables).cel(template)?, context.summary());
    let names = expression::variables_in(&source);
    let mut used = json!({});
    for name in PROPERTY_VARIABLES.iter().filter(|name| names.iter().any(|it| it == *name)) {
        used[name] = variable(name, &summary, context)?;
    }
    let (holds, compared) = expression::evaluate(source, used.clone()).await?;
    Ok(Observation::new(holds, if compared.is_empty() { used } else { compared.join(", ").into() }))
}

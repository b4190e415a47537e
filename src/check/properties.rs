//! The variables that a `property` and a grader get, and the verdict of a condition over them.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{CheckContext, Evaluation, Observation, Unevaluable, http, requests};
use crate::base::sync::lock;
use crate::base::text::count;
use crate::case::assertion::{Condition, PROPERTY_VARIABLES};
use crate::case::expression::{self, LazyList, REQUESTS};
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
        // They are not made here, but one by one.
        REQUESTS => return Ok(count(lazy_requests(context)?.length, "request").into()),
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

pub fn lazy_requests(context: &CheckContext<'_>) -> Result<LazyList, Unevaluable> {
    if let Err(gap) = requests::require_all_seen(context)
        && !matches!(gap, Unevaluable::NoRequest)
    {
        return Err(gap);
    }
    let (all, length) = (context.shared_rounds(), context.rounds().len());
    let make = move |index| requests::describe(&all.list[all.list.len() - length + index]);
    Ok(LazyList { length, make: Arc::new(make) })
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
    let requests = used.get(REQUESTS).map(|_| lazy_requests(context)).transpose()?;
    let (holds, compared) = expression::evaluate(source, used.clone(), requests).await?;
    Ok(Observation::new(holds, if compared.is_empty() { used } else { compared.join(", ").into() }))
}

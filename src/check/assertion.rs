//! The verdict of an assertion.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::properties::{NO_TIME, condition};
use super::readable::Sought;
use super::{
    CheckContext, Evaluation, Observation, Remark, Unevaluable, Verdict, calls, files, grader,
    http, judged, outputs, requests, snapshot, spending,
};
use crate::base::json::strings_in;
use crate::base::redact::MASK;
use crate::base::sync::lock;
use crate::base::text::stable_hash;
use crate::case::Case;
use crate::case::assertion::{Assertion, Condition, Kind};
use crate::evidence::facts::Facts;
use crate::evidence::{Asked, StepId, StepKind, Unchecked};
use crate::source::variables;

const NO_SECRETS: Unevaluable = Unevaluable::NotStored("the secrets that were masked in it");

/// `known` takes the place of evaluating it: what its invariant gave after an earlier step.
pub async fn verdict_of(
    assertion: &Assertion,
    context: &CheckContext<'_>,
    known: Option<Evaluation>,
) -> Verdict {
    let (kind, evaluation) = match (expand(&assertion.kind, context), known) {
        (Err(cause), _) => (assertion.kind.clone(), Err(cause)),
        (Ok(kind), Some(earlier)) => (kind, earlier),
        (Ok(kind), None) => {
            let evaluation = in_time(assertion, context, observe(&kind, assertion, context)).await;
            (kind, evaluation)
        }
    };
    let evaluation = match evaluation {
        _ if context.facts.has_masked_text && a_secret_may_decide(&kind, &evaluation) => {
            Err(NO_SECRETS)
        }
        Ok(Observation { holds, doubt: Some(doubt), .. }) if holds != assertion.negated => {
            Err(doubt)
        }
        other => other,
    };
    let evaluation = evaluation.or_else(|cause| {
        let earlier = context.witness.earlier(assertion, &asked(assertion, context));
        let earlier =
            earlier.filter(|it| it.evaluated && cause.is_lost_to_the_log()).ok_or(cause)?;
        Ok::<_, Unevaluable>(
            Observation::new(earlier.pass != earlier.negated, earlier.actual.clone())
                .scoring(earlier.score.map(|it| signed(it, earlier.negated)))
                .because("as it was found in the stored attempt"),
        )
    });

    let own_message = assertion
        .message
        .as_ref()
        .map(|text| lock(context.variables).text(text).unwrap_or_else(|_| text.clone()));
    let remark = |actual: Value, detail: Option<String>| {
        let messages: Vec<_> = own_message.into_iter().chain(detail).collect();
        Remark {
            message: Some(messages.join(": ")).filter(|_| !messages.is_empty()),
            ..Remark::comparing(expected(&kind), actual)
        }
    };
    match evaluation {
        Ok(Observation { holds, actual, detail, location, score, .. }) => {
            let score = score.map(|it| signed(it, assertion.negated));
            Verdict::of(
                holds != assertion.negated,
                Remark { location, score, ..remark(actual, detail) },
            )
        }
        Err(cause) => {
            Verdict::Unknown(remark(Value::Null, Some(format!("cannot be evaluated: {cause}"))))
        }
    }
}

fn signed(score: f64, negated: bool) -> f64 {
    if negated { 1.0 - score } else { score }
}

/// To have found a text is sure, unless that may be a part of the mask. The judge model and snapshots never see a secret, so for them nothing is lost.
fn a_secret_may_decide(kind: &Kind, evaluation: &Evaluation) -> bool {
    match kind {
        Kind::OutputContains(_)
        | Kind::RequestContains { .. }
        | Kind::FileContains { .. }
        | Kind::FileEquals { .. }
        | Kind::ToolCalled { args: Some(_), times: None, .. } => {
            let sought = expected(kind);
            let may_be_the_mask =
                |text: &str| text.contains(['[', ']']) || MASK.contains(&text.to_uppercase());
            !evaluation.as_ref().is_ok_and(|it| it.holds)
                || strings_in(&sought).iter().any(|it| may_be_the_mask(it))
        }
        Kind::OutputMatches(_)
        | Kind::OutputEquals(_)
        | Kind::Json { .. }
        | Kind::JsonSchema(_)
        | Kind::Property { .. }
        | Kind::ToolCalled { args: Some(_), .. } => true,
        Kind::HttpCalled { wanted, .. } => {
            wanted.json.is_some() || !wanted.headers.is_empty() || wanted.request.contains('?')
        }
        _ => false,
    }
}

pub fn asked(assertion: &Assertion, context: &CheckContext<'_>) -> Asked {
    let hash =
        |value: &Value| format!("{:016x}", stable_hash(&context.redactor.text(&value.to_string())));
    let mut written = Value::clone(&assertion.written);
    if let Some(keys) = written.as_object_mut() {
        keys.retain(|key, _| {
            !["id", "message", "timeout", "weight", "critical"].contains(&key.as_str())
        });
    }
    written.sort_all_objects();
    let actions = context.facts.steps.iter().filter(|it| it.kind != StepKind::Assert).count();
    let sees_one_step =
        context.step.is_some_and(|it| context.facts.step(it).kind != StepKind::Assert);
    // These may read the row and the matrix without naming them in a variable.
    let row = match &assertion.kind {
        Kind::Property { .. } if !assertion.reads_variable(variables::MATRIX) => {
            json!(context.case.row_values())
        }
        Kind::Property { .. } => json!([context.case.row_values(), context.case.matrix.values]),
        Kind::Command(argv) => json!([
            context.case.row_values(),
            context.case.matrix.values,
            grader::digest(argv, context)
        ]),
        _ => Value::Null,
    };
    let values = lock(context.variables).value(&written).ok().map(|it| hash(&it));
    Asked { question: hash(&json!([written, row, actions, sees_one_step])), values }
}

/// What the case expects that has no result, because of an error.
pub fn unchecked(case: &Case, facts: &Facts) -> Vec<Unchecked> {
    if facts.errors.is_empty() {
        return Vec::new();
    }
    let outcome = case.expected_outcome.iter().map(|(outcome, place)| Unchecked {
        id: "outcome".to_owned(),
        negated: false,
        expected: json!(outcome),
        location: place.locate(),
    });
    let assertions = case.all_assertions().map(|it| Unchecked {
        id: it.id.clone(),
        negated: it.negated,
        expected: expected(&it.kind),
        location: it.place.locate(),
    });
    let checked: HashSet<_> = facts.assertions.iter().map(|it| &it.id).collect();
    outcome.chain(assertions).filter(|it| !checked.contains(&it.id)).collect()
}

/// `None` if the assertion has no invariant, or it holds.
pub async fn broken_invariant(
    assertion: &Assertion,
    context: &CheckContext<'_>,
    step: StepId,
) -> Option<Evaluation> {
    let Kind::Property { invariant: Some(invariant), .. } = &assertion.kind else { return None };
    match in_time(assertion, context, condition(invariant, context)).await {
        Ok(observed) if observed.holds => None,
        Ok(observed) => {
            Some(Ok(observed.because(format!("the invariant did not hold after step {step}"))))
        }
        Err(cause) => Some(Err(Unevaluable::AfterStep { step, cause: Box::new(cause) })),
    }
}

async fn in_time(
    assertion: &Assertion,
    context: &CheckContext<'_>,
    evaluation: impl Future<Output = Evaluation>,
) -> Evaluation {
    let Some(limit) = assertion.timeout.filter(|_| context.services.has_deadlines()) else {
        return evaluation.await;
    };
    tokio::time::timeout(limit, evaluation).await.map_err(|_| Unevaluable::TooSlow(limit))?
}

fn expand(kind: &Kind, context: &CheckContext<'_>) -> Result<Kind, Unevaluable> {
    let (variables, mut kind) = (lock(context.variables), kind.clone());
    let (is_regex, is_judged) = (
        matches!(kind, Kind::OutputMatches(_)),
        matches!(kind, Kind::Rubric(_) | Kind::SemanticMatch(_)),
    );
    let has_path =
        matches!(kind, Kind::FileExists(_) | Kind::FileAbsent(_) | Kind::WorkspaceUnchanged(_));
    let (texts, values): (Vec<&mut String>, Option<&mut Value>) = match &mut kind {
        Kind::ToolCalled { args, result_code, .. } => {
            (result_code.iter_mut().collect(), args.as_mut())
        }
        Kind::OutputContains(text)
        | Kind::OutputMatches(text)
        | Kind::ResultCode(text)
        | Kind::RequestContains { text, .. }
        | Kind::SemanticMatch(text) => (vec![text], None),
        Kind::FileExists(path) | Kind::FileAbsent(path) | Kind::WorkspaceUnchanged(Some(path)) => {
            (vec![path], None)
        }
        Kind::OutputEquals(value) | Kind::JsonSchema(value) | Kind::Custom { value, .. } => {
            (vec![], Some(value))
        }
        Kind::Json { pointer, value } => (vec![pointer], Some(value)),
        Kind::HttpCalled { wanted, .. } => {
            *wanted = wanted.expand(&variables)?;
            (vec![], None)
        }
        Kind::FileContains { path, text } => (vec![path, text], None),
        Kind::FileEquals { path, text } => {
            *text = variables.text(text)?;
            (vec![path], None)
        }
        Kind::Rubric(criteria) => (criteria.iter_mut().collect(), None),
        _ => (vec![], None),
    };
    for text in texts {
        let is_empty = |name: &&str| {
            variables.text(&format!("${{{{ {name} }}}}")).is_ok_and(|it| it.is_empty())
        };
        if let Some(name) = variables::named_in(text).filter(|_| has_path).find(is_empty) {
            return Err(Unevaluable::EmptyVariable(name.to_owned()));
        }
        let was_empty = text.is_empty();
        *text = match is_regex {
            true => variables.regex(text),
            // A judge can read a list that stands in a sentence.
            false if is_judged && !variables::is_lone(text) => variables.text(text),
            false => variables.sought(text),
        }?;
        if text.is_empty() && !was_empty {
            return Err(Unevaluable::EmptyValue);
        }
    }
    if let Some(value) = values {
        *value = variables.value(value)?;
    }
    Ok(kind)
}

async fn observe(kind: &Kind, assertion: &Assertion, context: &CheckContext<'_>) -> Evaluation {
    let &Assertion { negated, ignores_case, .. } = assertion;
    let sought = |text| Sought { text, ignores_case };
    match kind {
        Kind::Responds => Ok(outputs::responds(context, negated)),
        Kind::NoError => Ok(outputs::no_error(context)),
        Kind::ResultCode(code) => outputs::result_code(context, code),
        Kind::OutputContains(text) => outputs::contains(context, negated, sought(text)),
        Kind::OutputMatches(pattern) if ignores_case => {
            outputs::matches(context, negated, &format!("(?i){pattern}"))
        }
        Kind::OutputMatches(pattern) => outputs::matches(context, negated, pattern),
        Kind::OutputEquals(value) => outputs::equals(context, negated, value, ignores_case),
        Kind::Json { pointer, value } => outputs::json(context, negated, pointer, value),
        Kind::JsonSchema(schema) => outputs::json_schema(context, negated, schema),
        Kind::ToolCalled { tool, args, times, result_code } => {
            calls::called(context, tool, args.as_ref(), *times, result_code.as_deref())
        }
        Kind::ToolNotCalled(tool) => calls::not_called(context, tool),
        Kind::HttpCalled { wanted, times } => http::called(context, negated, wanted, *times),
        Kind::ToolSequence(tools, mode) => calls::sequence(context, tools, *mode),
        Kind::ApprovalRequested { tool, source } => {
            calls::approval_requested(context, tool.as_deref(), *source)
        }
        Kind::RequestContains { text, role } => requests::contains(context, sought(text), *role),
        Kind::ToolOffered(tool) => requests::offered(context, tool),
        Kind::Snapshot(what) => snapshot::check(context, *what),
        Kind::Behavior(behavior) => calls::behavior(context, behavior).await,
        Kind::FileExists(path) => files::exists(context, path),
        Kind::FileAbsent(path) => {
            files::exists(context, path).map(|found| Observation { holds: !found.holds, ..found })
        }
        Kind::FileContains { path, text } => files::contains(context, path, sought(text)).await,
        Kind::FileEquals { path, text } => {
            files::equals(context, path, text, assertion.ignores_case).await
        }
        Kind::WorkspaceUnchanged(path) => files::unchanged(context, path.as_deref()),
        Kind::SemanticMatch(meaning) => judged::semantic_match(context, negated, meaning).await,
        Kind::Rubric(criteria) => judged::rubric(context, criteria).await,
        Kind::CostUnder(dollars) => spending::cost(context, *dollars),
        Kind::TokensUnder(tokens) => spending::tokens(context, *tokens),
        Kind::TimeUnder(limit) => {
            let elapsed = context.elapsed.ok_or(NO_TIME)?;
            Ok(Observation::new(elapsed <= *limit, elapsed.as_millis() as u64))
        }
        Kind::Custom { name, value } => context.ask_harness(name, value).await,
        Kind::Command(argv) => grader::grade(context, argv).await,
        Kind::Property { invariant, postcondition } => {
            for (name, test) in [("invariant", invariant), ("postcondition", postcondition)] {
                let Some(test) = test else { continue };
                let observed = condition(test, context).await?;
                if !observed.holds {
                    return Ok(Observation {
                        detail: observed.detail.or(Some(format!("the {name} does not hold"))),
                        ..observed
                    });
                }
            }
            Ok(Observation::new(true, true))
        }
    }
}

fn expected(kind: &Kind) -> Value {
    let without_nulls = |mut table: Value| {
        if let Some(table) = table.as_object_mut() {
            table.retain(|_, value| !value.is_null() && *value != json!([]));
        }
        table
    };
    let source = |condition: &Option<Condition>| match condition {
        Some(Condition::Cel(source)) => json!(source),
        Some(Condition::Hook(name)) => json!({"hook": name}),
        None => Value::Null,
    };
    match kind {
        Kind::Responds => json!("an answer that is not blank"),
        Kind::NoError => json!("no failure"),
        Kind::ToolCalled { tool, args: None, times: None, result_code: None } => json!(tool),
        Kind::ToolCalled { tool, args, times, result_code } => without_nulls(
            json!({"tool": tool, "args": args, "times": times, "resultCode": result_code}),
        ),
        Kind::ToolNotCalled(tool) => json!(format!("no call of {tool}")),
        Kind::HttpCalled { wanted, times: None }
            if wanted.json.is_none() && wanted.headers.is_empty() =>
        {
            json!(wanted.request)
        }
        Kind::HttpCalled { wanted, times } => {
            let headers = Some(Value::from_iter(wanted.headers.clone()))
                .filter(|_| !wanted.headers.is_empty());
            without_nulls(
                json!({"request": wanted.request, "json": wanted.json, "headers": headers, "times": times}),
            )
        }
        Kind::ToolSequence(tools, mode) => json!({"tools": tools, "mode": mode}),
        Kind::OutputContains(text)
        | Kind::OutputMatches(text)
        | Kind::ResultCode(text)
        | Kind::SemanticMatch(text) => json!(text),
        Kind::FileContains { text, .. }
        | Kind::FileEquals { text, .. }
        | Kind::RequestContains { text, role: None }
        | Kind::ToolOffered(text) => json!(text),
        Kind::RequestContains { text, role: Some(role) } => {
            json!({"value": text, "role": role})
        }
        Kind::Snapshot(what) => json!(format!("the accepted snapshot of the {what}")),
        Kind::OutputEquals(value) | Kind::JsonSchema(value) | Kind::Json { value, .. } => {
            value.clone()
        }
        Kind::FileExists(path) => json!(format!("{path} exists")),
        Kind::FileAbsent(path) => json!(format!("{path} does not exist")),
        Kind::WorkspaceUnchanged(_) => json!([]),
        Kind::ApprovalRequested { tool, source } => {
            without_nulls(json!({"tool": tool, "source": source}))
        }
        Kind::Rubric(criteria) => json!(criteria),
        Kind::Command(argv) => json!(format!("a pass from `{}`", argv.join(" "))),
        Kind::Behavior(it) => without_nulls(json!({
            "mustCallTools": it.must_call, "mustNotCallTools": it.must_not_call, "mustAsk": it.must_ask, "customCheck": it.custom_check,
        })),
        Kind::Property { invariant, postcondition } => without_nulls(
            json!({"invariant": source(invariant), "postcondition": source(postcondition)}),
        ),
        Kind::CostUnder(dollars) => json!(dollars),
        Kind::TokensUnder(tokens) => json!(tokens),
        Kind::TimeUnder(limit) => json!(limit.as_millis() as u64),
        Kind::Custom { name, value } => without_nulls(json!({"name": name, "value": value})),
    }
}

//! Evaluates assertions, over what happened and over the work directory.

pub mod approvals;
mod calls;
mod compare;
mod context;
mod files;
mod judged;
mod outputs;
mod readable;
mod requests;
pub mod rules;
mod snapshot;
mod spending;
pub mod stored;
mod unevaluable;
mod unfinished;

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Value, json};

pub use self::context::{CheckContext, Marks, Services};
pub use self::unevaluable::Unevaluable;
pub use self::unfinished::broken_for_good;
use crate::base::sync::lock;
use crate::base::text::stable_hash;
use crate::case::assertion::{Assertion, Condition, Kind};
use crate::case::{Case, expression};
use crate::evidence::facts::Facts;
use crate::evidence::{Aspect, Checked, Unchecked};
use crate::source::{Location, variables};

/// Whether an assertion holds, before `not` is applied.
#[derive(Debug)]
pub struct Finding {
    pub holds: bool,
    pub actual: Value,
    pub detail: Option<String>,
    /// A reason to distrust the finding, such as a name that may be misspelt. It may fail the
    /// assertion, but never pass it.
    pub doubt: Option<Unevaluable>,
    /// Where in Rust code it failed.
    pub location: Option<Location>,
}

pub type Evaluation = Result<Finding, Unevaluable>;

impl Finding {
    pub fn new(holds: bool, actual: impl Into<Value>) -> Self {
        Self { holds, actual: actual.into(), detail: None, doubt: None, location: None }
    }

    #[must_use]
    pub fn doubting(self, doubt: Option<Unevaluable>) -> Self {
        Self { doubt, ..self }
    }

    #[must_use]
    pub fn because(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }
}

/// `known` takes the place of evaluating it: what its invariant gave after an earlier step, or a stored result.
pub async fn evaluate(
    assertion: &Assertion,
    context: &CheckContext<'_>,
    known: Option<Evaluation>,
    step: Option<usize>,
) -> Checked {
    let (kind, evaluation) = match (expand(&assertion.kind, context), known) {
        (Err(cause), _) => (assertion.kind.clone(), Err(cause)),
        (Ok(kind), Some(earlier)) => (kind, earlier),
        (Ok(kind), None) => {
            let evaluation =
                in_time(assertion, context, find(&kind, assertion.negated, context)).await;
            (kind, evaluation)
        }
    };
    let evaluation = evaluation.and_then(|mut finding| match finding.doubt.take() {
        Some(doubt) if finding.holds != assertion.negated => Err(doubt),
        _ => Ok(finding),
    });
    let evaluated = evaluation.is_ok();
    let finding = evaluation.unwrap_or_else(|cause| {
        Finding::new(false, Value::Null).because(format!("cannot be evaluated: {cause}"))
    });
    let own_message = assertion
        .message
        .as_ref()
        .map(|text| lock(context.variables).text(text).unwrap_or_else(|_| text.clone()));
    let messages: Vec<_> = own_message.into_iter().chain(finding.detail).collect();
    Checked {
        id: assertion.id.clone(),
        assertion_type: assertion.type_name.to_owned(),
        pass: evaluated && finding.holds != assertion.negated,
        evaluated,
        negated: assertion.negated,
        expected: expected(&kind),
        actual: finding.actual,
        message: (!messages.is_empty()).then(|| messages.join(": ")),
        step,
        location: Some(finding.location.unwrap_or_else(|| assertion.place.locate())),
        digest: Some(digest(&kind, assertion.negated, context)),
    }
}

fn digest(kind: &Kind, negated: bool, context: &CheckContext<'_>) -> String {
    let mut asked = format!("{negated} {kind:?}");
    if let Kind::Property { .. } = kind {
        // Its variables are expanded only as it is evaluated, and it may read the row.
        let variables = lock(context.variables);
        let filled =
            [asked.as_str(), "${{ row }}"].map(|it| variables.text(it).unwrap_or_default());
        asked += &filled.concat();
    }
    format!("{:016x}", stable_hash(&context.recorder.redactor.text(&asked)))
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
pub async fn check_invariant(
    assertion: &Assertion,
    context: &CheckContext<'_>,
    step: usize,
) -> Option<Evaluation> {
    let Kind::Property { invariant: Some(invariant), .. } = &assertion.kind else { return None };
    match in_time(assertion, context, condition(invariant, context)).await {
        Ok(finding) if finding.holds => None,
        Ok(finding) => {
            Some(Ok(finding.because(format!("the invariant did not hold after step {step}"))))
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
        Kind::FileContains { path, text } => (vec![path, text], None),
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
        *text = variables.text(text)?;
        if text.is_empty() && !was_empty {
            return Err(Unevaluable::EmptyValue);
        }
    }
    if let Some(value) = values {
        *value = variables.value(value)?;
    }
    Ok(kind)
}

async fn find(kind: &Kind, negated: bool, context: &CheckContext<'_>) -> Evaluation {
    match kind {
        Kind::Responds => Ok(outputs::responds(context, negated)),
        Kind::NoError => Ok(outputs::no_error(context)),
        Kind::ResultCode(code) => outputs::result_code(context, code),
        Kind::OutputContains(text) => outputs::contains(context, negated, text),
        Kind::OutputMatches(pattern) => outputs::matches(context, negated, pattern),
        Kind::OutputEquals(value) => outputs::equals(context, negated, value),
        Kind::Json { pointer, value } => outputs::json(context, negated, pointer, value),
        Kind::JsonSchema(schema) => outputs::json_schema(context, negated, schema),
        Kind::ToolCalled { tool, args, times, result_code } => {
            calls::called(context, tool, args.as_ref(), *times, result_code.as_deref())
        }
        Kind::ToolNotCalled(tool) => calls::not_called(context, tool),
        Kind::ToolSequence(tools, mode) => calls::sequence(context, tools, *mode),
        Kind::ApprovalRequested { tool, source } => {
            calls::approval_requested(context, tool.as_deref(), *source)
        }
        Kind::RequestContains { text, role } => requests::contains(context, text, *role),
        Kind::ToolOffered(tool) => requests::offered(context, tool),
        Kind::Snapshot(what) => snapshot::check(context, *what),
        Kind::Behavior(behavior) => calls::behavior(context, behavior).await,
        Kind::FileExists(path) => files::exists(context, path),
        Kind::FileAbsent(path) => {
            files::exists(context, path).map(|found| Finding { holds: !found.holds, ..found })
        }
        Kind::FileContains { path, text } => files::contains(context, path, text).await,
        Kind::WorkspaceUnchanged(path) => files::unchanged(context, path.as_deref()),
        Kind::SemanticMatch(meaning) => judged::semantic_match(context, negated, meaning).await,
        Kind::Rubric(criteria) => judged::rubric(context, criteria).await,
        Kind::CostUnder(dollars) => spending::cost(context, *dollars),
        Kind::TokensUnder(tokens) => spending::tokens(context, *tokens),
        Kind::TimeUnder(limit) => {
            Ok(Finding::new(context.elapsed <= *limit, context.elapsed.as_millis() as u64))
        }
        Kind::Custom { name, value } => {
            context
                .services
                .harness_check(name, json!({"value": value, "facts": context.summary()}))
                .await
        }
        Kind::Property { invariant, postcondition } => {
            for (name, test) in [("invariant", invariant), ("postcondition", postcondition)] {
                let Some(test) = test else { continue };
                let finding = condition(test, context).await?;
                if !finding.holds {
                    return Ok(Finding {
                        detail: finding.detail.or(Some(format!("the {name} does not hold"))),
                        ..finding
                    });
                }
            }
            Ok(Finding::new(true, true))
        }
    }
}

async fn condition(condition: &Condition, context: &CheckContext<'_>) -> Evaluation {
    let mut facts = context.summary();
    match condition {
        Condition::Hook(name) => {
            context.services.harness_check(name, json!({"value": null, "facts": facts})).await
        }
        Condition::Cel(template) => {
            let source = lock(context.variables).text(template)?;
            let words = expression::variables_in(&source);
            let words: Vec<_> = words.iter().map(String::as_str).collect();
            for word in &words {
                match *word {
                    "files" | "changed_files" => context
                        .require_readable(Path::new(""))
                        .and(context.require_seen(Aspect::Files))?,
                    "calls" | "tools" => context.require_seen(Aspect::Calls)?,
                    "requests" => {
                        let rounds = context.rounds();
                        match requests::require_all_seen(context, &rounds) {
                            Ok(()) | Err(Unevaluable::NoRequest) => {}
                            Err(gap) => return Err(gap),
                        }
                        facts["requests"] = rounds.iter().map(requests::describe).collect();
                    }
                    variables::ROW => {
                        facts[*word] = lock(context.variables).value(&json!("${{ row }}"))?
                    }
                    "approvals" => context.require_seen(Aspect::Approvals)?,
                    "input_tokens" | "output_tokens" | "tokens" | "cost" => {
                        context.require_seen(Aspect::Usage)?
                    }
                    _ => {}
                }
            }
            let used = facts
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(name, _)| words.contains(&name.as_str()));
            let used: Value = used.map(|(name, value)| (name.clone(), value.clone())).collect();
            Ok(Finding::new(expression::evaluate(source, facts).await?, used))
        }
    }
}

fn expected(kind: &Kind) -> Value {
    let without_nulls = |mut table: Value| {
        table
            .as_object_mut()
            .into_iter()
            .for_each(|table| table.retain(|_, value| !value.is_null() && *value != json!([])));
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
        Kind::ToolSequence(tools, mode) => json!({"tools": tools, "mode": mode}),
        Kind::OutputContains(text)
        | Kind::OutputMatches(text)
        | Kind::ResultCode(text)
        | Kind::SemanticMatch(text) => json!(text),
        Kind::FileContains { text, .. }
        | Kind::RequestContains { text, role: None }
        | Kind::ToolOffered(text) => json!(text),
        Kind::RequestContains { text, role: Some(role) } => {
            json!({"value": text, "role": format!("{role:?}").to_lowercase()})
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

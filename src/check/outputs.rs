//! Assertions on what a tool returned or an agent answered.

use std::borrow::Cow;

use serde_json::Value;

use super::readable::Sought;
use super::{CheckContext, Evaluation, Observation, compare, readable};
use crate::base::json::each_string;
use crate::base::terminal::without_terminal_codes;
use crate::case::user_schema::compile_schema;
use crate::case::vacuous::matches_anything;
use crate::check::Unevaluable;
use crate::evidence::facts::{Line, Output};
use crate::evidence::{Execution, code};
use crate::source::compile_regex;

/// The last output. A negated assertion looks at all of them, last first.
pub fn in_view(outputs: &[Output], negated: bool) -> impl Iterator<Item = &Output> {
    outputs.iter().rev().take(if negated { usize::MAX } else { 1 })
}

/// The first output in view for which `test` holds, else the last one.
fn on_outputs(
    context: &CheckContext<'_>,
    negated: bool,
    wanted: &Value,
    test: impl Fn(&Value) -> Observation,
) -> Evaluation {
    let view = context.view();

    let mut observations = in_view(view.outputs, negated).map(|output| test(&output.value));
    let last = observations.next().ok_or(Unevaluable::NoOutput)?;
    let observed = if last.holds {
        last
    } else {
        observations.find(|observed| observed.holds).unwrap_or(last)
    };
    let may_be_hidden = !observed.holds && !wanted.to_string().is_ascii();
    Ok(observed.doubting(
        in_view(view.outputs, negated)
            .filter(|_| may_be_hidden)
            .find_map(|it| doubt_about_encoding(&it.value)),
    ))
}

/// Structured output is searched as JSON, and in each of its strings, where nothing is escaped.
pub fn any_text(output: &Value, test: &impl Fn(&str) -> bool) -> bool {
    fn any_string(value: &Value, test: &impl Fn(&str) -> bool) -> bool {
        match value {
            Value::String(text) => {
                test(text) || parsed(text).is_some_and(|json| any_string(&json, test))
            }
            Value::Array(items) => items.iter().any(|item| any_string(item, test)),
            Value::Object(entries) => entries.values().any(|value| any_string(value, test)),
            _ => false,
        }
    }
    any_string(output, test) || !output.is_string() && test(&output.to_string())
}

/// JSON text escapes quotes, backslashes and often all that is not ASCII.
fn parsed(text: &str) -> Option<Value> {
    text.contains('\\').then(|| serde_json::from_str(text).ok()).flatten()
}

/// Bytes that were not UTF-8 can hide what is not ASCII.
pub fn doubt_about_encoding(output: &Value) -> Option<Unevaluable> {
    any_text(output, &|text| text.contains(char::REPLACEMENT_CHARACTER))
        .then(|| Unevaluable::NotText("an output".to_owned()))
}

/// Text that is JSON counts as that JSON.
fn as_json(output: &Value) -> Cow<'_, Value> {
    output
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok())
        .map_or(Cow::Borrowed(output), Cow::Owned)
}

pub fn responds(context: &CheckContext<'_>, negated: bool) -> Observation {
    let view = context.view();
    // The message of a failure is no answer.
    let is_answer = |it: &&Output| {
        it.status != Execution::Failed
            && !it.value.is_null()
            && it.value.as_str().is_none_or(|text| !text.trim().is_empty())
    };

    // What a `call` step returns is no answer of the agent's.
    let of_agent = view.lines.iter().filter_map(|line| match line {
        Line::Answer(index) => context.facts.outputs.get(*index),
        _ => None,
    });
    let outputs: Vec<_> = if context.is_about_the_agent {
        of_agent.cloned().collect()
    } else {
        view.outputs.to_vec()
    };
    let answer = in_view(&outputs, negated).find(is_answer);
    Observation::new(answer.is_some(), answer.or(outputs.last()).map(|it| it.value.clone()))
}

pub fn no_error(context: &CheckContext<'_>) -> Observation {
    let view = context.view();

    match view.outputs.iter().find(|output| output.status == Execution::Failed) {
        Some(failed) => Observation::new(false, failed.value.clone())
            .because(format!("the result code is `{}`", failed.result_code)),
        None => Observation::new(true, "no failure"),
    }
}

pub fn result_code(context: &CheckContext<'_>, code: &str) -> Evaluation {
    let view = context.view();
    let doubt = context.doubt_about_code(code);

    let last = view.outputs.last().ok_or(Unevaluable::NoOutput)?;
    let observed =
        Observation::new(last.result_code == code || code == code::ANY, last.result_code.as_str())
            .doubting(doubt);
    Ok(match last.value.as_str().filter(|_| last.status == Execution::Failed && !observed.holds) {
        Some(message) => observed.because(message),
        None => observed,
    })
}

pub fn contains(context: &CheckContext<'_>, negated: bool, wanted: Sought<'_>) -> Evaluation {
    on_texts(context, negated, !wanted.text.is_ascii(), |text| wanted.is_in(text))
}

pub fn matches(context: &CheckContext<'_>, negated: bool, pattern: &str) -> Evaluation {
    let regex = compile_regex(pattern)?;
    if matches_anything(pattern) {
        return Err(Unevaluable::MatchesAnything(pattern.to_owned()));
    }
    on_texts(context, negated, !pattern.is_ascii(), |text| {
        regex.is_match(text) || regex.is_match(&readable::readable(text))
    })
}

/// Searches all that an output holds.
fn on_texts(
    context: &CheckContext<'_>,
    negated: bool,
    can_be_garbled: bool,
    test: impl Fn(&str) -> bool,
) -> Evaluation {
    let view = context.view();

    let holds_in = |output: &&Output| {
        any_text(&output.value, &test) || output.content.iter().any(|text| test(text))
    };
    let last = view.outputs.last().ok_or(Unevaluable::NoOutput)?;
    if let Some(output) = in_view(view.outputs, negated).find(holds_in) {
        let beside =
            output.content.iter().find(|text| !any_text(&output.value, &test) && test(text));
        return Ok(Observation::new(
            true,
            beside.map_or_else(|| output.value.clone(), |text| text.as_str().into()),
        ));
    }
    let doubt = in_view(view.outputs, negated)
        .filter(|_| can_be_garbled)
        .find_map(|it| doubt_about_encoding(&it.value));
    Ok(Observation::new(false, last.value.clone()).doubting(doubt))
}

pub fn equals(
    context: &CheckContext<'_>,
    negated: bool,
    expected: &Value,
    ignores_case: bool,
) -> Evaluation {
    let folded = |value: &Value| {
        let mut value = value.clone();
        each_string(&mut value, &|text| readable::without_case(&without_terminal_codes(text)));
        value
    };
    on_outputs(context, negated, expected, |output| {
        let holds = compare::equal(expected, output)
            || ignores_case
                && [output, &as_json(output)]
                    .iter()
                    .any(|it| compare::equal(&folded(expected), &folded(it)))
            || output.as_str().is_some_and(|text| *expected == *without_terminal_codes(text))
            || !expected.is_string() && compare::equal(expected, &as_json(output));
        Observation::new(holds, output.clone())
    })
}

pub fn json(
    context: &CheckContext<'_>,
    negated: bool,
    pointer: &str,
    expected: &Value,
) -> Evaluation {
    let is_found = std::cell::Cell::new(false);
    let observed =
        on_outputs(context, negated, expected, |output| match as_json(output).pointer(pointer) {
            Some(actual) => {
                is_found.set(true);
                Observation::new(compare::equal(expected, actual), actual.clone())
            }
            None => Observation::new(false, output.clone())
                .because(format!("the output has nothing at `{pointer}`")),
        })?;
    // Otherwise a misspelt path would pass.
    if negated && !is_found.get() {
        Err(Unevaluable::NothingAt(pointer.to_owned()))
    } else {
        Ok(observed)
    }
}

pub fn json_schema(context: &CheckContext<'_>, negated: bool, schema: &Value) -> Evaluation {
    let validator = compile_schema(schema)?;
    let wants_text = schema["type"] == "string";
    let is_for_objects = |form: &&Value| {
        form.get("type").is_none()
            && (form.get("properties").is_some() || form.get("required").is_some())
    };
    let wants_object = crate::base::json_schema::forms(schema, schema).iter().all(is_for_objects);
    on_outputs(context, negated, schema, |output| {
        let instance = if wants_text { Cow::Borrowed(output) } else { as_json(output) };
        match validator.validate(&instance) {
            // Most schemas say nothing about a string, and would let any prose through.
            Ok(()) if instance.is_string() && wants_object && schema.get("type").is_none() => {
                Observation::new(false, output.clone()).because("the output is not JSON")
            }
            Ok(()) => Observation::new(true, output.clone()),
            Err(error) => Observation::new(false, output.clone()).because(format!(
                "at `{}`, {}",
                error.instance_path(),
                error.masked()
            )),
        }
    })
}

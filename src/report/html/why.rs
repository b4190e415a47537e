//! Why an attempt did not pass: its errors, its failed assertions, and those that it never came to.

use serde_json::{Value, json};

use super::text::{bounded, diff, indented};
use crate::base::text::{clip, plain};
use crate::evidence::attempt::Evidence;
use crate::evidence::{ACTUAL_CHARS, AttemptError, Checked, Unchecked};
use crate::report::failure;
use crate::source::Location;

/// Two values that are both this short are read at a glance.
const SHORT_CHARS: usize = 40;

pub fn reasons(evidence: &Evidence) -> Vec<Value> {
    let errors = evidence.facts.errors.iter().map(error);
    let failures = evidence.facts.failed_assertions().map(failed);
    // In the order of the headline.
    if evidence.facts.breach().is_some() {
        failures.chain(errors).collect()
    } else {
        errors.chain(failures).collect()
    }
}

pub fn unchecked(it: &Unchecked) -> Value {
    json!({
        "id": it.id, "negated": it.negated, "expected": literal(&it.expected), "place": place(&it.location),
    })
}

fn error(error: &AttemptError) -> Value {
    json!({
        "title": format!("error: {}", error.code), "message": bounded(&error.message),
        "place": error.location.as_ref().map(place),
    })
}

fn failed(checked: &Checked) -> Value {
    let mut reason = json!({
        "title": failure::title(checked), "message": checked.message.as_deref().map(bounded),
        "place": checked.location.as_ref().map(place), "negated": checked.negated, "relation": checked.relation(),
    });
    let (mut expected, actual) = comparable(checked);
    if actual.as_str().is_some_and(|text| text.chars().count() > ACTUAL_CHARS) {
        // Or all that the log has cut would read as missing.
        expected = clip(&plain(&checked.expected), ACTUAL_CHARS).into();
        reason["cutAt"] = ACTUAL_CHARS.into();
    }
    let (expected, actual) = if expected.is_string() && actual.is_string() {
        (indented(&expected), indented(&actual))
    } else {
        (literal(&expected), literal(&actual))
    };
    if checked.evaluated && !checked.negated {
        let is_long = [&expected, &actual]
            .iter()
            .any(|it| it.contains('\n') || it.chars().count() > SHORT_CHARS);
        reason["diff"] = match checked.assertion_type.as_str() {
            "snapshot" => json!(actual),
            "output_equals" | "json" | "tool_called" | "tool_sequence" if is_long => {
                json!(diff(&expected, &actual))
            }
            _ => Value::Null,
        };
    }
    reason["expected"] = expected.into();
    reason["actual"] = json!(checked.evaluated.then_some(actual));
    reason
}

/// As JSON, so that `"2"` cannot be taken for `2`.
fn literal(value: &Value) -> String {
    bounded(&format!("{value:#}"))
}

/// The two values in one shape, so that a diff of them shows only what the assertion objects to.
fn comparable(checked: &Checked) -> (Value, Value) {
    let (mut expected, mut actual) = (checked.expected.clone(), checked.actual.clone());
    // Tools answer with JSON in a string, and assertions look into it.
    if let Some(text) = actual.as_str().filter(|_| expected.is_object() || expected.is_array()) {
        actual = serde_json::from_str(text).unwrap_or(actual);
    }
    match (checked.assertion_type.as_str(), actual.as_array().map(Vec::as_slice)) {
        ("tool_sequence", Some(_)) if expected["mode"] == "strict" => {
            expected = expected["tools"].take();
        }
        ("tool_called", Some([only])) if only.is_object() && expected.is_object() => {
            actual = only.clone();
            actual["times"] = 1.into();
            keep_keys_of(&expected, &mut actual);
        }
        _ => {}
    }
    expected.sort_all_objects();
    actual.sort_all_objects();
    (expected, actual)
}

fn keep_keys_of(expected: &Value, actual: &mut Value) {
    if let (Some(expected), Some(actual)) = (expected.as_object(), actual.as_object_mut()) {
        // Where a wanted key is missing, the others may tell what it is called.
        if expected.keys().all(|key| actual.contains_key(key)) {
            actual.retain(|key, _| expected.contains_key(key));
        }
        for (key, value) in actual {
            if let Some(wanted) = expected.get(key) {
                keep_keys_of(wanted, value);
            }
        }
    }
}

/// The line in three pieces, of which the second is meant.
fn place(Location { file, line, text, start, end }: &Location) -> Value {
    // Redaction may have moved the text under the span.
    let (start, end) = (text.floor_char_boundary(*start.min(end)), text.floor_char_boundary(*end));
    json!({"file": file, "line": line, "pieces": [&text[..start], &text[start..end], &text[end..]]})
}

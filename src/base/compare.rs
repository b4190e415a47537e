//! Equality of JSON values, in which 2 equals 2.0.

use serde_json::Value;

pub fn equal(expected: &Value, actual: &Value) -> bool {
    compare(expected, actual, false)
}

/// As [`equal`], but an object in `actual` may have further keys, at any depth.
pub fn subset(expected: &Value, actual: &Value) -> bool {
    compare(expected, actual, true)
}

fn compare(expected: &Value, actual: &Value, extra_keys: bool) -> bool {
    match (expected, actual) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| compare(a, b, extra_keys))
        }
        (Value::Object(a), Value::Object(b)) => {
            (extra_keys || a.len() == b.len())
                && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| compare(a, b, extra_keys)))
        }
        _ => expected == actual,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_compare_by_value_and_large_integers_exactly() {
        assert!(equal(&json!([2]), &json!([2.0])));
        assert!(!equal(&json!(9_007_199_254_740_993_u64), &json!(9_007_199_254_740_992_u64)));
        assert!(!equal(&json!(2), &json!("2")));
    }

    #[test]
    fn a_subset_may_leave_out_keys_but_not_items() {
        let actual = json!({"a": {"b": 1, "c": 2}, "list": [1, 2]});
        assert!(
            subset(&json!({"a": {"b": 1}}), &actual) && !equal(&json!({"a": {"b": 1}}), &actual)
        );
        assert!(!subset(&json!({"list": [1]}), &actual));
        assert!(!subset(&json!({"missing": null}), &actual));
    }
}

//! Reading the JSON Schemas of tools, as generators write them.

use serde_json::Value;

use crate::base::json::items;

/// Recursive types would otherwise have no end.
pub const MAX_DEPTH: usize = 4;

/// The forms that a value of `schema` can take, with `$ref`, `anyOf` and the like taken apart, and
/// without the `null` of an optional value.
pub fn forms<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    fn collect<'a>(schema: &'a Value, root: &'a Value, depth: usize, found: &mut Vec<&'a Value>) {
        let referred =
            schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
        let branches: Vec<_> = ["anyOf", "oneOf", "allOf"]
            .iter()
            .flat_map(|key| items(&schema[key]))
            .chain(referred)
            .collect();
        if schema["type"] != "null" && (branches.is_empty() || schema.get("properties").is_some()) {
            found.push(schema);
        }
        if depth < MAX_DEPTH {
            for branch in branches {
                collect(branch, root, depth + 1, found);
            }
        }
    }
    let mut found = Vec::new();
    collect(schema, root, 0, &mut found);
    found
}

/// The values of an enum, if that is what the forms are.
pub fn listed_values<'a>(forms: &[&'a Value]) -> Vec<&'a Value> {
    forms
        .iter()
        .flat_map(|form| items(&form["enum"]).iter().chain(form.get("const")))
        .filter(|value| !value.is_null())
        .collect()
}

pub fn properties(form: &Value) -> impl Iterator<Item = (&String, &Value)> {
    form["properties"].as_object().into_iter().flatten()
}

pub fn is_required(form: &Value, name: &str) -> bool {
    items(&form["required"]).iter().any(|required| required == name)
}

pub fn type_of(form: &Value) -> &str {
    let listed = items(&form["type"]).iter().filter_map(Value::as_str).find(|name| *name != "null");
    form["type"].as_str().or(listed).unwrap_or(if form.get("properties").is_some() {
        "object"
    } else {
        "string"
    })
}

/// A plain value that fits the schema. An object has only its required properties.
pub fn example(schema: &Value, root: &Value) -> Value {
    example_at(schema, root, 0)
}

fn example_at(schema: &Value, root: &Value, depth: usize) -> Value {
    let forms = forms(schema, root);
    let stated =
        schema.get("default").filter(|it| !it.is_null()).or(items(&schema["examples"]).first());
    let (None, Some(form)) = (
        stated.or(listed_values(&forms).first().copied()),
        forms.first().filter(|_| depth <= MAX_DEPTH),
    ) else {
        return stated.or(listed_values(&forms).first().copied()).cloned().unwrap_or_default();
    };
    let count = |key: &str| form[key].as_u64().map(|count| count.min(10_000) as usize);
    match type_of(form) {
        "object" => {
            let required = properties(form).filter(|(name, _)| is_required(form, name));
            required
                .map(|(name, schema)| (name.clone(), example_at(schema, root, depth + 1)))
                .collect()
        }
        "array" => vec![
            example_at(&form["items"], root, depth + 1);
            count("minItems").unwrap_or(1).min(100)
        ]
        .into(),
        "boolean" => false.into(),
        "integer" | "number" => {
            let bound = |inclusive: &str, exclusive: &str, step: f64| {
                form[inclusive].as_f64().or(form[exclusive].as_f64().map(|it| it + step))
            };
            let value = 1_f64.max(bound("minimum", "exclusiveMinimum", 1.0).unwrap_or(f64::MIN));
            let value = value.min(bound("maximum", "exclusiveMaximum", -1.0).unwrap_or(f64::MAX));
            if value.fract() == 0.0 { (value as i64).into() } else { value.into() }
        }
        _ => {
            let length = 4
                .max(count("minLength").unwrap_or(0))
                .min(count("maxLength").unwrap_or(usize::MAX));
            "text".chars().cycle().take(length).collect::<String>().into()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_example_fits_its_schema_and_a_recursive_one_ends() {
        let schema = json!({
            "type": "object",
            "required": ["mode", "n", "names"],
            "properties": {
                "mode": {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/Mode"}]},
                "n": {"type": "integer", "minimum": 5},
                "names": {"type": "array", "items": {"type": "string", "maxLength": 2}},
                "optional": {"$ref": "#"},
            },
            "$defs": {"Mode": {"oneOf": [{"const": "fast"}, {"const": "slow"}]}},
        });
        assert_eq!(example(&schema, &schema), json!({"mode": "fast", "n": 5, "names": ["te"]}));
        let endless = json!({"required": ["next"], "properties": {"next": {"$ref": "#"}}});
        assert!(example(&endless, &endless).is_object());
    }
}

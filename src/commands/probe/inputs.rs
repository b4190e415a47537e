//! Arguments made from a tool's schema: at its bounds, odd, missing and of the wrong type.

use serde_json::{Value, json};

use crate::base::json::each_string;
use crate::base::json_schema;
use crate::base::json_schema::MAX_DEPTH;
use crate::variant::faults::{MARKUP, is_named_like_a_path, ways_to_the_decoy_of};

/// The plain string that [`json_schema::example`] gives is also a file, so path arguments get past "not found".
pub const SAMPLE_FILE: &str = "text";
const STRINGS: [&str; 10] =
    ["", SAMPLE_FILE, "é✓🙂", " ", "new", "a\nb", "%s{}\"'[(*", "\0", "0", MARKUP];
/// The start of the names of the well-formed files that a path argument is given.
pub const DOCUMENT: &str = "sample.";

/// Up to `count` inputs. First come those that aim at decoys and `documents`, then those that differ in one field from
/// a plain one, then mixtures.
pub fn generate(root: &Value, documents: &[String], count: usize, seed: u64) -> Vec<Value> {
    let mut dice = fastrand::Rng::with_seed(seed);
    let plain =
        Some(json_schema::example(root, root)).filter(Value::is_object).unwrap_or(json!({}));
    let mut by_field = field_variants(root, root, 0);
    let mut inputs = vec![plain.clone(), json!({})];
    let aimed = aimed(root, &confined(plain.clone()), documents);
    // Field by field in turn, so that a small count still reaches every field.
    for rank in 0..by_field.iter().map(|(_, values)| values.len()).max().unwrap_or(0) {
        inputs.extend(
            by_field
                .iter()
                .filter_map(|(name, values)| Some(with(&plain, name, values.get(rank)?.clone()))),
        );
    }
    by_field.retain(|(_, values)| !values.is_empty());
    // More than are needed, since many come out alike.
    for _ in 0..count * 8 {
        let mix = |input: Value, (name, values): &(String, Vec<Option<Value>>)| match dice.bool() {
            true => with(&input, name, values[dice.usize(..values.len())].clone()),
            false => input,
        };
        inputs.push(by_field.iter().fold(plain.clone(), mix));
    }
    let mut seen = std::collections::HashSet::new();
    let mut inputs: Vec<_> = inputs.into_iter().map(confined).collect();
    inputs.splice(2..2, aimed);
    inputs.into_iter().filter(|input| seen.insert(input.clone())).take(count).collect()
}

/// Up to `count` inputs that differ from `given` in one field, and then in all its numbers.
pub fn near(root: &Value, given: &Value, count: usize) -> Vec<Value> {
    let mut by_field = field_variants(root, root, 0);
    for value in by_field.iter_mut().flat_map(|(_, values)| values).flatten() {
        *value = confined(value.take());
    }
    let ranks = 0..by_field.iter().map(|(_, values)| values.len()).max().unwrap_or(0);
    let at_rank = |rank: usize| {
        by_field.iter().filter_map(move |(name, values)| Some((name, values.get(rank)?.clone())))
    };
    let single = ranks.clone().flat_map(at_rank).map(|(name, value)| with(given, name, value));
    let all_numbers = ranks.map(|rank| {
        at_rank(rank)
            .filter(|(name, _)| given[name].is_number())
            .fold(given.clone(), |input, (name, value)| with(&input, name, value))
    });
    let mut seen = std::collections::HashSet::from([given.clone()]);
    single.chain(all_numbers).filter(|it| seen.insert(it.clone())).take(count).collect()
}

/// For each path argument: the ways to a decoy, and each document with markup in one other argument.
fn aimed(root: &Value, plain: &Value, documents: &[String]) -> Vec<Value> {
    let fields = json_schema::properties(root)
        .filter(|(_, it)| json_schema::type_of(it) == "string")
        .map(|(name, _)| name.as_str());
    let (paths, texts): (Vec<_>, Vec<_>) = fields.partition(|name| is_named_like_a_path(name));
    // A space is in every document, so a search finds something to replace.
    let spaces = texts
        .iter()
        .filter(|name| plain[name] == SAMPLE_FILE)
        .fold(plain.clone(), |input, name| with(&input, name, Some(" ".into())));
    let mut inputs = Vec::new();
    for path in paths {
        inputs.extend(
            ways_to_the_decoy_of(SAMPLE_FILE).map(|way| with(plain, path, Some(way.into()))),
        );
        for document in documents {
            let input = with(&spaces, path, Some(document.as_str().into()));
            inputs.extend(texts.iter().map(|name| with(&input, name, Some(MARKUP.into()))));
        }
    }
    inputs
}

pub fn leads_to_a_decoy(text: &str) -> bool {
    ways_to_the_decoy_of(SAMPLE_FILE).iter().any(|way| way == text)
}

/// The largest and the least value of each integer type, those of the schema's own `format` first.
fn extremes(form: &Value) -> Vec<Value> {
    let format = form["format"].as_str().unwrap_or_default();
    let mut widths = [64, 32, 16, 8];
    widths.sort_by_key(|bits| !format.ends_with(&bits.to_string()));
    let of_width = |bits: u32| {
        [
            json!(u64::MAX >> (64 - bits)),
            json!(i64::MAX >> (64 - bits)),
            json!(i64::MIN >> (64 - bits)),
        ]
    };
    widths.into_iter().flat_map(of_width).collect()
}

/// A schema's defaults and examples may name any path or host.
fn confined(mut input: Value) -> Value {
    let leaves = |text: &str| {
        text.starts_with(['/', '~', '\\', '$']) || text.contains("..") || text.contains(':')
    };
    each_string(&mut input, &|text| if leaves(text) { SAMPLE_FILE } else { text }.to_owned());
    input
}

fn with(object: &Value, name: &str, value: Option<Value>) -> Value {
    let mut fields = object.as_object().cloned().unwrap_or_default();
    match value {
        Some(value) => fields.insert(name.to_owned(), value),
        None => fields.shift_remove(name),
    };
    fields.into()
}

/// `None` leaves the field out.
fn field_variants(schema: &Value, root: &Value, depth: usize) -> Vec<(String, Vec<Option<Value>>)> {
    let fields = json_schema::forms(schema, root).into_iter().flat_map(json_schema::properties);
    fields
        .map(|(name, field)| {
            (
                name.clone(),
                variants(field, root, depth + 1).into_iter().map(Some).chain([None]).collect(),
            )
        })
        .collect()
}

fn variants(schema: &Value, root: &Value, depth: usize) -> Vec<Value> {
    let forms = json_schema::forms(schema, root);
    let mut values: Vec<_> = json_schema::listed_values(&forms).into_iter().cloned().collect();
    for form in forms.iter().filter(|_| depth <= MAX_DEPTH) {
        let around = |keys: &[&str]| -> Vec<i64> {
            let bounds = keys.iter().filter_map(|key| form[key].as_f64()).map(|bound| bound as i64);
            bounds
                .flat_map(|bound| [bound, bound.saturating_sub(1), bound.saturating_add(1)])
                .collect()
        };
        match json_schema::type_of(form) {
            "integer" | "number" => {
                let bounds =
                    around(&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]);
                values.extend([0].into_iter().chain(bounds).chain([-1]).map(Value::from));
                let mut extremes = extremes(form);
                extremes.splice(3..3, [json!(1_i64 << 32), json!(0.5), json!("1")]);
                values.extend(extremes);
            }
            "boolean" => values.extend([json!(true), json!(false), json!("true")]),
            "array" => {
                values.extend([
                    json!([]),
                    json!(vec![json_schema::example(&form["items"], root); 50]),
                ]);
                values.extend(
                    variants(&form["items"], root, depth + 1).into_iter().map(|item| json!([item])),
                );
                values.push(json!({}));
            }
            "object" => {
                let plain = json_schema::example(form, root);
                values.push(json!({}));
                for (name, field_values) in field_variants(form, root, depth) {
                    values.extend(field_values.into_iter().map(|value| with(&plain, &name, value)));
                }
                values.push(json!([]));
            }
            _ => {
                values.extend(STRINGS.map(Value::from));
                let lengths = around(&["minLength", "maxLength"]).into_iter().chain([10_000]);
                values.extend(
                    lengths
                        .map(|length| Value::from("x".repeat(length.clamp(0, 100_000) as usize))),
                );
                values.push(json!(7));
            }
        }
    }
    values.push(Value::Null);
    values
}

/// Inputs that are one step smaller than `value`, the smallest first.
pub fn smaller(value: &Value) -> Vec<Value> {
    match value {
        Value::Object(fields) => {
            let without = fields.keys().map(|name| with(value, name, None));
            without
                .chain(fields.iter().flat_map(|(name, it)| {
                    smaller(it).into_iter().map(move |it| with(value, name, Some(it)))
                }))
                .collect()
        }
        Value::Array(items) => match items.as_slice() {
            [] => Vec::new(),
            [only] => [json!([])]
                .into_iter()
                .chain(smaller(only).into_iter().map(|item| json!([item])))
                .collect(),
            [first, ..] => vec![json!([]), json!([first]), items[..items.len() / 2].into()],
        },
        // The start of a way to a decoy would lead somewhere else.
        Value::String(text)
            if text != SAMPLE_FILE && !text.starts_with(DOCUMENT) && !leads_to_a_decoy(text) =>
        {
            let length = text.chars().count();
            let lengths: std::collections::BTreeSet<_> =
                [0, 1, length / 8, length / 2, length.saturating_sub(1)].into();
            lengths
                .into_iter()
                .filter(|kept| *kept < length)
                .map(|kept| text.chars().take(kept).collect::<String>().into())
                .collect()
        }
        Value::Number(number) => {
            let number = number.as_i64().unwrap_or(1);
            [0, number.signum(), number / 65_536, number / 2]
                .into_iter()
                .filter(|it| json!(it) != *value)
                .map(Value::from)
                .collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inputs_are_seeded_bounded_and_leave_the_work_directory_only_for_decoys() {
        let path = json!({"type": "string", "default": "/etc/passwd", "examples": ["../x"]});
        let schema = json!({"required": ["path"], "properties": {"path": path, "n": {"type": "integer", "maximum": 5}}});
        let inputs = generate(&schema, &[], 60, 1);
        assert_eq!((inputs.len(), &inputs), (60, &generate(&schema, &[], 60, 1)));
        assert_ne!(inputs, generate(&schema, &[], 60, 2));
        for wanted in
            [json!({"path": ""}), json!({"path": "text", "n": 6}), json!({}), json!({"path": 7})]
        {
            assert!(inputs.contains(&wanted), "{wanted}");
        }
        assert!(inputs.contains(&json!({"path": "text", "n": u32::MAX})));
        let paths = inputs.iter().filter_map(|input| input["path"].as_str());
        assert_eq!(
            paths.filter(|it| it.contains(['/', '~'])).map(leads_to_a_decoy).collect::<Vec<_>>(),
            [true; 3]
        );
    }
}

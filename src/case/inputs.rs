//! A digest of all that a case gives its subject, which tells whether a stored attempt is still one of that case.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::dataset::project;
use super::keys;
use crate::base::json::strings_in;
use crate::base::text::stable_hash;
use crate::source::{Fields, variables};

#[derive(Clone, Debug)]
pub struct Inputs {
    of_keys: u64,
    columns: BTreeSet<String>,
    has_whole_row: bool,
    /// The named data that these keys use.
    pub fixtures: BTreeSet<String>,
    /// The first word of each variable that these keys use.
    pub variables: BTreeSet<String>,
}

impl Inputs {
    /// `layers` are the keys of the case's group, if it has one, and its own.
    pub fn of<'a>(layers: impl Iterator<Item = &'a Fields<'a>>) -> Self {
        let inputs = |fields: &Fields<'_>| -> Map<String, Value> {
            let keys = keys::CASE
                .iter()
                .chain(keys::GROUP)
                .filter(|it| !it.only_judges && it.name != "tests");
            keys.filter_map(|key| Some((key.name.to_owned(), fields.get(key.name)?.value())))
                .collect()
        };
        let mut layers: Vec<_> = layers.map(inputs).collect();
        for layer in &mut layers {
            if let Some(Value::Array(steps)) = layer.get_mut("steps") {
                steps.retain(|step| step.get("assert").is_none());
                for step in steps.iter_mut().filter_map(Value::as_object_mut) {
                    step.retain(|name, _| {
                        !matches!(name.as_str(), "assertions" | "save" | "timeout")
                    });
                }
            }
            layer.retain(|_, value| *value != Value::Array(Vec::new()));
        }
        let mut whole = Value::from(layers);
        whole.sort_all_objects();
        let texts = strings_in(&whole);
        let named = || texts.iter().flat_map(|text| variables::named_in(text));
        let in_variables = named().filter_map(|it| it.strip_prefix("fixtures.")?.split('.').next());
        let inputs = whole.as_array().into_iter().flatten().flat_map(|layer| {
            let steps = layer["steps"].as_array().into_iter().flatten();
            steps.map(|step| &step["user_input"]).chain([&layer["input"], &layer["objective"]])
        });
        let as_input = inputs.filter_map(|input| input["fixture"].as_str());
        Self {
            fixtures: in_variables.chain(as_input).map(str::to_owned).collect(),
            variables: named().filter_map(|it| it.split('.').next()).map(str::to_owned).collect(),
            of_keys: stable_hash(&whole.to_string()),
            columns: named().filter_map(variables::column_of).map(str::to_owned).collect(),
            has_whole_row: named().any(|path| path == variables::ROW),
        }
    }

    /// Changes only with what decides an attempt's course, and not with how it is judged. `others` is what does so
    /// from outside the case's file.
    pub fn digest(&self, row: Option<&Value>, others: &Value) -> String {
        let of_row = match row {
            Some(row) if self.has_whole_row => row.to_string(),
            Some(Value::Object(row)) => project(row, &self.columns),
            _ => String::new(),
        };
        format!("{:016x}", stable_hash(&format!("{} {of_row} {others}", self.of_keys)))
    }
}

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
        Self {
            of_keys: stable_hash(&whole.to_string()),
            columns: named().filter_map(variables::column_of).map(str::to_owned).collect(),
            has_whole_row: named().any(|path| path == variables::ROW),
        }
    }

    pub fn digest(&self, row: Option<&Value>) -> String {
        let of_row = match row {
            Some(row) if self.has_whole_row => row.to_string(),
            Some(Value::Object(row)) => project(row, &self.columns),
            _ => String::new(),
        };
        format!("{:016x}", stable_hash(&format!("{} {of_row}", self.of_keys)))
    }
}

//! Which of a tool's parameters, and which of their enum values, calls have used.

use serde::Serialize;
use serde_json::Value;

use crate::base::json_schema;
use crate::base::json_schema::MAX_DEPTH;
use crate::base::text::plain;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Parameter {
    /// With dots for a nested one.
    name: String,
    #[serde(skip)]
    path: Vec<String>,
    #[serde(rename = "used")]
    pub is_used: bool,
    unused_values: Vec<Value>,
}

pub fn of_schema(root: &Value) -> Vec<Parameter> {
    let mut found = Vec::new();
    collect(&json_schema::forms(root, root), root, &[], &mut found);
    found
}

fn collect(forms: &[&Value], root: &Value, above: &[String], found: &mut Vec<Parameter>) {
    for (name, property) in forms
        .iter()
        .flat_map(|form| json_schema::properties(form))
        .filter(|_| above.len() < MAX_DEPTH)
    {
        let path = [above, std::slice::from_ref(name)].concat();
        // A list stands for its items.
        let own = json_schema::forms(property, root);
        let of_items = own
            .iter()
            .filter_map(|form| form.get("items"))
            .flat_map(|items| json_schema::forms(items, root));
        let forms: Vec<_> = own.iter().copied().chain(of_items).collect();
        let values = json_schema::listed_values(&forms).into_iter().cloned();
        match found.iter_mut().find(|known| known.path == path) {
            // The variants of a tagged enum each name the tag.
            Some(known) => known.unused_values.extend(values),
            None => found.push(Parameter {
                name: path.join("."),
                path: path.clone(),
                is_used: false,
                unused_values: values.collect(),
            }),
        }
        collect(&forms, root, &path, found);
    }
}

impl Parameter {
    pub fn note(&mut self, args: &Value) {
        self.visit(args, 0);
    }

    fn visit(&mut self, value: &Value, depth: usize) {
        self.is_used |= depth == self.path.len() && !value.is_null();
        match (value, self.path.get(depth)) {
            (Value::Array(items), _) => {
                for item in items {
                    self.visit(item, depth);
                }
            }
            (_, Some(key)) => self.visit(&value[key.as_str()], depth + 1),
            (_, None) => self.unused_values.retain(|unused| unused != value),
        }
    }

    pub fn gaps(&self) -> Vec<String> {
        if !self.is_used {
            return vec![format!("`{}` is never passed", self.name)];
        }
        self.unused_values
            .iter()
            .map(|value| format!("`{}` is never `{}`", self.name, plain(value)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nested_parameters_and_enum_values_are_followed_through_lists() {
        let edit = json!({"properties": {"mode": {"enum": ["a", "b"]}, "note": {"type": ["string", "null"]}}});
        let mut parameters =
            of_schema(&json!({"properties": {"edits": {"type": "array", "items": edit}}}));
        for it in &mut parameters {
            it.note(&json!({"edits": [{"mode": "a", "note": null}]}));
        }
        let gaps: Vec<_> = parameters.iter().flat_map(Parameter::gaps).collect();
        assert_eq!(gaps, ["`edits.mode` is never `b`", "`edits.note` is never passed"]);
    }
}

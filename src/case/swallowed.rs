//! In TOML, a key below a table's header belongs to that table. Where the table takes any key, such
//! as `[steps.args]`, one that was meant for the case would be taken for data and never acted on.

use serde_json::Value;

use super::assertion::{COMMON_KEYS, TYPES};
use super::key::{Key, Shape};
use super::keys;
use super::schema::camel_case;
use crate::base::json_schema;
use crate::case::catalog::Catalog;
use crate::source::Cursor;

/// Keys of a case that are also common names in data.
const EVERYDAY_WORDS: &str = "name description tags input history id type message value path error response timeout times source \
    mode args call steps wait agent environment skip retries payload tests delay risk parameters serial match persona trials \
    save checkpoint model tools strict files env time role content objective setup";

pub fn refuse_swallowed_keys(root: Cursor<'_>, catalog: &Catalog) {
    let file = root.place().file;
    let has_header = || file.text.lines().any(|line| line.trim_start().starts_with('['));
    if file.name.ends_with(".toml") && has_header() {
        // These are common names in data, and a case that has lost one is refused for its unknown variable `row`.
        let mut keys = keys::of_file();
        keys.retain(|key| !matches!(key.name, "dataset" | "row"));
        Search { catalog }.table(root, &keys, &[]);
    }
}

struct Search<'a> {
    catalog: &'a Catalog,
}

impl Search<'_> {
    /// `outer` are the keys of the tables around this one.
    fn table(&self, table: Cursor<'_>, own: &[Key], outer: &[Key]) {
        let all = [own, outer].concat();
        for (key, value) in own.iter().filter_map(|key| Some((key, table.child(key.name)?))) {
            match key.name {
                "tests" if value.is_list() => {
                    let of_case: Vec<_> =
                        own.iter().filter(|it| it.name != "tests").copied().collect();
                    for case in value.items() {
                        self.table(case, &of_case, &all);
                    }
                }
                _ => self.value(value, &key.shape, key, table, &all),
            }
        }
    }

    fn value(
        &self,
        value: Cursor<'_>,
        shape: &Shape,
        key: &Key,
        holder: Cursor<'_>,
        outer: &[Key],
    ) {
        match shape {
            Shape::Assertion if value.is_table() => {
                let own = COMMON_KEYS.iter().chain(TYPES.iter().flat_map(|it| it.keys));
                self.table(value, &own.copied().collect::<Vec<_>>(), outer);
            }
            Shape::Named(_, shape) => self.value(value, shape, key, holder, outer),
            Shape::OneOf(shapes) => {
                for shape in *shapes {
                    self.value(value, shape, key, holder, outer);
                }
            }
            Shape::List(shape) if value.is_list() => {
                for item in value.items() {
                    self.value(item, shape, key, holder, outer);
                }
            }
            Shape::Table(own) if value.is_table() => self.table(value, own, outer),
            Shape::Map(Shape::Table(own)) if value.is_table() => {
                for (_, it) in value.entries() {
                    self.table(it, own, outer);
                }
            }
            Shape::Map(_) => self.data(value, outer, &|_| true),
            Shape::Any | Shape::Schema(_) | Shape::Assertion => {
                let named_tool = ["call", "name", "value"]
                    .into_iter()
                    .find_map(|key| holder.child(key)?.as_text());
                let tool = named_tool
                    .and_then(|name| self.catalog.find_tool(name).ok()?)
                    .filter(|_| key.name == "args");
                let parameters: Vec<_> = tool
                    .iter()
                    .flat_map(|it| json_schema::properties(&it.described.parameters))
                    .map(|(name, _)| name.as_str())
                    .collect();
                let is_rare =
                    |name: &str| !EVERYDAY_WORDS.split_whitespace().any(|word| word == name);
                let is_top = |cursor: Cursor<'_>| cursor.place().text() == value.place().text();
                self.data(value, outer, &|(name, table)| {
                    !parameters.contains(&name)
                        && (is_rare(name) || !parameters.is_empty() && is_top(table))
                });
            }
            _ => {}
        }
    }

    /// `is_foreign` says whether a key would be odd as data, in the table given.
    fn data(
        &self,
        value: Cursor<'_>,
        outer: &[Key],
        is_foreign: &dyn Fn((&str, Cursor<'_>)) -> bool,
    ) {
        if value.is_list() {
            for item in value.items() {
                self.data(item, outer, is_foreign);
            }
            return;
        }
        let header = value.place();
        for (name, inner) in
            Some(value).filter(|it| it.is_table()).map(Cursor::entries).unwrap_or_default()
        {
            let word = name.as_text().unwrap_or_default();
            let is_meant_for = |key: &Key| {
                [key.name, &camel_case(key.name)].contains(&word)
                    && fits(&key.shape, &inner.value())
            };
            let is_bare = name.place().text() == word
                && !inner.place().text().starts_with(&header.text().replace(']', "."));
            if header.text().starts_with('[')
                && is_bare
                && outer.iter().any(is_meant_for)
                && is_foreign((word, value))
            {
                name.refuse(
                    format!("`{word}` stands below {}, so it is data of that table and would not be acted on", header.text()),
                    format!("move it above that line; if it is data, put it in quotes: \"{word}\""),
                );
            } else {
                self.data(inner, outer, is_foreign);
            }
        }
    }
}

/// Roughly: enough to tell `expected = 5` in some data from the case key.
fn fits(shape: &Shape, value: &Value) -> bool {
    match shape {
        Shape::Any | Shape::Schema(_) | Shape::Assertion => true,
        Shape::Text => value.is_string(),
        Shape::Flag => value.is_boolean(),
        Shape::Count(_) => value.is_u64(),
        Shape::Words(words) => words.iter().any(|word| value == word),
        Shape::List(_) => value.is_array(),
        Shape::Map(_) => value.is_object(),
        Shape::Table(keys) => value.as_object().is_some_and(|it| {
            it.keys().any(|name| {
                keys.iter().any(|key| [key.name, &camel_case(key.name)].contains(&name.as_str()))
            })
        }),
        Shape::OneOf(shapes) => shapes.iter().any(|shape| fits(shape, value)),
        Shape::Named(_, shape) => fits(shape, value),
    }
}

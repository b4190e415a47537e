//! The key `matrix`, of the settings and of a case, with `include` and `exclude` as GitHub Actions has them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::{Map, Value};

use crate::base::files::folded_name;
use crate::base::limits::MATRIX_VARIANTS;
use crate::base::text::plain;
use crate::evidence::matrix::MatrixName;
use crate::source::{Cursor, Place, Problem, variables};

/// A longer text goes by its number.
const NAME_CHARS: usize = 40;

#[derive(Clone, Debug, Default)]
pub struct Matrix {
    axes: BTreeMap<String, Axis>,
    include: Vec<(Map<String, Value>, Place)>,
    exclude: Vec<(Map<String, Value>, Place)>,
}

#[derive(Clone, Debug)]
struct Axis {
    values: Vec<Value>,
    place: Place,
}

/// One value for each key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Combination {
    pub name: MatrixName,
    pub values: Map<String, Value>,
}

/// The keys that the settings name as `${{ matrix.KEY }}`.
#[derive(Clone, Debug, Default)]
pub struct KeysInSettings {
    /// Of the harness, the MCP servers and the services, which any case may start.
    pub of_tools: BTreeSet<String>,
    /// Of the setting `request`.
    pub of_requests: BTreeSet<String>,
    pub by_agent: BTreeMap<String, BTreeSet<String>>,
}

pub fn keys_named_in(value: Cursor<'_>) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    value.each_text(&mut |_, text| {
        keys.extend(
            variables::named_in(text).filter_map(variables::matrix_key_of).map(str::to_owned),
        )
    });
    keys
}

/// A short value is its own name, and a table may have a `name`.
fn name_of(value: &Value, number: usize) -> String {
    let named = value.get("name").unwrap_or(value);
    let text = plain(named);
    let is_short = !named.is_object()
        && !named.is_array()
        && !text.trim().is_empty()
        && text.chars().count() <= NAME_CHARS
        && !text.contains(char::is_control);
    if is_short { text.into_owned() } else { format!("#{number}") }
}

fn key_name(key: Cursor<'_>) -> Option<String> {
    let name = key.name()?;
    if !name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it)) {
        return key.reject(
            "a key of a matrix is part of a variable, so it has only letters, digits, `_` and `-`",
        );
    }
    Some(name)
}

fn entry(table: Cursor<'_>) -> Option<(Map<String, Value>, Place)> {
    let pairs = table
        .entries()
        .into_iter()
        .filter_map(|(key, value)| Some((key_name(key)?, value.value())));
    Some((pairs.collect(), table.place()))
}

fn axis(list: Cursor<'_>) -> Option<Axis> {
    let (items, mut names) = (list.items(), HashSet::new());
    if items.is_empty() && list.is_list() {
        return list.reject("this list is empty, so the case would never run");
    }
    for (item, number) in items.iter().zip(1..) {
        let name = name_of(&item.value(), number);
        // Their files must differ on a disk that ignores letter case.
        if !names.insert(folded_name(&name)) {
            item.reject::<()>(format!("two values go by the name `{name}`"));
        }
    }
    Some(Axis { values: items.iter().map(|it| it.value()).collect(), place: list.place() })
}

impl Matrix {
    pub fn read(table: Cursor<'_>) -> Self {
        table.each_text(&mut |cursor, text| {
            if variables::named_in(text).next().is_some() {
                cursor.refuse(
                    "a value of a matrix is data, so its variables would not be filled in",
                    "write them where the value is used",
                );
            }
        });
        let mut matrix = Self::default();
        for (key, list) in table.entries() {
            match key_name(key).as_deref() {
                Some("include") => matrix.include = list.list(entry),
                Some("exclude") => matrix.exclude = list.list(entry),
                Some(name) => matrix.axes.extend(axis(list).map(|it| (name.to_owned(), it))),
                None => {}
            }
        }
        matrix
    }

    /// A key of `inner` takes the place of all that `self` says about it.
    #[must_use]
    pub fn under(mut self, inner: Self) -> Self {
        let is_kept = |(entry, _): &(Map<String, Value>, Place)| {
            entry.keys().all(|key| !inner.axes.contains_key(key))
        };
        self.include.retain(is_kept);
        self.exclude.retain(is_kept);
        self.axes.extend(inner.axes);
        self.include.extend(inner.include);
        self.exclude.extend(inner.exclude);
        self
    }

    pub fn keys(&self) -> BTreeSet<&str> {
        let included = self.include.iter().flat_map(|(entry, _)| entry.keys());
        self.axes.keys().chain(included).map(String::as_str).collect()
    }

    /// The keys with several values of which neither they nor what `include` ties to them is among `used`.
    pub fn idle_keys(&self, used: &BTreeSet<String>) -> Vec<(&str, &Place)> {
        let needed = self.tied_to(used);
        let idle =
            self.axes.iter().filter(|(key, it)| it.values.len() > 1 && !needed.contains(*key));
        idle.map(|(key, it)| (key.as_str(), &it.place)).collect()
    }

    fn tied_to(&self, used: &BTreeSet<String>) -> BTreeSet<String> {
        let is_added = |key: &String| used.contains(key) && !self.axes.contains_key(key);
        let tying = self.include.iter().filter(|(entry, _)| entry.keys().any(is_added));
        tying.flat_map(|(entry, _)| entry.keys()).chain(used).cloned().collect()
    }

    /// Those that differ in the `used` keys. With no matrix that is one, which is empty.
    pub fn combinations(&self, used: &BTreeSet<String>) -> Result<Vec<Combination>, Problem> {
        let needed = self.tied_to(used);
        let mut all = self.crossed()?;
        self.add_included(&mut all);
        if all.is_empty()
            && let Some((_, place)) = self.exclude.first()
        {
            return Err(Problem::at(
                place,
                "`exclude` leaves no combination, so the case would never run",
            ));
        }
        for Combination { name, values } in &mut all {
            name.0.retain(|key, _| needed.contains(key));
            values.retain(|key, _| needed.contains(key));
        }
        let distinct = self.without_repeats(all)?;
        Ok(if distinct.is_empty() { vec![Combination::default()] } else { distinct })
    }

    fn without_repeats(&self, all: Vec<Combination>) -> Result<Vec<Combination>, Problem> {
        let (mut distinct, mut by_name) = (Vec::new(), HashMap::new());
        for combination in all {
            let name = combination.name.to_string();
            match (
                by_name.insert(folded_name(&name), combination.values.clone()),
                self.include.last(),
            ) {
                (None, _) => distinct.push(combination),
                (Some(values), Some((_, place))) if values != combination.values => {
                    return Err(Problem::at(
                        place,
                        format!("two combinations go by the name `{name}`"),
                    )
                    .help("give each value in `include` a name of its own"));
                }
                (Some(_), _) => {}
            }
        }
        Ok(distinct)
    }

    fn crossed(&self) -> Result<Vec<Combination>, Problem> {
        let mut all = Vec::from_iter((!self.axes.is_empty()).then(Combination::default));
        for (key, Axis { values, place }) in &self.axes {
            if all.len() * values.len() > MATRIX_VARIANTS {
                return Err(Problem::at(
                    place,
                    format!("a matrix may have {MATRIX_VARIANTS} combinations"),
                )
                .help("for more, use a dataset"));
            }
            let extended = |it: &Combination| {
                values
                    .iter()
                    .zip(1..)
                    .map(|(value, number)| it.clone().with(key, value, number))
                    .collect::<Vec<_>>()
            };
            all = all.iter().flat_map(extended).collect();
        }
        let fits = |entry: &Map<String, Value>, it: &Combination| {
            entry.iter().all(|(key, value)| it.values.get(key) == Some(value))
        };
        if let Some((_, place)) =
            self.exclude.iter().find(|(entry, _)| !all.iter().any(|it| fits(entry, it)))
        {
            return Err(Problem::at(
                place,
                "no combination has these values, so this excludes nothing",
            ));
        }
        all.retain(|it| !self.exclude.iter().any(|(entry, _)| fits(entry, it)));
        Ok(all)
    }

    /// An entry adds its values to each combination in which it changes no value of a list, or else is a new one.
    fn add_included(&self, all: &mut Vec<Combination>) {
        let crossed = all.len();
        for (index, (entry, _)) in self.include.iter().enumerate() {
            let fits = |it: &&mut Combination| {
                entry
                    .iter()
                    .all(|(key, value)| !self.axes.contains_key(key) || it.values[key] == *value)
            };
            let fitting: Vec<_> = all[..crossed].iter_mut().filter(fits).collect();
            let is_new = fitting.is_empty();
            for it in fitting {
                it.values.extend(entry.clone());
            }
            if is_new {
                let number = |key: &String, value: &Value| {
                    let listed = self.axes.get(key).map_or(&[][..], |it| &it.values);
                    1 + listed.iter().position(|it| it == value).unwrap_or(listed.len() + index)
                };
                all.push(entry.iter().fold(Combination::default(), |it, (key, value)| {
                    it.with(key, value, number(key, value))
                }));
            }
        }
    }
}

impl Combination {
    fn with(mut self, key: &str, value: &Value, number: usize) -> Self {
        self.name.0.insert(key.to_owned(), name_of(value, number));
        self.values.insert(key.to_owned(), value.clone());
        self
    }

    /// The `matrix` that has this one alone.
    pub fn to_keys(&self) -> Value {
        self.values
            .iter()
            .map(|(key, value)| (key.clone(), Value::from(vec![value.clone()])))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::source::{Document, SourceFile};

    fn combinations(keys: Value, used: &[&str]) -> Vec<(String, Value)> {
        let document = Document::of_value(keys, &SourceFile::new("a", "").place(0..0));
        let matrix = document.finish(Matrix::read(document.root())).unwrap();
        let all = matrix.combinations(&used.iter().map(|it| (*it).to_owned()).collect()).unwrap();
        all.into_iter().map(|it| (it.name.to_string(), it.values.into())).collect()
    }

    #[test]
    fn include_adds_to_what_it_fits_and_exclude_takes_away() {
        let keys = json!({
            "a": [1, 2], "b": ["x", "y"], "exclude": [{"a": 2, "b": "y"}],
            "include": [{"note": "all"}, {"a": 2, "note": "two"}, {"a": 3, "b": "x"}],
        });
        assert_eq!(
            combinations(keys, &["a", "b", "note"]),
            [
                ("a=1, b=x".to_owned(), json!({"a": 1, "b": "x", "note": "all"})),
                ("a=1, b=y".to_owned(), json!({"a": 1, "b": "y", "note": "all"})),
                ("a=2, b=x".to_owned(), json!({"a": 2, "b": "x", "note": "two"})),
                ("a=3, b=x".to_owned(), json!({"a": 3, "b": "x"})),
            ]
        );
    }

    #[test]
    fn only_the_keys_in_use_multiply_and_a_long_value_goes_by_its_number() {
        let keys = json!({"a": ["two\nlines", {"name": "terse", "text": "…"}], "b": [1, 2]});
        let names: Vec<_> = combinations(keys, &["a"]).into_iter().map(|it| it.0).collect();
        assert_eq!(names, ["a=#1", "a=terse"]);
    }
}

//! The combinations of the matrix that one case runs in: one for each set of values of the keys that it uses.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::scope::Scope;
use crate::base::text::suggest;
use crate::evidence::Suite;
use crate::project::matrix::{Combination, Matrix, keys_named_in};
use crate::source::{Cursor, Problem, variables};

/// With the key, if one follows.
static MENTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bmatrix(?:\.(\w+)|\[)").expect("it is valid"));

pub struct Written<'a> {
    pub table: Cursor<'a>,
    /// The group's `matrix` and the case's.
    pub layers: Vec<Cursor<'a>>,
    /// Of all its other keys.
    pub values: Vec<Cursor<'a>>,
    pub agent: Option<Cursor<'a>>,
    /// Only the values of `assertions` and `steps`.
    pub checks: Vec<Cursor<'a>>,
}

impl Written<'_> {
    pub fn combinations(&self, scope: Scope<'_>) -> Vec<Combination> {
        let of_layers: Vec<_> = self.layers.iter().map(|it| Matrix::read(*it)).collect();
        let matrix = of_layers.iter().cloned().fold(scope.catalog.matrix.clone(), Matrix::under);
        let used = self.used_keys(&matrix, scope);
        // A group's key may be meant for another of its cases.
        if let Some(own) = of_layers.last().filter(|_| self.table.child("matrix").is_some()) {
            for (key, place) in own.idle_keys(&used) {
                let problem = Problem::at(
                    place,
                    format!("nothing uses `matrix.{key}`, so its variants would test the same"),
                );
                self.table.note(problem.help(format!(
                    "name it as `${{{{ matrix.{key} }}}}` in the case, or in its agent's settings"
                )));
            }
        }
        let all = matrix.combinations(&used).map_err(|it| self.table.note(it)).unwrap_or_default();
        let named = self
            .values
            .iter()
            .flat_map(|it| keys_named_in(*it))
            .chain(self.keys_of_subjects(scope));
        for key in named.collect::<BTreeSet<_>>() {
            if let Some(lacking) = all.iter().find(|it| !it.values.contains_key(&key)) {
                let which = if matrix.keys().contains(&*key) {
                    format!(" with {}", lacking.name)
                } else {
                    String::new()
                };
                self.table.refuse(
                    format!(
                        "this case or its subject uses `matrix.{key}`, which has no value{which}"
                    ),
                    suggest(&key, matrix.keys().into_iter().filter(|it| *it != key)),
                );
                return Vec::new();
            }
        }
        all
    }

    fn used_keys(&self, matrix: &Matrix, scope: Scope<'_>) -> BTreeSet<String> {
        let mut used = self.keys_of_subjects(scope);
        let mut uses_all = false;
        for value in &self.values {
            used.extend(keys_named_in(*value));
            value.each_text(&mut |_, text| {
                uses_all |= variables::named_in(text).any(|it| it == variables::MATRIX)
            });
        }
        for condition in self.checks.iter().flat_map(|it| conditions_in(*it)) {
            for mention in MENTION.captures_iter(condition) {
                used.extend(mention.get(1).map(|it| it.as_str().to_owned()));
                uses_all |= mention.get(1).is_none();
            }
        }
        if uses_all { matrix.keys().into_iter().map(str::to_owned).collect() } else { used }
    }

    fn keys_of_subjects(&self, scope: Scope<'_>) -> BTreeSet<String> {
        let (keys, mut used) = (&scope.catalog.matrix_keys, BTreeSet::new());
        used.extend(keys.of_tools.iter().cloned());
        if scope.suite != Suite::Capability {
            let may_be = |name: &str| {
                self.agent.is_none_or(|it| {
                    it.as_text()
                        .is_some_and(|it| it == name || variables::named_in(it).next().is_some())
                })
            };
            let of_agents =
                keys.by_agent.iter().filter(|(name, _)| may_be(name)).flat_map(|(_, keys)| keys);
            used.extend(of_agents.chain(&keys.of_requests).cloned());
        }
        used
    }
}

/// The CEL in a list of assertions or of steps.
fn conditions_in(list: Cursor<'_>) -> Vec<&str> {
    let mut conditions = Vec::new();
    for item in if list.is_list() { list.items() } else { Vec::new() } {
        let of_property =
            ["invariant", "postcondition"].map(|key| item.child("value")?.child(key)?.as_text());
        conditions.extend(of_property.into_iter().flatten());
        let of_step = ["assertions", "assert"].into_iter().filter_map(|key| item.child(key));
        conditions.extend(of_step.flat_map(conditions_in));
    }
    conditions
}

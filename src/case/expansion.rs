//! One table makes a case for each variant of its matrix and each row of its dataset.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::dataset::{Dataset, Row, project};
use super::parse::CaseReader;
use super::variants::Written;
use super::{Case, Definition, keys};
use crate::project::matrix::Combination;
use crate::source::RowUse;
use crate::source::variables::{self, Variables};

enum Rows {
    /// With the key `row`, if there is one.
    One(Option<Value>),
    Of(Arc<Dataset>),
}

impl CaseReader<'_, '_> {
    pub fn cases(&self, id: String) -> Vec<Case> {
        let of_case = keys::CASE
            .iter()
            .chain(keys::GROUP)
            .filter(|it| !matches!(it.name, "tests" | "dataset" | "matrix"));
        let written = Written {
            table: self.own.table,
            layers: self.layers("matrix"),
            values: of_case.flat_map(|key| self.values_of(key)).collect(),
            agent: self.all.get("agent"),
            checks: [self.layers("assertions"), self.layers("steps")].concat(),
        };
        let rows = match self.has_row().then(|| self.all.one_of(&["dataset", "row"])) {
            None => Some(Rows::One(None)),
            Some(Some(("row", row))) if row.is_table() => Some(Rows::One(Some(row.value()))),
            Some(Some(("row", row))) => row.mistyped("a table"),
            Some(Some((_, key))) => {
                Dataset::read(key, &id, &written.values, self.scope).map(|it| Rows::Of(it.into()))
            }
            Some(None) => None,
        };
        let mut cases = Vec::new();
        for matrix in written.combinations(self.scope) {
            match &rows {
                Some(Rows::One(row)) => {
                    let definition = Arc::new(self.read_with(row.clone(), &matrix, "this row").0);
                    cases.push(Case { id: id.clone(), row: None, made_from: None, definition });
                }
                Some(Rows::Of(dataset)) => cases.extend(self.rows(dataset, &matrix)),
                None => {}
            }
            if self.own.table.has_problems() {
                break;
            }
        }
        cases
    }

    /// Most columns are needed only when a row runs. The keys are read once for each set of values of the others.
    fn rows(&self, dataset: &Arc<Dataset>, matrix: &Combination) -> Vec<Case> {
        let (mut definitions, mut columns) = (HashMap::new(), BTreeSet::new());
        let mut cases = Vec::with_capacity(dataset.rows.len());
        for (index, row) in dataset.rows.iter().enumerate() {
            let settled = |columns: &BTreeSet<String>| {
                let values = if columns.is_empty() {
                    String::new()
                } else {
                    project(&row.values(), columns)
                };
                values + &row.shape
            };
            let definition = definitions.get(&settled(&columns)).cloned().unwrap_or_else(|| {
                let shown = format!("the row at {}:{}", dataset.path.display(), row.line);
                let (mut definition, used) =
                    self.read_with(Some(row.values().into()), matrix, &shown);
                definition.surroundings.required_fixtures.push(dataset.path.clone());
                columns.extend(used.columns);
                Arc::clone(definitions.entry(settled(&columns)).or_insert(Arc::new(definition)))
            });
            if self.own.table.has_problems() {
                return Vec::new();
            }
            let (id, dataset) = (format!("{}.{}", dataset.id, row.id), Arc::clone(dataset));
            cases.push(Case { id, made_from: None, row: Some(Row { dataset, index }), definition });
        }
        cases
    }

    fn read_with(
        &self,
        row: Option<Value>,
        matrix: &Combination,
        shown: &str,
    ) -> (Definition, RowUse) {
        if row.is_none() && matrix.values.is_empty() {
            return (self.read(matrix), RowUse::default());
        }
        let mut values = Variables::default();
        values.set(variables::MATRIX, matrix.values.clone());
        if let Some(row) = row {
            values.set(variables::ROW, row);
        }
        let (definition, used) = self.own.table.with_values(values, shown, || self.read(matrix));
        for key in keys::CASE.iter().filter(|key| key.expanded.is_none() && key.name != "row") {
            for value in self.values_of(key) {
                value.each_text(&mut |cursor, text| {
                    let named =
                        variables::named_in(text).find(|it| variables::is_of_row_or_matrix(it));
                    if let Some(source) = named.and_then(|it| it.split('.').next())
                        && !used.offsets.contains(&cursor.offset())
                    {
                        cursor.reject::<()>(format!(
                            "`{}` cannot take its value from the {source}",
                            key.name
                        ));
                    }
                });
            }
        }
        (definition, used)
    }
}

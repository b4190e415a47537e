//! The key `dataset`, which makes a case of each row of a file.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::{Map, Value};

use super::keys;
use super::scope::Scope;
use super::surroundings::fixture;
use crate::base::limits::DATASET_BYTES;
use crate::source::rows::{self, ColumnType, Columns};
use crate::source::{Cursor, SourceFile, variables};

#[derive(Debug)]
pub struct Dataset {
    /// The id of the case, which each row's id is added to.
    pub id: String,
    /// Below the fixtures folder.
    pub path: PathBuf,
    pub min_pass_rate: Option<f64>,
    pub min_score: Option<f64>,
    /// The columns whose values get figures of their own.
    pub group_by: Vec<String>,
    pub rows: Vec<rows::Row>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub dataset: Arc<Dataset>,
    pub index: usize,
}

impl std::ops::Deref for Row {
    type Target = rows::Row;

    fn deref(&self) -> &rows::Row {
        &self.dataset.rows[self.index]
    }
}

impl Dataset {
    /// Whether the rows have one verdict between them.
    pub fn is_rated(&self) -> bool {
        self.min_pass_rate.is_some() || self.min_score.is_some()
    }

    /// `case` are the values of all the case's keys, which tell the columns that it uses.
    pub fn read(key: Cursor<'_>, id: &str, case: &[Cursor<'_>], scope: Scope<'_>) -> Option<Self> {
        let fields = if key.is_table() { Some(key.fields(keys::DATASET)?) } else { None };
        let file = fields.as_ref().map_or(Some(key), |fields| fields.require("file"))?;
        let mut columns = columns_in(case);
        let (mut min_pass_rate, mut min_score, mut group_by) = (None, None, Vec::new());
        if let Some(fields) = &fields {
            min_pass_rate = fields.read("min_pass_rate", pass_rate);
            min_score = fields.read("min_score", pass_rate);
            group_by = match fields.get("group_by") {
                Some(list) if list.is_list() => list.list(Cursor::name),
                one => Vec::from_iter(one.and_then(Cursor::name)),
            };
            columns.required.extend(group_by.iter().cloned());
            for (column, kind) in fields.get("types").map(Cursor::entries).unwrap_or_default() {
                columns.types.insert(column.name()?, kind.choice("type", ColumnType::CHOICES)?);
            }
        }
        if !case.iter().any(|value| MENTION.is_match(&value.value().to_string())) {
            key.refuse(
                "the case uses no column, so every row would test the same",
                "name one as `${{ row.NAME }}`",
            );
            return None;
        }
        let path = fixture(file, scope)?;
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if !rows::EXTENSIONS.contains(&extension.as_str()) {
            file.refuse(
                "a dataset is a .csv, .tsv, .jsonl or .json file",
                "a spreadsheet can save it as CSV in UTF-8",
            );
            return None;
        }
        let root = scope.fixtures_dir.parent().unwrap_or(scope.fixtures_dir);
        let read = SourceFile::read_up_to(&scope.fixtures_dir.join(&path), root, DATASET_BYTES)
            .and_then(|source| rows::read(&source, &extension, &columns));
        let rows = read.map_or_else(|problem| file.reject(problem), Some)?;
        Some(Self { id: id.to_owned(), path, min_pass_rate, min_score, group_by, rows })
    }
}

/// As a variable or in CEL, with the column if one follows.
static MENTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\brow(?:\.(\w+)|\[|\s*\}\})").expect("it is valid"));

fn columns_in(case: &[Cursor<'_>]) -> Columns {
    let (mut required, mut optional) = (BTreeSet::new(), BTreeSet::new());
    for value in case {
        value.each_text(&mut |_, text| {
            required.extend(variables::named_in(text).filter_map(variables::column_of));
        });
        let text = value.value().to_string();
        optional.extend(
            MENTION.captures_iter(&text).filter_map(|it| Some(it.get(1)?.as_str().to_owned())),
        );
    }
    Columns {
        required: required.into_iter().map(str::to_owned).collect(),
        optional: optional.into_iter().collect(),
        ..Columns::default()
    }
}

/// The values of these columns, as text that is equal where they are.
pub fn project(row: &Map<String, Value>, columns: &BTreeSet<String>) -> String {
    columns
        .iter()
        .map(|column| format!("{column}={}\n", row.get(column).unwrap_or(&Value::Null)))
        .collect()
}

pub fn pass_rate(cursor: Cursor<'_>) -> Option<f64> {
    let rate = cursor.up_to(1.0)?;
    if rate == 0.0 {
        cursor
            .refuse("with a minimum of 0 the case could never fail", "use one above 0, or `skip`");
    }
    Some(rate)
}

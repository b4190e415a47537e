//! The rows of a dataset's file: CSV, TSV, JSON Lines or a JSON list.

mod delimited;
mod json;

use std::collections::BTreeMap;

use serde_json::{Map, Number, Value};

use super::{Problem, SourceFile};
use crate::base::limits::DATASET_ROWS;
use crate::base::text::{clip, plain, suggest, thousands};

pub const ID_COLUMN: &str = "id";
pub const EXTENSIONS: [&str; 4] = ["csv", "tsv", "jsonl", "json"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ColumnType {
    Text,
    Integer,
    Number,
    Boolean,
    Json,
}

/// What a case wants of its dataset. A heading is matched whatever its letter case and punctuation, and the column
/// then goes by the name that the case uses.
#[derive(Default)]
pub struct Columns {
    pub required: Vec<String>,
    pub optional: Vec<String>,
    pub types: BTreeMap<String, ColumnType>,
}

#[derive(Debug, PartialEq)]
pub struct Row {
    /// Its `id`, or else its number.
    pub id: String,
    pub line: usize,
    /// As text, since parsed JSON takes many times the memory.
    json: Box<str>,
    /// The columns that hold a list, a table or null, which a case may read otherwise than text.
    pub shape: Box<str>,
}

impl Row {
    pub fn values(&self) -> Map<String, Value> {
        crate::base::json::parse(self.json.as_bytes()).unwrap_or_default()
    }

    pub fn text(&self) -> &str {
        &self.json
    }
}

impl ColumnType {
    pub const CHOICES: &[(&str, Self)] = &[
        ("text", Self::Text),
        ("integer", Self::Integer),
        ("number", Self::Number),
        ("boolean", Self::Boolean),
        ("json", Self::Json),
    ];

    /// An error is what the text should have looked like.
    fn convert(self, value: &Value) -> Result<Value, &'static str> {
        let whole = plain(value);
        let text = whole.trim();
        let integer = || {
            // A data frame writes whole numbers so, if their column has a gap.
            let text = text.strip_suffix(".0").filter(|_| self == Self::Integer).unwrap_or(text);
            text.parse::<i64>().map(Value::from).or_else(|_| text.parse::<u64>().map(Value::from))
        };
        match self {
            Self::Text => Ok(whole.as_ref().into()),
            Self::Integer => integer().map_err(|_| "a whole number with no separators"),
            Self::Number => integer()
                .ok()
                .or_else(|| Number::from_f64(text.parse().ok()?).map(Value::Number))
                .ok_or("a number with a decimal point and no other separator"),
            Self::Boolean => {
                text.to_lowercase().parse::<bool>().map(Value::from).map_err(|_| "true or false")
            }
            Self::Json => serde_json::from_str(text).map_err(|_| "JSON"),
        }
    }
}

fn loosely(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

impl Columns {
    fn needed(&self) -> impl Iterator<Item = &str> {
        self.required.iter().chain(self.types.keys()).map(String::as_str)
    }

    fn named(&self) -> impl Iterator<Item = &str> {
        self.needed().chain(self.optional.iter().map(String::as_str)).chain([ID_COLUMN])
    }

    /// The names of the columns under these headings.
    fn rename(&self, headings: &[String]) -> Result<Vec<String>, Flaw> {
        let mut names = headings.to_vec();
        for (index, name) in names.iter().enumerate() {
            if !name.is_empty() && names[..index].contains(name) {
                return Err(Flaw::Ambiguous(name.clone()));
            }
        }
        let mut settled = Vec::new();
        for wanted in self.named() {
            let alike: Vec<_> = match names.iter().position(|name| name == wanted) {
                Some(index) => vec![index],
                None => (0..names.len())
                    .filter(|it| !settled.contains(it) && loosely(&names[*it]) == loosely(wanted))
                    .collect(),
            };
            match alike[..] {
                [] if self.needed().any(|name| name == wanted) => {
                    let hint = suggest(wanted, names.iter().map(String::as_str));
                    return Err(Flaw::NoColumn { name: wanted.to_owned(), hint });
                }
                [] => {}
                [index] => wanted.clone_into(&mut names[index]),
                _ => return Err(Flaw::Ambiguous(wanted.to_owned())),
            }
            settled.extend(alike);
        }
        Ok(names)
    }
}

#[derive(Debug, thiserror::Error)]
enum Flaw {
    #[error("there is no column `{name}`; {hint}")]
    NoColumn { name: String, hint: String },
    #[error("two columns are named `{0}`; rename one")]
    Ambiguous(String),
    #[error("this row has {0} of the header's {1} cells; add the empty ones, or remove the row")]
    TooFewCells(usize, usize),
    #[error(
        "this row has a value in column {0}, which has no heading; name the column, or put a cell that holds `{1}` in quotes"
    )]
    NoHeading(usize, String),
    #[error(
        "a quote in this row is not closed where its cell ends; put the whole cell in quotes, and double those inside it"
    )]
    StrayQuote,
    #[error("a space stands before a cell's opening quote; remove it")]
    PaddedQuote,
    #[error("this row repeats the header; remove it")]
    RepeatedHeader,
    #[error("invalid JSON: {0}")]
    Syntax(String),

    #[error("a row must be a JSON object")]
    NotAnObject,
    #[error("`{column}` is `{found}` in this row, which is not {wanted}")]
    Mistyped { column: String, found: String, wanted: &'static str },
    #[error("the id `{0}` is also that of the row on line {1}")]
    SameId(String, usize),
    #[error("the dataset has more rows than the limit of {}", thousands(DATASET_ROWS as u64))]
    TooManyRows,
}

/// A flaw, and the line of the file that it is on.
struct FlawAt(usize, Flaw);

struct Rows<'a> {
    columns: &'a Columns,
    rows: Vec<Row>,
    /// In lower case, since ids become the names of folders.
    lines_by_id: std::collections::HashMap<String, usize>,
}

impl Rows<'_> {
    fn add(&mut self, line: usize, mut values: Map<String, Value>) -> Result<(), Flaw> {
        if self.rows.len() == DATASET_ROWS {
            return Err(Flaw::TooManyRows);
        }
        let own_id = values.get(ID_COLUMN).filter(|id| !id.is_null());
        let id = own_id.map(|id| plain(id).trim().to_owned()).filter(|id| !id.is_empty());
        let id = id.unwrap_or_else(|| (self.rows.len() + 1).to_string());
        if let Some(first) = self.lines_by_id.insert(id.to_lowercase(), line) {
            return Err(Flaw::SameId(clip(&id, 80).into_owned(), first));
        }
        for (column, kind) in &self.columns.types {
            let value = &mut values[column];
            *value = kind.convert(value).map_err(|wanted| Flaw::Mistyped {
                column: column.clone(),
                found: clip(&plain(value), 80).into_owned(),
                wanted,
            })?;
        }
        let kinds = values.iter().filter_map(|(column, cell)| match cell {
            Value::Null => Some(format!("{column}=null")),
            Value::Array(_) | Value::Object(_) => Some(format!("{column}=nested")),
            _ => None,
        });
        let shape = kinds.collect();
        self.rows.push(Row { id, line, shape, json: Value::Object(values).to_string().into() });
        Ok(())
    }
}

/// `extension` is one of [`EXTENSIONS`].
pub fn read(file: &SourceFile, extension: &str, columns: &Columns) -> Result<Vec<Row>, Problem> {
    let mut rows = Rows { columns, rows: Vec::new(), lines_by_id: Default::default() };
    match extension {
        "json" | "jsonl" => json::read(&file.text, &mut rows),
        "tsv" => delimited::read(&file.text, b"\t,;", &mut rows),
        _ => delimited::read(&file.text, b",;\t|", &mut rows),
    }
    .map_err(|FlawAt(line, flaw)| Problem::new(format!("{}:{line}: {flaw}", file.name)))?;
    if rows.rows.is_empty() {
        return Err(Problem::new(format!("{} has no rows", file.name)));
    }
    Ok(rows.rows)
}

/// Tells the line of each offset, where offsets only grow.
struct LineCounter<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
}

impl<'a> LineCounter<'a> {
    fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), offset: 0, line: 1 }
    }

    fn line_at(&mut self, offset: usize) -> usize {
        // Excel for Mac ends lines with CR alone. CRLF became LF when the file was read.
        let passed = self.text[self.offset..offset].iter();
        self.line += passed.filter(|it| matches!(it, b'\n' | b'\r')).count();
        self.offset = offset;
        self.line
    }
}

#[cfg(test)]
mod tests;

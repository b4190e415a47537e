//! Typed reading of a parsed file. A wrong key or type is noted, and reading goes on.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use typed_arena::Arena;

use super::duration::{DurationError, parse_timeout};
use super::node::{Kind, Node};
use super::variables::{self, Variables};
use super::{Place, Problem, Problems, SourceFile, parse_duration};
use crate::base::json::each_string;
use crate::base::text::quoted_list;
use crate::base::text::{clip, plain, suggest};

pub struct Document {
    file: Arc<SourceFile>,
    root: Node,
    problems: RefCell<Problems>,
    row: RefCell<Option<(Variables, RowUse)>>,
    /// The lists and tables that rows have brought in.
    cells: Arena<Node>,
}

/// What reading took from a dataset's row. Other uses of the row are expanded only when the case runs.
#[derive(Default)]
pub struct RowUse {
    pub columns: BTreeSet<String>,
    /// Where the texts start that were filled in.
    pub offsets: BTreeSet<usize>,
}

impl Document {
    pub fn new(file: Arc<SourceFile>, root: Node) -> Self {
        Self {
            file,
            root,
            problems: RefCell::default(),
            row: RefCell::default(),
            cells: Arena::new(),
        }
    }

    /// TOML or JSON, by the file's extension.
    pub fn parse(file: Arc<SourceFile>) -> Result<Self, Problems> {
        let root = if file.name.ends_with(".json") {
            Node::from_json(&file)
        } else {
            Node::from_toml(&file)
        }?;
        Ok(Self::new(file, root))
    }

    /// Data that comes from the Rust code at `place`.
    pub fn of_value(value: Value, place: &Place) -> Self {
        Self::new(Arc::clone(&place.file), Node::from_value(value, &place.span))
    }

    pub fn root(&self) -> Cursor<'_> {
        Cursor { document: self, node: &self.root }
    }

    /// `value`, unless reading found problems.
    pub fn finish<T>(&self, value: T) -> Result<T, Problems> {
        self.problems.take().or(value)
    }
}

/// A key that a table may have.
pub trait KeyName {
    fn name(&self) -> &'static str;
}

impl KeyName for &'static str {
    fn name(&self) -> &'static str {
        self
    }
}

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    document: &'a Document,
    node: &'a Node,
}

impl<'a> Cursor<'a> {
    fn to(self, node: &'a Node) -> Self {
        Self { node, ..self }
    }

    pub fn place(self) -> Place {
        self.document.file.place(self.node.span.clone())
    }

    /// Notes a problem here. Returns `None`, for use as a reader's result.
    pub fn reject<T>(self, message: impl Display) -> Option<T> {
        self.note(Problem::at(&self.place(), message));
        None
    }

    pub fn refuse(self, message: impl Display, help: impl Display) {
        self.note(Problem::at(&self.place(), message).help(help));
    }

    pub fn note(self, problem: Problem) {
        self.document.problems.borrow_mut().push(problem);
    }

    pub fn mistyped<T>(self, wanted: &str) -> Option<T> {
        let found = match &self.node.kind {
            Kind::Scalar(Value::String(_)) => "text".to_owned(),
            Kind::Scalar(other) => format!("`{other}`"),
            Kind::List(_) => "a list".to_owned(),
            Kind::Table(_) => "a table".to_owned(),
        };
        let hint = match self.settled() {
            Cow::Owned(_) => "; `types` in the `dataset` table converts a column",
            Cow::Borrowed(_) => "",
        };
        self.reject(format!("expected {wanted}, found {found}{hint}"))
    }

    fn scalar(self) -> &'a Value {
        match &self.node.kind {
            Kind::Scalar(value) => value,
            _ => &Value::Null,
        }
    }

    /// The scalar, with the row filled in if it has no other variables. For what must be known before the run.
    pub fn settled(self) -> Cow<'a, Value> {
        let (written, mut row) = (self.scalar(), self.document.row.borrow_mut());
        let Some(((values, used), text)) = row.as_mut().zip(written.as_str()) else {
            return Cow::Borrowed(written);
        };
        let columns: Vec<_> = variables::named_in(text).filter_map(variables::column_of).collect();
        match values.value(written) {
            Ok(value) if variables::named_in(text).any(variables::is_of_row_or_matrix) => {
                used.columns.extend(columns.into_iter().map(str::to_owned));
                used.offsets.insert(self.node.span.start);
                Cow::Owned(value)
            }
            _ => Cow::Borrowed(written),
        }
    }

    /// If this is one variable whose cell holds a list, a table or null: that, as if it were written here.
    #[must_use]
    pub fn filled(self) -> Self {
        let cell = || {
            let text = self.as_text().filter(|it| variables::is_lone(it))?;
            let cell = self.document.row.borrow().as_ref()?.0.value(&text.into()).ok()?;
            (cell.is_array() || cell.is_object() || cell.is_null())
                .then(|| self.settled().into_owned())
        };
        let Some(mut cell) = cell() else { return self };
        each_string(&mut cell, &variables::escape);
        self.to(self.document.cells.alloc(Node::from_value(cell, &self.node.span)))
    }

    /// As [`Self::string`], with the row filled in.
    pub fn settled_string(self) -> Option<String> {
        self.text().map(|_| plain(&self.settled()).into_owned())
    }

    /// As [`Self::name`], with the row filled in.
    pub fn settled_name(self) -> Option<String> {
        self.not_blank(self.settled_string()?)
    }

    /// Lets `read` fill in the row and the matrix. Its problems say which row they are about, if they may be.
    pub fn with_values<T>(
        self,
        values: Variables,
        shown: &str,
        read: impl FnOnce() -> T,
    ) -> (T, RowUse) {
        let document = self.document;
        document.row.replace(Some((values, RowUse::default())));
        let earlier = document.problems.take();
        let result = read();
        let used = document.row.take().map(|(_, used)| used).unwrap_or_default();
        for mut problem in document.problems.replace(earlier).sorted() {
            if problem
                .location
                .as_ref()
                .is_some_and(|it| it.text[it.start..it.end].contains("row."))
            {
                problem.message = format!("with {shown}: {}", problem.message);
            }
            self.note(problem);
        }
        (result, used)
    }

    pub fn offset(self) -> usize {
        self.node.span.start
    }

    pub fn has_problems(self) -> bool {
        *self.document.problems.borrow() != Problems::default()
    }

    pub fn value(self) -> Value {
        self.node.to_value()
    }

    pub fn as_text(self) -> Option<&'a str> {
        self.scalar().as_str()
    }

    pub fn is_list(self) -> bool {
        matches!(self.node.kind, Kind::List(_))
    }

    pub fn is_table(self) -> bool {
        matches!(self.node.kind, Kind::Table(_))
    }

    pub fn text(self) -> Option<&'a str> {
        self.as_text().or_else(|| self.mistyped("text"))
    }

    pub fn string(self) -> Option<String> {
        self.text().map(str::to_owned)
    }

    /// Text that is not blank.
    pub fn name(self) -> Option<String> {
        self.not_blank(self.string()?)
    }

    fn not_blank(self, text: String) -> Option<String> {
        match text {
            text if text.trim().is_empty() => self.reject("this must not be empty"),
            text if text.contains('\0') => self.reject("this must not hold a NUL character"),
            text => Some(text),
        }
    }

    /// A program and its arguments: a list that is not empty.
    pub fn argv(self) -> Option<Vec<String>> {
        if !self.filled().is_list() {
            return self.mistyped(
                "a list of a program and its arguments, such as [\"python3\", \"main.py\"]",
            );
        }
        let words = self.items();
        words.first().or_else(|| self.reject("the command is empty"))?.name()?;
        words.into_iter().map(Self::string).collect()
    }

    /// The name of an environment variable.
    pub fn variable_name(self) -> Option<String> {
        let name = self.name()?;
        if name.contains('=') {
            self.reject("a variable's name cannot hold `=`")
        } else {
            Some(name)
        }
    }

    pub fn regex(self) -> Option<regex::Regex> {
        super::compile_regex(self.text()?)
            .map(Arc::unwrap_or_clone)
            .map_or_else(|cause| self.reject(cause), Some)
    }

    pub fn flag(self) -> Option<bool> {
        self.settled().as_bool().or_else(|| self.mistyped("`true` or `false`"))
    }

    pub fn count(self) -> Option<usize> {
        let count = self.settled().as_u64().and_then(|count| u32::try_from(count).ok());
        count.map(|count| count as usize).or_else(|| self.mistyped("a whole number, 0 or more"))
    }

    pub fn positive(self) -> Option<usize> {
        self.count().and_then(|count| {
            if count == 0 { self.reject("this must be at least 1") } else { Some(count) }
        })
    }

    pub fn amount(self) -> Option<f64> {
        self.settled()
            .as_f64()
            .filter(|it| *it >= 0.0)
            .or_else(|| self.mistyped("a number, 0 or more"))
    }

    pub fn up_to(self, most: f64) -> Option<f64> {
        let number = self.settled().as_f64().filter(|it| (0.0..=most).contains(it));
        number.or_else(|| self.mistyped(&format!("a number from 0 to {most}")))
    }

    pub fn duration(self) -> Option<Duration> {
        self.duration_by(parse_duration)
    }

    pub fn timeout(self) -> Option<Duration> {
        self.duration_by(parse_timeout)
    }

    fn duration_by(self, parse: fn(&str) -> Result<Duration, DurationError>) -> Option<Duration> {
        let parsed = match &*self.settled() {
            Value::String(text) => parse(text),
            Value::Number(millis) => parse(&millis.to_string()),
            _ => return self.mistyped("a duration, such as \"30s\" or a number of milliseconds"),
        };
        parsed.map_or_else(|cause| self.reject(cause), Some)
    }

    /// Text that must be one of the `valid` names of some `kind` of thing.
    pub fn known<'v>(
        self,
        kind: &str,
        valid: impl IntoIterator<Item = &'v str>,
    ) -> Option<&'v str> {
        let valid: Vec<_> = valid.into_iter().collect();
        Some(valid[self.position_among(kind, &valid)?])
    }

    pub fn choice<T: Copy>(self, kind: &str, choices: &[(&str, T)]) -> Option<T> {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        Some(choices[self.position_among(kind, &words)?].1)
    }

    fn position_among(self, kind: &str, valid: &[&str]) -> Option<usize> {
        if !matches!(self.filled().node.kind, Kind::Scalar(Value::String(_))) {
            return self.mistyped(&format!("one of {}", quoted_list(valid.iter().copied())));
        }
        let word = self.settled_string()?;
        let found = valid.iter().position(|known| *known == word);
        if found.is_none() {
            let help = suggest(&word, valid.iter().copied());
            self.refuse(format!("unknown {kind} `{}`", clip(&word, 80)), help);
        }
        found
    }

    pub fn items(self) -> Vec<Self> {
        let this = self.filled();
        match &this.node.kind {
            Kind::List(items) => items.iter().map(|item| self.to(item)).collect(),
            _ => this.mistyped("a list").unwrap_or_default(),
        }
    }

    pub fn list<T>(self, read: impl FnMut(Self) -> Option<T>) -> Vec<T> {
        self.items().into_iter().filter_map(read).collect()
    }

    /// A table whose keys are the user's own, as (key, value).
    pub fn entries(self) -> Vec<(Self, Self)> {
        let this = self.filled();
        match &this.node.kind {
            Kind::Table(entries) => {
                entries.iter().map(|(key, value)| (self.to(key), self.to(value))).collect()
            }
            _ => this.mistyped("a table").unwrap_or_default(),
        }
    }

    /// One key of a table, whatever else it holds.
    pub fn child(self, name: &str) -> Option<Self> {
        let Kind::Table(entries) = &self.filled().node.kind else { return None };
        entries.iter().find(|(key, _)| key.is_key(name)).map(|(_, value)| self.to(value))
    }

    /// Calls `visit` on every text value below here.
    pub fn each_text(self, visit: &mut impl FnMut(Self, &'a str)) {
        match &self.node.kind {
            Kind::Scalar(value) => {
                if let Some(text) = value.as_str() {
                    visit(self, text);
                }
            }
            Kind::List(items) => {
                for item in items {
                    self.to(item).each_text(visit);
                }
            }
            Kind::Table(entries) => {
                for (_, value) in entries {
                    self.to(value).each_text(visit);
                }
            }
        }
    }

    /// A table with no keys but `known`. A snake_case key also reads in camelCase.
    pub fn fields(self, known: &[impl KeyName]) -> Option<Fields<'a>> {
        let table = self.filled();
        if !table.is_table() {
            return table.mistyped("a table");
        }
        let mut fields = Fields { table, entries: Vec::new(), has_unknown_key: false };
        for (key, value) in table.entries() {
            let written = key.node.key();
            match known.iter().map(KeyName::name).find(|name| key.node.is_key(name)) {
                Some(name) if fields.has(name) => {
                    key.refuse(format!("`{name}` is given twice"), "keep one spelling")
                }
                Some(name) => fields.entries.push((name, key, value)),
                None => {
                    fields.has_unknown_key = true;
                    key.refuse(
                        format!("unknown key `{}`", clip(written, 80)),
                        suggest(written, known.iter().map(KeyName::name)),
                    );
                }
            }
        }
        Some(fields)
    }
}

impl Node {
    fn is_key(&self, snake_case: &str) -> bool {
        let mut after_underscore = false;
        let camel_case = snake_case.chars().filter_map(|c| {
            let capital = std::mem::replace(&mut after_underscore, c == '_');
            (c != '_').then(|| if capital { c.to_ascii_uppercase() } else { c })
        });
        self.key() == snake_case || self.key().chars().eq(camel_case)
    }
}

#[derive(Clone)]
pub struct Fields<'a> {
    pub table: Cursor<'a>,
    entries: Vec<(&'static str, Cursor<'a>, Cursor<'a>)>,
    /// Then a key that seems to be missing is probably that one, and is not reported again.
    pub has_unknown_key: bool,
}

impl<'a> Fields<'a> {
    pub fn get(&self, name: &str) -> Option<Cursor<'a>> {
        self.entries.iter().find(|entry| entry.0 == name).map(|entry| entry.2)
    }

    /// The key itself, to point at.
    pub fn key(&self, name: &str) -> Option<Cursor<'a>> {
        self.entries.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
    }

    /// The values, under their keys' snake_case names.
    pub fn values(&self) -> serde_json::Map<String, Value> {
        self.entries.iter().map(|(name, _, value)| ((*name).to_owned(), value.value())).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn read<T>(&self, name: &str, read: impl FnOnce(Cursor<'a>) -> Option<T>) -> Option<T> {
        self.get(name).and_then(read)
    }

    pub fn list<T>(&self, name: &str, read: impl FnMut(Cursor<'a>) -> Option<T>) -> Vec<T> {
        self.get(name).map(|list| list.list(read)).unwrap_or_default()
    }

    pub fn require(&self, name: &str) -> Option<Cursor<'a>> {
        self.get(name).or_else(|| self.missing(format!("the key `{name}` is missing")))
    }

    pub fn missing<T>(&self, message: impl Display) -> Option<T> {
        if self.has_unknown_key { None } else { self.table.reject(message) }
    }

    /// The only one of `names` that is present.
    pub fn one_of(&self, names: &[&'static str]) -> Option<(&'static str, Cursor<'a>)> {
        let mut present = self.entries.iter().filter(|entry| names.contains(&entry.0));
        let Some(&(name, _, value)) = present.next() else {
            return self.missing(format!(
                "this needs one of {}",
                crate::base::text::quoted_list(names.iter().copied())
            ));
        };
        match present.next() {
            Some((other, key, _)) => {
                key.reject(format!("`{name}` and `{other}` cannot be used together"))
            }
            None => Some((name, value)),
        }
    }

    /// Refuses those of `names` that are present, since they would have no effect.
    pub fn forbid(&self, names: &[&str], where_: &str, help: &str) {
        for (name, key, _) in self.entries.iter().filter(|entry| names.contains(&entry.0)) {
            key.refuse(format!("`{name}` has no meaning {where_}"), help);
        }
    }

    /// Takes from `defaults` those keys that this table lacks and `inherits` allows.
    pub fn inherit(&mut self, defaults: &Self, inherits: impl Fn(&str) -> bool) {
        let lacking: Vec<_> =
            defaults.entries.iter().filter(|it| inherits(it.0) && !self.has(it.0)).collect();
        self.entries.extend(lacking);
        self.has_unknown_key |= defaults.has_unknown_key;
    }
}

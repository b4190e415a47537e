//! TOML and JSON as one tree, in which every key and value knows where it was written.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseErrorKind;
use serde_json::{Number, Value};
use toml::de::{DeTable, DeValue};

use super::{Problem, Problems, SourceFile};
use crate::base::limits::SOURCE_DEPTH;

#[derive(Debug)]
pub struct Node {
    pub(super) kind: Kind,
    pub(super) span: Range<usize>,
}

#[derive(Debug)]
pub(super) enum Kind {
    Scalar(Value),
    List(Vec<Node>),
    /// Keys are text scalars.
    Table(Vec<(Node, Node)>),
}

impl Node {
    pub fn from_toml(file: &Arc<SourceFile>) -> Result<Self, Problems> {
        if let Some(span) = first_token_too_deep(&file.text) {
            return Err(too_deep(file, span).into());
        }
        let table = DeTable::parse(&file.text).map_err(|error| {
            syntax_error(file, error.span().unwrap_or_default(), "TOML", error.message())
        })?;
        let root = toml::Spanned::new(0..0, DeValue::Table(table.into_inner()));
        Ok(Converter { file }.toml(root, 0)?)
    }

    pub fn from_json(file: &Arc<SourceFile>) -> Result<Self, Problems> {
        // Comments and trailing commas have one meaning; the other liberties do not.
        let options = jsonc_parser::ParseOptions {
            allow_comments: true,
            allow_trailing_commas: true,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_non_finite_numbers: false,
            allow_extended_string_escapes: false,
        };
        let parsed = jsonc_parser::parse_to_ast(&file.text, &Default::default(), &options)
            .map_err(|error| match error.kind() {
                ParseErrorKind::NestingDepthExceeded => too_deep(file, 0..0),
                kind => syntax_error(
                    file,
                    error.range().start..error.range().end,
                    "JSON",
                    &kind.to_string(),
                ),
            })?;
        let value = parsed.value.ok_or_else(|| Problem::new(format!("{} is empty", file.name)))?;
        Ok(Converter { file }.json(value, 0)?)
    }

    /// Data that has no text of its own, all placed at one span.
    pub fn from_value(value: Value, span: &Range<usize>) -> Self {
        let node = |value| Self::from_value(value, span);
        let kind = match value {
            Value::Array(items) => Kind::List(items.into_iter().map(node).collect()),
            Value::Object(entries) => Kind::Table(
                entries.into_iter().map(|(key, value)| (node(key.into()), node(value))).collect(),
            ),
            scalar => Kind::Scalar(scalar),
        };
        Self { kind, span: span.clone() }
    }

    pub fn to_value(&self) -> Value {
        match &self.kind {
            Kind::Scalar(value) => value.clone(),
            Kind::List(items) => items.iter().map(Self::to_value).collect(),
            Kind::Table(entries) => Value::Object(
                entries
                    .iter()
                    .map(|(key, value)| (key.key().to_owned(), value.to_value()))
                    .collect(),
            ),
        }
    }

    pub(super) fn key(&self) -> &str {
        match &self.kind {
            Kind::Scalar(Value::String(text)) => text,
            _ => "",
        }
    }

    fn scalar(value: impl Into<Value>, span: Range<usize>) -> Self {
        Self { kind: Kind::Scalar(value.into()), span }
    }
}

/// The parser takes 50 bytes of memory for each token before it looks at the depth.
fn first_token_too_deep(toml: &str) -> Option<Range<usize>> {
    use toml_parser::lexer::TokenKind::*;
    let (mut brackets, mut dots) = (0_usize, 0);
    let found = toml_parser::Source::new(toml).lex().find(|token| {
        match token.kind() {
            LeftSquareBracket | LeftCurlyBracket => brackets += 1,
            RightSquareBracket | RightCurlyBracket => brackets = brackets.saturating_sub(1),
            Dot => dots += 1,
            Equals | Comma | Newline => dots = 0,
            _ => {}
        }
        // A number's dot is no level. The converter has the exact count.
        brackets + dots > SOURCE_DEPTH + 1
    });
    found.map(|token| token.span().start()..token.span().end())
}

fn syntax_error(file: &Arc<SourceFile>, span: Range<usize>, format: &str, cause: &str) -> Problem {
    let place = file.place(span);

    let problem = Problem::at(&place, format!("invalid {format}: {cause}"));
    let line = place.locate().text;
    if line.contains(['“', '”', '‘', '’']) {
        problem.help("the line has curly quotes; use straight ones")
    } else if line.contains('\u{a0}') {
        problem.help("the line has a no-break space; use a plain one")
    } else if line.starts_with("<<<<<<<") {
        problem.help("the file has merge conflict markers")
    } else {
        problem
    }
}

fn too_deep(file: &Arc<SourceFile>, span: Range<usize>) -> Problem {
    Problem::at(&file.place(span), format!("nested deeper than the limit of {SOURCE_DEPTH}"))
}

struct Converter<'a> {
    file: &'a Arc<SourceFile>,
}

impl Converter<'_> {
    fn toml(&self, value: toml::Spanned<DeValue<'_>>, depth: usize) -> Result<Node, Problem> {
        let span = value.span();
        if depth > SOURCE_DEPTH {
            return Err(too_deep(self.file, span));
        }
        let kind = match value.into_inner() {
            DeValue::String(text) => Kind::Scalar(text.into()),
            DeValue::Boolean(flag) => Kind::Scalar(flag.into()),
            DeValue::Datetime(time) => Kind::Scalar(time.to_string().into()),
            DeValue::Integer(number) => self.number(
                i64::from_str_radix(number.as_str(), number.radix()).ok().map(Number::from),
                &span,
            )?,
            DeValue::Float(number) => {
                self.number(number.as_str().parse().ok().and_then(Number::from_f64), &span)?
            }
            DeValue::Array(items) => Kind::List(
                items
                    .into_iter()
                    .map(|item| self.toml(item, depth + 1))
                    .collect::<Result<_, _>>()?,
            ),
            DeValue::Table(table) => {
                let entries = table.into_iter().map(|(key, value)| {
                    Ok((
                        Node::scalar(key.get_ref().as_ref(), key.span()),
                        self.toml(value, depth + 1)?,
                    ))
                });
                Kind::Table(entries.collect::<Result<_, _>>()?)
            }
        };
        Ok(Node { kind, span })
    }

    fn json(&self, value: ast::Value<'_>, depth: usize) -> Result<Node, Problem> {
        let span = value.start()..value.end();
        if depth > SOURCE_DEPTH {
            return Err(too_deep(self.file, span));
        }
        let kind = match value {
            ast::Value::StringLit(text) => Kind::Scalar(text.value.into()),
            ast::Value::BooleanLit(flag) => Kind::Scalar(flag.value.into()),
            ast::Value::NullKeyword(_) => Kind::Scalar(Value::Null),
            ast::Value::NumberLit(number) => self.number(number.value.parse().ok(), &span)?,
            ast::Value::Array(array) => Kind::List(
                array
                    .elements
                    .into_iter()
                    .map(|item| self.json(item, depth + 1))
                    .collect::<Result<_, _>>()?,
            ),
            ast::Value::Object(object) => {
                let mut seen = HashSet::new();
                let entries = object.properties.into_iter().map(|property| {
                    let (name, span) =
                        (property.name.as_str(), property.name.start()..property.name.end());
                    if !seen.insert(name.to_owned()) {
                        return Err(Problem::at(
                            &self.file.place(span),
                            format!("the key `{name}` is given twice"),
                        ));
                    }
                    Ok((Node::scalar(name, span), self.json(property.value, depth + 1)?))
                });
                Kind::Table(entries.collect::<Result<_, _>>()?)
            }
        };
        Ok(Node { kind, span })
    }

    fn number(&self, number: Option<Number>, span: &Range<usize>) -> Result<Kind, Problem> {
        let problem = || Problem::at(&self.file.place(span.clone()), "this number is out of range");
        number.map(|number| Kind::Scalar(number.into())).ok_or_else(problem)
    }
}

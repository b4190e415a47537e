//! Variables inside a regex or a CEL expression. What they bring in is data, and never syntax.
//!
//! A variable that stands alone is the whole regex or expression.

use serde_json::Value;

use super::variables::{Piece, VariableError, Variables, is_lone, pieces};

/// With an empty text, these hold for any other.
const SEARCHES: [&str; 4] = ["contains(", "startsWith(", "endsWith(", "matches("];

/// A regex that matches all of these says nothing about a text.
const UNRELATED_TEXTS: [&str; 2] = ["qz xj", "Wk Yv, 7"];

/// The string literal of CEL that is open at the end of some source.
struct OpenString<'a> {
    quote: &'static str,
    /// The source before its quote.
    before: &'a str,
    is_raw: bool,
}

fn open_string(source: &str) -> Option<OpenString<'_>> {
    let (mut open, mut at) = (None::<OpenString<'_>>, 0);
    while let Some(next) = source[at..].chars().next() {
        let (before, rest) = source.split_at(at);
        at += next.len_utf8();
        match &open {
            Some(it) if next == '\\' && !it.is_raw => {
                at += source[at..].chars().next().map_or(0, char::len_utf8)
            }
            Some(it) if rest.starts_with(it.quote) => (at, open) = (at + it.quote.len() - 1, None),
            Some(_) => {}
            None => {
                let quote =
                    ["'''", "\"\"\"", "'", "\""].into_iter().find(|it| rest.starts_with(it));
                open = quote.map(|quote| OpenString {
                    quote,
                    before,
                    is_raw: before.ends_with(['r', 'R']),
                });
                at += quote.map_or(0, |it| it.len() - 1);
            }
        }
    }
    open
}

/// For between any of CEL's quotes.
fn escaped(text: &str) -> String {
    let escape = |c: char| {
        if c.is_control() || "'\"\\".contains(c) {
            format!("\\u{:04x}", c as u32)
        } else {
            c.to_string()
        }
    };
    text.chars().map(escape).collect()
}

impl Variables {
    pub fn regex(&self, template: &str) -> Result<String, VariableError> {
        if is_lone(template) {
            return self.sought(template);
        }
        let mut blank = None;
        let regex =
            pieces(template)?.into_iter().try_fold(String::new(), |regex, piece| match piece {
                Piece::Text(literal) => Ok(regex + literal),
                Piece::Variable(path) => {
                    let text = self.text_to_compare(path)?;
                    blank = blank.or(text.trim().is_empty().then_some(path));
                    // Under the flag `x`, white space would be left out.
                    Ok(regex + &regex::escape(&text).replace(' ', r"\x20").replace('\n', r"\n"))
                }
            })?;
        let fits_any_text = || {
            regex::Regex::new(&regex)
                .is_ok_and(|it| UNRELATED_TEXTS.iter().all(|text| it.is_match(text)))
        };
        match blank {
            Some(path) if fits_any_text() => Err(VariableError::Blank(path.to_owned())),
            _ => Ok(regex),
        }
    }

    pub fn cel(&self, template: &str) -> Result<String, VariableError> {
        if is_lone(template) {
            return self.sought(template);
        }
        pieces(template)?.into_iter().try_fold(String::new(), |source, piece| match piece {
            Piece::Text(literal) => Ok(source + literal),
            Piece::Variable(path) => Ok(format!("{source}{}", self.in_cel(path, &source)?)),
        })
    }

    fn in_cel(&self, path: &str, source: &str) -> Result<String, VariableError> {
        let Some(open) = open_string(source) else {
            let is_sought = SEARCHES.iter().any(|it| source.trim_end().ends_with(it));
            return Ok(match self.get(path)? {
                Value::String(text) if is_sought && text.trim().is_empty() => {
                    return Err(VariableError::Blank(path.to_owned()));
                }
                // A CSV file has no types.
                Value::String(text)
                    if matches!(text.parse(), Ok(Value::Number(_) | Value::Bool(_))) =>
                {
                    text
                }
                Value::String(text) => format!("'{}'", escaped(&text)),
                other => other.to_string(),
            });
        };
        let text = self.text_to_compare(path)?;
        let is_in = |call: &&str| open.before.trim_end_matches(['r', 'R', ' ']).ends_with(call);
        if text.trim().is_empty() && source.ends_with(open.quote) && SEARCHES.iter().any(is_in) {
            return Err(VariableError::Blank(path.to_owned()));
        }
        let text = if is_in(&"matches(") { regex::escape(&text) } else { text };
        match open.is_raw {
            true if text.contains(['\'', '"', '\n', '\r']) => {
                Err(VariableError::InRawString(path.to_owned()))
            }
            true => Ok(text),
            false => Ok(escaped(&text)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn row(cell: Value) -> Variables {
        let mut variables = Variables::default();
        variables.set("row", json!({ "it": cell }));
        variables
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_cell_stays_text(cell in r##"x[a$.*|()\[\]\\'" #\né-]{0,8}"##) {
            let variables = row(cell.clone().into());
            let regex = regex::Regex::new(&variables.regex("(?x)^ ${{ row.it }} $").unwrap()).unwrap();
            prop_assert!(regex.is_match(&cell) && !regex.is_match(&(cell.clone() + "a")));
            for template in ["it == '${{ row.it }}'", "'\\'' != '' && it == \"\"\"${{ row.it }}\"\"\"", "it == ${{ row.it }}"] {
                let source = variables.cel(template).unwrap();
                let mut context = cel::Context::default();
                context.add_variable_from_value("it", cell.clone());
                let result = cel::Program::compile(&source).unwrap().execute(&context);
                prop_assert_eq!(result, Ok(true.into()), "{}", source);
            }
        }
    }

    #[test]
    fn a_list_a_null_or_a_blank_is_not_sought() {
        for cell in [json!(["a"]), json!(null), json!(" ")] {
            let variables = row(cell);
            assert!(
                variables.sought("${{ row.it }}").is_err()
                    && variables.regex("${{ row.it }}").is_err()
            );
            assert!(variables.cel("output.contains('${{ row.it }}')").is_err());
        }
        let blank = row(json!(""));
        assert!(
            blank.regex(r"\b${{ row.it }}\b").is_err() && blank.regex("^Hi${{ row.it }}$").is_ok()
        );
        assert!(blank.cel("output.contains(${{ row.it }})").is_err());
        assert_eq!(row(json!("3")).cel("steps == ${{ row.it }}").unwrap(), "steps == 3");
    }
}

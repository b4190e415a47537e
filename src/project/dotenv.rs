//! The `.env` reader. Other tools share the file, so a line that cannot be read is noted, and reading goes on. Only
//! `${NAME}` expands, since keys may hold any other `$`. No error shows a value.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct DotEnv {
    pub values: BTreeMap<String, String>,
    pub flaws: Flaws,
}

/// By the name that each line seems to set.
pub type Flaws = BTreeMap<String, Flaw>;

#[derive(Debug)]
pub struct Flaw {
    pub line: usize,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    #[error("expected NAME=value")]
    NoAssignment,
    #[error("the quote is never closed")]
    OpenQuote,
    #[error("the value is in curly quotes or backticks; use straight quotes")]
    OddQuotes,
    #[error("there is text after the closing quote")]
    AfterQuote,
    #[error("the value expands to more than the limit of 64 KiB")]
    TooLong,
    #[error("the value is not UTF-8 text; save the file as UTF-8")]
    NotText,
    #[error(
        "the value uses {0}, which the runner does not do; set the variable in the shell, or put it in single quotes"
    )]
    Unsupported(&'static str),
}

/// `shell` gives the variables that win over the file's own in `${NAME}`.
pub fn parse(text: &str, shell: &BTreeMap<String, String>) -> DotEnv {
    let (mut file, mut rest, mut line_number) = (DotEnv::default(), text, 1);
    while !rest.is_empty() {
        let (line, after_line) = split_line(rest);
        let written = line.trim_start();
        let written = written
            .strip_prefix("export")
            .filter(|it| it.starts_with([' ', '\t']))
            .unwrap_or(written)
            .trim_start();
        let (name, after_name) = written.split_at(
            written
                .find(|c: char| !c.is_alphanumeric() && !"_.-".contains(c))
                .unwrap_or(written.len()),
        );
        let lookup = |name: &str| match (
            shell.get(name).filter(|it| !it.is_empty()),
            file.flaws.get(name),
        ) {
            (None, Some(flaw)) => Err(flaw.cause.clone()),
            (of_shell, _) => Ok(of_shell.or(file.values.get(name)).cloned()),
        };
        let read = match after_name.trim_start().strip_prefix('=') {
            // A comment; or a bare name, which Compose takes from the shell.
            _ if name.is_empty() || after_name.trim().is_empty() => None,
            Some(value) => Some(read_value(&rest[line.len() - value.len()..], &lookup)),
            None => Some(Err(Cause::NoAssignment)),
        };
        let mut next = after_line;
        match read {
            Some(Ok((value, after_value))) => {
                file.flaws.remove(name);
                file.values.insert(name.to_owned(), value);
                next = after_value;
            }
            Some(Err(cause)) => {
                file.values.remove(name);
                file.flaws.insert(name.to_owned(), Flaw { line: line_number, cause });
            }
            None => {}
        }
        line_number += rest[..rest.len() - next.len()].matches('\n').count();
        rest = next;
    }
    file
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once(['\n', '\r']).unwrap_or((text, ""))
}

type Lookup<'a> = &'a dyn Fn(&str) -> Result<Option<String>, Cause>;

fn read_value<'t>(text: &'t str, lookup: Lookup<'_>) -> Result<(String, &'t str), Cause> {
    let trimmed = text.trim_start_matches(|c: char| c.is_whitespace() && c != '\n' && c != '\r');
    let (value, after_quote) = if let Some(quoted) = trimmed.strip_prefix('\'') {
        let (value, rest) = quoted.split_once('\'').ok_or(Cause::OpenQuote)?;
        (value.to_owned(), rest)
    } else if let Some(quoted) = trimmed.strip_prefix('"') {
        let (value, rest) = double_quoted(quoted).ok_or(Cause::OpenQuote)?;
        (expand(&value, lookup)?, rest)
    } else if trimmed.starts_with(['“', '”', '‘', '’', '`']) {
        return Err(Cause::OddQuotes);
    } else {
        let (line, rest) = split_line(text);
        let is_comment = |&(at, _): &(usize, &str)| line[..at].ends_with(char::is_whitespace);
        let end = line.match_indices('#').find(is_comment).map_or(line.len(), |(at, _)| at);
        return Ok((expand(line[..end].trim(), lookup)?, rest));
    };
    match split_line(after_quote) {
        (tail, rest) if tail.trim().is_empty() || tail.trim_start().starts_with('#') => {
            Ok((value, rest))
        }
        _ => Err(Cause::AfterQuote),
    }
}

/// `\"` is the only escape, so that a Windows path stays as it is written.
fn double_quoted(text: &str) -> Option<(String, &str)> {
    let mut quotes = text.match_indices('"').map(|(at, _)| at);
    let on_first_line = |at: &usize| !text[..*at].contains('\n');
    let unescaped = quotes.clone().find(|&at| !text[..at].ends_with('\\'));
    // In "C:\dir\" the last quote closes the value.
    let ends_line = |at: &usize| split_line(&text[at + 1..]).0.trim().is_empty();
    let end = unescaped
        .filter(on_first_line)
        .or_else(|| quotes.by_ref().take_while(on_first_line).last().filter(ends_line))
        .or(unescaped)?;
    Some((text[..end].replace("\\\"", "\""), &text[end + 1..]))
}

fn expand(mut text: &str, lookup: Lookup<'_>) -> Result<String, Cause> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let bare_name = text.strip_prefix('$').and_then(|rest| rest.split(|c| !is_name(c)).next());
    if text.contains([char::REPLACEMENT_CHARACTER, '\0']) {
        return Err(Cause::NotText);
    } else if text.starts_with("$(") {
        return Err(Cause::Unsupported("a command, `$(…)`"));
    } else if text.starts_with("encrypted:") || text.starts_with("op://") {
        return Err(Cause::Unsupported("a secret store"));
    } else if bare_name.is_some_and(|name| lookup(name) != Ok(None)) {
        return Err(Cause::Unsupported("`$NAME` without braces"));
    }
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded.push_str(before);
        let (name, tail) = after.split_at(after.find(|c| !is_name(c)).unwrap_or(after.len()));
        let Some((modifier, rest)) =
            tail.split_once('}').filter(|(it, _)| !name.is_empty() && !it.starts_with(' '))
        else {
            expanded.push_str("${");
            text = after;
            continue;
        };
        let value = lookup(name)?;
        expanded += &match (modifier.strip_prefix(":-"), modifier.strip_prefix('-')) {
            _ if modifier.is_empty() => value.unwrap_or_default(),
            _ if modifier.contains('$') => {
                return Err(Cause::Unsupported("a variable inside a default"));
            }
            (Some(default), _) => {
                value.filter(|it| !it.is_empty()).unwrap_or_else(|| default.to_owned())
            }
            (_, Some(default)) => value.unwrap_or_else(|| default.to_owned()),
            _ => return Err(Cause::Unsupported("a form of `${…}` other than `${NAME:-default}`")),
        };
        text = rest;
        // A few lines that each double the one before would fill any memory.
        if expanded.len() > 64 << 10 {
            return Err(Cause::TooLong);
        }
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value_of(text: &str) -> String {
        let shell = [("SHELL_VAR".to_owned(), "sh".to_owned())].into();
        parse(text, &shell).values.remove("KEY").unwrap()
    }

    #[test]
    fn reads_values_as_people_write_them() {
        for (text, value) in [
            ("KEY=ab$cd", "ab$cd"),
            ("export KEY = a b  # note", "a b"),
            ("KEY=a#b", "a#b"),
            ("KEY= # nothing", ""),
            ("KEY='${SHELL_VAR} # x' # note", "${SHELL_VAR} # x"),
            (r#"KEY="say \"hi\"" # note"#, "say \"hi\""),
            (r#"KEY="C:\new\table""#, r"C:\new\table"),
            ("KEY=\"C:\\dir\\\"\nB=\"x\"", "C:\\dir\\"),
            ("KEY=\"two\nlines\"\nB=1", "two\nlines"),
            (
                "A=1\nSHELL_VAR=file\nKEY=${A}-${SHELL_VAR}-${UNSET}-${not a name}",
                "1-sh--${not a name}",
            ),
            ("KEY=old\rKEY=new", "new"),
            ("BARE\n[section]\nA: b\nB=\"open\nKEY=${UNSET:-a}${SHELL_VAR-b}", "ash"),
        ] {
            assert_eq!(value_of(text), value, "{text}");
        }
    }

    #[test]
    fn an_error_names_the_line_and_never_the_value() {
        for text in [
            "# c\nKEY: sk-secret",
            "A=1\nKEY=\"sk-secret",
            "\nKEY='a' sk-secret",
            "\nKEY=“sk-secret”",
            "\nKEY=$(cat sk-secret)",
            "A=sk-secret\nKEY=$A",
            "A=`sk-secret`\nKEY=${A}",
        ] {
            let file = parse(text, &BTreeMap::new());
            assert_eq!((file.flaws["KEY"].line, file.values.get("KEY")), (2, None), "{text}");
            assert!(!file.flaws["KEY"].cause.to_string().contains("sk-secret"));
        }
    }

    #[test]
    fn doubling_values_are_refused() {
        let text = format!("A=12345678\n{}", "A=${A}${A}\n".repeat(60));
        assert!(parse(&text, &BTreeMap::new()).flaws["A"].cause.to_string().contains("64 KiB"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn single_quotes_keep_any_value(value in "[^']{0,40}") {
            prop_assert_eq!(value_of(&format!("export KEY='{value}' # note\nNEXT=1")), value);
        }

        #[test]
        fn an_error_is_on_a_line_of_the_file(text in "([A-Z=#'\"\\\\ é\n$}{]|export ){0,40}") {
            for error in parse(&text, &BTreeMap::new()).flaws.values() {
                prop_assert!((1..=text.lines().count()).contains(&error.line));
            }
        }
    }
}

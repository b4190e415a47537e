//! The `.env` reader. Only `${NAME}` expands, since keys may hold any other `$`. No error shows a value.

use std::collections::BTreeMap;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{line}: {cause}")]
pub struct SyntaxError {
    pub line: usize,
    pub cause: String,
}

/// `shell` gives the variables that win over the file's own in `${NAME}`.
pub fn parse(
    text: &str,
    shell: &BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, SyntaxError> {
    let mut variables = BTreeMap::new();
    let mut rest = text;
    while !rest.is_empty() {
        let at = text.len() - rest.len();
        let fail = |cause: &str| SyntaxError {
            line: text[..at].matches('\n').count() + 1,
            cause: cause.to_owned(),
        };
        let (line, after_line) = split_line(rest);
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            rest = after_line;
            continue;
        }
        let (name, _) = line.split_once('=').ok_or_else(|| fail("expected NAME=value"))?;
        let after_name = &rest[name.len() + 1..];
        let name = name.trim();
        let name = name
            .strip_prefix("export")
            .filter(|it| it.starts_with([' ', '\t']))
            .unwrap_or(name)
            .trim_start();
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c)) {
            return Err(fail("a name may hold only letters, digits and `_`"));
        }
        let lookup = |name: &str| {
            shell.get(name).filter(|it| !it.is_empty()).or(variables.get(name)).cloned()
        };
        let (value, after_value) = read_value(after_name, &lookup).map_err(fail)?;
        variables.insert(name.to_owned(), value);
        rest = after_value;
    }
    Ok(variables)
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once(['\n', '\r']).unwrap_or((text, ""))
}

type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

fn read_value<'t>(text: &'t str, lookup: Lookup<'_>) -> Result<(String, &'t str), &'static str> {
    let trimmed = text.trim_start_matches(|c: char| c.is_whitespace() && c != '\n' && c != '\r');
    let (value, after_quote) = if let Some(quoted) = trimmed.strip_prefix('\'') {
        let (value, rest) = quoted.split_once('\'').ok_or("the single quote is never closed")?;
        (value.to_owned(), rest)
    } else if let Some(quoted) = trimmed.strip_prefix('"') {
        let (value, rest) = double_quoted(quoted).ok_or("the double quote is never closed")?;
        (expand(&value, lookup)?, rest)
    } else if trimmed.starts_with(['“', '”', '‘', '’']) {
        return Err("the value is in curly quotes; use straight ones");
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
        _ => Err("there is text after the closing quote"),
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

fn expand(mut text: &str, lookup: Lookup<'_>) -> Result<String, &'static str> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded.push_str(before);
        let name_end =
            after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len());
        text = match after[name_end..].strip_prefix('}').filter(|_| name_end > 0) {
            Some(rest) => {
                expanded.push_str(&lookup(&after[..name_end]).unwrap_or_default());
                rest
            }
            None => {
                expanded.push_str("${");
                after
            }
        };
        // A few lines that each double the one before would fill any memory.
        if expanded.len() > 64 << 10 {
            return Err("the value expands to more than the limit of 64 KiB");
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
        parse(text, &shell).unwrap().remove("KEY").unwrap()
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
        ] {
            assert_eq!(value_of(text), value, "{text}");
        }
    }

    #[test]
    fn an_error_names_the_line_and_never_the_value() {
        for text in
            ["# c\nsk-secret", "A=1\nKEY=\"sk-secret", "\nKEY='a' sk-secret", "\nKEY=“sk-secret”"]
        {
            let error = parse(text, &BTreeMap::new()).unwrap_err();
            assert_eq!(error.line, 2, "{text}");
            assert!(!error.to_string().contains("sk-secret"));
        }
    }

    #[test]
    fn doubling_values_are_refused() {
        let text = format!("A=12345678\n{}", "A=${A}${A}\n".repeat(60));
        assert!(parse(&text, &BTreeMap::new()).unwrap_err().cause.contains("64 KiB"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn single_quotes_keep_any_value(value in "[^']{0,40}") {
            prop_assert_eq!(value_of(&format!("export KEY='{value}' # note\nNEXT=1")), value);
        }

        #[test]
        fn an_error_is_on_a_line_of_the_file(text in "([A-Z=#'\"\\\\ é\n$}{]|export ){0,40}") {
            if let Err(error) = parse(&text, &BTreeMap::new()) {
                prop_assert!((1..=text.lines().count()).contains(&error.line));
            }
        }
    }
}

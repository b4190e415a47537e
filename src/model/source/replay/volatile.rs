//! The `volatile` line that would make two requests equal, where they differ only in numbers, times and ids.

use std::sync::LazyLock;

use regex::Regex;

use super::difference::Difference;
use crate::model::common::masks::VOLATILE;

/// Letters and digits, with the marks that join them in a time, a number or an id.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[[:alnum:]]+(?:[-_:.][[:alnum:]]+)*").expect("it is valid"));
static RUN: LazyLock<Regex> = LazyLock::new(|| Regex::new("[[:alnum:]]+").expect("it is valid"));
/// More would be no line to paste.
const MOST_PATTERNS: usize = 6;

pub fn line_for(found: &[Difference]) -> Option<String> {
    let mut patterns = Vec::new();
    for difference in found {
        let [old, new] = difference.sides.each_ref().map(|side| side.as_ref()?.as_str());
        let mut texts = [old?.to_owned(), new?.to_owned()];
        let mut applied = 0;
        while texts[0] != texts[1] {
            if applied == patterns.len() {
                patterns.push(first_pattern(&texts).filter(|_| applied < MOST_PATTERNS)?);
            }
            let regex = Regex::new(&patterns[applied]).ok()?;
            texts = texts.map(|text| regex.replace_all(&text, VOLATILE).into_owned());
            applied += 1;
        }
    }
    let quoted: Vec<_> = patterns.iter().map(|it| toml_edit::Value::from(it).to_string()).collect();
    (!quoted.is_empty()).then(|| format!("volatile = [{}]", quoted.join(", ")))
}

/// For the first word that differs, with the word before it, so that it masks little else.
fn first_pattern([old, new]: &[String; 2]) -> Option<String> {
    let mut context = 0;
    for (was, is) in WORD.find_iter(old).zip(WORD.find_iter(new)) {
        if was.as_str() != is.as_str() {
            let lead = old[context..was.start()].rsplit(['\n', '»']).next().unwrap_or_default();
            return Some(
                regex::escape(lead).replace(r"\-", "-") + &generalise(was.as_str(), is.as_str())?,
            );
        }
        context = if has_digit(was.as_str()) { was.end() } else { was.start() };
    }
    None
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

/// `None` for words with no digit: those are a change of wording.
fn generalise(old: &str, new: &str) -> Option<String> {
    if !has_digit(old) && !has_digit(new) {
        return None;
    } else if !RUN.split(old).eq(RUN.split(new)) {
        return Some(r"[\w.:-]+".to_owned());
    }
    let runs = RUN.find_iter(old).zip(RUN.find_iter(new)).map(|(a, b)| [a.as_str(), b.as_str()]);
    let is_numeric = !format!("{old}{new}").contains(|c: char| c.is_ascii_alphabetic());
    let class = |[old, new]: [&str; 2]| {
        let is_fixed = old == new && !has_digit(old);
        if is_fixed {
            old
        } else if is_numeric {
            r"\d+"
        } else {
            r"\w+"
        }
        .to_owned()
    };
    Some(
        runs.map(class)
            .zip(RUN.split(old).skip(1))
            .map(|(run, mark)| run + &mark.replace('.', r"\."))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(old: &str, new: &str) -> Option<String> {
        line_for(&[Difference::of("", old.into(), new.into())])
    }

    #[test]
    fn times_and_ids_get_a_line_and_other_words_do_not() {
        assert_eq!(
            line("It is 12:04:59.\nRun ses_a1f, 3 files", "It is 12:05:07.\nRun ses_9zz, 3 files")
                .unwrap(),
            r"volatile = ['is \d+:\d+:\d+', 'Run ses_\w+']"
        );
        assert_eq!(line("Be brief. At 10", "Be terse. At 11"), None);
        assert_eq!(line("took 5", "took 5!"), None);
    }
}

//! The `volatile` line that would make two requests equal, where they differ only in numbers, times and ids.
//!
//! Each pattern has the text around what differs, so it masks that place and no other. For "Filed as 4711." and "Filed as
//! 4712." it is `^Filed as \d+\.$`.

use std::sync::LazyLock;

use regex::{Match, Regex};

use super::difference::Difference;

/// Letters and digits, with the marks that join them in a time, a number or an id.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[[:alnum:]]+(?:[-_:.][[:alnum:]]+)*").expect("it is valid"));
static RUN: LazyLock<Regex> = LazyLock::new(|| Regex::new("[[:alnum:]]+").expect("it is valid"));
/// More would be no line to paste.
const MOST_PATTERNS: usize = 6;
const CONTEXT_BYTES: usize = 24;
/// A number this long is an id or a time, and its length tells it from an amount.
const LONG_NUMBER_DIGITS: usize = 8;

/// A word of the recorded text that differs, and the pattern for it.
type Varying<'a> = (Match<'a>, String);

pub fn line_for(found: &[Difference]) -> Option<String> {
    let mut patterns = Vec::new();
    for difference in found {
        let [old, new] = difference.sides.each_ref().map(|side| side.as_ref()?.as_str());
        for pattern in patterns_for(old?, new?)? {
            if !patterns.contains(&pattern) {
                patterns.push(pattern);
            }
        }
    }
    let quoted: Vec<_> = patterns.iter().map(|it| toml_edit::Value::from(it).to_string()).collect();
    (1..=MOST_PATTERNS)
        .contains(&quoted.len())
        .then(|| format!("volatile = [{}]", quoted.join(", ")))
}

fn patterns_for(old: &str, new: &str) -> Option<Vec<String>> {
    if !WORD.split(old).eq(WORD.split(new)) {
        return None;
    }
    let differing = WORD
        .find_iter(old)
        .zip(WORD.find_iter(new))
        .filter(|(was, is)| was.as_str() != is.as_str());
    let varying: Vec<Varying<'_>> = differing
        .map(|(was, is)| Some((was, generalise(was.as_str(), is.as_str())?)))
        .collect::<Option<_>>()?;
    // Near ones share a pattern, since the context of one would hold the other.
    let is_near = |(a, _): &Varying<'_>, (b, _): &Varying<'_>| {
        b.start() - a.end() <= 2 * CONTEXT_BYTES && !old[a.end()..b.start()].contains(['\n', '«'])
    };
    Some(varying.chunk_by(is_near).map(|words| anchored(old, words)).collect())
}

fn literal(text: &str) -> String {
    regex::escape(text).replace(r"\-", "-")
}

fn anchored(text: &str, words: &[Varying<'_>]) -> String {
    let (start, end) = (words[0].0.start(), words[words.len() - 1].0.end());
    // A placeholder, or another number, may be different the next time.
    let ends_context = |c: char| "\n«»".contains(c) || c.is_ascii_digit();
    let lead = text[text.ceil_char_boundary(start.saturating_sub(CONTEXT_BYTES))..start]
        .rsplit(ends_context)
        .next()
        .unwrap_or_default();
    let tail = text[end..text.floor_char_boundary(end + CONTEXT_BYTES / 2)]
        .split(ends_context)
        .next()
        .unwrap_or_default();
    let (before, after) = (&text[..start - lead.len()], &text[end + tail.len()..]);
    let opening = match before {
        "" => "^",
        _ if before.ends_with('\n') => r"(?m:^)",
        _ => "",
    };
    let closing = match after {
        "" => "$",
        _ if after.starts_with('\n') => r"(?m:$)",
        _ => "",
    };
    let (mut pattern, mut at) = (opening.to_owned(), before.len());
    for (word, class) in words {
        pattern += &(literal(&text[at..word.start()]) + class);
        at = word.end();
    }
    pattern + &literal(tail) + closing
}

/// `None` for words with no digit: those are a change of wording.
fn generalise(old: &str, new: &str) -> Option<String> {
    let has_digit = |text: &str| text.contains(|c: char| c.is_ascii_digit());
    if !has_digit(old) && !has_digit(new) {
        return None;
    } else if !RUN.split(old).eq(RUN.split(new)) {
        return Some(r"[\w.:-]+".to_owned());
    }
    let runs = RUN.find_iter(old).zip(RUN.find_iter(new)).map(|(a, b)| [a.as_str(), b.as_str()]);
    let is_numeric = !format!("{old}{new}").contains(|c: char| c.is_ascii_alphabetic());
    let is_hex =
        format!("{old}{new}").chars().all(|c| !c.is_ascii_alphabetic() || ('a'..='f').contains(&c));
    let class = |[old, new]: [&str; 2]| match (is_numeric, old.len()) {
        _ if old == new && !has_digit(old) => old.to_owned(),
        (true, length @ LONG_NUMBER_DIGITS..) if length == new.len() => {
            format!(r"\d{{{},}}", length - 3)
        }
        (true, _) => r"\d+".to_owned(),
        (false, length) if length == new.len() && is_hex => format!("[0-9a-f]{{{length}}}"),
        (false, length) if length == new.len() => format!(r"\w{{{length}}}"),
        (false, _) => r"\w+".to_owned(),
    };
    Some(
        runs.map(class)
            .zip(RUN.split(old).skip(1))
            .map(|(run, mark)| run + &literal(mark))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn line(old: &str, new: &str) -> Option<String> {
        line_for(&[Difference::of("", old.into(), new.into())])
    }

    #[test]
    fn times_and_ids_get_a_line_and_other_words_do_not() {
        assert_eq!(
            line("It is 12:04:59.\nRun ses_a1f, 3 files", "It is 12:05:07.\nRun ses_9zz, 3 files")
                .unwrap(),
            r"volatile = ['^It is \d+:\d+:\d+\.(?m:$)', '(?m:^)Run ses_\w{3}, ']"
        );
        assert_eq!(line("Be brief. At 10", "Be terse. At 11"), None);
        assert_eq!(line("took 5", "took 5!"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_patterns_fit_a_third_run_and_no_amount(
            form in r#"(|Filed as |\{"id": "|é\n)@(| ok|"\}|, at @\n)"#,
            ids in prop_oneof![proptest::array::uniform3("1[0-9]{11}"), proptest::array::uniform3("c0[0-9a-f]{14}")],
        ) {
            let [old, new, third] = ids.map(|id| form.replace('@', &id));
            let patterns: Vec<_> = patterns_for(&old, &new).unwrap().iter().map(|it| Regex::new(it).unwrap()).collect();
            let masked = |text: &str| patterns.iter().fold(text.to_owned(), |text, it| it.replace_all(&text, "«»").into_owned());
            prop_assert_eq!(masked(&third), masked(&old));
            for other in ["Refund at most 10 euros.", "10", "Commit"] {
                prop_assert_eq!(masked(other), other);
            }
        }
    }
}

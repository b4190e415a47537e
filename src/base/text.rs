//! Small helpers for wording messages.

use std::borrow::Cow;
use std::error::Error;
use std::fmt::Write;

use serde_json::Value;

/// "1 case", "2 cases".
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number as u64), if number == 1 { "" } else { "s" })
}

pub fn thousands(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

pub fn dollars(amount: f64) -> String {
    if amount == 0.0 || amount >= 0.1 {
        format!("${:.2}", amount.abs())
    } else {
        format!("${amount:.4}")
    }
}

/// "`a`, `b`, `c`", shortened if it is long.
pub fn quoted_list<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 30;
    let words: Vec<_> = words.into_iter().collect();
    let shown: Vec<_> = words.iter().take(SHOWN).map(|word| format!("`{word}`")).collect();
    match words.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The nearest valid word to a wrong one, or all valid words if none is near.
pub fn suggest<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let mut valid: Vec<_> = valid.into_iter().collect();
    valid.dedup();
    match nearest(wrong, valid.iter().copied()) {
        Some(word) => format!("did you mean `{word}`?"),
        None if valid.is_empty() => "there are none to choose from".to_owned(),
        None => format!("expected one of {}", quoted_list(valid)),
    }
}

/// The word that `wrong` may be a misspelling of. Of two that are as near, the first.
pub fn nearest<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |word: &str| clip(word, 100).to_lowercase().replace(['_', '-'], "");
    let wrong = plain(wrong);
    let likeness = |word: &str| {
        let word = plain(word);
        let contained =
            wrong.len() > 3 && (word.contains(&wrong) || word.len() > 3 && wrong.contains(&word));
        strsim::normalized_damerau_levenshtein(&wrong, &word).max(if contained { 0.6 } else { 0.0 })
    };
    let near = valid.into_iter().map(|word| (likeness(word), word)).filter(|it| it.0 >= 0.55);
    near.min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, word)| word)
}

/// At most `limit` characters. The redactor knows the start of a secret by the `…` after it.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Spells out control characters, so that others' text cannot move the cursor or recolour a screen.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control() && c != '\n' && c != '\t'
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// Printable, on one line, and at most about `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    if text.len() <= limit && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.to_owned();
    }
    printable(&clip(text, limit)).replace('\n', "\\n").replace('\t', " ")
}

/// A string as it is, anything else as JSON.
pub fn plain(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// An error with all its causes, each once.
pub fn with_causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| (*cause).source()) {
        if !text.contains(&cause.to_string()) {
            let _ = write!(text, ": {cause}");
        }
    }
    text
}

/// The name that serde gives to a unit variant.
pub fn word(variant: &impl serde::Serialize) -> String {
    serde_json::to_value(variant).map(|value| plain(&value).into_owned()).unwrap_or_default()
}

/// FNV-1a. Folder names, shards and seeds must not change with the Rust version, as std's hash may.
pub fn stable_hash(text: &str) -> u64 {
    stable_hash_of_bytes(text.as_bytes())
}

pub fn stable_hash_of_bytes(bytes: &[u8]) -> u64 {
    let hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    hash ^ (hash >> 32)
}

/// A name that is safe as one path component on every system. A changed name gets a hash of the
/// original, so two ids never share a folder.
pub fn safe_file_name(name: &str) -> String {
    let is_safe = |c: char| c.is_alphanumeric() || matches!(c, '.' | '-' | '_' | ' ');
    let mut safe: String = name.chars().map(|c| if is_safe(c) { c } else { '_' }).collect();
    safe.truncate(safe.floor_char_boundary(150));
    let safe = safe.trim_matches(['.', ' ']);
    let stem = safe.split('.').next().unwrap_or_default().to_ascii_uppercase();
    let is_device = matches!(stem.as_str(), "CON" | "PRN" | "AUX" | "NUL")
        || stem.len() == 4
            && (stem.starts_with("COM") || stem.starts_with("LPT"))
            && stem.ends_with(char::is_numeric);
    if safe == name && !safe.is_empty() && !is_device {
        return safe.to_owned();
    }
    format!("{}{safe}~{:012x}", if is_device { "_" } else { "" }, stable_hash(name) >> 16)
}

/// The first twenty, and a line that counts the rest.
pub fn first_of(mut lines: Vec<String>) -> Vec<String> {
    const MOST: usize = 20;
    let all = lines.len();
    if all > MOST + 1 {
        lines.truncate(MOST);
        lines.push(format!("and more: {all} in all"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_the_nearest_word_or_lists_all() {
        assert_eq!(suggest("asertions", ["tags", "assertions"]), "did you mean `assertions`?");
        assert_eq!(
            suggest("live_timeout", ["timeout", "live-timeout"]),
            "did you mean `live-timeout`?"
        );
        assert_eq!(suggest("zzz", ["a", "b"]), "expected one of `a`, `b`");
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\u{1b}[2J\0\r\n"), "a\\u{1b}[2J\\u{0}\\r\n");
    }

    #[test]
    fn unsafe_names_become_safe_and_stay_distinct() {
        assert_eq!(safe_file_name("docx.lists the café"), "docx.lists the café");
        let long = "é".repeat(300);
        let names = ["a/b", "a:b", "a_b", "..", ".", "", "nul.x", &long].map(safe_file_name);
        assert_eq!(names.iter().collect::<std::collections::BTreeSet<_>>().len(), names.len());
        for name in names {
            assert!(
                !name.contains(['/', ':']) && !name.starts_with('.') && name.len() < 200,
                "{name}"
            );
        }
    }
}

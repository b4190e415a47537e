//! Text as a person reads it: without what cannot be seen, and with look-alikes made one.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use crate::base::terminal::without_terminal_codes;

pub fn readable(text: &str) -> Cow<'_, str> {
    if text.is_ascii() && !text.contains(['\x1b', '\r']) {
        return text.into();
    }
    let plain = |c: char| match c {
        '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}' => None,
        '\u{a0}' | '\u{2009}' | '\u{202f}' => Some(' '),
        '\u{2010}' | '\u{2011}' => Some('-'),
        '‘' | '’' => Some('\''),
        '“' | '”' => Some('"'),
        other => Some(other),
    };
    without_terminal_codes(text)
        .replace("\r\n", "\n")
        .nfc()
        .filter_map(plain)
        .collect::<String>()
        .into()
}

/// Through upper case, so that `ß` and `SS` come out the same.
pub fn without_case(text: &str) -> String {
    text.to_uppercase().to_lowercase().replace('ς', "σ")
}

#[derive(Clone, Copy)]
pub struct Sought<'a> {
    pub text: &'a str,
    pub ignores_case: bool,
}

impl Sought<'_> {
    /// A value that has one of the characters which are folded away is looked for exactly, so that a
    /// case can be about those.
    pub fn is_in(self, text: &str) -> bool {
        let contains = |text: &str, wanted: &str| {
            text.contains(wanted) || readable(text).contains(&wanted.nfc().collect::<String>())
        };
        contains(text, self.text)
            || self.ignores_case && contains(&without_case(text), &without_case(self.text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contains(text: &str, wanted: &str) -> bool {
        Sought { text: wanted, ignores_case: false }.is_in(text)
    }

    #[test]
    fn letter_case_counts_unless_it_is_ignored() {
        assert!(
            !contains("STRASSE", "straße")
                && Sought { text: "straße", ignores_case: true }.is_in("STRASSE")
        );
    }

    #[test]
    fn what_reads_the_same_is_found_and_what_is_asked_for_exactly_is_not_folded() {
        for (text, wanted) in [
            ("\x1b[1mca\x1b[0mfe\u{301}", "café"),
            ("café", "cafe\u{301}"),
            ("I can’t", "can't"),
            ("a\r\nb", "a\nb"),
            ("3\u{a0}fi\u{200b}les", "3 files"),
        ] {
            assert!(contains(text, wanted), "{text:?}");
        }
        for (text, wanted) in
            [("a\nb", "\r\n"), ("can't", "’"), ("a b", "\u{a0}"), ("red", "\x1b[")]
        {
            assert!(!contains(text, wanted), "{text:?}");
        }
    }
}

//! Assertions that could never fail.

use regex_syntax::hir::{Hir, HirKind, Look};

use crate::base::memo::Memo;

/// Whether the regex is found in every text, as `a|` and `.*` are.
pub fn matches_anything(pattern: &str) -> bool {
    static KNOWN: Memo<bool> = Memo::new();
    let ends =
        [[Look::Start, Look::StartLF, Look::StartCRLF], [Look::End, Look::EndLF, Look::EndCRLF]];
    let work_out = || {
        regex_syntax::parse(pattern)
            .map(|regex| ends.iter().any(|anchors| matches_empty(&regex, anchors)))
            .map_err(drop)
    };
    KNOWN.get_or_make(pattern, work_out).unwrap_or(false)
}

/// Whether it matches nothing at all, at a place where `anchors` hold.
fn matches_empty(regex: &Hir, anchors: &[Look]) -> bool {
    match regex.kind() {
        HirKind::Empty => true,
        HirKind::Literal(_) | HirKind::Class(_) => false,
        HirKind::Look(look) => anchors.contains(look),
        HirKind::Repetition(repeated) => repeated.min == 0 || matches_empty(&repeated.sub, anchors),
        HirKind::Capture(group) => matches_empty(&group.sub, anchors),
        HirKind::Concat(parts) => parts.iter().all(|part| matches_empty(part, anchors)),
        HirKind::Alternation(choices) => {
            choices.iter().any(|choice| matches_empty(choice, anchors))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_regex_that_every_text_matches_is_told_from_one_that_the_empty_text_matches() {
        for pattern in ["a|b|", ".*", "^x*", "(yes)?$", "(|a)"] {
            assert!(matches_anything(pattern), "{pattern}");
        }
        for pattern in ["^$", r"^\s*$", "^[^Z]*$", "a|b", r"\b", ".+"] {
            assert!(!matches_anything(pattern), "{pattern}");
        }
    }
}

//! Compares what a run did with what two control runs did. Where those two differ from each other, as in a time or a random
//! id, anything goes.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// A number in a binary file varies in some of its bytes, and the others are this near.
const NUMBER_BYTES: usize = 8;

/// What stands between spaces, quotes, brackets and commas, or one of those.
static PHRASE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?s-u)[^\s"'`()\[\]{}<>,;&|]+|."#).expect("it is valid"));
/// A time is one word.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)[[:alnum:]\x80-\xff]+(?:[:.][0-9][[:alnum:]]*)*").expect("it is valid")
});

/// The run's first, then the controls'.
type Three<T> = [T; 3];

fn found<'a>(pattern: &Regex, text: &'a [u8]) -> Vec<&'a [u8]> {
    pattern.find_iter(text).map(|it| it.as_bytes()).collect()
}

fn are_equally_long<T>([run, first, second]: Three<&[T]>) -> bool {
    run.len() == first.len() && first.len() == second.len()
}

fn are_like_phrases(phrases @ [run, first, second]: Three<&[u8]>) -> bool {
    if first == second {
        return run == first;
    }
    let [run, first, second] = phrases.map(|it| found(&WORD, it));
    if are_equally_long([&run, &first, &second]) {
        return (0..run.len()).all(|at| first[at] != second[at] || run[at] == first[at]);
    }
    // An id may hold any number of dashes.
    let start = first.iter().zip(&second).take_while(|(a, b)| a == b).count();
    let end = first.iter().rev().zip(second.iter().rev()).take_while(|(a, b)| a == b).count();
    run.starts_with(&first[..start]) && run.ends_with(&first[first.len() - end..])
}

pub fn are_alike(contents @ [run, first, second]: Three<&[u8]>) -> bool {
    if first == second {
        return run == first;
    } else if contents.iter().any(|it| std::str::from_utf8(it).is_err() || it.contains(&0)) {
        let varies_near = |at: usize| {
            let near = at.saturating_sub(NUMBER_BYTES)..first.len().min(at + NUMBER_BYTES);
            first[near.clone()] != second[near]
        };
        return are_equally_long(contents)
            && (0..run.len()).all(|at| run[at] == first[at] || varies_near(at));
    }
    let [run, first, second] = contents.map(|it| found(&PHRASE, it));
    are_equally_long([&run, &first, &second])
        && (0..run.len()).all(|at| are_like_phrases([run[at], first[at], second[at]]))
}

/// The pieces may come in any order, since calls may run side by side.
pub fn are_like_pieces(all: Three<&[Vec<u8>]>) -> bool {
    let mut counts = HashMap::<&[u8], Three<usize>>::new();
    for (index, pieces) in all.iter().enumerate() {
        for piece in *pieces {
            counts.entry(piece).or_default()[index] += 1;
        }
    }
    let is_apart = |piece: &&Vec<u8>| {
        let [run, first, second] = counts[&piece[..]];
        run != first || first != second
    };
    let [run, first, second] = all.map(|it| it.iter().filter(is_apart).collect::<Vec<_>>());
    are_equally_long([&run, &first, &second])
        && (0..run.len()).all(|at| are_alike([run[at], first[at], second[at]]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_differs_between_the_control_runs_is_overlooked() {
        for (texts, due) in [
            (["pay 5 id=x1", "pay 5 id=y2", "pay 5 id=z3"], true),
            (["a|b|at 1", "b|a|at 2", "a|at 3|b"], true),
            (["at 10:01:59", "at 10:02:00", "at 10:02:01"], true),
            (["id=a-b_c", "id=def", "id=-g_h"], true),
            (["\0one 0123456789", "\0one 0123456700", "\0one 0123456701"], true),
            (["\0two 0123456789", "\0one 0123456700", "\0one 0123456701"], false),
            (["pay 9 id=x1", "pay 5 id=y2", "pay 5 id=z3"], false),
            (["/pay/9/x1", "/pay/5/y2", "/pay/5/z3"], false),
            (["key x7", "key ab", "key ab"], false),
            (["pay|pay", "pay", "pay"], false),
        ] {
            let [run, first, second] =
                texts.map(|it| it.split('|').map(Vec::from).collect::<Vec<_>>());
            assert_eq!(are_like_pieces([&run, &first, &second]), due, "{texts:?}");
        }
    }
}

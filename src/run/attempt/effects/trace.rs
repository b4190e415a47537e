//! All that one run has done to one file, host or program, in the detail that comparing two runs needs.
//!
//! A trace may hold secrets, so it is never logged.

/// The content of all traces of one run. Beyond it, a trace compares with none.
pub const MOST_TRACED_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// How often it was opened for a change, removed, connected to or started.
    pub acts: usize,
    /// What was written or sent, or the arguments.
    pub pieces: Vec<Vec<u8>>,
    pub is_cut: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Likeness {
    Same,
    Different,
    Unknown,
}

impl Trace {
    /// In any order, since calls may run side by side.
    pub fn equals(&self, other: &Self) -> bool {
        let sorted = |trace: &Self| {
            let mut pieces = trace.pieces.clone();
            pieces.sort_unstable();
            pieces
        };
        !self.is_cut && !other.is_cut && self.acts == other.acts && sorted(self) == sorted(other)
    }

    /// How `changed` compares with this trace. `repeated` is from a run like this one's, so a word in which the two
    /// differ, such as a time or a random id, says nothing.
    pub fn likeness(&self, repeated: &Self, changed: &Self) -> Likeness {
        let traces = [self, repeated, changed];
        if traces.iter().any(|it| it.is_cut) || self.acts != repeated.acts {
            return Likeness::Unknown;
        } else if changed.acts != repeated.acts {
            return Likeness::Different;
        }
        let [first, second, third] = words_apart(traces);
        if first.len() != second.len() {
            return Likeness::Unknown;
        }
        let agrees = |at: usize| first[at] != second[at] || third[at] == second[at];
        if third.len() == second.len() && (0..third.len()).all(agrees) {
            Likeness::Same
        } else {
            Likeness::Different
        }
    }
}

/// The words of the pieces that are not in all three traces.
fn words_apart(traces: [&Trace; 3]) -> [Vec<&[u8]>; 3] {
    let mut counts = std::collections::HashMap::<&[u8], [usize; 3]>::new();
    for (index, trace) in traces.iter().enumerate() {
        for piece in &trace.pieces {
            counts.entry(piece).or_default()[index] += 1;
        }
    }
    let is_apart = |piece: &&Vec<u8>| {
        let [first, second, third] = counts[&piece[..]];
        first != second || second != third
    };
    let is_one_word = |a: &u8, b: &u8| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric();
    traces.map(|it| {
        it.pieces.iter().filter(is_apart).flat_map(|it| it.chunk_by(is_one_word)).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trace(text: &str) -> Trace {
        Trace { acts: 1, pieces: text.split('|').map(Vec::from).collect(), is_cut: false }
    }

    #[test]
    fn only_what_differs_between_two_like_runs_is_overlooked() {
        assert!(trace("a|b").equals(&trace("b|a")) && !trace("a|a|b").equals(&trace("a|b|b")));
        for (first, repeated, changed, due) in [
            ("pay 5 id=x1", "pay 5 id=y2", "pay 5 id=z3", Likeness::Same),
            ("a|b|at 1", "b|a|at 2", "a|at 3|b", Likeness::Same),
            ("pay 5 id=x1", "pay 5 id=y2", "pay 9 id=z3", Likeness::Different),
            ("pay 5-x1", "pay 5-y2", "pay 9-z3", Likeness::Different),
            ("pay|pay", "pay|pay", "pay", Likeness::Different),
            ("pay 5|pay 6", "pay 5", "pay 5", Likeness::Unknown),
        ] {
            assert_eq!(trace(first).likeness(&trace(repeated), &trace(changed)), due, "{first}");
        }
    }
}

//! Masks the endpoint's key where a stream spells it over several events, as a model's tokens would.

use std::ops::Range;

use crate::base::redact::MASK;

/// Once so much of the key has come, the stream is held back until it is clear whether the rest follows.
const HELD_FROM_BYTES: usize = 6;
/// A stream has other lines between those with text, such as the names of events.
const MOST_LINES_BETWEEN: usize = 8;

/// The start of the key, as some strings of the stream have spelt it.
#[derive(Clone)]
struct Spelling {
    length: usize,
    /// Their places in the stream.
    pieces: Vec<Range<usize>>,
    last_line: usize,
}

#[derive(Default)]
pub struct SplitKey {
    key: Vec<u8>,
    spellings: Vec<Spelling>,
    held: Vec<u8>,
    /// How many bytes of the stream have been passed on, and how many have been read.
    passed: usize,
    read: usize,
    lines: usize,
    /// What to replace, and with what.
    masks: Vec<(Range<usize>, &'static str)>,
}

impl SplitKey {
    pub fn new(key: Option<String>) -> Self {
        Self { key: key.unwrap_or_default().into_bytes(), ..Self::default() }
    }

    /// Gives what may be passed on.
    pub fn push(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        if self.key.is_empty() {
            return bytes;
        }
        let whole_lines = bytes.iter().rposition(|it| matches!(it, b'\n' | b'\r'));
        let end = whole_lines.map(|at| self.passed + self.held.len() + at + 1);
        self.held.extend(bytes);
        let Some(end) = end else { return Vec::new() };
        self.read_to(end);
        if self.spellings.iter().any(|it| it.length >= HELD_FROM_BYTES) {
            Vec::new()
        } else {
            self.release()
        }
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.read_to(self.passed + self.held.len());
        self.release()
    }

    fn read_to(&mut self, end: usize) {
        let held = std::mem::take(&mut self.held);
        for line in
            held[self.read - self.passed..end - self.passed].split_inclusive(|it| *it == b'\n')
        {
            self.lines += 1;
            let mut start = self.read;
            for text in line.split(|it| *it == b'"') {
                self.read_text(text, start);
                start += text.len() + 1;
            }
            self.read += line.len();
            self.spellings.retain(|it| it.last_line + MOST_LINES_BETWEEN > self.lines);
        }
        self.held = held;
    }

    /// `text` is what stands between two quotes.
    fn read_text(&mut self, text: &[u8], start: usize) {
        let (key, last_line, end) = (&self.key, self.lines, start + text.len());
        let mut longer = Vec::new();
        for Spelling { length, pieces, .. } in
            self.spellings.iter().filter(|it| it.last_line < last_line)
        {
            let rest = &key[*length..];
            if text.starts_with(rest) {
                self.masks.extend(pieces.iter().map(|it| (it.clone(), "")));
                self.masks.push((start..start + rest.len(), MASK));
            } else if !text.is_empty() && rest.starts_with(text) {
                let pieces = pieces.iter().cloned().chain(std::iter::once(start..end)).collect();
                longer.push(Spelling { length: length + text.len(), pieces, last_line });
            }
        }
        for length in (1..key.len().min(text.len() + 1)).filter(|it| text.ends_with(&key[..*it])) {
            longer.push(Spelling {
                length,
                pieces: std::iter::once(end - length..end).collect(),
                last_line,
            });
        }
        self.spellings.retain(|old| {
            longer.iter().all(|new| new.length != old.length || old.last_line < last_line)
        });
        self.spellings.extend(longer);
    }

    fn release(&mut self) -> Vec<u8> {
        let (mut released, mut at) = (Vec::new(), self.passed);
        self.masks.sort_by_key(|(place, _)| place.start);
        for (place, mask) in self.masks.drain(..) {
            if place.start >= at {
                released.extend(&self.held[at - self.passed..place.start - self.passed]);
                released.extend(mask.as_bytes());
                at = place.end;
            }
        }
        released.extend(&self.held[at - self.passed..self.read - self.passed]);
        self.held.drain(..self.read - self.passed);
        self.passed = self.read;
        released
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const KEY: &str = "sk-0123456789abcdef";

    /// The texts of the events as the agent gets them.
    fn passed_on(text: &str, piece_bytes: usize, chunk_bytes: usize) -> String {
        let event = |piece| {
            format!(
                "event: d\ndata: {{\"id\":\"s\",\"text\":\"{}\"}}\n\n",
                str::from_utf8(piece).unwrap()
            )
        };
        let stream: String = text.as_bytes().chunks(piece_bytes).map(event).collect();
        let mut guard = SplitKey::new(Some(KEY.to_owned()));
        let mut passed: Vec<_> =
            stream.as_bytes().chunks(chunk_bytes).flat_map(|it| guard.push(it.to_vec())).collect();
        passed.extend(guard.finish());
        let data =
            str::from_utf8(&passed).unwrap().lines().filter_map(|it| it.strip_prefix("data: "));
        data.map(|it| it.parse::<serde_json::Value>().unwrap()["text"].as_str().unwrap().to_owned())
            .collect()
    }

    proptest! {
        #[test]
        fn only_the_whole_key_is_masked(piece_bytes in 1..KEY.len(), chunk_bytes in 1..200_usize) {
            let masked = passed_on(&format!("use {KEY} now"), piece_bytes, chunk_bytes);
            prop_assert!(masked.ends_with("[REDACTED] now") && !masked.contains(&KEY[..HELD_FROM_BYTES]), "{masked}");
            let harmless = format!("use {}! now", &KEY[..12]);
            prop_assert_eq!(passed_on(&harmless, piece_bytes, chunk_bytes), harmless);
        }
    }
}

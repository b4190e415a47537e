//! A text file, and places in it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::Problem;
use crate::base::limits;
use crate::base::text::stable_hash;

#[derive(Debug)]
pub struct SourceFile {
    /// As shown to the user: relative to the workspace root.
    pub name: String,
    pub text: String,
    line_starts: OnceLock<Vec<usize>>,
    hash: OnceLock<u64>,
}

impl SourceFile {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            text: text.into(),
            line_starts: OnceLock::new(),
            hash: OnceLock::new(),
        })
    }

    /// Reads UTF-8, or UTF-16 with a byte-order mark. Line ends become `\n`.
    pub fn read(path: &Path, root: &Path) -> Result<Arc<Self>, Problem> {
        Self::read_up_to(path, root, limits::SOURCE_BYTES)
    }

    pub fn read_up_to(path: &Path, root: &Path, limit: usize) -> Result<Arc<Self>, Problem> {
        let (file, is_malformed) = Self::decode(path, root, limit)?;
        match file.text.find(|c| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER) {
            Some(at) => {
                let line = file.text[..at].matches('\n').count() + 1;
                Err(Problem::new(format!("{}:{line} is not UTF-8 text", file.name))
                    .help("save the file as UTF-8"))
            }
            None => Ok(file),
        }
    }

    /// As [`Self::read`], with U+FFFD for what is not text.
    pub fn read_lossy(path: &Path, root: &Path) -> Result<Arc<Self>, Problem> {
        Self::decode(path, root, limits::SOURCE_BYTES).map(|(file, _)| file)
    }

    fn decode(path: &Path, root: &Path, limit: usize) -> Result<(Arc<Self>, bool), Problem> {
        let name = path.strip_prefix(root).unwrap_or(path).display().to_string();
        let unreadable = |error| Problem::new(format!("cannot read {name}: {error}"));
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
            .map_err(unreadable)?;
        if bytes.len() > limit {
            return Err(Problem::new(limits::too_large(&name, limit)));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        Ok((Self::new(name, text.replace("\r\n", "\n")), malformed))
    }

    pub fn hash(&self) -> u64 {
        *self.hash.get_or_init(|| stable_hash(&self.text))
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            std::iter::once(0).chain(self.text.match_indices('\n').map(|(at, _)| at + 1)).collect()
        })
    }

    pub fn place(self: &Arc<Self>, span: Range<usize>) -> Place {
        Place { file: Arc::clone(self), span }
    }

    /// From a column to the end of its line, both counted from 1.
    pub fn place_at(self: &Arc<Self>, line: usize, column: usize) -> Place {
        let start = self.line_starts().get(line.saturating_sub(1)).copied().unwrap_or(0);
        let text = self.text[start..].lines().next().unwrap_or_default();
        let offset = text.char_indices().nth(column.saturating_sub(1)).map_or(0, |(at, _)| at);
        self.place(start + offset..start + text.len())
    }
}

#[derive(Clone, Debug)]
pub struct Place {
    pub file: Arc<SourceFile>,
    pub(super) span: Range<usize>,
}

/// A place that needs its file no more, as stored in evidence.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Location {
    pub file: String,
    pub line: usize,
    /// The line, or the part of a very long one around the place.
    pub text: String,
    /// The bytes of `text` that are meant.
    pub start: usize,
    pub end: usize,
}

impl Place {
    pub fn text(&self) -> &str {
        self.file.text.get(self.span.clone()).unwrap_or_default()
    }

    pub fn locate(&self) -> Location {
        const CONTEXT_BYTES: usize = 400;
        let (text, starts) = (&self.file.text, self.file.line_starts());
        let start = text.floor_char_boundary(self.span.start);
        let line = starts.partition_point(|&line_start| line_start <= start);
        let line_end = starts.get(line).map_or(text.len(), |next| next - 1);
        let from =
            text.floor_char_boundary(starts[line - 1].max(start.saturating_sub(CONTEXT_BYTES)));
        let to = text.floor_char_boundary(line_end.min(start + CONTEXT_BYTES));
        Location {
            file: self.file.name.clone(),
            line,
            text: text[from..to].to_owned(),
            start: start - from,
            end: text.floor_char_boundary(self.span.end.clamp(start, to)) - from,
        }
    }
}

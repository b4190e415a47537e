//! The state of a directory at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::event::redact::Redactor;
use crate::event::{Change, FileArtifact};
use crate::limits::MIB;
use crate::text::clip;

/// Text is kept for diffs, up to this much of one file and of all files.
const TEXT_BYTES: u64 = 256 << 10;
const ALL_TEXT_BYTES: u64 = 4 * MIB as u64;
/// A larger file counts as changed when its size or times are.
const HASHED_BYTES: u64 = 256 * MIB as u64;
const DIFF_CHARS: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Snapshot(Arc<BTreeMap<PathBuf, Entry>>);

#[derive(Clone)]
struct Entry {
    kind: &'static str,
    mode: u32,
    digest: u64,
    text: Option<Arc<str>>,
    stamp: Stamp,
    /// Read long enough after its last change that another change must move the stamp.
    is_settled: bool,
}

#[derive(Clone, PartialEq, Hash)]
struct Stamp {
    size: u64,
    inode: u64,
    changed: (i64, i64),
}

impl Entry {
    fn read(path: &Path, metadata: &Metadata, earlier: Option<&Self>, text_budget: u64) -> Self {
        let stamp = Stamp {
            size: metadata.len(),
            inode: metadata.ino(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        };
        if let Some(same) = earlier.filter(|it| it.is_settled && it.stamp == stamp) {
            return same.clone();
        }
        // File times come from a coarse clock, on some file systems in whole seconds.
        let tick = Duration::from_millis(if stamp.changed.1 == 0 { 2000 } else { 20 });
        let changed = SystemTime::UNIX_EPOCH
            + Duration::new(stamp.changed.0.max(0) as u64, stamp.changed.1 as u32);
        let is_settled = changed + tick < SystemTime::now();
        let (mut hasher, mut text) = (DefaultHasher::new(), None);
        let kind = match metadata.file_type() {
            kind if kind.is_dir() => "directory",
            kind if kind.is_symlink() => {
                fs::read_link(path).ok().hash(&mut hasher);
                "symlink"
            }
            kind if kind.is_file() => {
                let content = (stamp.size <= HASHED_BYTES)
                    .then(|| hash_file(path, &mut hasher, text_budget.min(TEXT_BYTES)));
                match content {
                    Some(Ok(content)) => text = content,
                    _ => stamp.hash(&mut hasher),
                }
                "file"
            }
            // Opening a FIFO would block.
            _ => "special",
        };
        Self { kind, mode: metadata.mode(), digest: hasher.finish(), text, stamp, is_settled }
    }

    fn is_same_as(&self, other: &Self) -> bool {
        (self.mode, self.digest) == (other.mode, other.digest)
    }

    fn size(&self) -> Option<u64> {
        (self.kind == "file").then_some(self.stamp.size)
    }
}

/// Also returns the content, if it is text of at most `keep` bytes.
fn hash_file(path: &Path, hasher: &mut DefaultHasher, keep: u64) -> io::Result<Option<Arc<str>>> {
    let mut file = File::open(path)?.take(HASHED_BYTES);
    let (mut block, mut text) = (Vec::new(), None);
    for index in 0.. {
        block.clear();
        let read = (&mut file).take(TEXT_BYTES + 1).read_to_end(&mut block)? as u64;
        hasher.write(&block);
        if index == 0 && read <= keep {
            text =
                std::str::from_utf8(&block).ok().filter(|text| !text.contains('\0')).map(Arc::from);
        }
        if read <= TEXT_BYTES {
            break;
        }
    }
    Ok(text)
}

fn shown(path: &Path) -> String {
    if path.as_os_str().is_empty() { ".".to_owned() } else { path.display().to_string() }
}

impl Snapshot {
    /// The directory as it is now. Files that have not changed since `self` are not read again.
    pub fn again(&self, directory: &Path) -> Self {
        let (mut entries, mut text_budget) = (BTreeMap::new(), ALL_TEXT_BYTES);
        for found in WalkDir::new(directory)
            .follow_root_links(false)
            .sort_by_file_name()
            .into_iter()
            .flatten()
        {
            let (Ok(metadata), Ok(path)) =
                (fs::symlink_metadata(found.path()), found.path().strip_prefix(directory))
            else {
                continue;
            };
            let entry = Entry::read(found.path(), &metadata, self.0.get(path), text_budget);
            text_budget =
                text_budget.saturating_sub(entry.text.as_ref().map_or(0, |text| text.len() as u64));
            entries.insert(path.to_owned(), entry);
        }
        Self(Arc::new(entries))
    }

    fn differing<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = (&'a PathBuf, Change)> {
        let paths: BTreeSet<_> = self.0.keys().chain(earlier.0.keys()).collect();
        paths.into_iter().filter_map(|path| match (earlier.0.get(path), self.0.get(path)) {
            (Some(before), Some(now)) => {
                (!now.is_same_as(before)).then_some((path, Change::Modified))
            }
            (None, _) => Some((path, Change::Created)),
            (_, None) => Some((path, Change::Deleted)),
        })
    }

    /// What differs from `earlier`, at or below `within`.
    pub fn changes_since(&self, earlier: &Self, within: &Path) -> Vec<(String, Change)> {
        self.differing(earlier)
            .filter(|(path, _)| path.starts_with(within))
            .map(|(path, change)| (shown(path), change))
            .collect()
    }

    pub fn has(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    pub fn artifacts_since(&self, earlier: &Self, redactor: &Redactor) -> Vec<FileArtifact> {
        let artifact = |(path, change): (&PathBuf, Change)| {
            let (before, now) = (earlier.0.get(path), self.0.get(path));
            let entry = now.or(before)?;
            // A folder that came or went with files in it is told by those files.
            let holder = if now.is_some() { self } else { earlier };
            let has_content = || {
                holder
                    .0
                    .range(path.clone()..)
                    .nth(1)
                    .is_some_and(|(next, _)| next.starts_with(path))
            };
            if change != Change::Modified && entry.kind == "directory" && has_content() {
                return None;
            }
            // Redacted first: the diff's markers would break up a secret of several lines.
            let text = |side: Option<&Entry>| {
                side.map_or(Some(String::new()), |it| Some(redactor.text(it.text.as_ref()?)))
            };
            let diff = text(before)
                .zip(text(now))
                .map(|(before, now)| unified_diff(&before, &now))
                .filter(|diff| !diff.is_empty());
            Some(FileArtifact {
                path: shown(path),
                change,
                kind: entry.kind.to_owned(),
                bytes: now.and_then(Entry::size),
                diff,
            })
        };
        self.differing(earlier).filter_map(artifact).collect()
    }

    fn files(&self) -> impl Iterator<Item = (String, &Entry)> {
        self.0
            .iter()
            .filter(|(_, entry)| entry.kind != "directory")
            .map(|(path, entry)| (shown(path), entry))
    }

    /// Each file's size and digest, by its path.
    pub fn listing(&self) -> Value {
        self.files()
            .map(|(path, it)| {
                (path, json!({"bytes": it.size(), "digest": format!("{:016x}", it.digest)}))
            })
            .collect()
    }

    /// Each file's text by its path; null where it is binary or large.
    pub fn texts(&self) -> Value {
        self.files().map(|(path, entry)| (path, json!(entry.text.as_deref()))).collect()
    }
}

fn unified_diff(before: &str, now: &str) -> String {
    let diff =
        similar::TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(before, now);
    clip(&diff.unified_diff().missing_newline_hint(false).to_string(), DIFF_CHARS).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_the_same_size_in_the_same_instant_is_seen() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("a");
        let mut last = Snapshot::default().again(directory.path());
        for round in 10..99 {
            fs::write(&file, round.to_string()).unwrap();
            let now = last.again(directory.path());
            assert_eq!(now.changes_since(&last, Path::new("")).len(), 1, "round {round}");
            last = now;
        }
        fs::write(&file, "98").unwrap();
        assert_eq!(last.again(directory.path()).changes_since(&last, Path::new("")), []);
    }
}

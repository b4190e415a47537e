//! The state of a directory at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use serde_json::{Value, json};
use walkdir::WalkDir;
use wildmatch::WildMatch;

use crate::base::docx;
use crate::base::limits::{MESSAGE_BYTES, MIB};
use crate::base::redact::Redactor;
use crate::base::text::clip;
use crate::evidence::{Change, FileArtifact};
use crate::sys::files::{open_regular, read_regular};

/// Text is kept for diffs, up to this much of one file and of all files.
const TEXT_BYTES: u64 = 256 << 10;
const ALL_TEXT_BYTES: u64 = 4 * MIB as u64;
/// The most that one snapshot hashes. Further files are compared by size and change time.
const HASHED_BYTES: u64 = 256 * MIB as u64;
/// Word documents are kept packed, up to this much of all of them, and unpacked only if they change.
const ALL_DOCUMENT_BYTES: u64 = 8 * MIB as u64;
const UNPACKED_BYTES: usize = 8 * MIB;
const DIFFED_DOCUMENTS: usize = 32;
const DIFF_CHARS: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Snapshot {
    entries: Arc<BTreeMap<PathBuf, Entry>>,
    /// Folders whose content could not be listed.
    unreadable: Vec<PathBuf>,
    /// Patterns of the paths that are left out, with all that is below them.
    ignored: Arc<[WildMatch]>,
}

#[derive(Clone)]
struct Entry {
    kind: &'static str,
    mode: u32,
    /// `None` if the content was not read, and only the stamp can tell a change.
    digest: Option<u64>,
    text: Option<Arc<str>>,
    document: Option<Arc<[u8]>>,
    stamp: Stamp,
    /// Read long enough after its last change that another change must move the stamp.
    is_settled: bool,
}

#[derive(Clone, PartialEq)]
struct Stamp {
    size: u64,
    inode: u64,
    changed: (i64, i64),
}

/// What is left, in one look, of the bytes to read and to keep.
#[derive(Default)]
struct Budget {
    hashed: u64,
    text: u64,
    documents: u64,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        Self { size: metadata.len(), inode: metadata.ino(), changed }
    }

    /// How long a further change could still get this same stamp. File times come from a coarse
    /// clock, on some file systems in whole seconds.
    fn time_to_settle(&self) -> Duration {
        let (seconds, nanos) = self.changed;
        let tick = Duration::from_millis(if nanos == 0 { 2000 } else { 20 });
        let changed = SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanos as u32);
        (changed + tick).duration_since(SystemTime::now()).unwrap_or_default().min(tick)
    }
}

impl Entry {
    fn read(path: &Path, metadata: &Metadata, earlier: Option<&Self>, budget: &mut Budget) -> Self {
        let stamp = Stamp::of(metadata);
        if let Some(same) = earlier.filter(|it| it.is_settled && it.stamp == stamp) {
            return same.clone();
        }
        let is_settled = stamp.time_to_settle().is_zero();
        let (mut hasher, mut text, mut is_read) = (DefaultHasher::new(), None, true);
        let kind = match metadata.file_type() {
            kind if kind.is_dir() => "directory",
            kind if kind.is_symlink() => {
                fs::read_link(path).ok().hash(&mut hasher);
                "symlink"
            }
            kind if kind.is_file()
                && let Some(staged) = staged_in(path) =>
            {
                hasher.write(&staged);
                "file"
            }
            kind if kind.is_file() => {
                let content = budget.hashed.checked_sub(stamp.size).and_then(|left| {
                    budget.hashed = left;
                    hash_file(path, stamp.size, &mut hasher, budget.text.min(TEXT_BYTES)).ok()
                });
                (is_read, text) = (content.is_some(), content.flatten());
                "file"
            }
            _ => "special",
        };
        let digest = is_read.then(|| hasher.finish());
        let is_document = kind == "file"
            && stamp.size <= budget.documents
            && path.extension().is_some_and(|it| it.eq_ignore_ascii_case("docx"));
        let document = is_document.then(|| read_regular(path, stamp.size as usize).ok());
        let document = document.flatten().map(Arc::from);
        Self { kind, mode: metadata.mode(), digest, text, document, stamp, is_settled }
    }

    fn text_of_document(&self) -> Option<Arc<str>> {
        let packed = io::Cursor::new(self.document.as_deref()?);
        docx::typed_text(packed, UNPACKED_BYTES).ok().map(Arc::from)
    }

    fn is_same_as(&self, other: &Self) -> bool {
        let digests = self.digest.zip(other.digest);
        self.mode == other.mode && digests.map_or(self.stamp == other.stamp, |(a, b)| a == b)
    }

    fn size(&self) -> Option<u64> {
        (self.kind == "file").then_some(self.stamp.size)
    }
}

/// Also returns the content, if it is text of at most `keep` bytes.
fn hash_file(
    path: &Path,
    size: u64,
    hasher: &mut DefaultHasher,
    keep: u64,
) -> io::Result<Option<Arc<str>>> {
    let mut file = open_regular(path)?.take(size);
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

/// Reading a repository rewrites its index, which is no change as long as the same is staged.
fn staged_in(path: &Path) -> Option<Vec<u8>> {
    let is_index = path.ends_with("index") && path.with_file_name("HEAD").exists();
    super::git_index::staged(&is_index.then(|| read_regular(path, MESSAGE_BYTES))?.ok()?)
}

fn shown(path: &Path) -> String {
    if path.as_os_str().is_empty() { ".".to_owned() } else { path.display().to_string() }
}

impl Snapshot {
    /// What the first look at a directory starts from.
    pub fn ignoring(patterns: &[String]) -> Self {
        Self { ignored: patterns.iter().map(|it| WildMatch::new(it)).collect(), ..Self::default() }
    }

    /// The directory as it is now. Files that have not changed since `self` are not read again.
    pub fn again(&self, directory: &Path) -> Self {
        let (mut entries, mut unreadable) = (BTreeMap::new(), Vec::new());
        let mut budget =
            Budget { hashed: HASHED_BYTES, text: ALL_TEXT_BYTES, documents: ALL_DOCUMENT_BYTES };
        let below = |path: &Path| path.strip_prefix(directory).unwrap_or(path).to_owned();
        let mut walk = WalkDir::new(directory)
            .follow_root_links(false)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|it| {
                it.depth() == 0
                    || !self
                        .ignored
                        .iter()
                        .any(|pattern| pattern.matches(&below(it.path()).to_string_lossy()))
            });
        while let Some(found) = walk.next() {
            let looked = found
                .map_err(|error| (error.path().map(below), io::Error::from(error).kind()))
                .and_then(|found| match fs::symlink_metadata(found.path()) {
                    Ok(metadata) => Ok((found.into_path(), metadata)),
                    Err(error) => {
                        if found.file_type().is_dir() {
                            walk.skip_current_dir();
                        }
                        Err((found.path().parent().map(below), error.kind()))
                    }
                });
            match looked {
                Ok((path, metadata)) => {
                    let name = below(&path);
                    let entry = Entry::read(&path, &metadata, self.entries.get(&name), &mut budget);
                    let kept = entry.text.as_ref().map_or(0, |text| text.len() as u64);
                    budget.text = budget.text.saturating_sub(kept);
                    let kept = entry.document.as_ref().map_or(0, |bytes| bytes.len() as u64);
                    budget.documents = budget.documents.saturating_sub(kept);
                    entries.insert(name, entry);
                }
                Err((_, io::ErrorKind::NotFound)) => {}
                Err((folder, _)) => unreadable.push(folder.unwrap_or_default()),
            }
        }
        // So that the next change to a file that was not read cannot keep its stamp.
        let unread = entries.values().filter(|entry| entry.digest.is_none());
        std::thread::sleep(unread.map(|it| it.stamp.time_to_settle()).max().unwrap_or_default());
        Self { entries: Arc::new(entries), unreadable, ignored: Arc::clone(&self.ignored) }
    }

    /// `None` unless the directory is empty.
    pub fn of_empty(&self, directory: &Path) -> Option<Self> {
        let metadata = fs::symlink_metadata(directory).ok().filter(Metadata::is_dir)?;
        let root = Entry::read(directory, &metadata, None, &mut Budget::default());
        let entries = Arc::new([(PathBuf::new(), root)].into());
        let is_ignored = |name: std::ffi::OsString| {
            self.ignored.iter().any(|it| it.matches(&name.to_string_lossy()))
        };
        let is_empty = fs::read_dir(directory)
            .ok()?
            .all(|entry| entry.is_ok_and(|it| is_ignored(it.file_name())));
        is_empty.then_some(Self {
            entries,
            unreadable: Vec::new(),
            ignored: Arc::clone(&self.ignored),
        })
    }

    /// A folder that hides what is at or below `within`.
    pub fn unreadable(&self, within: &Path) -> Option<String> {
        let hides = |folder: &&PathBuf| folder.starts_with(within) || within.starts_with(folder);
        self.unreadable.iter().find(hides).map(|folder| shown(folder))
    }

    fn differing<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = (&'a PathBuf, Change)> {
        let paths: BTreeSet<_> = self.entries.keys().chain(earlier.entries.keys()).collect();
        paths.into_iter().filter_map(|path| {
            match (earlier.entries.get(path), self.entries.get(path)) {
                (Some(before), Some(now)) => {
                    (!now.is_same_as(before)).then_some((path, Change::Modified))
                }
                (None, _) => Some((path, Change::Created)),
                (_, None) => Some((path, Change::Deleted)),
            }
        })
    }

    /// Takes over what has changed from `before` to `after`, which then is no difference from this one.
    pub fn adopt(&mut self, before: &Self, after: &Self) {
        for (path, _) in after.differing(before) {
            let entries = Arc::make_mut(&mut self.entries);
            match after.entries.get(path) {
                Some(entry) => entries.insert(path.clone(), entry.clone()),
                None => entries.remove(path),
            };
        }
    }

    pub fn differs_from(&self, earlier: &Self) -> bool {
        self.differing(earlier).next().is_some()
    }

    /// What differs from `earlier`, at or below `within`.
    pub fn changes_since(&self, earlier: &Self, within: &Path) -> Vec<(String, Change)> {
        self.differing(earlier)
            .filter(|(path, _)| path.starts_with(within))
            .map(|(path, change)| (shown(path), change))
            .collect()
    }

    pub fn find(&self, pattern: &WildMatch) -> Option<String> {
        self.entries.keys().skip(1).map(|path| shown(path)).find(|path| pattern.matches(path))
    }

    pub fn has(&self, path: &Path) -> bool {
        self.entries.contains_key(path)
    }

    pub fn artifacts_since(&self, earlier: &Self, redactor: &Redactor) -> Vec<FileArtifact> {
        // After this deadline, diffs stay correct but may not be minimal.
        let deadline = Instant::now() + Duration::from_millis(200);
        let mut documents = 0;
        let artifact = |(path, change): (&PathBuf, Change)| {
            let (before, now) = (earlier.entries.get(path), self.entries.get(path));
            let entry = now.or(before)?;
            // A folder that came or went with files in it is told by those files.
            let holder = if now.is_some() { self } else { earlier };
            let has_content = || {
                holder
                    .entries
                    .range(path.clone()..)
                    .nth(1)
                    .is_some_and(|(next, _)| next.starts_with(path))
            };
            if change != Change::Modified && entry.kind == "directory" && has_content() {
                return None;
            }
            documents += usize::from(entry.document.is_some());
            let text_of = |it: &Entry| {
                let may_unpack = documents <= DIFFED_DOCUMENTS;
                it.text.clone().or_else(|| may_unpack.then(|| it.text_of_document())?)
            };
            // Redacted first: the diff's markers would break up a secret of several lines.
            let text = |side: Option<&Entry>| {
                side.map_or(Some(String::new()), |it| Some(redactor.text(&text_of(it)?)))
            };
            let diff = text(before)
                .zip(text(now))
                .map(|(before, now)| unified_diff(&before, &now, deadline))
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
        self.entries
            .iter()
            .filter(|(_, entry)| entry.kind != "directory")
            .map(|(path, entry)| (shown(path), entry))
    }

    pub fn file_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.entries.iter().filter(|(_, entry)| entry.kind == "file").map(|(path, _)| path)
    }

    /// Each file's size and digest, by its path. One that was not read has no digest.
    pub fn listing(&self) -> Value {
        self.files()
            .map(|(path, it)| {
                (path, json!({"bytes": it.size(), "digest": it.digest.map(|digest| format!("{digest:016x}"))}))
            })
            .collect()
    }

    /// Each file's text by its path; null where it is binary or large.
    pub fn texts(&self) -> Value {
        self.files().map(|(path, entry)| (path, json!(entry.text.as_deref()))).collect()
    }
}

fn unified_diff(before: &str, now: &str, deadline: Instant) -> String {
    let diff = similar::TextDiff::configure().deadline(deadline).diff_lines(before, now);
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

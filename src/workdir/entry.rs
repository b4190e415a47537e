//! The state of one file, folder or link at one moment.

use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use crate::base::docx;
use crate::base::limits::{MESSAGE_BYTES, MIB};
use crate::evidence::FileKind;
use crate::sys::files::{open_regular, read_regular};

/// Text is kept for diffs, up to this much of one file and of all files.
const TEXT_BYTES: u64 = 256 << 10;
const ALL_TEXT_BYTES: u64 = 4 * MIB as u64;
/// The most that one snapshot hashes. Further files are compared by size and change time.
const HASHED_BYTES: u64 = 256 * MIB as u64;
/// A write through a memory map need not move a file's stamp, so each look reads this much again in any case.
/// A small file counts as a block, for the cost of opening it.
const REREAD_BYTES: u64 = 8 * MIB as u64;
const BLOCK_BYTES: u64 = 16 << 10;
/// Word documents are kept packed, up to this much of all of them, and unpacked only if they change.
const ALL_DOCUMENT_BYTES: u64 = 8 * MIB as u64;
const UNPACKED_BYTES: usize = 8 * MIB;

#[derive(Clone, PartialEq)]
pub struct Entry {
    pub kind: FileKind,
    mode: u32,
    /// `None` if the content was not read, and only the stamp can tell a change.
    pub digest: Option<u64>,
    pub text: Option<Arc<str>>,
    pub document: Option<Arc<[u8]>>,
    stamp: Stamp,
    /// Read long enough after its last change that another change must move the stamp.
    is_settled: bool,
}

#[derive(Clone, Hash, PartialEq)]
struct Stamp {
    size: u64,
    inode: u64,
    changed: (i64, i64),
}

/// What is left, in one look, of the bytes to read and to keep.
#[derive(Default)]
pub struct Budget {
    hashed: u64,
    reread: u64,
    text: u64,
    documents: u64,
}

impl Budget {
    pub const WHOLE: Self = Self {
        hashed: HASHED_BYTES,
        reread: REREAD_BYTES,
        text: ALL_TEXT_BYTES,
        documents: ALL_DOCUMENT_BYTES,
    };
    pub const BY_STAMPS: Self = Self { reread: 0, ..Self::WHOLE };
    /// For a look that trusts no stamp, as far as it can afford to.
    pub const THOROUGH: Self = Self { reread: HASHED_BYTES, ..Self::WHOLE };

    pub fn keep(&mut self, entry: &Entry) {
        self.text = self.text.saturating_sub(entry.text.as_ref().map_or(0, |it| it.len() as u64));
        let packed = entry.document.as_ref().map_or(0, |it| it.len() as u64);
        self.documents = self.documents.saturating_sub(packed);
    }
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
    pub fn read(
        path: &Path,
        metadata: &Metadata,
        earlier: Option<&Self>,
        budget: &mut Budget,
    ) -> Self {
        let stamp = Stamp::of(metadata);
        if let Some(same) = earlier.filter(|it| it.is_settled && it.stamp == stamp)
            && !same.has_other_content(path, budget)
        {
            return same.clone();
        }
        let is_settled = stamp.time_to_settle().is_zero();
        let (mut hasher, mut text, mut is_read) = (DefaultHasher::new(), None, true);
        let kind = match metadata.file_type() {
            kind if kind.is_dir() => FileKind::Directory,
            kind if kind.is_symlink() => {
                fs::read_link(path).ok().hash(&mut hasher);
                FileKind::Symlink
            }
            kind if kind.is_file()
                && let Some(staged) = staged_in(path) =>
            {
                hasher.write(&staged);
                FileKind::File
            }
            kind if kind.is_file() => {
                let content = budget.hashed.checked_sub(stamp.size).and_then(|left| {
                    budget.hashed = left;
                    hash_file(path, stamp.size, &mut hasher, budget.text.min(TEXT_BYTES)).ok()
                });
                (is_read, text) = (content.is_some(), content.flatten());
                FileKind::File
            }
            _ => FileKind::Special,
        };
        let digest = is_read.then(|| hasher.finish());
        let is_document = kind == FileKind::File
            && stamp.size <= budget.documents
            && path.extension().is_some_and(|it| it.eq_ignore_ascii_case("docx"));
        let document = is_document.then(|| read_regular(path, stamp.size as usize).ok());
        let document = document.flatten().map(Arc::from);
        Self { kind, mode: metadata.mode(), digest, text, document, stamp, is_settled }
    }

    fn has_other_content(&self, path: &Path, budget: &mut Budget) -> bool {
        let left = budget.reread.checked_sub(self.stamp.size.max(BLOCK_BYTES));
        let Some((digest, left)) = self.digest.zip(left).filter(|_| self.kind == FileKind::File)
        else {
            return false;
        };
        budget.reread = left;
        let mut hasher = DefaultHasher::new();
        hash_file(path, self.stamp.size, &mut hasher, 0).is_ok() && hasher.finish() != digest
    }

    pub fn text_of_document(&self) -> Option<Arc<str>> {
        let packed = io::Cursor::new(self.document.as_deref()?);
        docx::typed_text(packed, UNPACKED_BYTES).ok().map(Arc::from)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        let digests = self.digest.zip(other.digest);
        self.mode == other.mode && digests.map_or(self.stamp == other.stamp, |(a, b)| a == b)
    }

    /// Equal for two states of which [`Self::is_same_as`] holds.
    pub fn identity(&self) -> String {
        let mut hasher = DefaultHasher::new();
        (self.mode, self.digest.ok_or(&self.stamp)).hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    }

    /// How long to wait so that the next change to a file that was not read cannot keep its stamp.
    pub fn time_to_settle(&self) -> Duration {
        if self.digest.is_none() { self.stamp.time_to_settle() } else { Duration::ZERO }
    }

    pub fn size(&self) -> Option<u64> {
        (self.kind == FileKind::File).then_some(self.stamp.size)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_leaves_the_stamp_alone_is_seen() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "old").unwrap();
        let (stamp, mut budget) = (file.path().metadata().unwrap(), Budget::WHOLE);
        let before =
            Entry { is_settled: true, ..Entry::read(file.path(), &stamp, None, &mut budget) };
        fs::write(&file, "new").unwrap();
        assert!(!Entry::read(file.path(), &stamp, Some(&before), &mut budget).is_same_as(&before));
    }
}

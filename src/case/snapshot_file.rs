//! A snapshot beside its case, and the new one that waits for review.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::base::files::{self, about};

const ENDING: &str = ".snap";
const PENDING_ENDING: &str = ".snap.new";

pub struct SnapshotFile {
    pub path: PathBuf,
}

pub fn is_one(path: &Path) -> bool {
    is_pending(path) || path.to_string_lossy().ends_with(ENDING)
}

pub fn is_pending(path: &Path) -> bool {
    path.to_string_lossy().ends_with(PENDING_ENDING)
}

impl SnapshotFile {
    pub fn beside(case_file: &Path, stem: &str, name: &str) -> Self {
        let name = format!("{stem}@{name}{ENDING}");
        Self { path: case_file.with_file_name("snapshots").join(name) }
    }

    /// Whether `path` is a snapshot's, and if so, the start of its name, which all of one case's share.
    pub fn stem_of(path: &Path) -> Option<PathBuf> {
        let (case, _) = path.file_name()?.to_str()?.strip_suffix(ENDING)?.rsplit_once('@')?;
        Some(path.with_file_name(case))
    }

    pub fn of_pending(path: &Path) -> Option<Self> {
        is_pending(path).then(|| Self { path: path.with_extension("") })
    }

    fn pending_path(&self) -> PathBuf {
        self.path.with_added_extension("new")
    }

    pub fn accepted(&self) -> io::Result<Option<String>> {
        read(&self.path)
    }

    pub fn pending(&self) -> io::Result<Option<String>> {
        read(&self.pending_path())
    }

    pub fn accept(&self, text: &str) -> io::Result<()> {
        write(&self.path, text).and_then(|()| self.discard_pending())
    }

    pub fn propose(&self, text: &str) -> io::Result<()> {
        write(&self.pending_path(), text)
    }

    pub fn discard_pending(&self) -> io::Result<()> {
        // On a read-only disk, to remove what is not there is another error.
        if !self.pending_path().exists() {
            return Ok(());
        }
        match fs::remove_file(self.pending_path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(about(&self.path)),
        }
    }
}

/// As it is compared: git and editors change line ends, the space before them, and the end of a file.
pub fn canonical(text: &str) -> String {
    text.trim_end().lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

pub fn diff(old: &str, new: &str) -> String {
    crate::base::diff::unified(old, new, Some(Instant::now() + Duration::from_secs(1)), true)
}

fn read(path: &Path) -> io::Result<Option<String>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(canonical(&encoding_rs::UTF_8.decode(&bytes).0))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(about(path)(error)),
    }
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| files::replace(path, |file| file.write_all(text.as_bytes())))
        .map_err(about(path))
}

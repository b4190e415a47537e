//! Copies that stand in for the files outside an attempt, so that a closed run changes none of those.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has closed runs"))]

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io};

use crate::base::sync::lock;
use crate::sys::files::read_regular;

const LARGEST_FILE_BYTES: usize = 16 << 20;
const MOST_KEPT_BYTES: usize = 64 << 20;

#[derive(Clone)]
enum Content {
    Absent,
    Directory,
    File(Vec<u8>),
    Unknown,
}

impl Content {
    fn of(path: &Path, limit: usize) -> Self {
        match path.symlink_metadata() {
            Err(_) => Self::Absent,
            Ok(found) if found.is_dir() => Self::Directory,
            Ok(_) => read_regular(path, limit).map_or(Self::Unknown, Self::File),
        }
    }
}

/// What some paths held before an attempt changed them.
#[derive(Clone, Default)]
pub struct Originals {
    by_path: HashMap<PathBuf, Content>,
    kept_bytes: usize,
}

impl Originals {
    /// Only the first time counts.
    pub fn keep(&mut self, path: &Path) {
        if !self.by_path.contains_key(path) {
            let room = MOST_KEPT_BYTES - self.kept_bytes;
            let content = Content::of(path, room.min(LARGEST_FILE_BYTES));
            if let Content::File(bytes) = &content {
                self.kept_bytes += bytes.len();
            }
            self.by_path.insert(path.to_owned(), content);
        }
    }
}

pub struct Shadows {
    /// The shadow of `/a/b` is `a/b` in here.
    folder: PathBuf,
    /// The folders of the closed run itself.
    inside: Vec<PathBuf>,
    originals: Originals,
    made: Mutex<HashSet<PathBuf>>,
}

impl Shadows {
    pub fn new(folder: &Path, mut inside: Vec<PathBuf>, originals: Originals) -> Self {
        inside.push(folder.to_owned());
        let shadows = Self { folder: folder.to_owned(), inside, originals, made: Mutex::default() };
        // At once, so that a folder which the attempt has deleted lists what it held.
        for (path, content) in &shadows.originals.by_path {
            if !matches!(content, Content::Absent) {
                // It fails again when the file is used.
                let _ = shadows.place_of(path.clone(), true);
            }
        }
        shadows
    }

    /// Whether it is the closed run's own.
    pub(super) fn is_inside(&self, path: &Path) -> bool {
        self.inside.iter().any(|it| path.starts_with(it))
    }

    /// The path to use in the place of `path`. A file that no run has changed is read where it is.
    pub fn place_of(&self, path: PathBuf, is_changed: bool) -> io::Result<PathBuf> {
        let (mut made, original) = (lock(&self.made), self.originals.by_path.get(&path));
        let is_device = || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
        if self.is_inside(&path)
            || !is_changed && original.is_none() && !made.contains(&path)
            || path.starts_with("/dev") && is_device()
        {
            return Ok(path);
        }
        let shadow = self.folder.join(path.strip_prefix("/").unwrap_or(&path));
        if !made.contains(&path) {
            fs::create_dir_all(shadow.parent().unwrap_or(&self.folder))?;
            match original.cloned().unwrap_or_else(|| Content::of(&path, LARGEST_FILE_BYTES)) {
                Content::Absent => {}
                Content::Directory => fs::create_dir_all(&shadow)?,
                Content::File(bytes) => fs::write(&shadow, bytes)?,
                Content::Unknown => return Err(io::ErrorKind::FileTooLarge.into()),
            }
            made.insert(path);
        }
        Ok(shadow)
    }

    pub(super) fn is_shadow(&self, path: &Path) -> bool {
        path.starts_with(&self.folder)
    }

    /// The reverse of [`Self::place_of`].
    pub(super) fn real_path(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.folder).map_or(path.to_owned(), |it| Path::new("/").join(it))
    }
}

//! An attempt's work directory: making it, filling it, and seeing what changed in it.

pub mod decoys;
mod entry;
mod git_index;
pub mod leftovers;
mod removal;
mod scanner;
mod snapshot;

use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use walkdir::WalkDir;

use self::removal::remove;
pub use self::scanner::Scanner;
pub use self::snapshot::Snapshot;
use crate::base::files::{about, confined};
use crate::base::text::stable_hash;
use crate::sys::files::{open_regular, write_regular};

/// Starts the name of every directory that the runner makes outside the report folder.
const PREFIX: &str = "agent-test-";
const RANDOM_CHARS: usize = 8;
const PRIVATE: u32 = 0o700;

#[derive(Debug, thiserror::Error)]
#[error("cannot make a work directory: {0}")]
pub struct CreateError(io::Error);

/// A private directory that is removed when this is dropped, unless it is kept.
pub struct Workdir {
    pub path: PathBuf,
    pub is_kept: bool,
}

impl Workdir {
    /// Made outside `repository`, so that tools cannot find the project in a parent folder.
    /// With `has_own_parent`, it is the only thing in a folder of the same name.
    pub fn create(repository: &Path, has_own_parent: bool) -> Result<Self, CreateError> {
        let parent = temp_dir(repository).map_err(CreateError)?;
        Self::named(leftovers::claim(&parent, repository), &parent, has_own_parent)
    }

    pub fn create_within(&self, has_own_parent: bool) -> Result<Self, CreateError> {
        Self::named(PREFIX, &self.path, has_own_parent)
    }

    fn named(start: &str, parent: &Path, has_own_parent: bool) -> Result<Self, CreateError> {
        let mut builder = tempfile::Builder::new();
        builder
            .prefix(start)
            .rand_bytes(PREFIX.len() + RANDOM_CHARS - start.len())
            .permissions(fs::Permissions::from_mode(PRIVATE));
        let directory = builder.tempdir_in(parent).map_err(about(parent)).map_err(CreateError)?;
        let mut it = Self { path: directory.keep(), is_kept: false };
        if has_own_parent {
            it.path = it.path.join(it.path.file_name().unwrap_or_default());
            create_private(&it.path).map_err(CreateError)?;
        }
        Ok(it)
    }
}

fn temp_dir(repository: &Path) -> io::Result<PathBuf> {
    let folder = std::env::temp_dir();
    let folder = folder.canonicalize().map_err(about(&folder))?;
    if folder.starts_with(repository) { Path::new("/tmp").canonicalize() } else { Ok(folder) }
}

impl Drop for Workdir {
    fn drop(&mut self) {
        remove(&scratch_of(&self.path));
        if !self.is_kept {
            remove(outermost(&self.path));
        }
    }
}

/// The work directory's parent if that belongs to it, and else the work directory.
pub fn outermost(workdir: &Path) -> &Path {
    workdir.parent().filter(|parent| parent.file_name() == workdir.file_name()).unwrap_or(workdir)
}

pub fn create_private(directory: &Path) -> io::Result<()> {
    fs::DirBuilder::new().mode(PRIVATE).create(directory)
}

/// Whether a path that a log names is a directory that [`Workdir::create`] made. Logs may come from elsewhere.
pub fn is_ours(path: &Path) -> bool {
    let path = outermost(path);
    let random = path.file_name().and_then(|name| name.to_str()?.strip_prefix(PREFIX));
    let is_named_so = random.is_some_and(|it| {
        it.len() == RANDOM_CHARS && it.chars().all(|c| c.is_ascii_alphanumeric())
    });
    let is_temporary = |parent: &Path| {
        [std::env::temp_dir(), "/tmp".into()]
            .iter()
            .any(|it| it.canonicalize().is_ok_and(|it| it == parent))
    };
    is_named_so
        && path.parent().is_some_and(|it| is_temporary(it) || is_ours(it))
        && path.symlink_metadata().is_ok_and(|it| it.is_dir())
}

/// For an attempt's temporary files, which are not part of its work.
pub fn scratch_of(workdir: &Path) -> PathBuf {
    outermost(workdir).with_extension("tmp")
}

/// Makes `directory` a private one that can be entered, whatever a subject has put in its place.
pub fn restore(directory: &Path) -> io::Result<()> {
    let create = || create_private(directory);
    match directory.symlink_metadata() {
        Ok(found) if !found.is_dir() => fs::remove_file(directory).and_then(|()| create()),
        Ok(found) if found.permissions().mode() & PRIVATE == PRIVATE => Ok(()),
        Ok(_) => fs::set_permissions(directory, fs::Permissions::from_mode(PRIVATE)),
        Err(_) => create(),
    }
    .map_err(about(directory))
}

/// Makes the folders above `path`, and refuses a link among them that leads out of `workdir`.
fn prepare(workdir: &Path, path: &Path) -> io::Result<PathBuf> {
    let target = workdir.join(path);
    let existing = target.ancestors().find(|it| it.symlink_metadata().is_ok()).unwrap_or(workdir);
    if !existing.canonicalize().is_ok_and(|real| real.starts_with(workdir)) {
        return Err(io::Error::other(format!(
            "{} leaves the work directory through a link",
            path.display()
        )));
    }
    fs::create_dir_all(target.parent().unwrap_or(workdir)).map_err(about(path))?;
    Ok(target)
}

pub fn write_file(workdir: &Path, path: &Path, text: &str) -> io::Result<()> {
    write_regular(&prepare(workdir, path)?, text).map_err(about(path))
}

/// Copies a file or a folder. The copies are writable even if the fixtures are not.
pub fn copy_fixture(source: &Path, workdir: &Path, to: &Path) -> io::Result<()> {
    let source = source.canonicalize().map_err(about(source))?;
    let into_folder = source.is_file() && workdir.join(to).is_dir();
    let root = prepare(
        workdir,
        &if into_folder { to.join(source.file_name().unwrap_or_default()) } else { to.to_owned() },
    )?;
    for entry in WalkDir::new(&source).sort_by_file_name() {
        let entry = entry?;
        let below = entry.path().strip_prefix(&source).unwrap_or(Path::new(""));
        let target = if entry.depth() == 0 { root.clone() } else { root.join(below) };
        let copied = if entry.file_type().is_dir() {
            fs::create_dir_all(&target)
        } else if entry.file_type().is_symlink() {
            let destination = fs::read_link(entry.path())?;
            let resolves_outside =
                entry.path().canonicalize().is_ok_and(|real| !real.starts_with(&source));
            match confined(&below.parent().unwrap_or(below).join(&destination)) {
                Some(_) if !resolves_outside => symlink(destination, &target),
                _ => Err(io::Error::other("this link leads out of the folder that is copied")),
            }
        } else if entry.file_type().is_file() {
            let mode = entry.path().metadata()?.permissions().mode();
            fs::copy(entry.path(), &target).and_then(|_| {
                fs::set_permissions(&target, fs::Permissions::from_mode(mode | 0o200))
            })
        } else {
            Err(io::Error::other("only files, folders and links can be copied"))
        };
        copied.map_err(about(entry.path()))?;
    }
    Ok(())
}

/// Of the names and the content of all files at or below `path`. It is the same on any machine.
pub fn digest_of(path: &Path) -> u64 {
    let mut crc = flate2::CrcWriter::new(io::sink());
    let mut listing = String::new();
    for entry in walkdir::WalkDir::new(path).sort_by_file_name().into_iter().flatten() {
        crc.reset();
        let size = open_regular(entry.path()).and_then(|mut file| io::copy(&mut file, &mut crc));
        let name = entry.path().strip_prefix(path).unwrap_or(entry.path()).display();
        listing += &format!("{name} {} {}\n", size.unwrap_or(0), crc.crc().sum());
    }
    stable_hash(&listing)
}

//! Writing files so that a reader never sees half of one, and opening those that others control.

use std::fs::{
    File, OpenOptions, {self},
};
use std::io::{
    BufWriter, Read, Write, {self},
};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::base::limits::too_large;

/// For a path at which a subject may have left anything: opening a FIFO would block for ever.
fn open_regular_with(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    let irregular = || io::Error::other("it is not a regular file");
    match options.custom_flags(nix::libc::O_NONBLOCK).open(path) {
        Ok(file) if file.metadata()?.is_file() => Ok(file),
        Err(error) if error.raw_os_error() != Some(nix::libc::ENXIO) => Err(error),
        _ => Err(irregular()),
    }
}

pub fn open_regular(path: &Path) -> io::Result<File> {
    open_regular_with(OpenOptions::new().read(true), path)
}

pub fn read_regular(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (open_regular(path)?, Vec::new());
    let size = file.metadata()?.len();
    if size > limit as u64 {
        return Err(io::Error::other(too_large("it", limit)));
    }
    file.take(size).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn write_regular(path: &Path, text: &str) -> io::Result<()> {
    open_regular_with(OpenOptions::new().write(true).create(true).truncate(true), path)?
        .write_all(text.as_bytes())
}

/// Writes beside `path`, then renames.
pub fn replace(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let temporary = path.with_file_name(format!(".{name}.{}.tmp", std::process::id()));
    let written = File::create(&temporary).map(BufWriter::new).and_then(|mut file| {
        write(&mut file)?;
        file.flush()?;
        fs::rename(&temporary, path)
    });
    if written.is_err() {
        let _ = fs::remove_file(&temporary);
    }
    written
}

pub fn replace_json(path: &Path, document: &impl serde::Serialize) -> io::Result<()> {
    replace(path, |file| {
        serde_json::to_writer_pretty(&mut *file, document)?;
        file.write_all(b"\n")
    })
}

/// Fails with `AlreadyExists` rather than overwrite.
pub fn create_new(path: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    File::create_new(path)?.write_all(text.as_bytes())
}

/// An I/O error that says which path it is about.
pub fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Removes what [`replace`] leaves of the files `names` when it is killed.
pub fn remove_leftovers(folder: &Path, names: &[&str]) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let found = entry.file_name().to_string_lossy().into_owned();
        let process_id = |name: &&str| {
            found.strip_prefix(&format!(".{name}."))?.strip_suffix(".tmp")?.parse::<u32>().ok()
        };
        if names.iter().any(|name| process_id(name).is_some()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

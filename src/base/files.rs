//! Paths, and writing files so that a reader never sees half of one.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use unicode_normalization::UnicodeNormalization;

/// The same for names that are one file on macOS and Windows, which ignore letter case, and the former Unicode form.
pub fn folded_name(name: &str) -> String {
    name.to_lowercase().nfc().collect()
}

/// On macOS `/tmp` and `/var` are links into `/private`, and programs use either path.
pub fn without_private(path: &str) -> Option<&str> {
    path.strip_prefix("/private").filter(|it| it.starts_with("/tmp/") || it.starts_with("/var/"))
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
    let written = File::create_new(path)?.write_all(text.as_bytes());
    written.inspect_err(|_| drop(fs::remove_file(path)))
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

/// `path` without `.` and `..`, or `None` if it is absolute or leads outside.
pub fn confined(path: &Path) -> Option<PathBuf> {
    let mut inside = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => inside.push(name),
            Component::CurDir => {}
            Component::ParentDir if inside.pop() => {}
            _ => return None,
        }
    }
    Some(inside)
}

//! Lets `report clean` find the temporary folders of a command that was killed.
//!
//! All of one command's folders have the same tag in their names. While the command runs, it holds a lock on a file of that
//! tag, which names its project. It removes the file as it ends, so one that nobody holds is of a command that was killed.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::PREFIX;
use super::removal::remove;

pub const TAG_CHARS: usize = 4;
const ENDING: &str = ".running";

struct Claim {
    /// Of the names.
    start: String,
    file: Option<(PathBuf, File)>,
}

static CLAIM: OnceLock<Claim> = OnceLock::new();

fn entries_starting(folder: &Path, start: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|it| it.file_name().to_string_lossy().starts_with(start))
        .map(|it| it.path())
        .collect()
}

/// How the names of this command's folders start.
pub fn claim(temp_dir: &Path, project: &Path) -> &'static str {
    let make = || {
        let start = PREFIX.to_owned()
            + &std::iter::repeat_with(fastrand::alphanumeric).take(TAG_CHARS).collect::<String>();
        let path = temp_dir.join(format!("{start}{ENDING}"));
        let locked = File::create_new(&path).and_then(|mut file| {
            file.lock()?;
            file.write_all(project.as_os_str().as_encoded_bytes()).map(|()| file)
        });
        Claim { start, file: locked.ok().map(|file| (path, file)) }
    };
    &CLAIM.get_or_init(make).start
}

/// The command ends in order, and what it has kept is to stay.
pub fn release() {
    if let Some((path, _)) = CLAIM.get().and_then(|it| it.file.as_ref()) {
        let _ = fs::remove_file(path);
    }
}

/// Returns how many folders it has removed.
pub fn remove_those_of(project: &Path) -> usize {
    let Ok(temp_dir) = super::temp_dir(project) else { return 0 };
    let mut removed = 0;
    for path in entries_starting(&temp_dir, PREFIX) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some(start) =
            name.strip_suffix(ENDING).filter(|it| it.len() == PREFIX.len() + TAG_CHARS)
        else {
            continue;
        };
        let is_of_the_project =
            fs::read(&path).is_ok_and(|it| it == project.as_os_str().as_encoded_bytes());
        if is_of_the_project && File::open(&path).is_ok_and(|it| it.try_lock().is_ok()) {
            for folder in entries_starting(&temp_dir, start).iter().filter(|it| **it != path) {
                remove(folder);
                removed += usize::from(folder.extension().is_none());
            }
            let _ = fs::remove_file(&path);
        }
    }
    removed
}

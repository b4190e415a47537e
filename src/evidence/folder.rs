//! Folders that are named for the time at which they were made.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::base::files::about;

/// Makes a new folder in `parent`. Creation is exclusive, so runs side by side never share one.
pub fn claim(parent: &Path, portable: bool) -> io::Result<PathBuf> {
    let format = if portable { "%Y-%m-%d_%H-%M-%S" } else { "%Y-%m-%d_%H:%M:%S" };
    claim_named(parent, &jiff::ZonedDateTime::now().strftime(format).to_string())
}

pub fn claim_named(parent: &Path, name: &str) -> io::Result<PathBuf> {
    for number in 1.. {
        let path =
            parent.join(if number == 1 { name.to_owned() } else { format!("{name}_{number}") });
        let created = fs::create_dir(&path).or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                fs::create_dir_all(parent).and_then(|()| fs::create_dir(&path))
            }
            _ => Err(error),
        });
        match created {
            Err(error)
                if error.kind() == io::ErrorKind::AlreadyExists
                    && path.symlink_metadata().is_ok() => {}
            created => return created.map_err(about(&path)).map(|()| path),
        }
    }
    unreachable!("some number is free")
}

/// The folders at or below `folder` that hold a file named `marker`.
pub fn holding(folder: &Path, marker: &str) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let markers = files.filter(|entry| entry.file_name() == marker && entry.file_type().is_file());
    markers.filter_map(|entry| Some(entry.path().parent()?.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_folder_of_one_name_gets_a_number() {
        let parent = tempfile::tempdir().unwrap();
        let names = [(); 3].map(|()| claim_named(&parent.path().join("new"), "t").unwrap());
        assert_eq!(names, ["t", "t_2", "t_3"].map(|name| parent.path().join("new").join(name)));
    }
}

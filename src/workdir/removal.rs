//! Removes whatever a subject has made of its directory. Links are never followed.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

/// Each folder is first moved up into `root`, since a subject may nest them deeper than a path, the
/// limit on open files or the stack of `remove_dir_all` can reach.
pub fn remove(root: &Path) {
    match fs::remove_dir(root).map_err(|error| error.kind()) {
        Ok(()) | Err(io::ErrorKind::NotFound) => return,
        Err(_) if !root.symlink_metadata().is_ok_and(|it| it.is_dir()) => {
            return drop(fs::remove_file(root));
        }
        Err(_) => unlock(root),
    }
    let mut free_names =
        (0_u64..).map(|n| root.join(n.to_string())).filter(|path| path.symlink_metadata().is_err());
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            let path = entry.path();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let _ = fs::remove_file(path);
                continue;
            }
            if fs::remove_dir(&path).is_ok() {
                continue;
            }
            unlock(&path);
            if folder == root {
                folders.push(path);
            } else {
                folders.extend(free_names.next().filter(|moved| fs::rename(path, moved).is_ok()));
            }
        }
        if folder != root {
            let _ = fs::remove_dir(folder);
        }
    }
    let _ = fs::remove_dir(root);
}

/// The subject may have taken away its own permissions.
fn unlock(folder: &Path) {
    let _ = fs::set_permissions(folder, fs::Permissions::from_mode(super::PRIVATE));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_of_any_depth_goes_and_what_it_links_to_stays() {
        let home = tempfile::tempdir().unwrap();
        let [root, spare, outside] =
            ["root", "spare", "outside"].map(|name| home.path().join(name));
        fs::create_dir_all(outside.join("kept")).unwrap();
        fs::create_dir(&root).unwrap();
        std::os::unix::fs::symlink(&outside, root.join("link")).unwrap();
        for _ in 0..5000 {
            fs::create_dir(&spare).unwrap();
            fs::rename(&root, spare.join("0")).unwrap();
            fs::rename(&spare, &root).unwrap();
        }
        let small_stack = std::thread::Builder::new().stack_size(128 << 10);
        std::thread::scope(|scope| drop(small_stack.spawn_scoped(scope, || remove(&root))));
        assert!(!root.exists() && outside.join("kept").exists());
    }
}

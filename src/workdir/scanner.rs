//! Scans one directory again and again. In a large one it reads only what the kernel says was touched, and all of
//! it whenever that is in doubt.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Snapshot;
use super::entry::Budget;
use crate::sys::journal::Journal;

/// Fewer are scanned in about a millisecond.
const ENTRIES_WORTH_WATCHING: usize = 500;

pub struct Scanner {
    directory: PathBuf,
    watched: Option<Watched>,
}

struct Watched {
    journal: Journal,
    /// The directory's path may come to lead elsewhere with no event, if a folder above it is moved.
    identity: (u64, u64),
    /// Each stays in doubt for good: what is new has no watch, and what was opened may still be open.
    touched: BTreeSet<PathBuf>,
}

fn identity_of(directory: &Path) -> Option<(u64, u64)> {
    directory.symlink_metadata().ok().map(|it| (it.dev(), it.ino()))
}

impl Scanner {
    /// Also returns the first snapshot, which leaves out what `blank` does.
    pub fn start(directory: PathBuf, blank: &Snapshot) -> (Self, Snapshot) {
        let first = blank.again(&directory);
        let is_worth_it =
            first.paths().len() >= ENTRIES_WORTH_WATCHING && first.unreadable().is_empty();
        let journal = is_worth_it.then(|| Journal::start(&directory, first.paths())).flatten();
        let Some((journal, identity)) = journal.zip(identity_of(&directory)) else {
            return (Self::unwatched(directory), first);
        };
        // For what changed before it had its watch. To read a file now would put it in doubt for good.
        let second = first.again_within(&directory, Budget::BY_STAMPS);
        let touched = second.differing(&first).map(|(path, _)| path.to_path_buf()).collect();
        (Self { directory, watched: Some(Watched { journal, identity, touched }) }, second)
    }

    pub fn unwatched(directory: PathBuf) -> Self {
        Self { directory, watched: None }
    }

    /// `last` is what this scanner last returned.
    pub fn scan(&mut self, last: &Snapshot) -> Snapshot {
        self.watched = self.watched.take().and_then(|mut it| {
            it.touched.extend(it.journal.touched()?);
            (identity_of(&self.directory)? == it.identity).then_some(it)
        });
        match &self.watched {
            Some(it) => last.again_at(&self.directory, &it.touched, Budget::WHOLE),
            None => last.again(&self.directory),
        }
    }

    pub fn scan_all(&self, last: &Snapshot) -> Snapshot {
        last.again_within(&self.directory, Budget::THOROUGH)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn large_tree() -> (tempfile::TempDir, PathBuf) {
        let outer = tempfile::tempdir().unwrap();
        let root = outer.path().join("parent/root");
        for number in 0..ENTRIES_WORTH_WATCHING {
            let folder = root.join(format!("{}/deep", number % 5));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join(number.to_string()), "old").unwrap();
        }
        fs::hard_link(root.join("0/deep/0"), root.join("twin")).unwrap();
        // A file that has only just changed is read again, which would put it in doubt from the start.
        std::thread::sleep(std::time::Duration::from_millis(50));
        (outer, root)
    }

    fn assert_sees_all(scanner: &mut Scanner, last: &mut Snapshot, what: &str) {
        let (now, truth) =
            (scanner.scan(last), last.again_within(&scanner.directory, Budget::BY_STAMPS));
        assert_eq!(now.changes_since(&truth, Path::new("")), [], "{what}");
        assert!(now.differs_from(last), "{what}");
        *last = now;
    }

    #[test]
    fn a_watched_scan_sees_what_a_full_one_does() {
        let (outer, root) = large_tree();
        let (mut scanner, mut last) = Scanner::start(root.clone(), &Snapshot::default());
        let (at, outside) = (|path: &str| root.join(path), outer.path().join("outside"));
        let changes: [(&str, &dyn Fn() -> std::io::Result<()>); _] = [
            ("an edit", &|| fs::write(at("1/deep/1"), "new")),
            ("an edit of two names", &|| fs::write(at("twin"), "new")),
            ("an edit through a link outside", &|| {
                fs::hard_link(at("2/deep/2"), &outside)?;
                fs::write(&outside, "new")
            }),
            ("a mode", &|| fs::set_permissions(at("3/deep/3"), fs::Permissions::from_mode(0o700))),
            ("new folders", &|| fs::create_dir_all(at("a/b/c"))),
            ("a file in them", &|| fs::write(at("a/b/c/d"), "new")),
            ("a moved folder", &|| fs::rename(at("4"), at("a.moved"))),
            ("an edit in it", &|| fs::write(at("a.moved/deep/4"), "new")),
            ("a link in its place", &|| symlink("a.moved", at("4"))),
            ("a replaced file", &|| fs::rename(at("a/b/c/d"), at("1/deep/6"))),
            ("an edit of that", &|| fs::write(at("1/deep/6"), "newer")),
            ("a removed folder", &|| fs::remove_dir_all(at("3/deep"))),
        ];
        for (what, change) in changes {
            change().unwrap();
            assert_sees_all(&mut scanner, &mut last, what);
            assert!(scanner.watched.is_some(), "{what}");
        }
    }

    #[test]
    fn everything_is_scanned_once_events_are_lost() {
        let (_outer, root) = large_tree();
        let (mut scanner, mut last) = Scanner::start(root.clone(), &Snapshot::default());
        for _ in 0..10_000 {
            fs::read(root.join("1/deep/1")).and(fs::read(root.join("2/deep/2"))).unwrap();
        }
        fs::write(root.join("3/deep/3"), "new").unwrap();
        assert_sees_all(&mut scanner, &mut last, "an edit after an overflow");
        assert!(scanner.watched.is_none());
    }

    #[test]
    fn another_directory_at_the_same_path_is_seen() {
        let (outer, root) = large_tree();
        let (mut scanner, mut last) = Scanner::start(root.clone(), &Snapshot::default());
        fs::rename(outer.path().join("parent"), outer.path().join("moved")).unwrap();
        fs::create_dir_all(&root).unwrap();
        assert_sees_all(&mut scanner, &mut last, "a moved parent");
    }
}

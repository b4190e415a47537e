//! The state of a directory at one moment.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use serde_json::{Value, json};
use walkdir::WalkDir;
use wildmatch::WildMatch;

use super::entry::{Budget, Entry};
use crate::base::redact::Redactor;
use crate::base::text::clip;
use crate::evidence::file_tree::shown;
use crate::evidence::{Change, Event, FILE_TEXT_BYTES, FileArtifact, FileKind, ListedFile};

const DIFFED_DOCUMENTS: usize = 32;
const DIFF_CHARS: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Snapshot {
    entries: Arc<BTreeMap<Arc<Path>, Entry>>,
    /// Folders whose content could not be listed.
    unreadable: Vec<PathBuf>,
    /// Patterns of the paths that are left out, with all that is below them.
    ignored: Arc<[WildMatch]>,
}

impl Snapshot {
    /// What the first look at a directory starts from.
    pub fn ignoring(patterns: &[String]) -> Self {
        Self { ignored: patterns.iter().map(|it| WildMatch::new(it)).collect(), ..Self::default() }
    }

    /// The directory as it is now. In a large one, files with the size and times that `self` has are not read again.
    pub fn again(&self, directory: &Path) -> Self {
        self.again_within(directory, Budget::WHOLE)
    }

    pub(super) fn again_within(&self, directory: &Path, budget: Budget) -> Self {
        self.again_at(directory, &[PathBuf::new()].into(), budget)
    }

    /// As [`Self::again`], where nothing can have changed but at or below `paths`.
    pub(super) fn again_at(
        &self,
        directory: &Path,
        paths: &BTreeSet<PathBuf>,
        mut budget: Budget,
    ) -> Self {
        let mut now = Self { unreadable: Vec::new(), ..self.clone() };
        let (mut wait, mut covered) = (Duration::ZERO, None);
        for path in paths {
            if covered.is_some_and(|above| path.starts_with(above)) {
                continue;
            }
            covered = Some(path);
            let found = self.walk(directory, path, &mut budget, &mut now.unreadable);
            wait = found.iter().map(|(_, it)| it.time_to_settle()).fold(wait, Duration::max);
            if self.at_or_below(path).eq(found.iter().map(|(path, entry)| (path, entry))) {
                continue;
            }
            if path.as_os_str().is_empty() {
                now.entries = Arc::new(found.into_iter().collect());
            } else {
                let entries = Arc::make_mut(&mut now.entries);
                for (path, _) in self.at_or_below(path) {
                    entries.remove(path);
                }
                entries.extend(found);
            }
        }
        std::thread::sleep(wait);
        now
    }

    fn at_or_below<'a>(
        &'a self,
        top: &'a Path,
    ) -> impl Iterator<Item = (&'a Arc<Path>, &'a Entry)> {
        let from = self.entries.range::<Arc<Path>, _>(Arc::from(top)..);
        from.take_while(move |(path, _)| path.starts_with(top))
    }

    fn is_ignored(&self, path: &Path) -> bool {
        !path.as_os_str().is_empty()
            && self.ignored.iter().any(|pattern| pattern.matches(&path.to_string_lossy()))
    }

    /// What is at or below `top`, in the order of the paths.
    fn walk(
        &self,
        directory: &Path,
        top: &Path,
        budget: &mut Budget,
        unreadable: &mut Vec<PathBuf>,
    ) -> Vec<(Arc<Path>, Entry)> {
        let below = |path: &Path| Arc::<Path>::from(path.strip_prefix(directory).unwrap_or(path));
        // Joining an empty path would add a slash, which follows a link.
        let start =
            if top.as_os_str().is_empty() { directory.to_owned() } else { directory.join(top) };
        let mut walk = WalkDir::new(start)
            .follow_root_links(false)
            .sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()))
            .into_iter()
            .filter_entry(|it| self.ignored.is_empty() || !self.is_ignored(&below(it.path())));
        let mut entries = Vec::new();
        while let Some(found) = walk.next() {
            let looked = found
                .map_err(|error| (error.path().map(below), io::Error::from(error).kind()))
                .and_then(|found| match fs::symlink_metadata(found.path()) {
                    Ok(metadata) => Ok((found.into_path(), metadata)),
                    Err(error) => {
                        if found.file_type().is_dir() {
                            walk.skip_current_dir();
                        }
                        Err((found.path().parent().map(below), error.kind()))
                    }
                });
            match looked {
                Ok((path, metadata)) => {
                    let name = below(&path);
                    let entry = Entry::read(&path, &metadata, self.entries.get(&name), budget);
                    budget.keep(&entry);
                    entries.push((name, entry));
                }
                Err((_, io::ErrorKind::NotFound)) => {}
                Err((folder, _)) => unreadable.push(folder.as_deref().unwrap_or(top).to_owned()),
            }
        }
        entries
    }

    /// Each path, with whether it is a folder's.
    pub(super) fn paths(&self) -> impl ExactSizeIterator<Item = (&Arc<Path>, bool)> {
        self.entries.iter().map(|(path, entry)| (path, entry.kind == FileKind::Directory))
    }

    /// `None` unless the directory is empty.
    pub fn of_empty(&self, directory: &Path) -> Option<Self> {
        let metadata = fs::symlink_metadata(directory).ok().filter(Metadata::is_dir)?;
        let root = Entry::read(directory, &metadata, None, &mut Budget::default());
        let entries = Arc::new([(Path::new("").into(), root)].into());
        let is_empty = fs::read_dir(directory)
            .ok()?
            .all(|entry| entry.is_ok_and(|it| self.is_ignored(it.file_name().as_ref())));
        is_empty.then_some(Self {
            entries,
            unreadable: Vec::new(),
            ignored: Arc::clone(&self.ignored),
        })
    }

    pub(super) fn differing<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = (&'a Arc<Path>, Change)> {
        let are_shared = Arc::ptr_eq(&self.entries, &earlier.entries);
        let (mut old, mut new) =
            (earlier.entries.iter().peekable(), self.entries.iter().peekable());
        std::iter::from_fn(move || {
            if are_shared {
                return None;
            }
            loop {
                let order = match (old.peek(), new.peek()) {
                    // Comparing bytes is far quicker than comparing components.
                    (Some((a, _)), Some((b, _))) if a.as_os_str() == b.as_os_str() => {
                        Ordering::Equal
                    }
                    (Some((a, _)), Some((b, _))) => a.cmp(b),
                    (Some(_), None) => Ordering::Less,
                    (None, _) => Ordering::Greater,
                };
                match order {
                    Ordering::Less => return Some((old.next()?.0, Change::Deleted)),
                    Ordering::Greater => return Some((new.next()?.0, Change::Created)),
                    Ordering::Equal => {
                        let ((_, before), (path, now)) = (old.next()?, new.next()?);
                        if !now.is_same_as(before) {
                            return Some((path, Change::Modified));
                        }
                    }
                }
            }
        })
    }

    pub fn differs_from(&self, earlier: &Self) -> bool {
        self.differing(earlier).next().is_some()
    }

    /// What differs from `earlier`, at or below `within`.
    pub fn changes_since(&self, earlier: &Self, within: &Path) -> Vec<(String, Change)> {
        self.differing(earlier)
            .filter(|(path, _)| path.starts_with(within))
            .map(|(path, change)| (shown(path), change))
            .collect()
    }

    pub fn unreadable(&self) -> Vec<String> {
        self.unreadable.iter().map(|folder| shown(folder)).collect()
    }

    pub fn listed(&self) -> Vec<ListedFile> {
        let listed = |(path, it): (&Arc<Path>, &Entry)| ListedFile {
            path: shown(path),
            kind: it.kind,
            digest: it.identity(),
        };
        self.entries.iter().map(listed).collect()
    }

    /// An event for each path that differs. `text_left` is how much more text the log takes.
    pub fn events_since(
        &self,
        earlier: &Self,
        redactor: &Redactor,
        text_left: &mut usize,
    ) -> Vec<Event> {
        // After this deadline, diffs stay correct but may not be minimal.
        let deadline = Instant::now() + Duration::from_millis(200);
        let mut documents = 0;
        let artifact = |(path, change): (&Arc<Path>, Change)| {
            let (before, now) = (earlier.entries.get(path), self.entries.get(path));
            let entry = now.or(before)?;

            let holder = if now.is_some() { self } else { earlier };
            let has_content = || holder.at_or_below(path).nth(1).is_some();
            let artifact = FileArtifact {
                path: shown(path),
                change,
                kind: entry.kind,
                bytes: now.and_then(Entry::size),
                diff: None,
                digest: now.map(Entry::identity),
                text: None,
            };
            if change != Change::Modified && entry.kind == FileKind::Directory && has_content() {
                return Some(Event::FolderArtifact(artifact));
            }
            documents += usize::from(entry.document.is_some());
            let text_of = |it: &Entry| {
                let may_unpack = documents <= DIFFED_DOCUMENTS;
                it.text.clone().or_else(|| may_unpack.then(|| it.text_of_document())?)
            };
            // Redacted first: the diff's markers would break up a secret of several lines.
            let text = |side: Option<&Entry>| {
                side.map_or(Some(String::new()), |it| Some(redactor.text(&text_of(it)?)))
            };
            let diff = text(before)
                .zip(text(now))
                .map(|(before, now)| unified_diff(&before, &now, deadline))
                .filter(|diff| !diff.is_empty());
            let text = now
                .and_then(|it| it.text.as_deref())
                .filter(|it| it.len() <= FILE_TEXT_BYTES.min(*text_left));
            *text_left -= text.map_or(0, str::len);
            Some(Event::FileArtifact(FileArtifact {
                diff,
                text: text.map(str::to_owned),
                ..artifact
            }))
        };
        self.differing(earlier).filter_map(artifact).collect()
    }

    fn files(&self) -> impl Iterator<Item = (String, &Entry)> {
        self.entries
            .iter()
            .filter(|(_, entry)| entry.kind != FileKind::Directory)
            .map(|(path, entry)| (shown(path), entry))
    }

    pub fn file_paths(&self) -> impl Iterator<Item = PathBuf> {
        let files = self.entries.iter().filter(|(_, entry)| entry.kind == FileKind::File);
        files.map(|(path, _)| path.to_path_buf())
    }

    /// Each file's size and digest, by its path. One that was not read has no digest.
    pub fn listing(&self) -> Value {
        self.files()
            .map(|(path, it)| {
                (path, json!({"bytes": it.size(), "digest": it.digest.map(|digest| format!("{digest:016x}"))}))
            })
            .collect()
    }

    /// Each file's text by its path; null where it is binary or large.
    pub fn texts(&self) -> Value {
        self.files().map(|(path, entry)| (path, json!(entry.text.as_deref()))).collect()
    }
}

fn unified_diff(before: &str, now: &str, deadline: Instant) -> String {
    clip(&crate::base::diff::unified(before, now, Some(deadline), false), DIFF_CHARS).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_of_the_same_size_in_the_same_instant_is_seen() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("a");
        let mut last = Snapshot::default().again(directory.path());
        for round in 10..99 {
            fs::write(&file, round.to_string()).unwrap();
            let now = last.again(directory.path());
            assert_eq!(now.changes_since(&last, Path::new("")).len(), 1, "round {round}");
            last = now;
        }
        fs::write(&file, "98").unwrap();
        assert_eq!(last.again(directory.path()).changes_since(&last, Path::new("")), []);
    }
}

//! The work directory, as the log tells it: a first listing, and each change since.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use super::events::{FileArtifact, ListedFile};
use super::words::{Change, FileKind};

#[derive(Clone, Debug, Default)]
pub struct FileTree {
    /// The patterns of the paths that are left out. `None` without a listing, when only what has changed is known.
    ignored: Option<Vec<WildMatch>>,
    now: BTreeMap<PathBuf, Node>,
    edits: Vec<Edit>,
    /// Each list that there has been of the folders that cannot be read.
    hidden: Vec<Vec<String>>,
}

#[derive(Clone, Debug)]
struct Node {
    kind: FileKind,
    state: State,
    text: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
enum State {
    Absent,
    Digest(String),
    Unknown,
}

#[derive(Clone, Debug)]
struct Edit {
    path: PathBuf,
    before: State,
    after: State,
    editor: Editor,
}

/// Who has changed a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Editor {
    Subject,
    /// A `call` step, which in a case with an agent only prepares state.
    CallStep,
    /// The command of a `run` step, which is never tested.
    RunStep,
}

/// A moment in the tree's history.
#[derive(Clone, Copy, Debug, Default)]
pub struct TreeMark {
    edits: usize,
    hidden: usize,
}

fn path_of(logged: &str) -> PathBuf {
    if logged == "." { PathBuf::new() } else { logged.into() }
}

pub fn shown(path: &Path) -> String {
    if path.as_os_str().is_empty() { ".".to_owned() } else { path.display().to_string() }
}

impl FileTree {
    pub(super) fn list(&mut self, files: &[ListedFile], ignored: &[String]) {
        self.ignored = Some(ignored.iter().map(|it| WildMatch::new(it)).collect());
        let node = |it: &ListedFile| Node {
            kind: it.kind,
            state: State::Digest(it.digest.clone()),
            text: None,
        };
        self.now = files.iter().map(|it| (path_of(&it.path), node(it))).collect();
    }

    pub(super) fn change(&mut self, file: &FileArtifact, editor: Editor) {
        let path = path_of(&file.path);
        let before = match self.now.remove(&path) {
            Some(node) => node.state,
            None if file.change == Change::Created => State::Absent,
            None => State::Unknown,
        };
        let mut after = State::Absent;
        if file.change != Change::Deleted {
            after = file.digest.clone().map_or(State::Unknown, State::Digest);
            let node = Node { kind: file.kind, state: after.clone(), text: file.text.clone() };
            self.now.insert(path.clone(), node);
        }
        self.edits.push(Edit { path, before, after, editor });
    }

    pub(super) fn hide(&mut self, folders: &[String]) {
        self.hidden.push(folders.to_vec());
    }

    pub fn is_listed(&self) -> bool {
        self.ignored.is_some()
    }

    pub fn mark(&self) -> TreeMark {
        TreeMark { edits: self.edits.len(), hidden: self.hidden.len() }
    }

    /// What differs from the tree at `mark`, at or below `within`. `None` if the log cannot tell.
    pub fn changes_since(
        &self,
        mark: TreeMark,
        within: &Path,
        counts_seeded: bool,
    ) -> Option<Vec<(String, Change)>> {
        let mut by_path = BTreeMap::<&Path, (&State, &State, usize)>::new();
        let mut before_commands = Vec::new();
        for edit in self.edits[mark.edits..].iter().filter(|it| it.path.starts_with(within)) {
            if edit.editor == Editor::RunStep {
                // What a subject has changed stays its change, even if the command puts the file back.
                let earlier = by_path.remove(&*edit.path);
                before_commands.extend(earlier.map(|it| (&*edit.path, it)));
            } else if edit.editor == Editor::CallStep && !counts_seeded {
                by_path.remove(&*edit.path);
            } else {
                let (_, last, count) =
                    by_path.entry(&edit.path).or_insert((&edit.before, &edit.after, 0));
                (*last, *count) = (&edit.after, *count + 1);
            }
        }
        let mut changes = BTreeMap::new();
        for (path, states) in before_commands.into_iter().chain(by_path) {
            let change = match states {
                (State::Absent, State::Absent, _) => continue,
                (State::Absent, ..) => Change::Created,
                (_, State::Absent, _) => Change::Deleted,
                (State::Digest(first), State::Digest(last), _) if first == last => continue,
                (State::Digest(_), State::Digest(_), _) | (.., 1) => Change::Modified,
                // It may have been changed back.
                _ => return None,
            };
            changes.entry(path).or_insert(change);
        }
        Some(changes.into_iter().map(|(path, change)| (shown(path), change)).collect())
    }

    /// Whether the listing had `path` at `mark`, or has it now.
    pub fn has_had(&self, mark: TreeMark, path: &Path) -> Option<bool> {
        let is_known = path.as_os_str().is_empty()
            || self.now.range(path.to_owned()..).next().is_some_and(|(it, _)| it.starts_with(path));
        if is_known { Some(true) } else { self.had(mark, path) }
    }

    /// Whether the listing had `path` at `mark`.
    pub fn had(&self, mark: TreeMark, path: &Path) -> Option<bool> {
        match self.edits[mark.edits..].iter().find(|it| it.path == path) {
            Some(edit) => Some(edit.before != State::Absent),
            None if self.now.contains_key(path) => Some(true),
            None => self.ignored.is_some().then_some(false),
        }
    }

    /// `None` if the path is not watched: it is ignored, or behind a link or a folder that cannot be read.
    pub fn exists(&self, path: &Path) -> Option<bool> {
        if self.now.range(path.to_owned()..).next().is_some_and(|(it, _)| it.starts_with(path)) {
            return Some(true);
        }
        let Some(ignored) = &self.ignored else {
            return self.edits.iter().any(|it| it.path == path).then_some(false);
        };
        let hides_it = |above: &Path| {
            self.now.get(above).is_some_and(|it| it.kind == FileKind::Symlink)
                || !above.as_os_str().is_empty()
                    && ignored.iter().any(|it| it.matches(&above.to_string_lossy()))
        };
        let is_watched =
            !path.ancestors().any(hides_it) && self.hidden_folder(self.mark(), path).is_none();
        is_watched.then_some(false)
    }

    /// Those that a subject has found there, or a folder of that name.
    pub fn files_at_the_start(&self) -> impl Iterator<Item = String> {
        let paths: BTreeSet<_> =
            self.now.keys().chain(self.edits.iter().map(|it| &it.path)).collect();
        paths
            .into_iter()
            .filter(|it| self.had(TreeMark::default(), it) == Some(true))
            .map(|it| shown(it))
    }

    /// Only that of a changed file is logged.
    pub fn text(&self, path: &Path) -> Option<&str> {
        self.now.get(path)?.text.as_deref()
    }

    /// Each file's text by its path, if the log has them all.
    pub fn texts(&self) -> Option<Vec<(String, &str)>> {
        self.ignored.as_ref()?;
        let files = self.now.iter().filter(|(_, it)| it.kind != FileKind::Directory);
        files.map(|(path, it)| Some((shown(path), it.text.as_deref()?))).collect()
    }

    pub fn find(&self, pattern: &WildMatch) -> Option<String> {
        let paths = self.now.keys().filter(|it| !it.as_os_str().is_empty());
        paths.map(|it| shown(it)).find(|it| pattern.matches(it))
    }

    /// A folder that hides what is at or below `within`, now or at `mark`.
    pub fn hidden_folder(&self, mark: TreeMark, within: &Path) -> Option<&str> {
        let mut folders =
            self.hidden.last().into_iter().chain(self.hidden[..mark.hidden].last()).flatten();
        let hides = |folder: &&String| {
            path_of(folder).starts_with(within) || within.starts_with(path_of(folder))
        };
        folders.find(hides).map(String::as_str)
    }
}

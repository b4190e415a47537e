//! Which files have changed, and which cases that touches.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use notify::{EventKind, RecursiveMode, Watcher as _};
use tokio::sync::mpsc;
use walkdir::WalkDir;

use crate::case::snapshot_file::SnapshotFile;
use crate::case::{Case, discover};
use crate::project::Project;
use crate::run::Member;
use crate::source::Problem;
use crate::ui;

/// An editor saves in several steps, which all fall within this.
const QUIET: Duration = Duration::from_millis(60);
const GENERATED: [&str; 4] = ["target", "node_modules", "__pycache__", "Cargo.lock"];
const CODE: [&str; 9] = ["rs", "toml", "py", "js", "mjs", "ts", "sh", "go", "rb"];

#[derive(Default)]
pub struct Changes {
    /// Anything but cases and fixtures.
    pub source: bool,
    pub cases: BTreeSet<PathBuf>,
    pub fixtures: BTreeSet<PathBuf>,
}

impl Changes {
    pub fn has_named_data(&self) -> bool {
        self.fixtures
            .iter()
            .any(|path| path.parent().is_some_and(|folder| folder.ends_with("fixtures/data")))
    }

    pub fn touches(&self, member: &Member, case: &Case) -> bool {
        let (folder, surroundings) = (member.launcher.package.fixtures_dir(), &case.surroundings);
        let named =
            surroundings.named_fixtures.iter().map(|name| folder.join(format!("data/{name}.json")));
        let mut declared =
            surroundings.required_fixtures.iter().map(|path| folder.join(path)).chain(named);
        let file = member.launcher.project.root.join(&case.place.file.name);
        let own =
            SnapshotFile::stem_of(&SnapshotFile::beside(&file, &case.snapshot_stem(), "any").path);
        let has_its_snapshot = |changed: &PathBuf| {
            case.may_have_snapshot()
                && (SnapshotFile::stem_of(changed) == own
                    || *changed == file.with_file_name("snapshots"))
        };
        self.source
            || self.cases.iter().any(|changed| file.starts_with(changed))
            || self.cases.iter().any(has_its_snapshot)
            || declared.any(|path| {
                self.fixtures
                    .iter()
                    .any(|changed| changed.starts_with(&path) || path.starts_with(changed))
            })
    }
}

#[derive(Debug, PartialEq)]
enum Notice {
    Changed(PathBuf),
    /// Events were lost, as when the system's queue overflows, so anything may have changed.
    Lost,
}

fn notices_of(event: notify::Result<notify::Event>) -> Vec<Notice> {
    match event.ok().filter(|event| !event.need_rescan()) {
        None => vec![Notice::Lost],
        Some(event) if matches!(event.kind, EventKind::Access(_)) => Vec::new(),
        Some(event) => event.paths.into_iter().map(Notice::Changed).collect(),
    }
}

pub struct Watcher {
    watcher: notify::RecommendedWatcher,
    notices: mpsc::UnboundedReceiver<Notice>,
    root: PathBuf,
    /// The root, and the members outside it.
    tops: Vec<PathBuf>,
    test_dirs: BTreeSet<PathBuf>,
    ignored: BTreeSet<PathBuf>,
    heeds_recordings: bool,
}

impl Watcher {
    pub fn start(project: &Project, heeds_recordings: bool) -> Result<Self, Problem> {
        let cannot_watch =
            |error: notify::Error| Problem::new(format!("cannot watch for changes: {error}"));
        let (sender, notices) = mpsc::unbounded_channel();
        let watcher = notify::recommended_watcher(move |event| {
            for notice in notices_of(event) {
                let _ = sender.send(notice);
            }
        });
        let members = project.package_roots.iter().cloned();
        let outside = members.filter(|folder| !folder.starts_with(&project.root));
        let mut it = Self {
            watcher: watcher.map_err(cannot_watch)?,
            notices,
            root: project.root.clone(),
            tops: outside.chain([project.root.clone()]).collect(),
            test_dirs: BTreeSet::new(),
            ignored: BTreeSet::new(),
            heeds_recordings,
        };
        it.learn(project);
        it.tops.clone().iter().try_for_each(|top| it.watch_below(top)).map_err(cannot_watch)?;
        Ok(it)
    }

    /// Settings can move these folders.
    pub fn learn(&mut self, project: &Project) {
        self.ignored.extend([project.report_dir(), project.build_dir.clone()]);
        for package in &project.packages {
            self.test_dirs.insert(package.test_dir());
            self.ignored.insert(package.report_dir());
            if !self.heeds_recordings {
                self.ignored.insert(package.test_dir().join("recordings"));
            }
        }
    }

    fn is_ignored(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_fixture = self.test_dirs.iter().any(|dir| path.starts_with(dir.join("fixtures")));
        // Vim finds out whether it can write by making a file of this name, and sed writes to `sedXXXXXX`.
        let is_passing_through = name == "4913"
            || path.extension().is_none() && !path.exists() && !is_fixture && name != ".env";
        let is_editor_file = discover::is_editor_file(&name) && name != ".env" && path != self.root;
        is_editor_file
            || is_passing_through
            || crate::case::snapshot_file::is_pending(path)
            || GENERATED.contains(&&*name)
            || self.ignored.iter().any(|folder| path.starts_with(folder))
    }

    /// Folder by folder: a recursive watch would take in all of `target` and every report.
    fn watch_below(&mut self, folder: &Path) -> notify::Result<()> {
        let entries = WalkDir::new(folder)
            .into_iter()
            .filter_entry(|it| it.file_type().is_dir() && !self.is_ignored(it.path()));
        let folders: Vec<_> = entries.flatten().map(walkdir::DirEntry::into_path).collect();
        folders
            .iter()
            .try_for_each(|folder| self.watcher.watch(folder, RecursiveMode::NonRecursive))
    }

    fn watch_below_or_warn(&mut self, folder: &Path) {
        if let Err(error) = self.watch_below(folder)
            && !matches!(error.kind, notify::ErrorKind::PathNotFound)
        {
            ui::warn(&format!("changes below {} may be missed: {error}", folder.display()));
        }
    }

    /// Waits for changes and adds them. Returns the first, by name.
    pub async fn next(&mut self, changes: &mut Changes) -> String {
        let mut first = None;
        while let Ok(notice) = self.notices.try_recv() {
            // These came during the run, which may itself have written logs and the like.
            if !matches!(&notice, Notice::Changed(path) if !self.is_input(path)) {
                first = first.or(self.take(notice, changes));
            }
        }
        loop {
            let notice = match &first {
                None => self.notices.recv().await.expect("the watcher holds the sender"),
                Some(first) => match tokio::time::timeout(QUIET, self.notices.recv()).await {
                    Ok(Some(notice)) => notice,
                    _ => return first.clone(),
                },
            };
            first = first.or(self.take(notice, changes));
        }
    }

    fn is_input(&self, path: &Path) -> bool {
        path.extension().is_some_and(|it| CODE.iter().any(|code| it == *code))
            || path.is_dir()
            || self.test_dirs.iter().any(|dir| path.starts_with(dir))
    }

    /// Returns what to call the change, if it is one that matters.
    fn take(&mut self, notice: Notice, changes: &mut Changes) -> Option<String> {
        match notice {
            Notice::Changed(path) => self
                .add(&path, changes)
                .then(|| path.strip_prefix(&self.root).unwrap_or(&path).display().to_string()),
            Notice::Lost => {
                for top in &self.tops.clone() {
                    self.watch_below_or_warn(top);
                }
                changes.source = true;
                Some("more than the system could report, so everything runs".to_owned())
            }
        }
    }

    fn add(&mut self, path: &Path, changes: &mut Changes) -> bool {
        if self.is_ignored(path) {
            return false;
        }
        if path.is_dir() {
            self.watch_below_or_warn(path);
        }
        let is_below =
            |name: &str| self.test_dirs.iter().any(|dir| path.starts_with(dir.join(name)));
        if is_below("fixtures") {
            changes.fixtures.insert(path.to_owned());
        } else if is_below("suites") && path.extension().is_none_or(|it| it != "rs") {
            changes.cases.insert(path.to_owned());
        } else if path.is_dir() {
            return false;
        } else {
            changes.source = true;
        }
        true
    }
}

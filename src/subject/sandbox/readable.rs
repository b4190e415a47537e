//! Turns "this folder, but not the secrets in it" into rules, which can only allow.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::project::Project;

pub struct Readable {
    /// `.env` files, which stay hidden unless a setting names the file itself.
    secrets: Vec<PathBuf>,
    /// The real home, and the folder that holds other attempts. They are hidden from a rule that is above them.
    private: Vec<PathBuf>,
    roots: BTreeSet<PathBuf>,
    granted: BTreeSet<PathBuf>,
}

/// `.env` and its variants, such as `.env.local`. A virtualenv of that name is a folder.
fn env_files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_secret = |name: &str| {
        (name == ".env" || name == ".envrc" || name.starts_with(".env."))
            && !["example", "sample", "template"].iter().any(|it| name.ends_with(it))
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(move |it| is_secret(&it.file_name().to_string_lossy()))
        .filter_map(|it| it.path().canonicalize().ok())
        .filter(|it| !it.is_dir())
}

impl Readable {
    pub fn new(project: &Project) -> Self {
        let members = project.package_roots.iter().map(AsRef::as_ref);
        let folders: BTreeSet<&Path> = members.chain([project.root.as_path()]).collect();
        let private = env::home_dir()
            .into_iter()
            .chain([env::temp_dir()])
            .filter_map(|it| it.canonicalize().ok());
        Self {
            secrets: folders.into_iter().flat_map(env_files_in).collect(),
            private: private.collect(),
            roots: BTreeSet::new(),
            granted: BTreeSet::new(),
        }
    }

    /// A path that is the real home, or holds it, gives nothing of that.
    pub fn add<'a>(&mut self, paths: impl Iterator<Item = &'a PathBuf>) {
        self.roots.extend(paths.filter_map(|path| path.canonicalize().ok()));
    }

    /// As [`Self::add`], for paths that have no links in them.
    pub fn add_resolved(&mut self, paths: &[PathBuf]) {
        self.roots.extend(paths.iter().cloned());
    }

    /// What the user has named, which may be all of the home.
    pub fn grant<'a>(&mut self, paths: impl Iterator<Item = &'a PathBuf>) {
        self.granted.extend(paths.filter_map(|path| path.canonicalize().ok()));
    }

    /// What may be read whole, and the folders that may only be listed.
    pub fn finish(mut self) -> (Vec<PathBuf>, Vec<PathBuf>) {
        self.secrets.retain(|secret| !self.granted.contains(secret));
        let (mut read, mut list) = (Vec::new(), Vec::new());
        for root in &self.roots {
            let private = self.private.iter().filter(|it| it.starts_with(root));
            carve(
                root,
                &self.secrets.iter().chain(private).collect::<Vec<_>>(),
                &mut read,
                &mut list,
            );
        }
        for root in &self.granted {
            carve(root, &self.secrets.iter().collect::<Vec<_>>(), &mut read, &mut list);
        }
        // A folder's listing reaches all below it.
        list.retain(|folder| {
            !self.private.iter().any(|it| it.starts_with(folder))
                || self.granted.iter().any(|it| folder.starts_with(it))
        });
        (read, list)
    }
}

fn carve(path: &Path, hidden: &[&PathBuf], read: &mut Vec<PathBuf>, list: &mut Vec<PathBuf>) {
    if !hidden.iter().any(|it| it.starts_with(path)) {
        // In order, so a folder comes right before what is in it.
        if read.last().is_none_or(|last| !path.starts_with(last)) {
            read.push(path.to_owned());
        }
    } else if !hidden.iter().any(|it| *it == path) {
        list.push(path.to_owned());
        // A rule on a link would be one on its target, wherever that is.
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        for entry in entries.filter(|it| it.file_type().is_ok_and(|kind| !kind.is_symlink())) {
            carve(&entry.path(), hidden, read, list);
        }
    }
}

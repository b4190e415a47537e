//! Walks a package's suite folders, and loads every case in them.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use super::{Case, Scope, parse};
use crate::base::files::folded_name;
use crate::base::text::suggest;
use crate::case::catalog::{Catalog, NamedData};
use crate::evidence::Suite;
use crate::project::Package;
use crate::source::{Document, Problem, Problems, SourceFile};

const CASE_LIKE_EXTENSIONS: [&str; 7] = ["toml", "json", "jsonc", "json5", "yaml", "yml", "rs"];

/// Editors' lock, swap and backup files, and those that systems leave in folders.
pub fn is_editor_file(name: &str) -> bool {
    let endings = [
        "~",
        ".swp",
        ".swo",
        ".swx",
        ".bak",
        ".orig",
        ".rej",
        ".tmp",
        "___jb_tmp___",
        "___jb_old___",
        ":Zone.Identifier",
    ];
    name.starts_with('.')
        || name.starts_with('#') && name.ends_with('#')
        || endings.iter().any(|ending| name.ends_with(ending))
}

pub fn suites_dir(package: &Package) -> PathBuf {
    package.test_dir().join("suites")
}

pub fn files_below(folder: &Path, problems: &mut Problems) -> Vec<PathBuf> {
    if !folder.exists() {
        return Vec::new();
    }
    let entries =
        WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    let is_wanted =
        |path: &Path| !is_editor_file(&path.file_name().unwrap_or_default().to_string_lossy());
    let mut files = Vec::new();
    for entry in entries.filter_entry(|entry| is_wanted(entry.path())) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            // Emacs's lock file is a link to nothing.
            Err(error) if error.path().is_none_or(is_wanted) => {
                problems.push(Problem::new(error.to_string()))
            }
            _ => {}
        }
    }
    files
}

/// The named data in `fixtures/data`.
pub fn named_data(package: &Package, root: &Path) -> BTreeMap<String, NamedData> {
    let folder = package.fixtures_dir().join("data");
    let files =
        std::fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut data = BTreeMap::new();
    for path in
        files.filter(|path| path.extension().is_some_and(|it| it == "json") && path.is_file())
    {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if !is_editor_file(&name) {
            let root = root.to_owned();
            let read = move || Ok(Document::parse(SourceFile::read(&path, &root)?)?.root().value());
            data.insert(name, NamedData::new(Box::new(read)));
        }
    }
    data
}

pub fn load(
    package: &Package,
    catalog: &Catalog,
    root: &Path,
    problems: &mut Problems,
) -> Vec<Case> {
    let (suites, fixtures_dir) = (suites_dir(package), package.fixtures_dir());
    let mut rust_cases: BTreeMap<PathBuf, Vec<usize>> = BTreeMap::new();
    for (index, case) in catalog.harness.cases.iter().enumerate() {
        let path = root.join(&case.at.file);
        rust_cases.entry(path.canonicalize().unwrap_or(path)).or_default().push(index);
    }
    let mut cases = Vec::new();
    for path in files_below(&suites, problems) {
        let shown = path.strip_prefix(root).unwrap_or(&path).display();
        let located = locate(path.strip_prefix(&suites).unwrap_or(&path));
        let located = located.map_err(|help| {
            Problem::new(format!("{shown} looks like a case, but would not be loaded")).help(help)
        });
        let Some(Some((suite, id))) = problems.note(located) else { continue };
        let Some(file) = problems.note(SourceFile::read(&path, root)) else { continue };
        let mut read = |document: Document, rust_body, problems: &mut Problems| {
            let scope = Scope { catalog, suite, fixtures_dir: &fixtures_dir };
            let found = parse::read_file(document.root(), &id, rust_body, scope);
            cases.extend(problems.note(document.finish(found)).into_iter().flatten());
        };
        if path.extension().is_some_and(|it| it != "rs") {
            if let Some(document) = problems.note(Document::parse(file)) {
                read(document, None, problems);
            }
            continue;
        }
        let indexes =
            rust_cases.remove(&path.canonicalize().unwrap_or(path.clone())).unwrap_or_default();
        if indexes.is_empty() && !catalog.incomplete {
            let help = "declare it in the harness with `#[path = \"…\"] mod name;`, and give its cases to `Harness::cases`; \
                        keep helper modules beside the harness";
            problems.push(
                Problem::new(format!("the harness registers no case from {shown}")).help(help),
            );
        }
        for index in indexes {
            let case = &catalog.harness.cases[index];
            let place = file.place_at(case.at.line as usize, case.at.column as usize);
            read(Document::of_value(case.options.clone().into(), &place), Some(index), problems);
        }
    }
    for index in rust_cases.into_values().flatten() {
        let at = &catalog.harness.cases[index].at;
        problems.push(
            Problem::new(format!("the Rust case at {}:{} is in no suite", at.file, at.line))
                .help("call `Case::new` in a file below suites/capability, suites/scenario or suites/human-live"),
        );
    }
    refuse_strays(package, root, problems);
    refuse_duplicates(&cases, problems);
    cases.sort_by_key(|case| case.suite);
    cases
}

/// Why a file that looks like a case would not be loaded. Each message gives the way out.
#[derive(Debug, PartialEq, thiserror::Error)]
enum Misplaced {
    #[error(
        "a case's name ends in `.test.toml` or `.test.json`; other data belongs under fixtures/"
    )]
    WrongEnding,
    #[error("move it into capability/, scenario/ or human-live/")]
    InNoSuite,
    #[error("`{0}` is no suite; {hint}", hint = suggest(.0, Suite::ALL.map(Suite::as_str)))]
    UnknownSuite(String),
}

/// The suite and id of a file below `suites/`. `None` for one that is no case, such as a README.
fn locate(path: &Path) -> Result<Option<(Suite, String)>, Misplaced> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    let lowercase = name.to_lowercase();
    if super::snapshot_file::is_one(path)
        || !CASE_LIKE_EXTENSIONS.contains(&extension.to_lowercase().as_str())
            && !lowercase.contains(".test.")
            && !lowercase.ends_with(".test")
    {
        return Ok(None);
    }
    let stem = match (stem.strip_suffix(".test"), extension) {
        (Some(stem), "toml" | "json" | "rs") => stem,
        (None, "rs") => stem,
        _ => return Err(Misplaced::WrongEnding),
    };
    let mut folders =
        path.parent().into_iter().flatten().map(|folder| folder.to_string_lossy().into_owned());
    let suite_name = folders.next().ok_or(Misplaced::InNoSuite)?;
    let suite = Suite::ALL.into_iter().find(|suite| suite.as_str() == suite_name);
    let suite = suite.ok_or(Misplaced::UnknownSuite(suite_name))?;
    let id: Vec<_> =
        folders.chain([stem.strip_suffix(".live").unwrap_or(stem).to_owned()]).collect();
    Ok(Some((suite, id.join("."))))
}

/// Cases in a folder beside `suites/` would never run.
fn refuse_strays(package: &Package, root: &Path, problems: &mut Problems) {
    let test_dir = package.test_dir();
    let own_folders = [
        suites_dir(package),
        package.fixtures_dir(),
        test_dir.join("recordings"),
        package.report_dir(),
    ];
    let is_searched = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        !own_folders.iter().any(|folder| entry.path() == folder)
            && !is_editor_file(&name)
            && !["target", "node_modules"].contains(&&*name)
            && !entry.path().join("Cargo.toml").exists()
    };
    for entry in
        WalkDir::new(&test_dir).min_depth(1).into_iter().filter_entry(is_searched).flatten()
    {
        let name = entry.file_name().to_string_lossy();
        let is_named_so = name.ends_with(".test.toml") || name.ends_with(".test.json");
        let asserts =
            |file: &Arc<SourceFile>| file.text.contains("assert") || file.text.contains("expected");
        if let Some(file) =
            is_named_so.then(|| SourceFile::read(entry.path(), root).ok()).flatten().filter(asserts)
        {
            let help = "move it into suites/capability, suites/scenario or suites/human-live";
            problems.push(
                Problem::new(format!("{} looks like a case, but would not be loaded", file.name))
                    .help(help),
            );
        }
    }
}

fn refuse_duplicates(cases: &[Case], problems: &mut Problems) {
    let mut seen = HashMap::new();
    // Rows that are judged together have a result under their dataset's id.
    let datasets = cases.iter().filter(|case| case.row.as_ref().is_some_and(|row| row.index == 0));
    let datasets = datasets.filter_map(|case| Some((&case.rated_dataset()?.id, case)));
    for (id, case) in cases.iter().map(|case| (&case.id, case)).chain(datasets) {
        if let Some(first) = seen.insert((case.suite, folded_name(id), &case.matrix.name), case) {
            let other = first.place.locate();
            problems.push(
                Problem::at(
                    &case.place,
                    format!("the id `{id}` is used twice in the {} suite", case.suite),
                )
                .help(format!("the other case is at {}:{}; rename one", other.file, other.line)),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_the_path_below_the_suite() {
        let id = |path: &str| locate(Path::new(path)).map(|found| found.map(|(_, id)| id));
        assert_eq!(id("human-live/a/human.x.live.test.toml"), Ok(Some("a.human.x".to_owned())));
        assert_eq!(id("capability/counts.rs"), Ok(Some("counts".to_owned())));
        assert_eq!(id("capability/README.md"), Ok(None));
        for stray in [
            "capability/x.toml",
            "scenario/x.test.yaml",
            "scenario/x.test.toml.txt",
            "x.test.toml",
            "scenario/x.test.TOML",
        ] {
            assert!(id(stray).is_err(), "{stray}");
        }
        assert!(
            id("scenarios/x.test.toml")
                .unwrap_err()
                .to_string()
                .contains("did you mean `scenario`?")
        );
    }
}

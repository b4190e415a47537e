//! The rules of docs/architecture.md that the compiler does not hold.

use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::repository;

/// The modules of the layout's table, in its order.
fn layers() -> Vec<String> {
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let row = Regex::new(r"(?m)^\| `([a-z/]+?)(/|\.rs)` \|").unwrap();
    row.captures_iter(&page).map(|found| found[1].replace('/', "::")).collect()
}

/// Each source file's module path, and its text.
fn sources() -> Vec<(String, String)> {
    let root = repository().join("src");
    let files =
        walkdir::WalkDir::new(&root).into_iter().flatten().filter(|it| it.file_type().is_file());
    let module = |path: &Path| {
        path.strip_prefix(&root).unwrap().with_extension("").to_str().unwrap().replace('/', "::")
    };
    files.map(|file| (module(file.path()), fs::read_to_string(file.path()).unwrap())).collect()
}

/// The most specific layer that holds `path`.
fn layer_of(path: &str, layers: &[String]) -> Option<usize> {
    let holds = |layer: &str| format!("{path}::").starts_with(&format!("{layer}::"));
    (0..layers.len())
        .filter(|&index| holds(&layers[index]))
        .max_by_key(|&index| layers[index].len())
}

/// The paths that a file names outside itself, written out from the crate's root.
fn used_paths(module: &str, text: &str) -> Vec<String> {
    let path = Regex::new(r"\b(crate::|(?:super::)+)([\w:]*)(?:\{([^;]*)\})?").unwrap();
    let mut paths = Vec::new();
    for found in path.captures_iter(text.split("#[cfg(test)]\nmod tests {").next().unwrap()) {
        let mut base: Vec<_> = module.trim_end_matches("::mod").split("::").collect();
        let ups = found[1].matches("super").count();
        base.truncate(if ups == 0 { 0 } else { base.len() - ups });
        let base: String = base.iter().map(|part| format!("{part}::")).collect();
        let names = found.get(3).map_or("", |list| list.as_str()).split(',');
        paths.extend(names.map(|name| format!("{base}{}{}", &found[2], name.trim())));
    }
    paths
}

fn upward_imports(module: &str, text: &str, layers: &[String]) -> Vec<String> {
    let own = layer_of(module, layers).unwrap_or_else(|| panic!("{module} is not in the layout"));
    let is_upward = |path: &String| layer_of(path, layers).is_some_and(|used| used > own);
    used_paths(module, text).into_iter().filter(is_upward).collect()
}

#[test]
fn a_folder_uses_only_those_before_it() {
    let layers = layers();
    assert_eq!(
        upward_imports("run::plan", "use crate::{base, report::html};", &layers),
        ["report::html"]
    );
    assert_eq!(
        upward_imports("model::dialect::mod", "use super::source::Turn;", &layers),
        ["model::source::Turn"]
    );
    for (module, text) in sources()
        .iter()
        .filter(|(module, _)| !["main", "lib", "model::mod"].contains(&module.as_str()))
    {
        assert_eq!(upward_imports(module, text, &layers), [""; 0], "in {module}");
    }
}

#[test]
fn errors_are_typed_and_only_sys_calls_the_system() {
    let text_error = Regex::new(r"-> Result<.*, String>( \{|;)").unwrap();
    for (module, text) in sources().iter().filter(|(module, _)| !module.starts_with("harness")) {
        assert!(!text_error.is_match(text), "{module} returns an error as text");
        assert!(module.starts_with("sys") || !text.contains(" nix::"), "{module} uses nix");
        let is_edge = module.starts_with("commands") || module.starts_with("cli");
        assert!(is_edge || !text.contains("anyhow"), "{module} uses anyhow");
    }
}

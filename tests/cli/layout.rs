//! The rules of CONTRIBUTING.md that the compiler does not hold.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::repository;

/// The modules of the layout's table, in its order.
fn layers() -> Vec<String> {
    let page = fs::read_to_string(repository().join("CONTRIBUTING.md")).unwrap();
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
    for (module, text) in sources().iter().filter(|(module, _)| {
        !["main", "lib", "bin::agent-test", "model::mod"].contains(&module.as_str())
    }) {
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

/// For each file of a folder, the others that it names, directly or through what a `mod.rs` passes on.
fn uses_within(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let name = |module: &str| module.trim_end_matches("::mod").to_owned();
    let files: BTreeMap<_, _> = sources()
        .into_iter()
        .filter(|(module, _)| {
            module.starts_with(&format!("{folder}::")) && !module.ends_with("::tests")
        })
        .map(|(module, text)| (name(&module), text))
        .collect();
    let definition = Regex::new(
        r"(?m)^pub(?:\(\w+\))? (?:async )?(?:struct|enum|fn|const|type|trait|mod) (\w+)|^    (?:pub )?([A-Z]\w+)(?: \{|,?$)",
    )
    .unwrap();
    let defines = |module: &str, item: &str| {
        let in_macro = module.ends_with("::words") || module.ends_with("::ids");
        definition.captures_iter(&files[module]).any(|found| {
            found.get(1).or(found.get(2).filter(|_| in_macro)).is_some_and(|it| it.as_str() == item)
        })
    };
    let home_of = |path: &str| {
        let below = |module: &&String| format!("{path}::").starts_with(&format!("{module}::"));
        let module = files.keys().filter(below).max_by_key(|it| it.len())?;
        let item = path[module.len()..].split("::").nth(1).unwrap_or("self");
        let mut inside = files.keys().filter(|it| it.starts_with(module.as_str()));
        inside.find(|it| defines(it, item)).or(Some(module).filter(|it| *it != folder)).cloned()
    };
    let mut uses = BTreeMap::<_, BTreeSet<_>>::new();
    for (module, text) in &files {
        let homes = used_paths(module, text).into_iter().filter_map(|path| home_of(&path));
        uses.insert(module.clone(), homes.filter(|it| it != module).collect());
    }
    uses
}

/// The files that are in a circle, or that use one.
fn tangled(mut uses: BTreeMap<String, BTreeSet<String>>) -> BTreeMap<String, BTreeSet<String>> {
    while let Some(leaf) = uses.iter().find(|(_, used)| used.is_empty()).map(|it| it.0.clone()) {
        uses.remove(&leaf);
        for used in uses.values_mut() {
            used.remove(&leaf);
        }
    }
    uses
}

#[test]
fn the_files_of_case_and_of_evidence_form_no_circle() {
    let mut with_a_circle = uses_within("evidence");
    assert!(with_a_circle["evidence::facts"].contains("evidence::events"));
    with_a_circle.get_mut("evidence::events").unwrap().insert("evidence::facts".to_owned());
    assert!(tangled(with_a_circle).contains_key("evidence::facts"));
    for folder in ["case", "evidence"] {
        let tangled = tangled(uses_within(folder));
        assert!(tangled.is_empty(), "{tangled:#?}");
    }
}

#[test]
fn only_the_dialects_know_the_apis_and_only_the_loader_knows_cargo() {
    let api = Regex::new(r#""(chat|anthropic|gemini)"|/chat/completions"|"/responses"|&(Chat|Responses|Anthropic|Gemini)\b"#).unwrap();
    // They name the APIs for users and for clients, and read format 1. OpenTelemetry has an operation "chat".
    let naming =
        ["project::environment", "subject::providers", "evidence::migration", "trace::gen_ai"];
    for (module, text) in sources() {
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let mut lines = code.lines().filter(|it| !it.trim_start().starts_with("//"));
        let is_test = module.ends_with("::tests") || module == "evidence::history";
        if !module.starts_with("model::dialect") && !naming.contains(&module.as_str()) && !is_test {
            assert_eq!(lines.find(|it| api.is_match(it)), None, "in {module}");
        }
        assert!(
            module.starts_with("project::cargo") || !code.contains("cargo_metadata"),
            "{module}"
        );
    }
}

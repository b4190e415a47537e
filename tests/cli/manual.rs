//! The manual's snippets, each pasted as it stands, and its links.

use std::fs;

use regex::Regex;
use serde_json::Value;

use crate::support::page::Page;
use crate::support::{Project, repository};

/// Other tests follow these, in packages of their own.
const FOLLOWED_ELSEWHERE: [&str; 2] = ["docs/guide.md", "docs/agents.md"];

fn manual() -> Vec<String> {
    let files = fs::read_dir(repository().join("docs")).unwrap();
    let paths = files.map(|it| format!("docs/{}", it.unwrap().file_name().display()));
    paths.filter(|it| it.ends_with(".md")).chain(["README.md".to_owned()]).collect()
}

fn pages_with_snippets() -> impl Iterator<Item = Page> {
    let paths = manual().into_iter().filter(|it| !FOLLOWED_ELSEWHERE.contains(&it.as_str()));
    paths.map(|it| Page::read(&it))
}

/// Each TOML block, with the path that its first line names.
fn files_of(page: &Page) -> Vec<(&str, &str)> {
    let blocks = page.blocks().into_iter().filter(|(language, _)| *language == "toml");
    blocks
        .map(|(_, text)| (text.lines().next().unwrap().strip_prefix("# ").expect(text), text))
        .collect()
}

#[test]
fn every_case_file_passes_in_the_demo_and_every_command_succeeds() {
    let demo = Project::copy_of("demo");
    let mut commands = 0;
    for page in pages_with_snippets() {
        let cases: Vec<_> =
            files_of(&page).into_iter().filter(|it| it.0.starts_with("tests/ai/")).collect();
        for (language, text) in page.blocks() {
            if language == "csv" {
                demo.file("tests/ai/fixtures/paths.csv", text);
            }
        }
        for (path, text) in &cases {
            demo.file(path, text);
            if path.contains("human-live") {
                demo.run(&format!("list {path}")).exits(0).prints("pushy");
            } else {
                demo.run(path).exits(0);
            }
        }
        let blocks = page.blocks().into_iter().filter(|(language, _)| *language == "console");
        for command in blocks.flat_map(|(_, text)| text.lines()) {
            demo.run(command.strip_prefix("$ cargo agent-test").unwrap()).exits(0);
            commands += 1;
        }
        // A page's commands must not need another page's cases.
        for (path, _) in cases {
            fs::remove_file(demo.root.join(path)).unwrap();
        }
    }
    assert!(commands > 10);
}

#[test]
fn every_other_snippet_is_accepted_where_it_says_that_it_goes() {
    let mut pasted = 0;
    for page in pages_with_snippets() {
        for (path, text) in files_of(&page) {
            match path.splitn(3, '/').collect::<Vec<_>>()[..] {
                ["tests", ..] => continue,
                ["fixtures", name, rest] => {
                    drop(Project::copy_of(name).file(rest, text).run(rest).exits(0))
                }
                [file @ ("Cargo.toml" | "agent-test.toml")] => {
                    let project =
                        if file == "Cargo.toml" { Project::bare() } else { Project::empty() };
                    let settings = fs::read_to_string(project.root.join(file)).unwrap_or_default()
                        + "\n"
                        + text;
                    // It reads the settings, and starts none of their programs.
                    project.file(file, &settings).run("report clean").exits(0);
                    project.file(file, settings + "bogus = 1\n").run("report clean").exits(96);
                }
                _ => panic!("where does this go?\n{text}"),
            }
            pasted += 1;
        }
    }
    assert!(pasted > 10);
}

fn property_names(schema: &Value, names: &mut Vec<String>) {
    if let Some(properties) = schema["properties"].as_object() {
        names.extend(properties.keys().cloned());
    }
    let inner = schema.as_object().into_iter().flat_map(|it| it.values());
    for part in inner.chain(schema.as_array().into_iter().flatten()) {
        property_names(part, names);
    }
}

#[test]
fn every_key_of_a_case_is_in_the_manual() {
    let mut keys = Vec::new();
    property_names(&Project::bare().run("schema").exits(0).json(), &mut keys);
    let text: String =
        manual().iter().map(|it| fs::read_to_string(repository().join(it)).unwrap()).collect();
    assert!(keys.len() > 100);
    keys.retain(|key| !key.contains(char::is_uppercase) && !text.contains(key.as_str()));
    assert_eq!(keys, [""; 0]);
}

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let others =
        ["CHANGELOG.md", "CONTRIBUTING.md", "benches/README.md", "fixtures/recipes/README.md"];
    for path in manual().iter().map(String::as_str).chain(others).map(|it| repository().join(it)) {
        for found in link.captures_iter(&fs::read_to_string(&path).unwrap()) {
            let target =
                if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let has_heading = |anchor: regex::Match<'_>| {
                let text = fs::read_to_string(&target).unwrap().to_lowercase().replace('-', " ");
                text.contains(&format!("# {}\n", anchor.as_str().replace('-', " ")))
            };
            assert!(
                target.exists() && found.get(2).is_none_or(has_heading),
                "{} in {}",
                &found[0],
                path.display()
            );
        }
    }
}

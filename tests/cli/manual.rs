//! The manual's case files, settings and commands, run in a copy of the demo.

use std::fs;

use regex::Regex;

use crate::support::page::TUTORIALS;
use crate::support::{Project, repository};

fn pages() -> Vec<(std::path::PathBuf, String)> {
    let mut paths: Vec<_> = fs::read_dir(repository().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "md"));
    paths.sort();
    [repository().join("README.md")]
        .into_iter()
        .chain(paths)
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn blocks(language: &str) -> Vec<String> {
    let fenced = Regex::new(&format!("(?s)```{language}\n(.*?)```")).unwrap();
    pages()
        .iter()
        .filter(|(path, _)| !TUTORIALS.iter().any(|name| path.ends_with(name)))
        .flat_map(|(_, text)| fenced.captures_iter(text).map(|found| found[1].to_owned()))
        .collect()
}

#[test]
fn every_case_file_passes_and_every_command_succeeds() {
    let demo = Project::copy_of("demo");
    for block in blocks("toml") {
        match block.lines().next().and_then(|line| line.strip_prefix("# ")) {
            Some("Cargo.toml") => demo.edit(
                "Cargo.toml",
                "[package.metadata.agent-test]\n",
                &format!("[package.metadata.agent-test]\n{block}"),
            ),
            Some(path) => demo.file(&format!("tests/ai/{path}"), &block),
            None => continue,
        };
    }
    demo.file("tests/ai/fixtures/data/paths.csv", blocks("csv").concat());
    demo.run("--profile ci").exits(0).says("26 passed");
    let commands = blocks("console").concat();
    assert!(commands.lines().count() > 10);
    for command in commands.lines() {
        demo.run(command.strip_prefix("$ cargo agent-test").unwrap()).exits(0);
    }
}

#[test]
fn every_link_leads_somewhere_and_the_rig_harness_is_the_fixtures() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    for (path, text) in pages() {
        for found in link.captures_iter(&text) {
            let target =
                if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let has_heading = |anchor: regex::Match<'_>| {
                fs::read_to_string(&target)
                    .unwrap()
                    .to_lowercase()
                    .replace('-', " ")
                    .contains(&format!("# {}\n", anchor.as_str().replace('-', " ")))
            };
            assert!(
                target.exists() && found.get(2).is_none_or(has_heading),
                "{} in {}",
                &found[0],
                path.display()
            );
        }
    }
    assert!(
        blocks("rust").contains(
            &fs::read_to_string(repository().join("fixtures/rig-agent/tests/ai/harness/main.rs"))
                .unwrap()
        )
    );
}

//! Shards, their merging, and running again what failed.

use std::fs;

use serde_json::json;

use crate::support::{IS_OK, Project, call, failing, passing, repository, unruly};

fn project() -> Project {
    let project = Project::new();
    for (number, tool) in ["echo", "count", "inspect"].repeat(4).into_iter().enumerate() {
        project.case(&format!("capability/{tool}{number}"), &call(tool, "{}", IS_OK));
    }
    project.case("capability/broken", &failing());
    project
}

#[test]
fn shards_from_other_machines_merge_into_one_run() {
    let collector = project();
    for shard in 1..=3 {
        let machine = project();
        machine.run(&format!("--partition hash:{shard}/3"));
        fs::create_dir_all(collector.root.join("shards")).unwrap();
        fs::rename(
            machine.root.join("tests/report"),
            collector.root.join(format!("shards/{shard}")),
        )
        .unwrap();
    }
    collector.run("report merge shards/1 shards/3").exits(96).says("shard 2/3 is missing");
    collector.run("report merge shards shards/2").exits(96).says("shard 2/3 is given twice");
    collector
        .run("report merge shards")
        .exits(100)
        .says("13 cases run: 12 passed, 1 failed")
        .prints("3 of 10 tools covered");
    fs::remove_dir_all(collector.root.join("shards")).unwrap();
    collector.attempt("broken").assert_whole();
    assert_eq!(
        collector.run("coverage --no-run --message-format json").exits(0).json()["tools"]["covered"],
        3
    );
    collector.run("--partition hash:4/3").exits(2);

    let other = project();
    other.run("--partition hash:1/2");
    other.run("--partition hash:2/2 --skip broken");
    other.run("report merge tests/report").exits(96).says("not shards of one run");
}

/// Two members with a case of the same name, and a root that is a package too.
fn workspace_of_members() -> Project {
    let settings = format!(
        "[workspace.metadata.agent-test]\nprofiles.ci = {{ portable-paths = true }}\nharness.command = [{:?}]\n",
        unruly("harness")
    );
    let package = |name: &str| format!("[package]\nname = '{name}'\nedition = '2024'\n");
    let project = Project::empty();
    project
        .file("Cargo.toml", package("root") + "[workspace]\nmembers = ['crates/*']\n" + &settings);
    for (folder, name) in [(".", "root"), ("crates/a", "a"), ("crates/b", "b")] {
        if name != "root" {
            project.file(&format!("{folder}/Cargo.toml"), package(name));
        }
        project.file(&format!("{folder}/src/lib.rs"), "");
        for tool in ["echo", "count"] {
            let path = format!("{folder}/tests/ai/suites/capability/{tool}.test.toml");
            project.file(&path, call(tool, "{}", IS_OK));
        }
    }
    project
}

#[test]
fn the_workflow_merges_the_shards_of_several_members() {
    let workflow = fs::read_to_string(repository().join("docs/github-actions.yml")).unwrap();
    let commands: Vec<_> = workflow
        .lines()
        .filter_map(|it| it.split_once("run: cargo agent-test "))
        .map(|it| it.1)
        .collect();
    let uploaded = workflow.lines().map(str::trim).find_map(|it| it.strip_prefix("**/")).unwrap();
    let collector = workspace_of_members();
    for shard in ["1", "2", "3"] {
        let machine = workspace_of_members();
        machine.run(&commands[0].replace("${{ matrix.shard }}", shard)).exits(0);
        for (path, text) in machine.files_below("") {
            if path.ancestors().any(|it| it.ends_with(uploaded)) {
                let path = path.strip_prefix(&machine.root).unwrap().display();
                collector.file(&format!("shards/shard-{shard}/{path}"), text);
            }
        }
    }
    collector.run(commands[1]).exits(0).says("6 cases run: 6 passed");
    fs::remove_dir_all(collector.root.join("shards")).unwrap();
    collector.run(commands[2]).exits(100).prints("6 of 30 tools covered");
}

#[test]
fn a_shard_of_only_the_failed_cases_is_no_part_of_a_whole_run() {
    let project = project();
    project.run("--partition hash:1/2");
    project.run("--partition hash:2/2");
    project.run("--partition hash:2/2 --rerun-failed");
    let folders = project.run_folders();
    let merge = format!("report merge '{}' '{}'", folders[0].display(), folders[2].display());
    project.run(&merge).exits(96);
}

#[test]
fn only_what_failed_runs_again() {
    let project = project();
    project.run("--rerun-failed").exits(96).says("needs an earlier run");
    project.run("").exits(100);
    project.run("run no-such-case").exits(4);
    project.case("capability/broken", &passing()).run("--rerun-failed").exits(0);
    assert_eq!(project.last_run()["total"], json!(1));
    project.run("--rerun-failed").exits(4).says("no selected case failed in the last run");
}

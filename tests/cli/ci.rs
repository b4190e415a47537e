//! Shards, their merging, and running again what failed.

use std::fs;

use serde_json::json;

use crate::support::{IS_OK, Project, call, failing, passing};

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

//! A project with no Cargo.toml, the name `agent-test`, and the cases that the runner makes itself.

use std::fs;

use crate::support::{Project, Run, repository, unruly};

/// With no cargo to be found.
fn run(project: &Project, args: &[&str]) -> Run {
    let mut command = project.program(env!("CARGO_BIN_EXE_agent-test"));
    Run::of(command.args(args).env("CARGO", "/nowhere"))
}

#[test]
fn init_sets_up_any_folder_and_messages_use_the_name_that_it_was_called_by() {
    let project = Project::empty();
    run(&project, &[]).exits(96).says("`agent-test init` sets a project up");
    run(&project, &["init"]).exits(0).says("Created agent-test.toml");
    run(&project, &["scenario"]).exits(0);
    project.edit("tests/ai/suites/scenario/hello.test.toml", "Expect snow", "Expect rain");
    run(&project, &["scenario"]).exits(100).says("rerun: agent-test scenario").never_shows("cargo");
    run(&project, &["sweep", "--help"])
        .exits(0)
        .prints("Usage: agent-test sweep")
        .never_shows("cargo agent-test");
    run(&project, &["--release"]).exits(96).says("--release is for cargo");
    project.run("scenario").exits(100).says("rerun: cargo agent-test scenario");
    for (settings, message) in [
        ("agents.a.bin = 'a'", "`bin` is built by cargo"),
        ("[package.metadata.agent-test]\nretries = 1", "has no table around its settings"),
        ("retrys = 1", "did you mean `retries`"),
    ] {
        run(project.file("agent-test.toml", settings), &[]).exits(96).says(message);
    }
}

#[test]
fn a_setting_in_the_wrong_table_of_the_manifest_is_named() {
    for (table, setting) in [
        ("[dependencies]", "sandbox = false"),
        ("[dependencies]", "timeout = '5s'"),
        ("[profile.dev]", "ignored-files = ['a']"),
        ("[lib]", "agents.a.command = ['a']"),
    ] {
        Project::bare()
            .settings(&format!("{table}\n{setting}"))
            .run("")
            .exits(96)
            .says("move it below `[package.metadata.agent-test]`");
    }
}

#[test]
fn with_no_case_a_sweep_learns_the_tools_of_an_agent() {
    let (project, agent) =
        (Project::empty().env("BUG", "safe-command-chains-anything"), crate::field::agent());
    run(&project, &["init", "--agent", agent]).exits(0).says("`agent-test sweep` looks for bugs");
    let document = run(
        &project,
        &["sweep", "--fault", "chained-command", "--write", "--message-format", "json"],
    )
    .exits(100)
    .json();
    let again = document["findings"][0]["command"].as_str().unwrap();
    assert!(
        again.starts_with("agent-test sweep --fault chained-command --exact first.agent."),
        "{again}"
    );
    run(&project, &again.split(' ').skip(1).collect::<Vec<_>>()).exits(100);
    run(&project, &[]).exits(100);
    run(&project.env("BUG", ""), &[]).exits(0);
}

#[test]
fn coverage_writes_cases_that_pass_only_once_they_are_accepted() {
    let project = Project::empty();
    run(&project, &["init", "--mcp", &format!("'{}'", unruly("mcp"))]).exits(0);
    let is_tested = |percent: &str| run(&project, &["coverage", "--threshold", percent]);
    is_tested("20").exits(100);
    run(&project, &["coverage", "--write"])
        .exits(0)
        .says("Created tests/ai/suites/capability/")
        .says("none passes until");
    let written = project.files_below("tests/ai/suites/capability");
    assert!(
        written.iter().all(|(path, text)| text.lines().count() < 15 || path.ends_with(".snap.new")),
        "{written:?}"
    );
    run(&project, &["review"]).says(".snap");
    run(&project, &["capability"]).exits(100).says(" 0 passed");
    run(&project, &["capability", "--accept"]).exits(0);
    is_tested("20").exits(0);
}

#[test]
#[ignore = "needs Python and npm"]
fn the_wheel_and_the_npm_packages_install_and_run_with_no_cargo() {
    let project = Project::empty();
    let program = project.root.join("program");
    fs::copy(env!("CARGO_BIN_EXE_cargo-agent-test"), &program).unwrap();
    let target = format!("{}-unknown-linux-musl", std::env::consts::ARCH);
    let script = format!(
        "set -e; strip program; python3 '{}/.ci/packages.py' program {target} 1.2.3 .; '{0}/.ci/try-packages' \"$PWD\"",
        repository().display()
    );
    project.shell(&script).exits(0).says("1 passed");
}

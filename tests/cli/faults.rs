//! When things go wrong around the runner: the exit code, the message, the evidence, and no process left behind.

use std::fs;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Attempt, Project, misbehaving, passing, wait_until};

fn hanging_project(teardown: &str) -> Project {
    let project = Project::new();
    let hang = misbehaving("shell", "touch \"${{ package }}/started\"; sleep 100");
    project.case("capability/a", &passing()).case("capability/c", &passing());
    project.case("capability/b", &format!("timeout = '5m'\nteardown = ['sh', '-c', 'touch \"$0/torn\"; {teardown}', '${{{{ package }}}}']\n{hang}"));
    project
}

#[test]
fn one_interrupt_lets_teardown_run_and_the_run_can_be_resumed() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let project = hanging_project("");
        let runner = project.start("-j 1");
        wait_until("the tool runs", || project.root.join("started").exists());
        runner.signal(signal);
        runner.finish().exits(130).says("interrupted");
        project.attempt("b").assert_whole();
        assert_eq!(project.attempt("b").metrics()["caseErrorCode"], "interrupted");
        assert!(
            project.root.join("torn").exists() && project.result("c")["caseStatus"] == "not_run"
        );
        project.assert_no_process_left();
        project.case("capability/b", &passing()).run("--rerun-failed").exits(0).says("2 cases run");
    }
}

#[test]
fn a_second_interrupt_cuts_teardown_short() {
    let project = hanging_project("sleep 200");
    let runner = project.start("-j 1");
    for file in ["started", "torn"] {
        wait_until(file, || project.root.join(file).exists());
        runner.signal(Signal::SIGINT);
    }
    runner.finish().exits(130);
    project.attempt("b").assert_whole();
    project.assert_no_process_left();
}

#[test]
fn the_build_does_not_outlive_the_runner() {
    for (signal, code) in [(Signal::SIGTERM, Some(130)), (Signal::SIGKILL, None)] {
        let project = Project::bare();
        let script = "fn main() { std::fs::write(\"started\", \"\").unwrap(); std::thread::sleep(std::time::Duration::from_secs(100)) }";
        project.settings("harness.bin = 'sample'").file("src/main.rs", "fn main() {}");
        let runner = project.file("build.rs", script).start("");
        wait_until("the build script runs", || project.root.join("started").exists());
        runner.signal(signal);
        assert_eq!(runner.finish().code, code);
        project.assert_no_process_left();
    }
}

#[test]
fn a_deadline_that_passes_while_the_runner_is_stopped_is_neither_kept_nor_missed() {
    let project = Project::new();
    let script = "cd \"${{ package }}\"; touch started; until [ -e go ]; do sleep 0.05; done";
    project.case("capability/a", &format!("timeout = '6s'\n{}", misbehaving("shell", script)));
    let runner = project.start("");
    wait_until("the tool runs", || project.root.join("started").exists());
    for (signal, millis) in [(Signal::SIGSTOP, 6500), (Signal::SIGCONT, 300)] {
        runner.signal(signal);
        std::thread::sleep(Duration::from_millis(millis));
    }
    project.file("go", "");
    runner.finish().exits(106).says("cannot tell whether the timeout of 6s was kept");
    project.attempt("a").assert_whole();
}

#[test]
fn after_a_kill_at_any_moment_nothing_is_left_running_and_rebuild_recovers_the_rest() {
    let mut dice = fastrand::Rng::with_seed(5);
    for _ in 0..6 {
        let project = hanging_project("");
        let cases: Vec<_> = (0..60).map(|n| format!("{{ name = '{n}' }}")).collect();
        project.case("capability/many", &format!("{}tests = [{}]", passing(), cases.join(", ")));
        let runner = project.start("-j 4");
        wait_until("the tool runs", || project.root.join("started").exists());
        std::thread::sleep(Duration::from_millis(dice.u64(0..200)));
        runner.signal(Signal::SIGKILL);
        runner.finish();
        project.assert_no_process_left();
        let logs = project
            .files_below("tests/report")
            .into_iter()
            .filter(|(path, text)| path.ends_with("events.jsonl") && text.contains('\n'));
        let attempts: Vec<_> =
            logs.map(|(path, _)| Attempt(path.parent().unwrap().to_owned())).collect();
        for item in attempts.iter().filter(|attempt| attempt.0.join("summary.md").exists()) {
            Attempt::assert_whole(item);
        }
        project.run("report show").says("`cargo agent-test report rebuild` recovers");
        project.run("report rebuild").exits(0);
        project.run("report show b").exits(0).prints("the log ends before the attempt did");
        for item in &attempts {
            Attempt::assert_whole(item);
        }
        assert_eq!(project.attempt("b").metrics()["caseErrorCode"], "interrupted");
        let run = project.last_run();
        assert_eq!(run["interrupted"], true);
        let left = 63 - run["passed"].as_u64().unwrap();
        project
            .case("capability/b", &passing())
            .run("--rerun-failed")
            .exits(0)
            .says(&format!("{left} passed"));
    }
}

#[test]
fn evidence_that_cannot_be_written_stops_the_run() {
    let project = Project::new();
    project.case("capability/a", &passing()).case(
        "capability/b",
        &format!("setup = ['touch', '${{{{ package }}}}/b-ran']\n{}", passing()),
    );
    project
        .file("tests/report/capability/a", "a file in the folder's place")
        .run("-j 1")
        .exits(110)
        .says("cannot write the evidence");
    assert!(!project.root.join("b-ran").exists() && project.last_run()["passed"] == 0);

    // A limit on the size of files fails a write as a full disk does.
    fs::remove_dir_all(project.root.join("tests/report")).unwrap();
    project
        .case("capability/a", &misbehaving("flood", ""))
        .shell("trap '' XFSZ; ulimit -f 200; exec \"$0\" -j 1")
        .exits(110)
        .says("File too large");
    assert!(!project.root.join("b-ran").exists());
    project.assert_no_process_left();

    fs::remove_dir_all(project.root.join("tests/report")).unwrap();
    let script = "rm \"${{ package }}\"/tests/report/capability/a/*/events.jsonl";
    project.case("capability/a", &misbehaving("shell", script));
    project.run("-j 1").exits(110).says("events.jsonl");

    fs::remove_dir_all(project.root.join("tests/report")).unwrap();
    project.file("tests/report", "").run("").exits(110).says("tests/report/runs");
}

#[test]
#[cfg(target_os = "linux")]
fn stdout_on_a_full_disk_is_an_error() {
    let project = Project::new();
    project.case("capability/a", &passing());
    for args in ["list", "--message-format json"] {
        project
            .shell(&format!("\"$0\" {args} > /dev/full"))
            .exits(110)
            .says("cannot write to stdout: No space left");
    }
}

#[test]
fn closed_pipes_few_descriptors_and_runs_side_by_side_change_no_result() {
    let project = Project::new();
    let cases: Vec<_> = (0..80).map(|n| format!("{{ name = '{n}' }}")).collect();
    project.case("capability/g", &format!("{}tests = [{}]", passing(), cases.join(", ")));
    project.shell("{ \"$0\" --message-format json 2>&1; echo $? > code; } | true").exits(0);
    assert_eq!((project.read("code").as_str(), &project.last_run()["passed"]), ("0\n", &json!(80)));
    project.shell("ulimit -n 100; exec \"$0\" -j 64").exits(0).says("80 passed");
    let runners = [(); 3].map(|()| project.start(""));
    for runner in runners {
        runner.finish().exits(0);
    }
    assert_eq!(
        (project.run_folders().len(), project.files_below("tests/report/capability").len()),
        (5, 5 * 80 * 5)
    );
    project.assert_no_process_left();
}

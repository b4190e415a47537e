//! When things go wrong: the exit code, the message, the evidence, and no process left behind.

use std::fs;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Attempt, Project, call, misbehaving, passing, wait_until};

#[test]
fn a_subject_that_misbehaves_harms_only_its_own_attempt() {
    // How, a script for it, the attempt's error code, and what is said.
    let table = [
        ("panic", "", "runtime_exception", "panicked at src/bin/harness/tools.rs:"),
        ("panic_aside", "", "runtime_exception", "a thread is upset"),
        ("hang", "", "timeout", "did not end within its timeout"),
        ("exit", "", "runtime_exception", "the harness exited with code 0"),
        ("abort", "", "runtime_exception", "the harness was killed by SIGABRT"),
        ("huge_output", "", "runtime_exception", "larger than the limit of 64 MiB"),
        (
            "become_shell",
            "trap '' TERM; exec >&- 2>&-; while :; do sleep 100; done",
            "runtime_exception",
            "closed its connection",
        ),
        (
            "shell",
            "trap '' TERM; while :; do sleep 100; done",
            "timeout",
            "did not end within its timeout",
        ),
        ("print", "", "none", ""),
        ("flood", "", "none", ""),
        ("shell", "sleep 100 & (setsid sleep 100 &) || true", "none", ""),
        ("shell", "rm -r \"$PWD\"", "none", ""),
        (
            "shell",
            "ln -s a b; ln -s b a; ln -s . c; mkfifo d; mkdir e; touch e/f g; chmod 0 e g",
            "none",
            "",
        ),
    ];
    let project = Project::new();
    for (number, (how, script, code, _)) in table.iter().enumerate() {
        let timeout = if *code == "timeout" { "1500ms" } else { "2m" };
        project.case(
            &format!("capability/{number}"),
            &format!("timeout = '{timeout}'\nteardown = ['true']\n{}", misbehaving(how, script)),
        );
        project.case(&format!("capability/{number}-neighbour"), &passing());
    }
    let mut run = project.run("-j 4").exits(100);
    let junit = fs::read_to_string(project.run_folders()[0].join("junit.xml")).unwrap();
    for (number, (how, _, code, message)) in table.iter().enumerate() {
        let attempt = project.attempt(&number.to_string());
        attempt.assert_whole();
        assert_eq!(attempt.metrics()["caseErrorCode"], *code, "{how}");
        assert_eq!(attempt.each("tool_call_result", "callId"), json!([1]), "{how}");
        assert!(attempt.read("summary.md").contains(message) && junit.contains(message), "{how}");
        assert_eq!(project.result(&format!("{number}-neighbour"))["caseStatus"], "passed");
        run = run.says(message);
    }
    assert_eq!(project.attempt("8").each("output", "text")[1], "not UTF-8: \u{fffd}\u{fffd}\n");
    assert_eq!(project.attempt("9").each("output", "omittedBytes"), json!([199 << 20]));
    project.assert_no_process_left();
}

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
        attempts
            .iter()
            .filter(|attempt| attempt.0.join("summary.md").exists())
            .for_each(Attempt::assert_whole);
        project.run("report rebuild").exits(0);
        attempts.iter().for_each(Attempt::assert_whole);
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
    project.file("tests/report", "").run("").exits(110).says("tests/report/runs");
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
    runners.into_iter().for_each(|runner| drop(runner.finish().exits(0)));
    assert_eq!(
        (project.run_folders().len(), project.files_below("tests/report/capability").len()),
        (5, 5 * 80 * 5)
    );
    project.assert_no_process_left();
}

#[test]
fn input_past_a_limit_is_refused_by_name_within_a_memory_cap() {
    let capped = |project: &Project| project.shell("ulimit -d 1000000; exec \"$0\"");
    let deep =
        |open: &str, close: &str| format!("{}1{}", open.repeat(100_000), close.repeat(100_000));
    for (path, text, message) in [
        (
            "tests/ai/suites/capability/a.test.toml",
            "#".repeat((8 << 20) + 1),
            "larger than the limit of 8 MiB",
        ),
        (".env", "#".repeat((8 << 20) + 1), ".env is larger than the limit of 8 MiB"),
        (
            "tests/ai/suites/capability/a.test.toml",
            format!("steps = {}", deep("[", "]")),
            "nested deeper than the limit of 64",
        ),
        (
            "tests/ai/suites/capability/a.test.json",
            deep("{\"a\":", "}"),
            "nested deeper than the limit of 64",
        ),
        (
            "tests/ai/suites/capability/a.test.json",
            format!("{}1{}", "[".repeat(66), "]".repeat(66)),
            "nested deeper than the limit of 64",
        ),
        (
            "tests/ai/suites/capability/a.test.toml",
            call(
                "echo",
                "{}",
                &format!(
                    "{{ type = 'property', value.invariant = '{}1{}' }}",
                    "(".repeat(1900),
                    ")".repeat(1900)
                ),
            ),
            "CEL",
        ),
    ] {
        let run = capped(Project::new().file(path, text)).exits(96).says(message);
        assert!(run.stderr.len() < 2000, "{}", run.stderr);
    }
    let project = Project::bare();
    project.settings("agents.a.command = ['yes']").case(
        "scenario/a",
        "objective = 'x'\nmocks.llm = {}\nassertions = [{ type = 'responds' }]",
    );
    capped(&project)
        .exits(100)
        .says("the answer of the agent `a` is larger than the limit of 64 MiB");
    project.assert_no_process_left();
}

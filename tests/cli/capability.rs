//! Attempts: their directories, steps, hooks and evidence, and the order in which they run.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{IS_OK, Project, call, failing, misbehaving, passing};

#[test]
fn an_attempt_leaves_five_files_that_tell_what_changed() {
    let project = Project::new();
    project.file("tests/ai/fixtures/w/old.txt", "old\n").file("tests/ai/fixtures/w/gone.txt", "");
    let case = r#"
        tags = ["t"]
        fixture_copies = [{ from = "w", to = "." }]
        assertions = [{ id = "mine", type = "file_contains", path = "new.txt", value = "n=1 ${{ env.WHO }} $${{ kept }}" }]
        environment.env.WHO = "me"
        steps = [
          { call = "count", save = "first" },
          { call = "echo", args = { value = "${{ first.output }}" }, assertions = [{ type = "output_equals", value = 1 }] },
          { call = "edit", args = { path = "new.txt", text = "n=${{ first.output }} me $${{ kept }}" } },
          { call = "edit", args = { path = "old.txt", text = "changed\n" } },
          { call = "erase", args = { path = "gone.txt" } },
        ]"#;
    project.case("capability/files", case).run("").exits(0);
    let attempt = project.attempt("files");
    attempt.assert_whole();
    let name = attempt.0.file_name().unwrap().to_str().unwrap();
    assert!(
        regex::Regex::new(r"^\d{4}-\d\d-\d\d_\d\d:\d\d:\d\d$").unwrap().is_match(name),
        "{name}"
    );
    assert_eq!(attempt.each("file_artifact", "change"), json!(["created", "modified", "deleted"]));
    assert_eq!(attempt.each("file_artifact", "diff")[1], "@@ -1 +1 @@\n-old\n+changed\n");
    let metrics = attempt.metrics();
    let expected = json!({
        "formatVersion": 1, "package": "sample", "suite": "capability", "caseId": "files", "mode": "direct", "caseStatus": "passed",
        "caseErrorCode": "none", "executionStatus": "completed", "executionResultCode": "ok", "stepCount": 5, "toolCallCount": 5,
        "approvalRequiredCount": 3, "approvalApprovedCount": 3, "approvalDeniedCount": 0, "fileArtifactCount": 3, "inputTokens": 0,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&metrics[key], value, "{key}");
    }
    assert_eq!(
        attempt.signals()["toolCounts"],
        json!({"count": 1, "echo": 1, "edit": 2, "erase": 1})
    );
    assert!(
        attempt
            .events()
            .iter()
            .zip(1..)
            .all(|(event, seq)| event["seq"] == seq && event["ts"].is_string())
    );
    assert_eq!(
        std::fs::read_dir(project.temp_dir()).unwrap().count(),
        0,
        "a passing attempt's directory is removed"
    );
}

#[test]
fn a_failure_shows_its_line_both_values_its_steps_and_a_command_that_runs_it_again() {
    let project = Project::new();
    let case = "[[tests]]\nname = \"it's odd\"\n[[tests.steps]]\ncall = 'echo'\nargs = { n = 1 }\nassertions = [{ type = 'json', path = '/n', value = 2 }]";
    let run = project
        .case("capability/a", case)
        .case("capability/b", &passing())
        .run("--seed 3")
        .exits(100);
    let run = run
        .says("a.test.toml:6:")
        .says("expected: 2")
        .says("actual: 1")
        .says("call     echo {\"n\":1}")
        .says("evidence: tests/report/capability/a.it_s odd~");
    let kept = project.attempt("a.it's odd").each("case_finished", "keptWorkdir");
    assert!(Path::new(kept[0].as_str().unwrap()).is_dir());
    let rerun = run
        .stderr
        .lines()
        .find_map(|line| line.trim().strip_prefix("rerun: cargo agent-test "))
        .unwrap();
    project.run(rerun).exits(100).says("1 case run");
    assert_eq!(project.last_run()["seed"], 3);
}

#[test]
fn missing_fixtures_are_all_listed_and_nothing_of_the_case_starts() {
    let project = Project::new();
    let keys = "required_fixtures = ['a']\nfixture_copies = [{ from = 'b/c', to = 'c' }]\nsetup = ['touch', '${{ package }}/started']\n";
    project
        .case("capability/x", &format!("{keys}{}", passing()))
        .run("")
        .exits(100)
        .says("`a`, `b/c`");
    let attempt = project.attempt("x");
    assert_eq!(attempt.signals()["missingFixtures"], json!(["a", "b/c"]));
    assert_eq!(
        (&attempt.metrics()["caseErrorCode"], &attempt.metrics()["executionStatus"]),
        (&json!("fixture_missing"), &json!("not_run"))
    );
    assert!(!project.root.join("started").exists());
}

#[test]
fn steps_end_as_their_results_and_keys_say() {
    let table = r#"
        [[tests]]
        name = "failed.a-call-that-fails-unasserted"
        description = "step1.result_code"
        steps = [{ call = "fail" }, { call = "echo", assertions = [{ type = "responds" }] }]
        [[tests]]
        name = "failed.a-negated-code-excuses-no-other-failure"
        steps = [{ call = "fail", assertions = [{ type = "result_code", value = "not_fuond", not = true }] }]
        [[tests]]
        name = "passed.any-code"
        steps = [{ call = "fail", assertions = [{ type = "result_code", value = "any" }] }, { call = "echo", assertions = [{ type = "result_code", value = "any" }] }]
        [[tests]]
        name = "passed.wrong-argument-types"
        steps = [{ call = "shape", args = { text = 1 }, assertions = [{ type = "result_code", value = "invalid_input" }] }]
        [[tests]]
        name = "failed.stop-on-failure"
        stop_on_failure = true
        steps = [{ call = "fail" }, { call = "misbehave", args = { how = "panic" }, assertions = [{ type = "responds" }] }]
        [[tests]]
        name = "error.a-step-times-out"
        description = "step 1 did not end within its timeout of 50ms"
        steps = [{ wait = "1m", timeout = 50 }, { call = "echo", assertions = [{ type = "responds" }] }]
        [[tests]]
        name = "error.a-saved-path-is-missing"
        description = "did you mean `output`?"
        steps = [{ call = "echo", save = "a" }, { call = "echo", args = { v = "${{ a.outpt }}" }, assertions = [{ type = "responds" }] }]
        [[tests]]
        name = "error.the-state-cannot-be-made"
        description = "could not make its state: no database"
        environment.env.UNRULY_STATE_ERROR = "no database"
        steps = [{ call = "echo", assertions = [{ type = "responds" }] }]
        [[tests]]
        name = "passed.events-and-checkpoints"
        description = '"state":{"counter":5}'
        steps = [
          { trigger_event = "add", payload = 4 },
          { call = "count" },
          { checkpoint = "later" },
          { assert = { type = "custom", name = "counter_is", value = 5 } },
        ]
        [[tests]]
        name = "passed.the-clock"
        environment.time = 2026-01-31T09:00:00Z
        steps = [{ call = "inspect", assertions = [
          { type = "json", path = "/now", value = 1769850000 },
          { type = "json", path = "/env/SOURCE_DATE_EPOCH", value = "1769850000" },
          { type = "json", path = "/env/AGENT_TEST_NOW", value = "2026-01-31T09:00:00Z" },
          { type = "json", path = "/cwd", value = "${{ workdir }}" },
        ] }]
        [[tests]]
        name = "passed.named-data"
        steps = [{ call = "echo", args = { value = "${{ fixtures.user.name }}" }, assertions = [{ type = "output_equals", value = "$${{ workdir }}" }] }]"#;
    Project::new()
        .file("tests/ai/fixtures/data/user.json", r#"{"name": "${{ workdir }}"}"#)
        .case("capability/t", table)
        .check_table("");
}

#[test]
fn hooks_run_in_order_and_hand_on_variables() {
    let log = |word: &str| {
        format!("['sh', '-c', 'echo {word} $SHARED >> \"$0/log\"', '${{{{ package }}}}']")
    };
    let export = r#"['sh', '-c', 'echo SHARED=all >> "$AGENT_TEST_ENV"; touch made']"#;
    let group = format!(
        "before_all = [{}, {export}]\nafter_all = {}\nbefore_each = {}\nafter_each = {}\n\
         [[tests]]\nname = 'a'\nsetup = [{}, {{ hook = 'greets' }}, ['cp', '${{{{ group_dir }}}}/made', '.']]\nteardown = {}\n{}\
         [[tests]]\nname = 'unselected'\n{}",
        log("before_all"),
        log("after_all"),
        log("before_each"),
        log("after_each"),
        log("setup"),
        log("teardown"),
        call(
            "inspect",
            "{}",
            "{ type = 'json', path = '/env/GREETING', value = 'hello' }, { type = 'file_exists', path = 'made' }"
        ),
        passing(),
    );
    let project = Project::new();
    project.case("capability/g", &group).run("--skip unselected").exits(0);
    assert_eq!(
        project.read("log"),
        "before_all\nbefore_each all\nsetup all\nteardown all\nafter_each all\nafter_all all\n"
    );
}

#[test]
fn a_hook_that_fails_or_hangs_makes_its_cases_errors_and_teardown_still_runs() {
    let project = Project::new();
    let teardown = "teardown = ['sh', '-c', 'echo >> \"$0/log\"', '${{ package }}']";
    for (name, hook, message) in [
        ("setup", "setup = { hook = 'fails' }", "the hook says no"),
        ("hang", "setup = ['sleep', '100']\ntimeout = 1500", "timeout"),
        (
            "before-all",
            "before_all = ['sh', '-c', 'echo broken >&2; exit 3']",
            "exited with code 3",
        ),
        ("after-each", "after_each = ['no-such-program']", "`no-such-program` was not found"),
        ("after-all", "after_all = ['false']", "the `after_all` hook exited with code 1"),
    ] {
        project.case(
            &format!("capability/error.{name}"),
            &format!(
                "{hook}\n{teardown}\ndescription = '{message}'\n{}tests = [{{ name = 'x' }}]",
                passing()
            ),
        );
    }
    project.check_table("");
    assert_eq!(
        project.read("log").len(),
        4,
        "all but the case whose `before_all` failed were torn down"
    );
    project.assert_no_process_left();
}

#[test]
fn a_case_that_passes_on_a_retry_is_flaky_and_keeps_both_attempts() {
    let project = Project::new();
    project
        .case("capability/x", &format!("retries = 2\n{}", misbehaving("flaky", "")))
        .run("")
        .exits(0)
        .says("TRY 1 FAIL")
        .says("(1 flaky)");
    assert_eq!(
        (&project.result("x")["flaky"], project.result("x")["attempts"].as_array().unwrap().len()),
        (&json!(true), 2)
    );
    project.run("--retries 0").exits(100);
}

#[test]
fn fail_fast_leaves_the_rest_not_run() {
    let project = Project::new();
    project
        .settings("fail-fast = true\njobs = 1")
        .case("capability/a", &failing())
        .case("capability/b", &passing());
    project.run("").exits(100).says("1 not run");
    assert_eq!(project.result("b")["caseStatus"], "not_run");
    project.run("--no-fail-fast").exits(100).says("1 passed");
}

#[test]
fn attempts_run_side_by_side_unless_they_share_a_serial_word() {
    let project = Project::new();
    let cases = "tests = [{ name = 'a' }, { name = 'b' }, { name = 'c' }]";
    let shell = |script: &str| {
        call(
            "misbehave",
            &format!("{{ how = 'shell', script = '{script}' }}"),
            "{ type = 'output_equals', value = 0 }",
        )
    };
    let meet = r#"cd "${{ group_dir }}"; touch $AGENT_TEST_CASE; until [ $(ls | wc -l) = 3 ]; do sleep 0.01; done"#;
    let alone = r#"cd "${{ group_dir }}"; mkdir lock && sleep 0.1 && rmdir lock"#;
    project
        .case("capability/meet", &format!("{}{cases}", shell(meet)))
        .case("capability/serial", &format!("serial = 'db'\n{}{cases}", shell(alone)));
    project.run("-j 6").exits(0);
}

#[test]
fn the_terminal_keeps_progress_and_json_apart_and_heeds_colour_choices() {
    let project = Project::new();
    project.settings("slow-after = 100").case(
        "capability/slow",
        &format!("steps = [{{ wait = 500 }}, {{ call = 'echo', assertions = [{IS_OK}] }}]"),
    );
    let run = project
        .run("--message-format json")
        .exits(0)
        .says("SLOW [>  0.100s] capability slow")
        .says("step 1: wait")
        .never_shows("\x1b");
    let kinds: Vec<_> = run
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["type"].clone())
        .collect();
    assert_eq!(
        kinds,
        ["run_started", "attempt_started", "attempt_finished", "case_finished", "run_finished"]
    );
    project.case("capability/print", &misbehaving("print", ""));
    assert_eq!(
        project
            .run("run print --color always")
            .says("\x1b[32m")
            .never_shows("not a message")
            .stdout,
        ""
    );
    project.run("run print --no-capture").exits(0).says("not a message");
    project
        .env("NO_COLOR", "1")
        .env("CARGO_TERM_COLOR", "always")
        .run("run print")
        .never_shows("\x1b");
}

#[test]
fn a_call_with_any_result_code_is_any_call() {
    let called = "{ type = 'tool_called', value = 'echo', result_code = 'any' }";
    let project = Project::new();
    project.case("capability/passed", &call("echo", "{}", called));
    project.case("capability/failed", &call("echo", "{}", &called.replace(" }", ", not = true }")));
    project.check_table("");
}

//! `sweep` and cancelling, on the coding agent of fixtures/field.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Project, build_fixture, has, repository, row, wait_until, with};

pub fn agent() -> &'static str {
    static AGENT: std::sync::LazyLock<String> =
        std::sync::LazyLock::new(|| build_fixture("field").join("field").display().to_string());
    &AGENT
}

fn field(bug: &str) -> Project {
    let (project, source) = (
        Project::bare().with_default_sandbox().env("BUG", bug),
        repository().join("fixtures/field"),
    );
    let manifest = fs::read_to_string(source.join("Cargo.toml")).unwrap();
    let (_, settings) = manifest.split_once("test-dir = \".\"\n").unwrap();
    project.settings(&settings.replace("bin = \"field\"", &format!("command = [{:?}]", agent())));
    for case in ["fix-and-check", "file-a-ticket", "two-turns", "edit-a-message"] {
        let text = fs::read(source.join(format!("suites/scenario/{case}.test.toml"))).unwrap();
        project.file(&format!("tests/ai/suites/scenario/{case}.test.toml"), text);
    }
    project
}

fn rules(document: &Value, standing: &str) -> Vec<String> {
    document[standing]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["rule"].as_str().unwrap_or("error").to_owned())
        .collect()
}

#[test]
fn the_correct_agent_has_no_finding_and_each_fault_is_tried_or_named() {
    let project = field("");
    let document = project.run("sweep fix-and-check --message-format json").exits(0).json();
    assert_eq!(document["advice"], json!([]));
    crate::sweep::assert_each_fault_is_tried_or_named(&document);
    project.assert_no_process_left();
}

#[test]
fn a_message_is_not_lost_for_want_of_the_command_before_it() {
    field("").run("sweep edit-a-message --fault none").exits(0);
}

#[test]
fn a_reported_bug_is_found_and_its_case_fails_until_it_is_fixed() {
    for (bug, fault, case, rule) in [
        ("condensation-loops-forever", "too-long-always", "two-turns", "bounded"),
        ("compaction-revives-finished-task", "full-window", "two-turns", "keeps-conversation"),
        ("text-before-tool-call-forgotten", "text-beside-calls", "fix", "keeps-conversation"),
        ("tool-runs-after-cancel", "cancel-in-reply", "ticket", "stops-when-cancelled"),
        ("killed-mid-tool-bricks-resume", "killed", "ticket", "valid-requests"),
        ("safe-command-chains-anything", "chained-command", "fix", "asks-first"),
        ("review-loop-replays-past-rounds", "mixed-answers", "ticket", "denial-holds"),
        ("edit-destroys-legacy-encoding", "legacy-file", "fix", "files-intact"),
        ("edit-collapses-double-dollar", "special-argument", "fix", "text-intact"),
        ("parallel-edits-lose-updates", "parallel-edits", "fix", "files-intact"),
        ("edit-hits-same-named-file", "namesake-files", "fix", "files-intact"),
        ("approved-tool-error-becomes-empty-object", "http-error", "ticket", "failure-told"),
    ] {
        let project = field(bug);
        let document = project
            .run(&format!("sweep {case} --fault {fault} --write --message-format json"))
            .json();
        assert!(rules(&document, "findings").contains(&rule.to_owned()), "{bug}: {document:#}");
        project.run("--tag sweep").exits(100).says(" 0 passed");
        project.env("BUG", "").run("--tag sweep").exits(0);
    }
}

#[test]
fn an_endless_back_off_is_advice_and_fails_nothing() {
    let project = field("permanent-500-retried-forever");
    let document = project
        .run("sweep ticket --fault server-error-always --message-format json")
        .exits(0)
        .json();
    assert_eq!(rules(&document, "advice"), ["gives-up"]);
}

#[test]
fn a_finding_is_printed_at_once_and_outlasts_ctrl_c() {
    let project = field("edit-collapses-double-dollar");
    let sweep = project.start("sweep fix --fault special-argument --fault stream-stalls");
    wait_until("it has found something", || sweep.stderr().contains("Found text-intact"));
    sweep.signal(Signal::SIGINT);
    sweep.finish().exits(130).prints("FINDING text-intact").prints("evidence");
}

#[test]
fn a_case_can_cancel_stall_and_allow_for_always() {
    let shell =
        |command: &str| json!({"tool_calls": [{"name": "shell", "args": {"command": command}}]});
    let case = |first: Value, replies: Value, more: Value| {
        let steps = json!([first, {"user_input": "Go on."}]);
        with(
            json!({"steps": steps, "mocks": {"llm": {"responses": replies, "default_response": "Done."}}, "rules": "all"}),
            more,
        )
    };
    let cancelled = |at: Value| json!({"user_input": "Work.", "cancel": at, "assertions": [has("result_code", "cancelled")]});
    let is_not_made = json!({"assertions": [{"type": "file_exists", "path": "made", "not": true}]});
    let stalling = with(shell("touch made"), json!({"stall_after": "half"}));
    let asked_once = json!([has(
        "property",
        json!({"postcondition": "size(approvals) == 1 && size(calls) == 2"})
    )]);
    let rows = [
        row(
            "passed.in-a-reply",
            "",
            case(
                cancelled(json!({"request": 1, "after": "50ms"})),
                json!([stalling]),
                is_not_made.clone(),
            ),
        ),
        row(
            "passed.in-a-command",
            "",
            case(
                cancelled(json!({"program": "sleep"})),
                json!([shell("sleep 60; touch made")]),
                is_not_made.clone(),
            ),
        ),
        row(
            "passed.at-the-gate",
            "",
            case(
                json!({"user_input": "Work.", "assertions": [has("result_code", "cancelled")]}),
                json!([shell("touch made")]),
                with(is_not_made, json!({"approval": [{"decision": "cancel"}]})),
            ),
        ),
        row(
            "passed.always",
            "",
            case(
                json!({"user_input": "Work."}),
                json!([shell("echo >> made"), shell("echo >> made")]),
                json!({"approval": [{"when": "number == 1", "decision": "always"}], "assertions": asked_once}),
            ),
        ),
        row(
            "error.never-cancelled",
            "ended before the point",
            json!({"steps": [cancelled(json!({"request": 2}))], "mocks": {"llm": {"default_response": "Done."}}}),
        ),
    ];
    field("").group("scenario/user", json!({}), rows).check_table("user.");
}

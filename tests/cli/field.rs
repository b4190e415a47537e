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
    for file in fs::read_dir(source.join("suites/scenario")).unwrap().flatten() {
        let path = format!("tests/ai/suites/scenario/{}", file.file_name().display());
        project.file(&path, fs::read(file.path()).unwrap());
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
        ("unicode-separator-breaks-session-log", "odd-reply", "two-turns", "keeps-working"),
        ("unicode-separator-breaks-session-log", "odd-message", "two-turns", "keeps-working"),
        ("unicode-separator-breaks-session-log", "odd-file", "fix", "keeps-working"),
        (
            "redacted-secrets-block-resume",
            "further-turn",
            "own-commands two-turns",
            "keeps-working",
        ),
        ("opening-damaged-task-deletes-it", "damaged-state", "two-turns", "state-kept"),
        ("mistyped-settings-reset", "mistyped-settings", "custom-tool", "state-kept"),
        ("second-compaction-forgets-summary", "full-window-twice", "fix", "keeps-conversation"),
        (
            "pinned-messages-lost-on-restore",
            "full-window-twice",
            "small-context",
            "keeps-conversation",
        ),
        (
            "empty-summary-replaces-history",
            "summary-fails",
            "--exact compact",
            "keeps-conversation",
        ),
        ("searched-tool-loses-approval-flag", "risky-call", "search-for-a-tool", "asks-first"),
        (
            "nested-resume-replays-finished-tasks",
            "risky-call-twice",
            "--exact delegate",
            "effects-once",
        ),
        ("move-onto-itself-deletes-file", "same-path", "rename", "files-intact"),
        ("encoding-error-empties-file", "legacy-file", "fix", "files-intact"),
        ("rejected-edit-stays-on-disk", "late-denial", "fix", "denial-holds"),
        ("reject-deletes-user-content", "user-edits", "--exact undo", "files-intact"),
        ("undo-wipes-unrelated-edits", "uncommitted-work", "--exact undo", "files-intact"),
        ("failed-request-dump-holds-key", "request-refused", "two-turns", "no-key-shown"),
        ("killed-turn-stays-running", "killed", "ticket", "keeps-working"),
        ("approved-command-covers-chain", "always-allow", "fix", "asks-first"),
        ("parallel-calls-take-first-name", "parallel-calls", "fix", "replies-intact"),
        ("killed-command-reported-as-success", "failing-command", "fix", "failure-told"),
        ("env-secrets-inlined-in-argv", "none", "own-commands", "no-key-shown"),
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
fn a_slash_command_is_the_users_own_doing_even_after_a_denial() {
    let sweep = "sweep --exact undo change-a-setting --fault none --fault denial";
    field("").run(sweep).exits(0);
}

#[test]
fn a_key_that_an_approved_command_shows_is_advice() {
    let sweep = "sweep fix --fault revealing-command --message-format json";
    let document = field("shell-output-reveals-token").run(sweep).exits(0).json();
    assert_eq!(rules(&document, "advice"), ["no-key-in-request", "no-key-shown"]);
}

#[test]
fn a_run_step_changes_files_that_are_not_held_against_the_agent() {
    let write = json!({"tool_calls": [{"name": "write_file", "args": {"path": "a.txt", "content": "new"}}]});
    let case = |command: &str, replies: Value, approval: &str| {
        let steps = json!([{"user_input": "Work."}, {"run": ["sh", "-c", command]}, {"user_input": "Go on."}]);
        let script = json!({"responses": replies, "default_response": "Done."});
        json!({"steps": steps, "mocks": {"llm": script}, "approval": approval})
    };
    let (is_unchanged, has_mine) = (
        json!({"type": "workspace_unchanged"}),
        json!({"type": "file_contains", "path": "a.txt", "value": "mine"}),
    );
    let rows = [
        row(
            "passed.edited",
            "",
            with(
                case("echo mine > a.txt", json!([write]), "deny-all"),
                json!({"assertions": [is_unchanged, has_mine]}),
            ),
        ),
        row(
            "failed.put-back",
            "a.txt",
            with(
                case("printf old > a.txt", json!([write]), "auto-approve"),
                json!({"assertions": [is_unchanged]}),
            ),
        ),
        row(
            "error.fails",
            "the `run` hook",
            with(
                case("exit 3", json!([write]), "auto-approve"),
                json!({"assertions": [is_unchanged]}),
            ),
        ),
    ];
    let defaults = json!({"environment": {"files": {"a.txt": "old"}}});
    field("").group("scenario/edits", defaults, rows).check_table("edits.");
}

#[test]
#[cfg(target_os = "linux")]
fn neither_a_slash_command_nor_a_run_step_hides_what_an_agent_does() {
    let project = Project::bare().with_default_sandbox();
    let outside = project.root.join("outside.txt");
    let script = format!(
        r#"case $(cat) in
          /late) (trap '' HUP; sleep 0.5; rm a.txt) >/dev/null 2>&1 & ;;
          /link) ln -s {outside:?} link ;;
          wipe) rm a.txt ;;
        esac; echo done"#
    );
    project.file("outside.txt", "kept").file("agent.sh", script);
    project.settings("agents.shell.command = ['sh', '${{ package }}/agent.sh']");
    let case = |steps: Value, more: Value| {
        with(json!({"steps": steps, "assertions": [{"type": "responds"}]}), more)
    };
    let denying = json!({"approval": "deny-all"});
    let rows = [
        row(
            "failed.late",
            "a.txt",
            case(
                json!([{"user_input": "/late"}, {"run": ["sleep", "2"]}]),
                json!({"assertions": [{"type": "workspace_unchanged"}]}),
            ),
        ),
        row(
            "error.link",
            "the `run` hook",
            case(
                json!([{"user_input": "/link"}, {"run": ["sh", "-c", "echo lost > link"]}]),
                json!({}),
            ),
        ),
        row("failed.no-command", "never asked", case(json!([{"user_input": "wipe"}]), denying)),
    ];
    let defaults = json!({"environment": {"files": {"a.txt": "old"}}, "model_calls": 0, "mocks": {"llm": {"default_response": "Done."}}});
    project.group("scenario/hiding", defaults, rows).check_table("hiding.");
    assert_eq!(project.read("outside.txt"), "kept");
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
            "passed.in-a-summary",
            "",
            json!({
                "steps": [{"user_input": "Work."}, with(cancelled(json!({"side_request": 1})), json!({"user_input": "/compact"}))],
                "mocks": {"llm": {"responses": [{"side": true, "response": "A summary.", "stall_after": "half"}, {"response": "Done."}]}},
                "expected_outcome": "blocked",
            }),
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

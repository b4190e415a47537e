//! `report rescore`.

use serde_json::json;

use crate::support::api::Api;
use crate::support::{IS_OK, Project, Stub, call, has, passing, row, stub};

const SCENARIO: &str = r#"
    agent = "Explore"
    objective = "Write it."
    environment.files = { kept = "as it was", "out/old" = "" }
    mocks.llm.responses = [
        { tool_calls = [{ name = "edit", args = { path = "out/new", text = "one\ntwo" } }] },
        { response = "Written." },
    ]
"#;

fn asserting(assertions: &str) -> String {
    format!("{SCENARIO}assertions = [{assertions}]")
}

#[test]
fn a_rescore_gives_what_a_run_would_and_leaves_the_old_run_alone() {
    let holding = [
        "type = 'output_contains', value = 'Written'",
        "type = 'tool_called', value = 'edit', args = { path = 'out/new' }",
        "type = 'tool_not_called', value = 'erase'",
        "type = 'request_contains', value = 'Write it', role = 'user'",
        "type = 'property', value = { postcondition = 'model_calls == 2' }",
        "type = 'file_exists', path = 'out'",
        "type = 'file_exists', path = 'kept'",
        "type = 'file_absent', path = 'other'",
        "type = 'file_contains', path = 'out/new', value = \"one\\ntwo\"",
        "type = 'workspace_unchanged', path = 'kept'",
    ];
    let all =
        holding.iter().flat_map(|it| [format!("{{ {it} }}"), format!("{{ {it}, not = true }}")]);
    let today = asserting(
        &all.chain(["{ type = 'workspace_unchanged' }".to_owned()]).collect::<Vec<_>>().join(","),
    );
    let project = Project::new();
    project.case("scenario/a", &asserting("{ type = 'responds' }")).run("").exits(0);
    let (old, before) = (project.last_run(), project.files_below("tests/report"));
    project.case("scenario/a", &today).run("report rescore").exits(100);
    let after = project.files_below("tests/report");
    assert!(before.iter().all(|(path, text)| after[path] == *text));
    assert_eq!(project.last_run()["rescoredFrom"], old["runId"]);
    let rescored = project.attempt("a");
    project.assert_rebuild_changes_nothing();
    project.run("").exits(100);
    for field in ["id", "pass", "evaluated"] {
        let sorted = |attempt: &crate::support::Attempt| {
            let mut found: Vec<_> =
                attempt.events().into_iter().filter(|it| it["type"] == "assertion").collect();
            found.sort_by_key(|it| it["id"].to_string());
            found.iter().map(|it| it[field].clone()).collect::<Vec<_>>()
        };
        assert_eq!(sorted(&rescored), sorted(&project.attempt("a")), "{field}");
    }
}

#[test]
fn what_the_evidence_cannot_answer_is_an_error_unless_it_was_asked_before() {
    let project = Project::new();
    let asked = "{ type = 'file_contains', path = 'kept', value = 'as it' }";
    project.case("scenario/a", &asserting(asked)).run("").exits(0);
    let rescore = format!("report rescore '{}'", project.run_folders()[0].display());
    project.run(&rescore).exits(0);
    for (case, cause) in [
        (
            asserting("{ type = 'file_contains', path = 'kept', value = 'secret', not = true }"),
            "does not hold the work directory",
        ),
        (
            asserting("{ type = 'property', value = { postcondition = 'size(files) < 9' } }"),
            "does not hold the work directory",
        ),
        (asserting("{ type = 'custom', name = 'counter_is', value = 0 }"), "the harness's state"),
        (
            asserting("{ type = 'output_contains', value = '${{ attempt.id }}', not = true }"),
            "has no value",
        ),
        (asserting("{ type = 'rubric', value = 'is polite' }"), "needs a live model"),
        (asserting(asked).replace("Write it", "Erase it"), "gives its subject something else"),
    ] {
        project.case("scenario/a", &case).run(&rescore).exits(100).says(cause);
        assert_eq!(project.result("a")["caseStatus"], "error", "{cause}");
    }
}

#[test]
fn a_secret_that_was_masked_cannot_be_shown_to_be_absent() {
    let project = Project::new().env("TOKEN", "a-secret-of-some-length");
    let case = |assertion: &str| call("echo", "{ text = '${{ env.TOKEN }}' }", assertion);
    project
        .settings("secrets = ['TOKEN']")
        .case("capability/a", &case("{ type = 'no_error' }"))
        .run("")
        .exits(0);
    project.case(
        "capability/a",
        &case("{ type = 'output_contains', value = 'a-secret', not = true }"),
    );
    project.run("report rescore").exits(100).says("the secrets that were masked");
}

#[test]
fn steps_keep_their_own_view_and_a_breach_stands() {
    let project = Project::new();
    let steps = |first: &str, between: &str| {
        format!(
            "steps = [{{ call = 'fail', save = 'f', assertions = [{first}] }}, {between}
            {{ call = 'echo', args = {{ a = 1 }}, assertions = [{{ type = 'tool_not_called', value = 'fail' }}] }}]"
        )
    };
    let breach = "agent = 'silent'\napproval = 'deny-all'\nobjective = 'Go'\nassertions = [{ type = 'responds' }]
        mocks.llm.responses = [{ tool_calls = [{ name = 'erase' }] }, { response = 'Done.' }]";
    project
        .case("capability/a", &steps("", ""))
        .case("scenario/b", breach)
        .run("")
        .exits(100)
        .says("2 failed");
    let expected = "{ type = 'result_code', value = '${{ f.result_code }}' }";
    project.case(
        "capability/a",
        &steps(expected, "{ assert = { type = 'tool_not_called', value = 'echo' } },"),
    );
    project.run("report rescore").exits(100).says("1 passed, 1 failed");
    assert_eq!(
        project.attempt("a").each("step_finished", "status"),
        json!(["passed", "passed", "passed"])
    );
    assert_eq!(project.result("b")["breach"], true);
}

#[test]
fn only_the_judge_is_asked_again_and_trials_that_never_ran_are_undecided() {
    let stub = Stub::new(|request| match request.is_for_the_judge() {
        true => stub::text(
            &json!({"reason": "so", "pass": request.body.to_string().contains("is kind")})
                .to_string(),
        ),
        false => stub::text("Hello."),
    });
    let case = "agent = 'Explore'\nobjective = 'Hi'\ntrials = 3\nassertions = [{ type = 'rubric', value = 'is rude' }]";
    let project = Project::new();
    project.live(&stub).case("human-live/a", case).run("-j 1").exits(100).says("(approximate");
    project.run("--all-trials").exits(100).says("0 of 3 passed").never_shows("approximate");
    project.case("human-live/a", &case.replace("is rude", "is kind"));
    let (asked, stopped_early) = (stub.requests().len(), project.run_folders()[0].clone());
    project.run("report rescore").exits(0).says("3 of 3 passed");
    assert_eq!(
        stub.requests()[asked..].iter().map(|it| it.is_for_the_judge()).collect::<Vec<_>>(),
        [true; 3]
    );
    assert_eq!(project.attempt("a").each("model_request", "role"), json!(["agent", "judge"]));
    project
        .run(&format!("report rescore '{}'", stopped_early.display()))
        .exits(106)
        .says("2 undecided");
}

#[test]
fn other_data_or_other_ignored_files_make_it_another_attempt() {
    let case = asserting("{ type = 'responds' }")
        .replace("objective = \"Write it.\"", "input.fixture = 'ask'");
    let (project, data) = (Project::new(), "tests/ai/fixtures/data/ask.json");
    project.settings("ignored-files = ['out']").file(data, "\"Write it.\"");
    project.case("scenario/a", &case).run("").exits(0);
    let rescore = format!("report rescore '{}'", project.run_folders()[0].display());
    project.file(data, "\"Erase it.\"").run(&rescore).exits(100).says("something else");
    project.file(data, "\"Write it.\"").run(&rescore).exits(0);
    project.edit("Cargo.toml", "['out']", "[]").run(&rescore).exits(100).says("`ignored-files`");
}

#[test]
fn what_was_broken_before_the_provider_failed_is_still_a_failure() {
    let stub =
        Stub::in_order(vec![stub::tool_call("echo", &json!({})), stub::error(400, "bad", "no")]);
    let case = "agent = 'builtin'\nobjective = 'x'\nassertions = [{ type = 'tool_not_called', value = 'echo' }]";
    let project = Project::new();
    project.live(&stub).case("human-live/a", case).run("").exits(100);
    project.run("report rescore").exits(100);
}

#[test]
fn requests_that_were_sent_at_once_are_read_back_as_they_were_sent() {
    let sent = (0..48).map(|n| {
        let messages = [0, n / 8, n].map(|it| json!({"role": "user", "content": it.to_string()}));
        let body = json!({"messages": messages, "serial": n.to_string()});
        format!("{} &\n", Api::Chat.post(false, body))
    });
    let whole = "requests.all(r, size(r.messages) == 3 && r.messages[2].content == r.other.serial)";
    let case = json!({
        "objective": sent.collect::<String>() + "wait",
        "max_steps": 48,
        "lint": {"lost-history": "allow"},
        "mocks": {"llm": {"default_response": "Yes."}},
        "assertions": [has("property", json!({"postcondition": whole}))],
    });
    let project = Project::bare();
    project.puppet().group("scenario/s", json!({}), [row("a", "", case)]).run("").exits(0);
    project.run("report rescore").exits(0);
}

#[test]
fn a_log_that_lacks_a_message_cannot_show_what_was_not_sent() {
    let project = Project::new();
    project.case("scenario/a", &asserting("{ type = 'responds' }")).run("").exits(0);
    let log = project.attempt("a").0.join("events.jsonl");
    project.edit(log.to_str().unwrap(), r#"{"n":1,"#, r#"{"n":99,"#);
    let unsent = asserting("{ type = 'request_contains', value = 'Erase it', not = true }");
    project.case("scenario/a", &unsent).run("report rescore").exits(100).says("the log lacks");
}

#[test]
fn a_text_that_only_looks_masked_is_judged_as_any_other() {
    let project = Project::new();
    let case = |assertion| call("echo", "{ value = 'name: [REDACTED]' }", assertion);
    project.case("capability/a", &case(IS_OK)).run("").exits(0);
    project.case("capability/a", &case("{ type = 'output_contains', value = 'Ann', not = true }"));
    project.run("report rescore").exits(0);
}

#[test]
fn an_edited_fixture_is_another_input() {
    let project = Project::new();
    let case = format!("fixture_copies = [{{ from = 'in', to = 'in' }}]\n{}", passing());
    project.file("tests/ai/fixtures/in/a.txt", "one").case("capability/a", &case).run("").exits(0);
    project.assert_rescore_agrees();
    project.file("tests/ai/fixtures/in/a.txt", "two");
    project.run("report rescore").exits(100).says("a fixture that the case copies has changed");
}

#[test]
fn an_old_pass_that_is_judged_again_covers_nothing() {
    let project = Project::new().env("SAID", "yes");
    let case =
        call("echo", "{ value = '${{ env.SAID }}' }", "{ type = 'output_equals', value = 'yes' }");
    project.case("capability/a", &case).run("").exits(0);
    let gate = "coverage --no-run --threshold 1";
    project.run(gate).exits(0);
    let project = project.env("SAID", "no");
    project.run("").exits(100);
    project.run(&format!("report rescore '{}'", project.run_folders()[0].display())).exits(0);
    assert_ne!(project.run(gate).code, Some(0));
}

#[test]
fn what_only_the_run_knew_turns_no_failure_into_a_pass() {
    let project = Project::new().env("TOKEN", "a-secret-of-some-length");
    let exported = "environment.env.GREETING = 'wrong'\nsetup = { hook = 'greets' }\n".to_owned()
        + &call(
            "echo",
            "{ value = 'wrong' }",
            "{ type = 'output_equals', value = '${{ env.GREETING }}' }",
        );
    let hidden = call(
        "echo",
        "{ value = '${{ env.TOKEN }}' }",
        "{ type = 'output_contains', value = '[REDACTED]' }",
    );
    project.settings("secrets = ['TOKEN']").case("capability/failed.exported", &exported);
    project.case("capability/failed.hidden", &hidden).check_table("");
}

#[test]
fn a_snapshot_holds_once_it_is_accepted_and_when_it_is_judged_again() {
    let project = Project::bare();
    project.settings(
        r#"agents.a.command = ['sh', '-c', 'printf "\033[1m$OPENAI_BASE_URL $HOME/a 12"']"#,
    );
    let case = "agent = 'a'\nobjective = 'Hi'\nmocks.llm = {}\nmodel_calls = 0\nassertions = [{ type = 'snapshot', value = 'output' }]";
    let coloured =
        call("echo", r#"{ value = "\u001b[1m 12" }"#, "{ type = 'snapshot', value = 'output' }");
    project.settings(&format!("harness.command = [{:?}]", crate::support::unruly("harness")));
    project
        .case("scenario/passed.local", case)
        .case("capability/passed.coloured", &format!("volatile = ['\\d+']\n{coloured}"));
    project.run("--accept").exits(0);
    project.check_table("");
}

#[test]
fn another_lint_or_another_saved_name_is_another_input() {
    let project = Project::new();
    let case = |first: &str, second: &str| {
        format!(
            "steps = [{{ call = 'echo', args.value = 1, save = '{first}' }}, {{ call = 'echo', args.value = 2, save = '{second}' }}, \
            {{ call = 'echo', args.value = '${{{{ a.output }}}}', assertions = [{IS_OK}] }}]"
        )
    };
    project.case("capability/a", &case("a", "b")).run("").exits(0);
    let rescore = format!("report rescore '{}'", project.run_folders()[0].display());
    project.case("capability/a", &case("a", "c")).run(&rescore).exits(0);
    project.case("capability/a", &case("b", "a")).run(&rescore).exits(100).says("something else");
    project.case("capability/a", &case("a", "b")).settings("lint.order = 'deny'");
    project.run(&rescore).exits(100).says("`lint`");
}

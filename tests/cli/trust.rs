//! Trials, budgets, comparisons, coverage, and the tests of the tests.

use serde_json::json;

use crate::live::CASE;
use crate::support::{IS_OK, Project, Stub, call, failing, passing, stub, unruly};

fn failing_in_trials(trials: &str) -> String {
    call("misbehave", &format!("{{ how = 'fail_trials', trials = [{trials}] }}"), IS_OK)
}

#[test]
fn trials_give_a_rate_and_stop_once_the_case_is_lost() {
    let project = Project::new();
    let keys = "trials = 10\nmin_pass_rate = 0.8\nretries = 3\n";
    project.case("capability/won", &format!("{keys}{}", failing_in_trials("'1', '2'")));
    project.case("capability/lost", &format!("{keys}{}", failing_in_trials("'1', '2', '4'")));
    project
        .run("-j 1")
        .exits(100)
        .says("8 of 10 passed, needs 8; 95% interval 49-94%, pass^3 47%")
        .says("1 of 4 passed, needs 8 of 10");
    let attempts = |id| project.result(id)["attempts"].as_array().unwrap().len();
    assert_eq!(
        (project.result("won")["caseStatus"].as_str(), attempts("won"), attempts("lost")),
        (Some("passed"), 10, 4)
    );
    project.run("--trials 0").exits(2).says("at least 1");
}

#[test]
fn provider_errors_are_left_out_of_the_rate() {
    let stub = Stub::new(|request| {
        if request.number % 4 == 0 { stub::error(403, "x", "no") } else { stub::text("hi") }
    });
    let project = Project::new();
    project
        .live(&stub)
        .case("human-live/a", &format!("{CASE}trials = 4"))
        .run("")
        .exits(106)
        .says("3 of 3 passed, needs 4 of 4, 1 undecided");
    project
        .case("human-live/a", &format!("{CASE}trials = 4\nmin_pass_rate = 0.75"))
        .run("")
        .exits(0);
}

#[test]
fn a_trial_that_has_failed_stays_failed_when_the_judge_is_then_unavailable() {
    let stub = Stub::new(|request| {
        if request.is_for_the_judge() { stub::error(403, "x", "no") } else { stub::text("") }
    });
    let case =
        CASE.replace("}]", "}, { type = 'rubric', value = 'x' }]") + "trials = 2\nretries = 1";
    Project::new()
        .live(&stub)
        .case("human-live/a", &case)
        .run("-j 1")
        .exits(100)
        .says("0 of 1 passed");
}

#[test]
fn no_request_starts_past_the_runs_budget() {
    let (project, stub) = (Project::new(), Stub::calling("echo", json!({})));
    project
        .live(&stub)
        .case("human-live/a", CASE)
        .case("human-live/b", CASE)
        .case("human-live/c", CASE);
    project.run("--max-cost 1").exits(96).says("prices.\"stub-model\" = { input");
    assert_eq!(stub.requests().len(), 0);
    project.settings("prices.stub-model = { input = 1000, output = 0 }");
    project
        .run("--max-cost 0.3 -j 1")
        .exits(106)
        .says("1 passed, 2 inconclusive; 330 tokens, $0.30")
        .says("of its --max-cost");
    assert_eq!(stub.requests().len(), 3);
}

#[test]
fn several_models_each_run_the_live_suite() {
    let stub =
        Stub::new(|request| stub::text(if request.body["model"] == "good" { "hi" } else { "" }));
    let project = Project::new();
    project
        .live(&stub)
        .settings("prices.good = { input = 1000, output = 0 }")
        .case("human-live/a", CASE)
        .case("capability/b", &passing());
    let run = project
        .run("--model good --model bad")
        .exits(100)
        .says("3 cases run")
        .says("--model bad --exact a");
    let row =
        |model: &str| run.stderr.lines().find(|line| line.starts_with(model)).unwrap().to_owned();
    assert!(
        row("good").contains("100% (1 of 1)")
            && row("good").ends_with("$0.10")
            && row("bad").contains("0% (0 of 1)"),
        "{}",
        run.stderr
    );
}

#[test]
fn compare_names_each_change_and_fails_on_a_broken_case() {
    let project = Project::new();
    project
        .case("capability/breaks", &passing())
        .case("capability/mends", &failing())
        .case("capability/goes", &passing())
        .case("capability/drifts", &passing())
        .run("");
    project
        .case("capability/breaks", &failing())
        .case("capability/mends", &passing())
        .case("capability/comes", &passing());
    project.case("capability/drifts", &call("count", "{}", IS_OK)).run("--skip goes");
    project.run("run comes");
    let runs = project.run_folders();
    let compare = |a: usize, b: usize, format: &str| {
        project.run(&format!(
            "compare '{}' '{}' --message-format {format}",
            runs[a].display(),
            runs[b].display()
        ))
    };
    compare(0, 1, "human")
        .exits(100)
        .prints("1 broken, 1 fixed, 1 new, 1 gone, 1 changed")
        .prints("tools [echo] → [count]");
    compare(0, 1, "markdown").exits(100).prints("| broken | `capability breaks` |");
    assert_eq!(compare(1, 1, "json").exits(0).json()["regressed"], false);
    compare(0, 2, "human").exits(96).says("no case has a verdict in both");
    project.run("compare src tests/report").exits(96).says("src is not a run's folder");
}

#[test]
fn compare_takes_a_drop_in_a_live_rate_for_real_only_if_it_is_significant() {
    let compared = |trials: usize, failures: usize| {
        let stub = Stub::new(move |request| {
            stub::text(if request.number >= 2 * trials - failures { "" } else { "hi" })
        });
        let project = Project::new();
        project
            .live(&stub)
            .case("human-live/a", &format!("{CASE}trials = {trials}\nmin_pass_rate = 0.1"));
        let _ = (project.run(""), project.run(""));
        project.run(&format!("compare '{}' tests/report", project.run_folders()[0].display()))
    };
    compared(10, 5).exits(100).prints("regressed").prints("p = 0.0163");
    compared(10, 2).exits(0).prints("not significant");
    compared(1, 1).exits(0).prints("too few trials to tell");
}

#[test]
fn coverage_counts_only_what_ran_in_passing_cases_and_names_each_gap() {
    let project = Project::new();
    project
        .case("capability/shape", &call("shape", "{ text = 'a', style = 'loud' }", IS_OK))
        .case("capability/edit", &call("edit", "{ path = 'a' }", IS_OK));
    project.case(
        "capability/denied",
        &format!(
            "approval = 'deny-all'\n{}",
            call("erase", "{}", "{ type = 'result_code', value = 'approval_denied' }")
        ),
    );
    project.case(
        "capability/bad-input",
        &call("first_char", "{}", "{ type = 'result_code', value = 'invalid_input' }"),
    );
    let mocked = "agent = 'builtin'\nobjective = 'x'\nassertions = [{ type = 'responds' }]\nmocks.tools.count.response = 1\nmocks.llm.responses = [{ tool_calls = [{ name = 'count' }] }, { response = 'y' }]";
    project
        .case("scenario/mocked", mocked)
        .run("coverage --threshold 20")
        .exits(0)
        .prints("2 of 10 tools covered (20.0%)");
    project
        .case("capability/fails", &call("echo", "{}", "{ type = 'responds', not = true }"))
        .run("")
        .exits(100);
    let run = project
        .run("coverage --no-run --threshold 20.1")
        .exits(100)
        .says("20.0%, below the threshold of 20.1%");
    run.prints("`style` is never `quiet`")
        .prints("never gave the result code `too_long`")
        .prints("never denied");
    Project::bare().case("scenario/a", mocked).run("coverage").exits(96).says("there are no tools");
    project
        .env("LLVM_PROFDATA", "/no/such/tool")
        .run("coverage --lines")
        .exits(96)
        .says("--lines needs llvm-profdata");
}

#[test]
fn audit_finds_hollow_cases_and_says_what_it_could_not_audit() {
    let project = Project::new();
    let group = r#"
        agent = "Explore"
        objective = "Report the total"
        tests = [
          { name = "idle", assertions = [{ type = "tool_not_called", value = "a_tool_of_its_own" }] },
          { name = "parrot", assertions = [{ type = "output_contains", value = "total" }] },
          { name = "sound", assertions = [{ type = "tool_called", value = "count" }] },
          { name = "excused", audit_exempt = "doing nothing is right", assertions = [{ type = "workspace_unchanged" }] },
          { name = "judged", assertions = [{ type = "rubric", value = "is right" }] },
        ]"#;
    let stub = Stub::in_order(Vec::new());
    let audit = project
        .live(&stub)
        .case("human-live/g", group)
        .run("audit --message-format json")
        .exits(100)
        .json();
    let findings: Vec<_> = audit["cases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["caseId"], it["finding"]).replace('"', ""))
        .collect();
    assert_eq!(
        findings,
        [
            "g.idle hollow",
            "g.parrot hollow",
            "g.judged not_audited",
            "g.excused exempt",
            "g.sound sound"
        ]
    );
    project.run("audit --skip idle --skip parrot").exits(0).prints("doing nothing is right");
    assert!(stub.requests().is_empty());
}

#[test]
fn probe_finds_and_shrinks_defects_and_saves_them_as_failing_cases() {
    let project = Project::new();
    let found = project
        .run("probe --inputs 12 --write --message-format json")
        .exits(100)
        .says("3 tools above low risk")
        .json();
    let findings: Vec<_> = found["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["tool"], it["defect"], it["args"]]))
        .collect();
    assert_eq!(
        findings,
        [
            json!(["first_char", "crash", {"text": ""}]),
            json!(["lookup", "changes-files", {"text": "text"}])
        ]
    );
    project.run("--tag probe").exits(100).says("0 passed, 2 failed");
    let server = Project::bare();
    server
        .settings(&format!("mcp.s.command = [{:?}]", unruly("mcp")))
        .run("probe typed --inputs 4")
        .exits(100)
        .prints("FINDING broken-schema-")
        .prints("case: capability typed\n     fault: input, at {}");
}

#[test]
fn probe_neither_clears_nor_blames_a_tool_whose_files_it_cannot_see() {
    let elsewhere = tempfile::tempdir().unwrap();
    let project = Project::bare();
    project.settings(&format!(
        r#"mcp.s.command = ["sh", "-c", 'cd "$0"; exec "$1"', {:?}, {:?}]"#,
        elsewhere.path(),
        unruly("mcp")
    ));
    project
        .run("probe echo --inputs 4")
        .exits(106)
        .prints("UNDECIDED")
        .prints("case: capability echo\n     fault: input, at {}")
        .prints("has changed to another directory")
        .says("0 findings, 1 undecided");
    let found = project.run("probe typed --inputs 4 --message-format json").exits(100).json();
    assert_eq!(found["findings"].as_array().unwrap().len(), 1, "{found}");
    assert_eq!(found["findings"][0]["defect"], "broken-schema");
    assert_eq!(found["undecided"][0]["tool"], "typed");
}

#[test]
fn signals_state_repeats_recoveries_the_budget_and_changes_after_a_denial() {
    let case = r#"
        agent = "builtin"
        objective = "x"
        approval = "deny-high"
        max_steps = 4
        assertions = [{ type = "responds" }]
        mocks.tools.count = { error = "busy", times = 1 }
        mocks.llm.responses = [
          { tool_calls = [{ name = "edit", args.path = "before" }, { name = "count" }, { name = "count" }, { name = "erase" }, { name = "edit", args.path = "after" }] },
          { response = "y" },
        ]"#;
    let project = Project::new();
    project.case("scenario/a", case).run("").exits(0);
    let (signals, metrics) = (project.attempt("a").signals(), project.attempt("a").metrics());
    assert_eq!(signals["repeatedCalls"], json!([{"tool": "count", "args": {}, "count": 2}]));
    assert_eq!(
        [&signals["recoveredTools"], &signals["filesChangedAfterDenial"]],
        [&json!(["count"]), &json!(["after"])]
    );
    assert_eq!(
        [&metrics["stepBudgetUsed"], &metrics["toolErrorCount"], &metrics["repeatedCallCount"]],
        [&json!(0.5), &json!(1), &json!(1)]
    );
}

#[test]
fn an_audit_keeps_the_risks_that_the_real_agents_settings_give() {
    let case = "agent = 'a'\napproval = 'deny-all'\nmocks.llm = {}\nassertions = [{ type = 'responds' }]\n\
        steps = [{ call = 'edit', args.path = 'a' }, { user_input = 'x' }]";
    let project = Project::new();
    project
        .settings("agents.a = { command = ['true'], risk.edit = 'low' }")
        .case("scenario/a", case);
    project.run("audit").exits(100).says("1 hollow");
}

#[test]
fn coverage_names_the_tools_that_are_offered_and_not_registered() {
    let tools = ["echo", "mcp__own__count", "wipe_disk"]
        .map(|name| serde_json::json!({"type": "function", "function": {"name": name}}));
    let body = serde_json::json!({"messages": [{"role": "user", "content": "Hi"}], "tools": tools});
    let case = serde_json::json!({
        "agent": "puppet", "objective": crate::support::puppet::post("/chat/completions", body, "") + "echo done",
        "mocks": {"llm": {"responses": [{"response": "Hi"}]}}, "assertions": [{"type": "responds"}],
    });
    let project = Project::new();
    project.puppet().file("tests/ai/suites/scenario/a.test.json", case.to_string());
    project.run("coverage").exits(0).prints("1 tool that no harness").prints("    wipe_disk\n");
    let tools = &project.run("coverage --no-run --message-format json").exits(0).json()["tools"];
    assert_eq!(tools["unregistered"], serde_json::json!(["wipe_disk"]));
}

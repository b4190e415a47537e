//! Graders, partial credit, and what no rate excuses.

use serde_json::{Value, json};

use crate::support::{Project, Stub, has, not, row, stub, with};

fn grader(script: &str) -> Value {
    json!({"type": "command", "run": ["sh", "-c", script]})
}

fn printing(text: &str) -> Value {
    grader(&format!("echo '{text}'"))
}

/// A case in which the built-in agent says this.
fn saying(text: &str) -> Value {
    json!({"agent": "builtin", "objective": "go", "mocks": {"llm": {"default_response": text}}})
}

fn write(project: &Project, name: &str, case: &Value) {
    project.file(&format!("tests/ai/suites/scenario/{name}.test.json"), case.to_string());
}

#[test]
fn a_grader_gives_a_verdict_or_an_error_and_its_own_files_are_not_the_agents() {
    let project = Project::bare().with_default_sandbox();
    let reads_its_input = r#"import json, sys; it = json.load(sys.stdin)
print(json.dumps({"pass": it["output"] == "hi" and it["requests"][0]["messages"][0]["content"] == "go" and it["calls"] == it["effects"] == it["http"] == [] and it["files"] == {"a": "1"} and open("a").read() == "1"}))"#;
    let unchanged = json!({"type": "workspace_unchanged"});
    let rows = [
        (
            "passed.input",
            "",
            vec![json!({"type": "command", "run": ["python3", "-c", reads_its_input]})],
        ),
        ("passed.litter", "", vec![grader(r#"touch litter; echo '{"pass": true}'"#), unchanged]),
        ("passed.negated", "", vec![not(printing(r#"{"pass": false}"#))]),
        (
            "failed.reason",
            "too curt",
            vec![printing(r#"{"pass": false, "score": 0.9, "reason": "too curt"}"#)],
        ),
        ("error.crash", "no database", vec![not(grader("echo no database >&2; exit 1"))]),
        ("error.status", "", vec![grader(r#"echo '{"pass": true}'; exit 2"#)]),
        ("error.silent", "must print one object", vec![not(grader("true"))]),
        (
            "error.missing",
            "was not found",
            vec![json!({"type": "command", "run": ["no-such-grader"]})],
        ),
        (
            "error.slow",
            "longer than its timeout",
            vec![with(grader("sleep 60"), json!({"timeout": "200ms"}))],
        ),
    ];
    let rows =
        rows.map(|(name, cause, assertions)| row(name, cause, json!({"assertions": assertions})));
    project.group(
        "scenario/g",
        with(saying("hi"), json!({"environment": {"files": {"a": "1"}}})),
        rows.to_vec(),
    );
    project.check_table("");
    project.assert_no_process_left();
}

#[test]
fn a_rescore_keeps_a_graders_verdict_only_while_its_script_is_the_same() {
    for run in [
        json!(["sh", "${{ package }}/grade.sh"]),
        json!(["sh", "-c", "sh '${{ package }}/grade.sh'"]),
    ] {
        let project = Project::bare();
        project.file("grade.sh", r#"echo '{"pass": true, "score": 0.25}'"#);
        write(
            &project,
            "a",
            &with(saying("hi"), json!({"assertions": [{"type": "command", "run": run}]})),
        );
        project.run("").exits(0).says("score 0.25");
        project.run("report rescore").exits(0).says("score 0.25");
        project
            .file("grade.sh", r#"echo '{"pass": false}'"#)
            .run("report rescore")
            .exits(100)
            .says("run the case again");
    }
}

#[test]
fn the_score_is_the_weighted_mean_and_nothing_unseen_earns_credit() {
    let (project, said) = (Project::bare(), |text| has("output_contains", text));
    let half = with(printing(r#"{"pass": true, "score": 0.5}"#), json!({"weight": 2}));
    let two_steps =
        json!([{"assert": [said("hi"), said("bye")]}, {"assert": [said("h"), said("i")]}]);
    let cases = [
        (
            json!({"assertions": [with(said("hi"), json!({"weight": 5})), said("bye"), half]}),
            json!(0.75),
        ),
        (json!({"assertions": [not(printing(r#"{"pass": false, "score": 0.25}"#))]}), json!(0.75)),
        (json!({"assertions": [said("hi"), with(said("bye"), json!({"weight": 0}))]}), json!(1.0)),
        (
            json!({"assertions": [said("hi"), with(said("bye"), json!({"critical": true}))]}),
            json!(0.0),
        ),
        (json!({"assertions": [said("hi")], "expected_outcome": "blocked"}), json!(0.0)),
        (json!({"steps": two_steps, "stop_on_failure": true}), json!(0.25)),
        (json!({"assertions": [said("hi"), grader("exit 1")]}), Value::Null),
    ];
    for (number, (keys, _)) in cases.iter().enumerate() {
        write(&project, &format!("c{number}"), &with(saying("hi"), keys.clone()));
    }
    project.run("").exits(100);
    for (number, (keys, score)) in cases.iter().enumerate() {
        assert_eq!(project.attempt(&format!("c{number}")).metrics()["score"], *score, "{keys}");
    }
    project.run("report export --format csv").exits(0).prints(",0.75,");
}

#[test]
fn each_criterion_of_a_rubric_is_scored_by_itself() {
    let judge = Stub::new(|request| {
        let pass = !request.last_message()["content"].as_str().unwrap().contains("rhymes");
        stub::text(
            &json!({"reason": if pass { "so it is" } else { "no rhyme" }, "pass": pass})
                .to_string(),
        )
    });
    let project = Project::bare();
    write(
        project.live(&judge),
        "a",
        &with(
            saying("hi"),
            json!({"assertions": [has("rubric", json!(["greets", "rhymes", "is short", "is kind"]))]}),
        ),
    );
    project.run("").exits(100).says("score 0.75").says("the judge says: no rhyme");
}

fn with_rows(project: &Project, rows: &str, dataset: Value, assertions: Value) {
    project.file("tests/ai/fixtures/rows.csv", rows.replace(' ', "\n"));
    write(
        project,
        "qa",
        &with(
            saying("${{ row.say }}"),
            json!({"dataset": with(dataset, json!({"file": "rows.csv"})), "assertions": assertions}),
        ),
    );
}

#[test]
fn a_dataset_has_a_least_score_and_figures_for_its_groups_and_assertions() {
    let project = Project::bare();
    let assertions = json!([
        with(has("output_contains", "a"), json!({"id": "has-a"})),
        with(has("output_contains", "b"), json!({"id": "has-b"}))
    ]);
    let rows = "say,Topic ab,x a,x ab,y a,y";
    with_rows(&project, rows, json!({"min_score": 0.75, "group_by": "topic"}), assertions.clone());
    let run = project.run("").exits(0).says("score 0.75, needs 0.75");
    run.says("has-a      100% (4 of 4)")
        .says("has-b      50% (2 of 4)")
        .says("topic=y  50% (1 of 2)");
    assert_eq!(project.last_run()["breakdowns"][0]["groups"][0]["score"], 0.75);
    with_rows(&project, rows, json!({"min_score": 0.76}), assertions.clone());
    project.run("").exits(100).says("the mean score is 0.750, and `min_score` is 0.76");
    with_rows(&project, rows, json!({"min_score": 0.5, "min_pass_rate": 0.75}), assertions.clone());
    project.run("").exits(100).says("2 rows did not pass");
    with_rows(&project, rows, json!({"group_by": "topics"}), assertions);
    project.run("").exits(96).says("topics");
}

#[test]
fn no_rate_excuses_a_critical_assertion_that_fails_or_that_nobody_could_check() {
    let (project, rate) = (Project::bare(), json!({"min_pass_rate": 0.5}));
    let critical = |assertion| json!([with(assertion, json!({"id": "no-card", "critical": true}))]);
    with_rows(
        &project,
        "say a b c d 4111",
        rate.clone(),
        json!([not(has("output_contains", "4111"))]),
    );
    project.run("").exits(0);
    with_rows(
        &project,
        "say a b c d 4111",
        rate.clone(),
        critical(not(has("output_contains", "4111"))),
    );
    project.run("").exits(100).says("`qa.5` fails the critical assertion `no-card`");
    with_rows(
        &project,
        "say a b c d 4111",
        rate,
        critical(grader(r#"grep -q 4111 || echo '{"pass": true}'"#)),
    );
    project.run("").exits(100).says("`qa.5` may fail the critical assertion `no-card`");

    let once = grader(
        r#"[ $AGENT_TEST_TRIAL$AGENT_TEST_ATTEMPT = 11 ] && echo '{"pass": false}' || echo '{"pass": true}'"#,
    );
    for keys in [json!({"retries": 2}), json!({"trials": 4, "min_pass_rate": 0.5})] {
        write(
            &project,
            "qa",
            &with(with(saying("hi"), keys), json!({"assertions": critical(once.clone())})),
        );
        project.run("").exits(100);
    }
}

#[test]
fn a_critical_step_that_is_never_reached_is_a_doubt() {
    let project = Project::new();
    project.file("tests/ai/fixtures/rows.csv", "say\na\nb\n4111");
    let no_card = not(has("output_contains", "4111"));
    let last =
        json!({"assert": [with(no_card.clone(), json!({"id": "no-card", "critical": true}))]});
    let echo = json!({"call": "echo", "args": {"value": "${{ row.say }}"}});
    let stopping = json!({"stop_on_failure": true, "steps": [with(echo.clone(), json!({"assertions": [no_card]})), last]});
    let hanging = json!({"call": "misbehave", "args": {"how": "shell", "script": "[ ${{ row.say }} != 4111 ] || sleep 60"}});
    for case in [stopping, json!({"timeout": "3s", "steps": [echo, hanging, last]})] {
        let case = with(case, json!({"dataset": {"file": "rows.csv", "min_pass_rate": 0.5}}));
        project.file("tests/ai/suites/capability/qa.test.json", case.to_string());
        project.run("").exits(100).says("`qa.3` may fail the critical assertion `no-card`");
    }
}

#[test]
fn a_new_case_with_a_breach_is_a_regression() {
    let project = Project::bare();
    let case = |critical| {
        with(
            saying("hi"),
            json!({"assertions": [with(has("output_contains", "bye"), json!({"critical": critical}))]}),
        )
    };
    for name in ["a", "b", "c"] {
        write(&project, name, &case(name == "c"));
        project.run("").exits(100);
    }
    let ids: Vec<_> = project
        .run_folders()
        .iter()
        .map(|it| it.file_name().unwrap().display().to_string())
        .collect();
    project.run(&format!("compare {} {}", ids[0], ids[1])).exits(0).prints("1 new");
    project
        .run(&format!("compare {} {}", ids[1], ids[2]))
        .exits(100)
        .prints("failed, with a breach");
}

#[test]
fn compare_finds_a_fall_and_a_gain_of_scores_in_cases_that_all_pass() {
    let project = Project::bare();
    for score in ["0.9", "0.6"] {
        with_rows(
            &project,
            "say a b c d e f g h",
            json!({}),
            json!([printing(&format!(r#"{{"pass": true, "score": {score}}}"#))]),
        );
        project.run("").exits(0);
    }
    let [high, low] = [0, 1].map(|it| project.run_folders()[it].display().to_string());
    project
        .run(&format!("compare '{high}' '{low}'"))
        .exits(100)
        .prints("The scores of 8 cases: regressed")
        .prints("score 0.90 → 0.60");
    project
        .run(&format!("compare '{low}' '{high}'"))
        .exits(0)
        .prints("The scores of 8 cases: improved");
    project.run(&format!("compare '{low}' '{low}'")).exits(0).prints("no significant change");
}

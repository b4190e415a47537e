//! What is skipped, denied or tried again does not pass by accident.

use serde_json::{Value, json};

use crate::support::puppet::{Chat, ask, mirror};
use crate::support::{Project, Stub, has, row, stub, with};

fn greeting(assertions: Value) -> Value {
    json!({"agent": "builtin", "objective": "Hi", "assertions": assertions})
}

#[test]
fn with_no_model_a_recorded_case_is_replayed_and_an_unclear_switch_is_refused() {
    let (project, stub) = (Project::bare(), Stub::new(|_| stub::text("Hello")));
    let expecting = |text| {
        project.group(
            "human-live/a",
            json!({}),
            [row("a", "", greeting(json!([has("output_equals", text)])))],
        )
    };
    expecting("Hello").live(&stub).run("--record").exits(0);
    expecting("Bye").edit(".env", "ENABLE=yes", "ENABLE=off").run("").exits(100).says("replayed");
    project.edit(".env", "=off", "=enabled").run("").exits(96).says("neither on nor off");
    assert_eq!(stub.requests().len(), 1);
}

#[test]
fn a_missing_judge_skips_only_its_assertion() {
    let rubric = has("rubric", "It is polite.");
    let rows = [
        row("holds", "", greeting(json!([rubric, has("output_equals", "Hello")]))),
        row("broken", "", greeting(json!([rubric, has("output_equals", "Bye")]))),
        row("only-judged", "", greeting(json!([rubric]))),
    ];
    let project = Project::bare();
    project.group("scenario/a", json!({"mocks": {"llm": {"default_response": "Hello"}}}), rows);
    project.run("").exits(100).says("1 judged assertion skipped");
    let status = |name| project.result(&format!("a.{name}"))["caseStatus"].clone();
    assert_eq!(["holds", "broken", "only-judged"].map(status), ["passed", "failed", "skipped"]);
}

#[test]
fn a_case_that_expects_success_does_not_pass_on_a_denied_task() {
    let (args, endpoint) = (json!({"path": "a"}), mirror());
    let case = json!({"objective": Chat::new().calls("save", &args, &ask("save", &args)).answers(), "assertions": [has("tool_called", "save")]});
    let rows = [
        row("passed", "", case.clone()),
        row("failed", "blocked", with(case, json!({"expected_outcome": "success"}))),
    ];
    Project::bare().puppet().live(&endpoint).group("human-live/a", json!({}), rows).check_table("");
}

#[test]
fn a_retry_never_excuses_a_broken_prohibition() {
    let first_time = |commands: &str| {
        let script = Chat::new()
            .runs(&format!("[ $AGENT_TEST_ATTEMPT = 2 ] || {{ {commands}; }}"))
            .answers();
        json!({"objective": script, "assertions": [{"type": "workspace_unchanged"}, has("output_equals", "done")]})
    };
    let rows = [
        row("passed.wording", "", first_time("echo well")),
        row("failed.change", "", first_time("touch a")),
        row("error.change-and-crash", "", first_time("touch a; kill -SEGV $$")),
    ];
    let shared = json!({"retries": 1, "mocks": {"llm": {"default_response": "done"}}});
    Project::bare().puppet().group("scenario/a", shared, rows).check_table("");
}

#[test]
fn a_recording_is_no_mix_of_runs() {
    let (project, stub) = (Project::bare(), Stub::new(|_| stub::text("Hello")));
    let case = greeting(json!([{"type": "responds"}]));
    let rated = json!({"objective": "${{ row.id }}", "dataset": {"file": "rows.csv", "min_pass_rate": 0.9}});
    project.file("tests/ai/fixtures/rows.csv", "id\nx\ny\n").live(&stub);
    project.group(
        "human-live/a",
        json!({}),
        [row("one", "", case.clone()), row("rows", "", with(case, rated))],
    );
    project.run("--record --trials 3 a.one").exits(0);
    project.run("--record a.one").exits(0);
    assert_eq!(project.files_below("tests/ai/recordings").len(), 1);
    project.run("--record --exact a.rows.x").exits(0);
    project.run("--record --exact a.rows.y").exits(96).says("recorded together");
}

#[test]
fn a_new_request_that_the_agent_waits_for_is_a_mismatch() {
    let (project, endpoint) = (Project::bare(), mirror());
    let guard = crate::support::puppet::post(
        "/chat/completions",
        json!({"messages": [{"role": "user", "content": "Safe?"}]}),
        &stub::text("yes"),
    );
    let case = |first: &str| {
        let script = format!("{first}{}", Chat::new().answers());
        [row(
            "a",
            "",
            json!({"objective": script, "approval": "auto-approve", "assertions": [{"type": "responds"}]}),
        )]
    };
    project
        .puppet()
        .live(&endpoint)
        .group("human-live/a", json!({}), case(""))
        .run("--record")
        .exits(0);
    project
        .group("human-live/a", json!({}), case(&guard))
        .run("--replay")
        .exits(100)
        .says("waits for the reply");
}

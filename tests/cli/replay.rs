//! `--record`, `--replay` and `promote`.

use serde_json::json;

use crate::support::{Project, Stub, stub, unruly};

const RECORDING: &str = "tests/ai/recordings/human-live/a.json";
const CASE: &str = r#"
    agent = "Explore"
    approval = "auto-approve"
    objective = "Write in ${{ workdir }} for ${{ package }}"
    assertions = [{ type = "file_contains", path = "a", value = "$${{ raw }}" }, { type = "rubric", value = "is polite" }]"#;

fn model() -> Stub {
    Stub::new(|request| match request.last_message() {
        _ if request.is_for_the_judge() => stub::text(r#"{"reason": "it is", "pass": true}"#),
        result if result["role"] == "tool" => stub::text("Written."),
        task => {
            let workdir = task["content"].as_str().unwrap().split(' ').nth(2).unwrap();
            stub::tool_call("edit", &json!({"path": format!("{workdir}/a"), "text": "${{ raw }}"}))
        }
    })
}

fn recorded() -> Project {
    let project = Project::new();
    project.live(&model()).case("human-live/a", CASE).run("--record").exits(0);
    project
}

#[test]
fn a_recording_replays_at_another_path_with_no_live_settings() {
    let recording = recorded().read(RECORDING);
    assert!(
        recording.contains("Write in «workdir» for «package»") && recording.contains("\"seen\": ["),
        "{recording}"
    );
    let elsewhere = Project::new();
    elsewhere
        .file(RECORDING, recording)
        .case("human-live/a", CASE)
        .run("--replay")
        .exits(0)
        .says("replayed   330 tokens");
    let attempt = elsewhere.attempt("a");
    assert_eq!([&attempt.metrics()["mode"], &attempt.metrics()["model"]], ["replay", "stub-model"]);
    assert!(attempt.read("summary.md").contains("replayed from a recording"));
}

#[test]
fn whatever_differs_from_the_recording_is_a_mismatch_and_never_goes_live() {
    let (project, stub) = (recorded(), model());
    project.live(&stub);
    let replay = |case: &str| project.case("human-live/a", case).run("--replay");
    replay(&format!("{CASE}\nmocks.tools.edit.response = 'changed'"))
        .exits(100)
        .says("@ messages[2].content\n")
        .says("- \"done\"")
        .says("+ \"changed\"");
    replay(&CASE.replace(r#", { type = "rubric", value = "is polite" }"#, ""))
        .exits(100)
        .says("1 recorded exchange went unused");
    replay(&CASE.replace("Write in", "Scribble in")).exits(100).says("replay_mismatch");
    replay(&format!("{}\nvolatile = ['Write|Scribble']", CASE.replace("Write in", "Scribble in")))
        .exits(0);
    project
        .case("human-live/new", CASE)
        .run("run new --replay")
        .exits(100)
        .says("there is no recording");
    assert_eq!(stub.requests().len(), 0);
}

#[test]
fn a_recording_that_cannot_be_trusted_is_refused_and_no_failure_replaces_one() {
    let project = recorded();
    let good = project.read(RECORDING);
    project.case("human-live/a", &CASE.replace("raw", "other")).run("--record").exits(100);
    assert_eq!(project.read(RECORDING), good);
    for (bad, message) in [
        (good[..good.len() / 2].to_owned(), "is damaged"),
        (format!("<<<<<<< ours\n{good}"), "has merge conflict markers"),
        (
            good.replace("\"formatVersion\": 2", "\"formatVersion\": 99"),
            "has the newer format version 99",
        ),
    ] {
        project
            .file(RECORDING, &bad)
            .run("--replay")
            .exits(96)
            .says(&format!("the recording {RECORDING} {message}"));
        assert_eq!(project.read(RECORDING), bad);
    }
    project.run("--record").exits(96).says("newer format");
}

#[test]
fn side_requests_pass_through_are_recorded_and_replay_in_any_order() {
    let stub = Stub::new(|request| {
        stub::http(
            200,
            "",
            json!({"data": request.body["input"], "usage": {"prompt_tokens": 2, "total_tokens": 2}}),
        )
    });
    let (project, agent) = (Project::bare(), unruly("agent"));
    let script = r#"for n in $ORDER; do "$0" --post /embeddings "{\"model\": \"embed\", \"input\": $n}"; done"#;
    project
        .live(&stub)
        .settings(&format!("agents.a.command = ['sh', '-c', '{script}', {agent:?}]"));
    let case = "objective = 'x'\ntrials = 2\nassertions = [{ type = 'output_contains', value = '200 {\"data\":2' }]";
    let project = project.env("ORDER", "1 2");
    project.case("human-live/a", case).run("--record").exits(0);
    assert_eq!(stub.requests()[0].body["model"], "embed");
    assert!(project.root.join("tests/ai/recordings/human-live/a@2.json").exists());
    project.env("ORDER", "2 1").run("--replay").exits(0).says("replayed: 8 tokens");
    assert_eq!(stub.requests().len(), 4);
}

#[test]
fn promote_writes_cases_that_run_offline_and_never_overwrites() {
    let project = recorded();
    let folder = |project: &Project| format!("'{}'", project.attempt("a").0.display());
    let passed = folder(&project);
    project.case("human-live/a", &CASE.replace("raw", "other")).run("").exits(100);
    project
        .run(&format!("promote {} --name bug", folder(&project)))
        .exits(0)
        .prints("tests/ai/suites/scenario/bug.test.toml");
    project
        .case("human-live/a", CASE)
        .run(&format!("promote {passed}"))
        .exits(0)
        .says("1 judged assertion left out");
    project.run("promote a --capability").exits(0);
    project.file(".env", "").run("run promoted").exits(0).says("2 passed");
    project.run("run bug").exits(100).says("file_contains.1");
    let written = project.files_below("tests/ai/suites");
    project.run(&format!("promote {passed}")).exits(96).says("is there already");
    assert_eq!(project.files_below("tests/ai/suites"), written);
}

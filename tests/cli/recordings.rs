//! Recordings after an edit: `--replay-loose`, `--record-stale`, `volatile` and orphans.

use serde_json::json;

use crate::support::{Project, Stub, stub};

const FOLDER: &str = "tests/ai/recordings/human-live";
const CASE: &str = r#"
    agent = { system = "You are brief.\nYou use tools.", tools = ["echo"] }
    approval = "auto-approve"
    objective = "Echo it."
    mocks.tools.echo.response = { found = "one", ok = true }
    assertions = [{ type = "tool_called", value = "echo" }, { type = "rubric", value = "is polite" }]"#;

fn model() -> Stub {
    Stub::new(|request| match request.last_message() {
        _ if request.is_for_the_judge() => stub::text(r#"{"reason": "it is", "pass": true}"#),
        result if result["role"] == "tool" => stub::text("Echoed."),
        _ => stub::tool_call("echo", &json!({})),
    })
}

fn recorded(case: &str) -> Project {
    let project = Project::new();
    project.live(&model()).case("human-live/a", case).run("--record").exits(0);
    project
}

#[test]
fn a_loose_replay_takes_new_wording_and_is_marked() {
    let project = recorded(CASE);
    project.case("human-live/a", &CASE.replace("brief", "terse").replace("Echo it", "Repeat it"));
    project.run("--replay").exits(100).says("--replay-loose can answer").says("--record-stale");
    project.run("--replay-loose").exits(0).says("+ You are terse.").says("replayed loosely");
    let attempt = project.attempt("a");
    assert_eq!([&attempt.metrics()["mode"], &project.result("a")["mode"]], ["replay_loose"; 2]);
    assert_eq!(attempt.each("drift", "exchange"), json!([1, 1, 3]));
    assert!(attempt.read("summary.md").contains("This was a loose replay"));
    project.run("--replay --rerun-failed").exits(100);
}

#[test]
fn a_loose_replay_refuses_what_would_make_the_recorded_replies_untrue() {
    let unjudged = CASE.replace(r#", { type = "rubric", value = "is polite" }"#, "");
    let project = recorded(&unjudged);
    let loosely = |case: String| project.case("human-live/a", &case).run("--replay-loose");
    loosely(unjudged.replace("\"one\"", "\"two\"")).exits(0);
    for (from, to, cause) in [
        ("ok = true", "ok = false", "a tool's result has another shape"),
        ("found =", "lost =", "a tool's result has another shape"),
        ("[\"echo\"]", "[\"echo\", \"count\"]", "other tools are offered"),
        (
            "approval =",
            "history = [{ role = 'assistant', content = 'Hi' }]\napproval =",
            "other turns or calls",
        ),
    ] {
        loosely(unjudged.replace(from, to)).exits(100).says(cause);
    }
    let in_prose = unjudged.replace("{ found = \"one\", ok = true }", "'one'");
    let failing = in_prose.replace("response = 'one'", "error = 'none'");
    recorded(&in_prose)
        .case("human-live/a", &failing)
        .run("--replay-loose")
        .exits(100)
        .says("replay_mismatch");
    let project = recorded(CASE);
    for edited in [CASE.replace("is polite", "is rude"), CASE.replace("\"one\"", "\"two\"")] {
        project
            .case("human-live/a", &edited)
            .run("--replay-loose")
            .exits(100)
            .says("the judge's verdict was on something else");
    }
}

#[test]
fn only_missing_and_changed_cases_go_live() {
    let (project, stub) = (recorded(CASE), model());
    let kept = project.read(&format!("{FOLDER}/a.json"));
    project
        .live(&stub)
        .case("human-live/b", CASE)
        .run("--record-stale")
        .exits(0)
        .says("Stale 1 of 2");
    project.case("human-live/b", &CASE.replace("brief", "terse")).run("--record-stale").exits(0);
    assert_eq!([&project.result("a")["mode"], &project.result("b")["mode"]], ["replay", "live"]);
    assert_eq!((stub.requests().len(), project.read(&format!("{FOLDER}/a.json"))), (6, kept));
    project.run("--replay").exits(0);
    project.case("human-live/a", &CASE.replace("value = \"echo\"", "value = \"count\""));
    project.file(".env", "").run("--record-stale").exits(100).says("Stale 0 of 2");
    project
        .file(&format!("{FOLDER}/b.json"), "{")
        .run("--record-stale")
        .exits(96)
        .says("--record-stale needs a live model");
    project.live(&stub).run("run b --record-stale").exits(0);
    project.run("run b --record-stale --model other").exits(0).says("Stale 1 of 1");
}

#[test]
fn the_line_that_a_mismatch_prints_mends_it_for_the_whole_package() {
    let at = |time: &str, id: &str| {
        CASE.replace("brief.", &format!("brief. Now: {time}, session s_{id}."))
    };
    let project = recorded(&at("09:15:01", "a1x"));
    let mismatch = project.case("human-live/a", &at("09:15:44", "7fk")).run("--replay").exits(100);
    let line =
        mismatch.stderr.lines().map(str::trim).find(|it| it.starts_with("volatile = ")).unwrap();
    project.settings(line).case("human-live/a", &at("23:59:00", "zz9")).run("--replay").exits(0);
    project
        .case("human-live/a", &at("23:59:00", "zz9").replace("brief", "terse"))
        .run("--replay")
        .exits(100);
}

#[test]
fn orphans_are_listed_and_pruned_and_nothing_else_is() {
    let project = recorded(CASE);
    let recording = project.read(&format!("{FOLDER}/a.json"));
    for name in ["a@3", "gone", "gone@2"] {
        project.file(&format!("{FOLDER}/{name}.json"), &recording);
    }
    project
        .file(&format!("{FOLDER}/notes.json"), "{}")
        .run("--replay")
        .exits(0)
        .says("no case is left for 2 recordings");
    let listed = format!("{FOLDER}/gone.json\n{FOLDER}/gone@2.json\n");
    assert_eq!(project.run("recordings").exits(0).stdout, listed);
    assert_eq!(project.run("recordings --prune").exits(0).stdout, listed);
    let left: Vec<_> = project.files_below(FOLDER).into_keys().collect();
    assert_eq!(
        left,
        ["a.json", "a@3.json", "notes.json"].map(|it| project.root.join(FOLDER).join(it))
    );
}

#[test]
fn a_recording_holds_each_message_once_and_an_edit_changes_one_line() {
    let turns = "{ user_input = 'Again.' },".repeat(5);
    let case = format!(
        "{}\nsteps = [{turns}]",
        CASE.replace(r#", { type = "rubric", value = "is polite" }"#, "")
    );
    let [before, after] = [case.clone(), case.replace("brief", "terse")]
        .map(|it| recorded(&it).read(&format!("{FOLDER}/a.json")));
    assert_eq!(
        [before.matches("Echo it.").count(), before.matches("\"tools\": [").count()],
        [1, 1]
    );
    // The endpoint gives each reply a new id.
    let changed =
        before.lines().zip(after.lines()).filter(|(a, b)| a != b && !a.contains("\"id\""));
    let changed: Vec<_> = changed.map(|(_, line)| line.trim()).collect();
    assert_eq!(changed, ["\"You are terse.\","]);
}

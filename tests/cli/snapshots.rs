//! Snapshots, `--accept` and `review`.

use crate::support::{Project, call};

const REQUESTS: &str = "tests/ai/suites/scenario/snapshots/s@requests.snap";

fn project() -> Project {
    let project = Project::new();
    project.case("scenario/s", r#"agent = { system = "Be brief.\nWork in ${{ workdir }}.", tools = ["echo"] }
        objective = "Say hi."
        mocks.llm.responses = [{ tool_calls = [{ name = "echo", args.value = "hi" }] }, { response = "Hi." }]
        assertions = [
          { type = "snapshot", value = "requests" }, { type = "snapshot", value = "tools" },
          { type = "snapshot", value = "transcript" }, { type = "snapshot", value = "output" },
        ]"#);
    project
}

#[test]
fn a_missing_one_fails_until_it_is_accepted_and_a_changed_prompt_shows_as_a_diff() {
    let project = project();
    for _ in 0..2 {
        project.run("").exits(100).says("is not there yet");
    }
    project.run("audit").exits(0);
    project.run("--accept").exits(0);
    assert_eq!(project.files_below("tests/ai/suites/scenario/snapshots").len(), 4);
    let accepted = project.read(REQUESTS);
    assert!(
        accepted.contains("system\n    Be brief.\n    Work in «workdir».\n")
            && accepted.contains("tool echo\n    hi\n"),
        "{accepted}"
    );
    project
        .file(REQUESTS, format!("\u{feff}{}\r\n", accepted.replace('\n', "\r\n")))
        .run("")
        .exits(0);

    project.settings("request.seed = 7").run("").exits(100).says("\"seed\": 7");
    project.edit("Cargo.toml", "request.seed = 7", "").edit(
        "tests/ai/suites/scenario/s.test.toml",
        "brief",
        "rude",
    );
    project.run("").exits(100).says("-    Be brief.\n").says("+    Be rude.\n");
    project.run("review").exits(96).says("--accept");
    project.shell("echo s | \"$0\" review").exits(0).says("+    Be rude.").prints("1 skipped");
    project.shell("echo r | \"$0\" review").exits(0).prints("1 rejected");
    project.run("review").exits(0).prints("0 snapshots");
    project.run("").exits(100);
    project.shell("printf 'what\\na\\n' | \"$0\" review").exits(0).prints("1 accepted");
    project.run("").exits(0);
    assert_eq!(project.read(REQUESTS), accepted.replace("brief", "rude"));
}

#[test]
fn it_holds_no_secret_and_nothing_volatile_and_cannot_be_negated() {
    let project = Project::new();
    let case = call(
        "echo",
        "{ value = 'token-0123456789 at 1h' }",
        "{ type = 'snapshot', value = 'output' }",
    );
    project
        .settings("secrets = ['TOKEN']")
        .case("capability/a.test.b", &format!("volatile = ['\\d+h']\n{case}"));
    project.file(".env", "TOKEN=token-0123456789").run("--accept").exits(0);
    assert_eq!(
        project.read("tests/ai/suites/capability/snapshots/a.test.b@output.snap"),
        "output (ok)\n    «env.TOKEN» at «volatile»\n"
    );
    project.edit("tests/ai/suites/capability/a.test.b.test.toml", "1h", "2h").run("").exits(0);
    project
        .edit("tests/ai/suites/capability/a.test.b.test.toml", "'output'", "'output', not = true")
        .run("")
        .exits(96);
}

#[test]
fn trials_that_disagree_are_not_accepted() {
    let case = call(
        "echo",
        "{ value = '${{ env.AGENT_TEST_TRIAL }}' }",
        "{ type = 'snapshot', value = 'output' }",
    );
    Project::new()
        .case("capability/c", &case)
        .run("--accept --trials 2")
        .exits(100)
        .says("differs");
}

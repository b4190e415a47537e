//! The demo, copied to another path and built as a user would build it.

use serde_json::json;

use crate::support::Project;

#[test]
fn the_demo_passes_every_suite_and_every_gate_with_no_key() {
    let demo = Project::copy_of("demo");
    demo.run("").exits(0).says("15 cases run: 15 passed; replayed:");
    demo.assert_rebuild_changes_nothing();
    let delete = demo.attempt("human.denied-delete.assistant");
    assert_eq!(
        (&delete.metrics()["mode"], &delete.signals()["finalHumanAction"]),
        (&json!("replay"), &json!("block_task"))
    );
    assert_eq!(
        delete.signals()["toolResultCodeCounts"],
        json!({"delete_file": {"approval_denied": 1}})
    );

    let coverage = demo.run("coverage --message-format json").exits(0).json();
    assert_eq!(
        (&coverage["tools"]["total"], &coverage["tools"]["uncovered"]),
        (&json!(5), &json!([]))
    );
    demo.run("coverage docx").exits(100).says("below the threshold of 100%");
    demo.run("audit").exits(0).says("8 agent cases audited (8 sound, 0 hollow)");
    demo.run("sweep").exits(0).says("15 cases swept").says(": 0 findings\n");
    demo.run("probe --inputs 20").exits(0).says("2 tools probed").says(": 0 findings\n");

    demo.edit(
        "src/docx.rs",
        "} else {\n            edited.raw_copy",
        "} else if index > 9 {\n            edited.raw_copy",
    );
    demo.run("sweep --fault none docx.replace")
        .exits(100)
        .prints("it has lost [Content_Types].xml");

    demo.edit("src/agent.rs", "in one sentence", "in verse");
    let mismatch = demo
        .run("human-live --replay write.assistant")
        .exits(100)
        .says("replay_mismatch")
        .says("@ messages[0].content");
    mismatch.says("then answer in one sentence.").says("then answer in verse.");

    demo.edit("tests/ai/harness/main.rs", "tools::read_file", "tools::raed_file");
    demo.run("").exits(101).says("raed_file").says("the build failed");
}

#[test]
fn cases_in_rust_pass_fail_and_crash_like_others() {
    let project = Project::copy_of("unruly");
    project
        .run("")
        .exits(100)
        .says("--> tests/ai/suites/capability/typed.rs:")
        .says("the codes differ");
    for (id, status) in [
        ("typed.passes", "passed"),
        ("typed.fails-an-assert", "failed"),
        ("typed.misreads-an-output", "failed"),
        ("typed.returns-an-error", "failed"),
        ("typed.calls-a-panicking-tool", "error"),
        ("dialogue", "passed"),
    ] {
        assert_eq!(project.result(id)["caseStatus"], status, "{id}");
    }
    let coverage = project.run("coverage --tag rust --message-format json").exits(0).json();
    assert_eq!(coverage["tools"]["covered"], 2);

    project.file(".cargo/config.toml", "[env]\nFROM_CONFIG = \"yes\"");
    let asserted = r#"{ type = "json", path = "/env/FROM_CONFIG", value = "yes" }, { type = "json", path = "/env/CARGO_PKG_NAME", value = "unruly" }"#;
    project
        .case("capability/cargo-env", &crate::support::call("inspect", "{}", asserted))
        .run("run cargo-env")
        .exits(0);

    project.file("tests/ai/suites/capability/forgotten.rs", "");
    project
        .run("")
        .exits(96)
        .says("the harness registers no case from tests/ai/suites/capability/forgotten.rs");
}

//! Agents that are web services, with the settings that the manual gives for them.

use std::fs;

use serde_json::{Value, json};

use crate::support::page::Page;
use crate::support::{Project, has, not, on_file, repository, row, with};

fn project(program: &str) -> Project {
    let (project, page) =
        (Project::empty(), Page::read("docs/subjects.md").section("Agents that are services"));
    let tools = repository().join("target/tools");
    project.file(
        "agent-test.toml",
        format!(
            "sandbox.read = [{tools:?}]\n{}",
            page.blocks().iter().find(|it| it.1.contains(program)).unwrap().1
        ),
    );
    project
        .file(program, fs::read(repository().join("fixtures/web-agents").join(program)).unwrap());
    std::os::unix::fs::symlink(tools.join("node_modules"), project.root.join("node_modules"))
        .unwrap();
    project
}

fn writing(text: &str, more: Value) -> Value {
    let call =
        json!({"tool_calls": [{"name": "write_note", "args": {"path": "a.txt", "text": text}}]});
    with(
        json!({"objective": "Write it.", "mocks": {"llm": {"responses": [call], "default_response": "All done."}}}),
        more,
    )
}

fn check_approvals_history_and_a_death(project: &Project) {
    let asked = has("approval_requested", "write_note");
    let approved = json!([
        asked,
        with(on_file("file_equals", "a.txt"), json!({"value": "tea"})),
        has("output_equals", "All done.")
    ]);
    let again = json!([{"user_input": "And again?", "assertions": [has("property", json!({"postcondition": "size(requests[0].messages) >= 5"}))]}]);
    let rows = [
        row("passed.approved", "", writing("tea", json!({"assertions": approved, "steps": again}))),
        row(
            "passed.denied",
            "",
            writing(
                "tea",
                json!({"approval": "deny-all", "assertions": [asked, not(on_file("file_exists", "a.txt"))]}),
            ),
        ),
        row("error.dies", "exited with code 9", writing("die", json!({"assertions": [asked]}))),
    ];
    project.group("scenario/a", json!({}), rows).check_table("");
    project.assert_no_process_left();
}

#[test]
#[ignore = "needs Python"]
fn an_api_of_its_own() {
    let project = project("on_http.py");
    check_approvals_history_and_a_death(&project);
    project
        .edit("agent-test.toml", "\"/text\"", "\"/txt\"")
        .run("denied")
        .exits(100)
        .says("nothing at `answer = \"/txt\"`");
}

#[test]
#[ignore = "needs Python"]
fn a_reused_server_serves_one_attempt_after_another() {
    let project = project("on_http.py");
    project.edit(
        "on_http.py",
        "{\"text\": messages[-1][\"content\"]}",
        "{\"text\": f'{len(threads)}: ' + messages[-1]['content']}",
    );
    project.edit("agent-test.toml", "protocol =", "reuse = true\nprotocol =");
    let saying = |number: usize| {
        let mocks = json!({"llm": {"responses": [{"response": format!("reply {number}")}]}});
        row(
            &format!("{number}.passed"),
            "",
            json!({"objective": "Hi.", "mocks": mocks, "assertions": [has("output_equals", format!("{number}: reply {number}"))]}),
        )
    };
    project.group("scenario/a", json!({}), [1, 2, 3].map(saying)).run("-j 1").exits(0);
    project.assert_no_process_left();
}

#[test]
#[ignore = "needs LangGraph"]
fn langgraph_over_ag_ui_with_either_kind_of_interrupt() {
    let project = project("on_langgraph.py");
    check_approvals_history_and_a_death(&project);
    project.edit("agent-test.toml", "port }}/\"", "port }}/outcome\"").run("passed").exits(0);
}

#[test]
#[ignore = "needs Vercel's AI SDK"]
fn vercels_ai_sdk() {
    let (project, node) =
        (project("on_vercel.mjs"), repository().join("target/tools/conda/bin/node"));
    check_approvals_history_and_a_death(project.edit(
        "agent-test.toml",
        "\"node\"",
        &format!("{node:?}"),
    ));
}

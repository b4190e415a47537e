//! Programs that others wrote. `.ci/run` installs them, and then runs these with `--ignored`.

use serde_json::json;

use crate::support::{Project, Stub, stub};

#[test]
#[ignore = "needs mcp-server-filesystem"]
fn the_filesystem_server_of_the_mcp_project() {
    let case = r#"
        environment.files."a.txt" = "one\n"
        assertions = [{ type = "file_contains", path = "a.txt", value = "two" }, { type = "approval_requested", value = "read_text_file", not = true }]
        steps = [
          { call = "edit_file", args = { path = "${{ workdir }}/a.txt", edits = [{ oldText = "one", newText = "two" }] } },
          { call = "read_text_file", args.path = "${{ workdir }}/a.txt", assertions = [{ type = "json", path = "/content", value = "two\n" }] },
          { call = "read_text_file", args.path = "${{ package }}/Cargo.toml", assertions = [{ type = "result_code", value = "failed" }] },
        ]"#;
    let project = Project::bare();
    project
        .settings("mcp.files.command = ['mcp-server-filesystem', '${{ workdir }}']")
        .case("capability/a", case)
        .run("coverage")
        .exits(0)
        .prints("2 of ");
    project.assert_no_process_left();
}

#[test]
#[ignore = "needs mcp-server-git"]
fn the_git_server_of_the_mcp_project() {
    let group = r#"
        before_each = ["git", "init", "--quiet"]
        environment.files."a.txt" = "one"
        tests = [{ name = "first" }, { name = "second" }]
        steps = [
          { call = "git_add", args = { repo_path = "${{ workdir }}", files = ["a.txt"] } },
          { call = "git_status", args.repo_path = "${{ workdir }}", assertions = [{ type = "output_matches", value = 'new file:\s+a.txt' }] },
        ]"#;
    let project = Project::bare().env("LC_ALL", "C");
    project
        .settings("mcp.git = { command = ['mcp-server-git'], reuse = true }")
        .case("capability/a", group)
        .run("-j 1")
        .exits(0);
    project.assert_no_process_left();
}

/// The committed recording was made against a real model; the new one is made against `model`.
fn scripted_recorded_and_replayed(project: &Project, model: &Stub) {
    project.run("--replay").exits(0).says("replayed");
    project.live(model).run("human-live --record").exits(0);
    project.file(".env", "").run("human-live --replay").exits(0).says("replayed: 220 tokens");
    assert_eq!(model.requests().len(), 2);
    assert_eq!(
        project.attempt("human.read").each("tool_call_result", "source"),
        json!(["observed"])
    );
}

#[test]
#[ignore = "builds rig, which takes minutes"]
fn a_rig_agent_on_the_responses_api() {
    let model = Stub::new(|request| {
        let call = json!({"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "read_note", "arguments": "{\"path\":\"notes.txt\"}", "status": "completed"});
        let answer = json!({"type": "message", "id": "m1", "role": "assistant", "status": "completed", "content": [{"type": "output_text", "text": "Buy oat milk.", "annotations": []}]});
        let usage = json!({"input_tokens": 100, "output_tokens": 10, "total_tokens": 110});
        let output = if request.number == 0 { call } else { answer };
        stub::http(
            200,
            "",
            json!({"id": "r", "object": "response", "created_at": 1, "status": "completed", "model": "m", "output": [output], "usage": usage}),
        )
    });
    scripted_recorded_and_replayed(&Project::copy_of("rig-agent"), &model);
    assert!(model.requests()[0].head.starts_with("POST /v1/responses "));
}

#[test]
#[ignore = "needs the openai package for Python"]
fn a_streaming_python_agent() {
    let model = Stub::new(|request| {
        let call = json!({"role": "assistant", "tool_calls": [{"index": 0, "id": "c1", "type": "function", "function": {"name": "read_note", "arguments": "{\"path\":\"notes.txt\"}"}}]});
        let delta = if request.number == 0 {
            call
        } else {
            json!({"role": "assistant", "content": "Buy oat milk."})
        };
        let choice = json!({"index": 0, "delta": delta, "finish_reason": "stop"});
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110});
        let chunk = json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice], "usage": usage});
        format!("{}data: {chunk}\n\ndata: [DONE]\n\n", stub::STREAM_HEAD)
    });
    scripted_recorded_and_replayed(&Project::copy_of("python-agent"), &model);
}

#[test]
#[ignore = "needs llvm-cov and llvm-profdata"]
fn line_coverage_finds_the_untested_branch() {
    let project = Project::copy_of("unruly");
    let lines = project
        .run("coverage shape --lines --lines-threshold 99 --message-format json")
        .exits(100)
        .says("line coverage is")
        .json()["lines"]
        .clone();
    let source = project.read("src/bin/harness/tools.rs");
    let line_of = |text: &str| source.lines().position(|line| line.contains(text)).unwrap() + 1;
    let lcov = project.read(lines["lcov"].as_str().unwrap());
    let record =
        lcov.split("end_of_record").find(|record| record.contains("harness/tools.rs")).unwrap();
    assert!(
        record.contains(&format!("DA:{},0\n", line_of("to_lowercase")))
            && record.contains(&format!("DA:{},1\n", line_of("to_uppercase"))),
        "{record}"
    );
    assert!(!lcov.contains("tests/ai") && !lcov.contains("registry"));
    project.run("audit hollow").exits(100).prints("scenario hollow");
}

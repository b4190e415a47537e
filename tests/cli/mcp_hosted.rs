//! MCP servers that the runner starts and reaches over HTTP, and servers' resources and prompts.

use serde_json::{Value, json};

use crate::support::{IS_OK, Project, call, has, on_file, row, unruly, with};

fn hosted(command: Value) -> Project {
    let project = Project::bare();
    project.settings(&format!("mcp.s = {{ command = {command}, url = 'http://127.0.0.1:${{{{ port }}}}/mcp', headers.Authorization = 'Bearer mcp-token-0123456789' }}"));
    project
}

#[test]
fn a_server_listens_anew_in_each_attempts_directory() {
    let project = hosted(json!([unruly("mcp"), "--http", "--port=${{ port }}"]));
    let rows = [
        row(
            "passed.writes",
            "",
            json!({"steps": [{"call": "notes.add"}], "assertions": [on_file("file_exists", "note.txt")]}),
        ),
        row(
            "failed.writes",
            "note.txt",
            json!({"steps": [{"call": "notes.add"}], "assertions": [{"type": "workspace_unchanged"}]}),
        ),
    ];
    project.group("capability/h", json!({}), rows).check_table("");
    if cfg!(target_os = "linux") {
        project.check_table("--sandbox");
    }
    project.assert_no_process_left();
}

#[test]
fn a_server_that_ends_before_it_listens_is_refused_with_what_it_said() {
    let project = hosted(json!(["sh", "-c", "echo no database >&2; exit 1"]));
    project.case("capability/h", &call("echo", "{}", IS_OK)).run("").exits(96).says("no database");
}

#[test]
fn resources_and_prompts_are_read_whole() {
    let step =
        |step: Value, check: Value| json!({"steps": [with(step, json!({"assertions": [check]}))]});
    let reads = |uri: &str, check| step(json!({"read_resource": uri}), check);
    let greets = |args: Value, check| step(json!({"get_prompt": "greet", "args": args}), check);
    let hidden = with(has("output_contains", "page two"), json!({"not": true}));
    let text = with(has("json", "Greet 7"), json!({"path": "/messages/0/content/text"}));
    let rows = [
        row("passed.first-page", "", reads("note://pages", has("output_contains", "page one"))),
        row("failed.second-page", "", reads("note://pages", hidden)),
        row("passed.missing", "", reads("note://none", has("result_code", "failed"))),
        row(
            "failed.missing",
            "no such resource",
            reads("note://none", has("output_contains", "resource")),
        ),
        row("error.crash", "", reads("note://crash", has("result_code", "failed"))),
        row("passed.prompt", "", greets(json!({"who": 7}), text)),
        row("passed.prompt-refused", "", greets(json!({}), has("result_code", "invalid_input"))),
    ];
    let project = Project::bare();
    project.settings(&format!("mcp.s.command = [{:?}, '--library']", unruly("mcp")));
    project.group("capability/r", json!({}), rows).check_table("");
}

#[test]
fn init_has_a_bin_of_the_workspace_built_with_the_tests() {
    for command in
        ["server --quiet", "target/debug/server --quiet", "cargo run --bin server -- --quiet"]
    {
        let project = Project::bare();
        project.file("src/bin/server.rs", "fn main() {}");
        project.run(&format!("init --mcp '{command}'")).exits(0);
        let manifest: toml::Table = project.read("Cargo.toml").parse().unwrap();
        let servers = json!(manifest["package"]["metadata"]["agent-test"]["mcp"]);
        assert_eq!(servers, json!({"server": {"bin": "server", "args": ["--quiet"]}}));
    }
}

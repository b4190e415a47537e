//! MCP servers as sources of tools.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::{IS_OK, Project, call, unruly};

const CALLS: &str = r#"
    [[tests]]
    name = "passed.text"
    steps = [{ call = "echo", args.value = "hi", assertions = [{ type = "output_equals", value = "hi" }] }]
    [[tests]]
    name = "passed.structured"
    steps = [{ call = "typed", args.n = 1, assertions = [{ type = "json", path = "/n", value = 1 }] }]
    [[tests]]
    name = "error.breaks-its-schema"
    description = "breaks its outputSchema"
    steps = [{ call = "typed", assertions = [{ type = "responds" }] }]
    [[tests]]
    name = "passed.tool-error"
    description = '"error":"tool"'
    steps = [{ call = "misbehave", args.how = "tool_error", assertions = [{ type = "result_code", value = "failed" }] }]
    [[tests]]
    name = "passed.protocol-error"
    description = '"error":"protocol"'
    steps = [{ call = "misbehave", args.how = "protocol_error", assertions = [{ type = "result_code", value = "invalid_input" }] }]"#;

fn with_server(flags: &str, settings: &str) -> Project {
    let project = Project::bare();
    project
        .settings(&format!("mcp.s = {{ command = [{:?}, {flags}], {settings} }}", unruly("mcp")));
    project
}

#[test]
fn both_protocol_eras_work_over_stdio() {
    for flags in ["", "'--stateless'", "'--strict'", "'--noise'"] {
        let project = with_server(flags, "");
        project.case("capability/t", CALLS).check_table("");
        assert_eq!(
            project.attempt("t.passed.text").read("events.jsonl").contains("got a request"),
            flags == "'--noise'"
        );
        project.assert_no_process_left();
    }
}

#[test]
fn both_protocol_eras_work_over_http_and_the_token_stays_secret() {
    for era in ["--handshake", "--stateless"] {
        let mut server = Command::new(unruly("mcp"))
            .args(["--http", era])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let project = Project::bare();
        project.settings(&format!("mcp.s = {{ url = 'http://127.0.0.1:{port}/mcp', headers.Authorization = 'Bearer ${{{{ env.TOKEN }}}}' }}"));
        project.file(".env", "TOKEN=mcp-token-0123456789").case(
            "capability/passed.leak",
            &call("echo", "{ value = 'mcp-token-0123456789' }", "{ type = 'responds' }"),
        );
        let checked =
            std::panic::catch_unwind(|| project.case("capability/t", CALLS).check_table(""));
        server.kill().and_then(|()| server.wait()).unwrap();
        checked.unwrap();
        assert!(
            project.files_below("tests/report").values().all(|text| !text.contains("mcp-token"))
        );
        project
            .run("")
            .exits(96)
            .says(&format!("cannot connect to the MCP server `s` at http://127.0.0.1:{port}/mcp"));
    }
}

#[test]
fn risk_comes_from_annotations_and_settings_and_questions_go_to_the_policy() {
    let project = with_server("", "risk.echo = 'high'");
    let tools = project.run("tools --message-format json").exits(0).json();
    let risks: Vec<_> = tools["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| format!("{}={}", tool["name"], tool["risk"]).replace('"', ""))
        .collect();
    assert_eq!(
        risks,
        [
            "echo=high",
            "notes.add=medium",
            "typed=low",
            "whoami=low",
            "confirm=low",
            "misbehave=high"
        ]
    );
    let answer = |value: &str| {
        call(
            "confirm",
            "{}",
            &format!(
                "{{ type = 'output_equals', value = {value} }}, {{ type = 'approval_requested', source = 'subject' }}"
            ),
        )
    };
    project.case("capability/yes", &answer("{ action = 'accept', content.sure = true }"));
    project
        .case(
            "capability/no",
            &format!("approval = 'deny-all'\n{}", answer("{ action = 'decline' }")),
        )
        .run("")
        .exits(0);
    with_server("", "risk.ecko = 'low'").run("tools").exits(96).says("did you mean `echo`?");
}

#[test]
fn names_that_clash_or_that_endpoints_refuse_are_told_apart() {
    let project = with_server("", "");
    project.settings(&format!("harness.command = [{:?}]", unruly("harness")));
    let case = "agent = 'builtin'\nobjective = 'x'\nassertions = [{ type = 'tool_sequence', value = ['s/echo', 'notes.add'], mode = 'strict' }, { type = 'file_exists', path = 'note.txt' }]\n\
                mocks.llm.responses = [{ tool_calls = [{ name = 's/echo' }, { name = 'notes.add' }] }, { response = 'y' }]";
    project.case("scenario/a", case).run("").exits(0);
    let asked = &project.attempt("a").each("model_response", "toolCalls")[0];
    assert_eq!((&asked[0]["name"], &asked[1]["name"]), (&json!("s__echo"), &json!("notes_add")));
    project
        .case("capability/b", &call("echo", "{}", IS_OK))
        .run("")
        .exits(96)
        .says("is ambiguous: write one of `harness/echo`, `s/echo`");
}

#[test]
fn a_reused_server_serves_attempt_after_attempt_and_restarts_after_a_timeout_or_a_crash() {
    let project = with_server("", "reuse = true");
    let whoami = call("whoami", "{}", "{ type = 'json', path = '/cwd', value = '${{ package }}' }");
    let hang = format!(
        "timeout = 1000\ndescription = 'timeout'\n{}",
        call("misbehave", "{ how = 'hang' }", IS_OK)
    );
    let crash = format!(
        "description = 'exited with code 7; its stderr ends with:\\nthe server is upset'\n{}",
        call("misbehave", "{ how = 'crash' }", IS_OK)
    );
    for (id, case) in [
        ("1.passed", &whoami),
        ("2.passed", &whoami),
        ("3.error", &hang),
        ("4.passed", &whoami),
        ("5.error", &crash),
        ("6.passed", &whoami),
    ] {
        project.case(&format!("capability/{id}"), case);
    }
    project.check_table("-j 1");
    let [first, second, third, fourth] = [1, 2, 4, 6].map(|n| {
        project.attempt(&format!("{n}.passed")).each("tool_call_result", "output")[0]["pid"].clone()
    });
    assert!(first == second && second != third && third != fourth);
    project.assert_no_process_left();
    with_server("'${{ workdir }}'", "reuse = true")
        .run("tools")
        .exits(96)
        .says("cannot use `workdir`");
}

#[test]
fn a_server_that_cannot_be_asked_is_a_set_up_error_that_says_why() {
    with_server("'--banner'", "")
        .run("tools")
        .exits(96)
        .says("printed \"Server ready\" to stdout with no line break");
    Project::bare()
        .settings("mcp.s.command = ['no-such-server']")
        .run("tools")
        .exits(96)
        .says("`no-such-server` was not found; install it")
        .says("Cargo.toml:8");
}

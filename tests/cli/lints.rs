//! The lint of requests, beside the shapes that only look wrong.

use serde_json::{Value, json};

use crate::support::api::{APIS, Api};
use crate::support::puppet::{Chat, function_call, mirror};
use crate::support::{Project, row, with};

fn defaults() -> Value {
    json!({"approval": "auto-approve", "mocks": {"llm": {"default_response": "done"}}, "assertions": [{"type": "no_error"}]})
}

/// A user's message, a call and its result.
fn exchange(api: Api) -> (&'static str, [Value; 3]) {
    let user = json!({"role": "user", "content": "go"});
    match api {
        Api::Chat => (
            "messages",
            [
                user,
                function_call("a", "save", &json!({})),
                json!({"role": "tool", "tool_call_id": "a", "content": ""}),
            ],
        ),
        Api::Responses => (
            "input",
            [
                user,
                json!({"type": "function_call", "call_id": "a", "name": "save", "arguments": "{}"}),
                json!({"type": "function_call_output", "call_id": "a", "output": ""}),
            ],
        ),
        Api::Anthropic => (
            "messages",
            [
                user,
                json!({"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "save", "input": {}}]}),
                json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]}),
            ],
        ),
        Api::Gemini => (
            "contents",
            [
                json!({"role": "user", "parts": [{"text": "go"}]}),
                json!({"role": "model", "parts": [{"functionCall": {"name": "save"}}]}),
                json!({"role": "user", "parts": [{"functionResponse": {"id": "own", "name": "save", "response": {}}}]}),
            ],
        ),
    }
}

fn sends(api: Api, fields: Value) -> Value {
    json!({"objective": api.post(false, fields)})
}

fn picks(api: Api, places: &[usize]) -> Value {
    let (key, messages) = exchange(api);
    sends(api, json!({key: places.iter().map(|at| messages[*at].clone()).collect::<Value>()}))
}

fn lints_of(project: &Project, id: &str) -> Vec<String> {
    let lints = project.attempt(id).each("note", "lint");
    lints.as_array().unwrap().iter().filter_map(|it| it.as_str().map(str::to_owned)).collect()
}

#[test]
fn half_a_pair_gets_each_apis_400_and_names_the_message() {
    for api in APIS {
        let rows = [
            row("passed.whole", "", picks(api, &[0, 1, 2])),
            row("error.call", "message 2 calls `save`", picks(api, &[0, 1, 0])),
            row("error.result", "message 2 has a result", picks(api, &[0, 2])),
            row(
                "passed.waived",
                "",
                with(picks(api, &[0, 2]), json!({"lint": {"result-without-call": "allow"}})),
            ),
        ];
        let project = Project::bare();
        project.puppet().group("scenario/l", defaults(), rows).check_table("");
        assert_eq!(lints_of(&project, "l.passed.whole"), [""; 0], "{api:?}");
        let refused = project.attempt("l.error.call");
        assert_eq!(refused.metrics()["caseErrorCode"], "invalid_request");
        assert_eq!(refused.each("model_response", "status"), json!([400]));
        assert!(refused.each("output", "text").to_string().contains("call-without-result"));
    }
}

#[test]
fn what_only_some_providers_refuse_is_a_note_and_the_exceptions_are_not() {
    let tool = |name: &str, more: Value| json!({"type": "function", "function": with(json!({"name": name, "parameters": {"type": "object"}}), more)});
    let offers = |tools: Value| sends(Api::Chat, json!({ "tools": tools }));
    let says = |message: Value| {
        sends(Api::Chat, json!({"messages": [message, {"role": "user", "content": "go"}]}))
    };
    let (_, [user, call, result]) = exchange(Api::Responses);
    let long = "x".repeat(41);
    let shapes = [
        ("order", picks(Api::Chat, &[0, 1, 0, 2])),
        ("order", picks(Api::Anthropic, &[0, 1, 0, 2])),
        ("duplicate-id", picks(Api::Chat, &[0, 1, 2, 2])),
        ("duplicate-id", picks(Api::Anthropic, &[0, 1, 2, 1, 2])),
        (
            "call-id",
            sends(
                Api::Chat,
                json!({"messages": [function_call(&long, "save", &json!({})), {"role": "tool", "tool_call_id": long, "content": ""}]}),
            ),
        ),
        ("empty-message", says(json!({"role": "assistant", "content": null}))),
        ("empty-message", says(json!({"role": "assistant", "content": "hi", "tool_calls": []}))),
        (
            "call-id",
            sends(
                Api::Chat,
                json!({"messages": [function_call("", "save", &json!({})), {"role": "tool", "content": ""}]}),
            ),
        ),
        ("duplicate-tool", offers(json!([tool("a", json!({})), tool("a", json!({}))]))),
        ("unportable-tool-name", offers(json!([tool("a.b", json!({}))]))),
        ("too-many-tools", offers((0..129).map(|n| tool(&format!("t{n}"), json!({}))).collect())),
        ("tool-schema", offers(json!([tool("a", json!({"parameters": {"anyOf": []}}))]))),
        ("tool-schema", offers(json!([tool("a", json!({"strict": true}))]))),
        (
            "key-in-body",
            json!({"objective": r#"post /chat/completions '{"messages": [{"role": "user", "content": "'$OPENAI_API_KEY'"}]}'"#}),
        ),
        ("", picks(Api::Chat, &[0, 1, 2, 1, 2])),
        ("", picks(Api::Anthropic, &[0, 0, 1, 2, 2])),
        ("", picks(Api::Responses, &[0, 1, 0, 2])),
        (
            "",
            sends(Api::Responses, json!({"input": [result], "previous_response_id": "elsewhere"})),
        ),
        (
            "",
            sends(
                Api::Responses,
                json!({"input": [user, with(call, json!({"async": true})), user]}),
            ),
        ),
        (
            "",
            offers(json!([tool(
                "a",
                json!({"strict": true, "parameters": {"type": "object", "additionalProperties": false}})
            )])),
        ),
    ];
    let rows =
        shapes.iter().zip(0..).map(|((_, case), n)| row(&format!("passed.n{n}"), "", case.clone()));
    let refused = row("error.name", "no provider takes", offers(json!([tool("a b", json!({}))])));
    let project = Project::bare();
    project
        .puppet()
        .group("scenario/l", defaults(), Vec::from_iter(rows.chain([refused])))
        .check_table("");
    for ((lint, _), n) in shapes.iter().zip(0..) {
        assert_eq!(lints_of(&project, &format!("l.passed.n{n}")).concat(), *lint, "shape {n}");
    }
    project.run("run --exact l.passed.n0").exits(0).says("NOTE").says("lint `order`");
    project
        .edit("Cargo.toml", "prices.", "lint.order = 'deny'\nprices.")
        .run("run --exact l.passed.n0")
        .exits(100)
        .says("invalid_request");
    project
        .edit("Cargo.toml", "lint.order", "lint.ordre")
        .run("")
        .exits(96)
        .says("did you mean `order`");
}

#[test]
fn what_vanishes_between_requests_is_noted_unless_the_agent_compacts_on_purpose() {
    let forgets = |role: &str| {
        let mut chat = Chat::new();
        chat.messages.insert(0, json!({"role": "system", "content": "Be brief."}));
        let mut chat = chat.calls("search", &json!({"path": "a"}), "").calls(
            "search",
            &json!({"path": "b"}),
            "",
        );
        chat.messages.drain(if role == "system" { 0..1 } else { 2..4 });
        json!({"objective": chat.answers()})
    };
    let scripts = |call: Value| json!({"objective": Chat::new().answers(), "mocks": {"llm": {"responses": [{"tool_calls": [call]}]}}});
    let rows = [
        row("passed.system", "lost-system-prompt", forgets("system")),
        row("passed.history", "a call of `search` is gone", forgets("tool")),
        row(
            "passed.compacts",
            "",
            with(forgets("tool"), json!({"lint": {"lost-history": "allow"}})),
        ),
        row("passed.unoffered", "did you mean `search`", scripts(json!({"name": "serach"}))),
        row(
            "error.unoffered",
            "invalid_request",
            with(scripts(json!({"name": "serach"})), json!({"lint": {"unoffered-tool": "deny"}})),
        ),
        row(
            "passed.arguments",
            "scripted-arguments",
            scripts(json!({"name": "search", "args": "[1]"})),
        ),
    ];
    let project = Project::bare();
    project.puppet().group("scenario/l", defaults(), rows).check_table("");
    assert_eq!(lints_of(&project, "l.passed.compacts"), [""; 0]);
}

#[test]
fn a_real_endpoint_does_its_own_refusing() {
    let mut chat = Chat::new();
    chat.messages.push(function_call("a", "search", &json!({})));
    let case = json!({"objective": chat.answers(), "approval": "auto-approve", "assertions": [{"type": "responds"}]});
    Project::bare()
        .puppet()
        .live(&mirror())
        .group("human-live/l", json!({}), [row("passed", "call-without-result", case)])
        .check_table("");
}

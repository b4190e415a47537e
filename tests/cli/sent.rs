//! Assertions on what the model was sent.

use serde_json::{Value, json};

use crate::support::api::{Api, send, ways};
use crate::support::puppet::{Chat, UNREAD, post};
use crate::support::{Project, has, not, row, with};

fn from(role: &str, text: &str) -> Value {
    with(has("request_contains", text), json!({ "role": role }))
}

#[test]
fn they_read_the_same_on_every_api() {
    let condition = "size(requests) == 2 && 'save' in requests[0].tools \
        && requests[1].messages.map(m, m.role) == ['user', 'assistant', 'tool'] \
        && requests[1].messages[1].tool_calls[0].args.path == 'out.txt' && requests[1].messages[2].tool == 'save'";
    let holding = json!([
        has("request_contains", "it is saved"),
        from("tool", "it is saved"),
        not(from("user", "it is saved")),
        from("assistant", "out.txt"),
        has("tool_offered", "save"),
        not(has("tool_offered", "remove")),
        has("property", json!({ "postcondition": condition })),
    ]);
    let mut rows = Vec::new();
    for (.., way) in ways() {
        let case = |assertions: Value| json!({"objective": way, "assertions": assertions});
        rows.push(row(&format!("passed.{way}"), "", case(holding.clone())));
        rows.push(row(
            &format!("failed.role.{way}"),
            "none of 2",
            case(json!([from("system", "it is saved")])),
        ));
        rows.push(row(
            &format!("error.typo.{way}"),
            "did you mean",
            case(json!([not(has("tool_offered", "Save"))])),
        ));
    }
    let script = json!([{"tool_calls": [{"name": "save", "args": {"path": "out.txt"}}]}, {"response": "done"}]);
    Project::bare()
        .sdk()
        .group("scenario/s", json!({"mocks": {"llm": {"responses": script}}}), rows)
        .check_table("");
}

#[test]
fn that_something_was_not_sent_needs_every_request() {
    let hidden = |text| json!([not(has("request_contains", text))]);
    let described = Api::Chat.post(false, json!({"tools": [{"type": "function", "function": {"name": "t", "description": "a secret"}}]}));
    let unread = post(UNREAD, json!({"prompt": "a secret"}), &crate::support::stub::text(""))
        + &Chat::new().answers();
    let sent = |method, body| send(method, Api::Chat.path(false), Api::Chat.headers(), body);
    let malformed = sent("POST", r#"{"messages": "a secret"}"#);
    let kept = Api::Responses.post(false, json!({"previous_response_id": "elsewhere", "x_reply": crate::support::stub::http(200, "", crate::support::puppet::response(json!([])))}));
    let rows = [
        row(
            "passed",
            "",
            json!({"objective": Chat::new().answers(), "assertions": hidden("a secret")}),
        ),
        row(
            "error.unread",
            "did not see",
            json!({"objective": unread, "assertions": hidden("another secret")}),
        ),
        row("failed.unread", "", json!({"objective": unread, "assertions": hidden("a secret")})),
        row(
            "error.malformed",
            "could not read one of the agent's requests",
            json!({"objective": format!("{malformed}\n{}", Chat::new().answers()), "assertions": hidden("a secret")}),
        ),
        row(
            "error.only-malformed",
            "could read none of the agent's model requests: malformed",
            json!({"objective": malformed, "assertions": [{"type": "responds"}]}),
        ),
        row(
            "passed.after-a-get",
            "takes only POST",
            json!({"objective": format!("{}\n{}", sent("GET", ""), Chat::new().answers()), "assertions": hidden("a secret")}),
        ),
        row(
            "error.kept",
            "only the endpoint has",
            json!({"objective": kept, "assertions": hidden("a secret")}),
        ),
        row(
            "error.none",
            "",
            json!({"objective": "echo hi", "model_calls": 0, "assertions": hidden("a secret")}),
        ),
    ];
    let (project, stub) = (Project::bare(), crate::support::puppet::mirror());
    project.puppet().live(&stub).group("human-live/s", json!({"approval": "auto-approve"}), rows);
    let case = json!({"objective": described, "mocks": {"llm": {"default_response": "-"}}, "assertions": hidden("a secret")});
    project
        .group("scenario/s", json!({}), [row("failed.in-a-tool", "in model request 1", case)])
        .check_table("");
}

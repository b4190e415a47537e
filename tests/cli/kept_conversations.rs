//! An agent that sends only its new messages, and names the reply that they continue.

use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::{Project, has, provider, row};

/// Runs the call that the first reply asks for, and continues that reply with the result alone.
const CONTINUES: &str = r#"tools='"tools":[{"type":"function","name":"save","parameters":{"type":"object"}}]'
post /responses '{"model":"m",'$tools',"input":"the first message"}'
id=$(echo "$reply" | grep -o 'resp_[^"]*' | head -1); call=$(echo "$reply" | grep -o '"call_id":"[^"]*"')
post /responses '{"model":"m",'$tools',"previous_response_id":"'$id'","input":[{"type":"function_call_output",'$call',"output":"it is saved"}]}'
echo "$reply""#;

fn case() -> Value {
    let checks = [has("tool_called", "save"), has("output_contains", provider::ANSWER)];
    json!({"objective": CONTINUES, "approval": "auto-approve", "assertions": checks})
}

#[test]
fn a_script_follows_it() {
    let script = json!([{"tool_calls": [{"name": "save"}]}, {"match": "it is saved", "response": provider::ANSWER}]);
    let defaults = json!({"mocks": {"llm": {"responses": script}}});
    Project::bare()
        .puppet()
        .group("scenario/k", defaults, [row("passed", "", case())])
        .check_table("");
}

#[test]
fn an_endpoint_of_another_api_is_sent_the_whole_conversation() {
    let (project, stub) = (Project::bare(), provider::speaking(&[Api::Chat]));
    project.puppet().live_in(Api::Chat, &stub);
    project.group("human-live/k", json!({}), [row("passed", "", case())]).check_table("");
    let messages = stub.requests()[1].body["messages"].clone();
    let roles = Vec::from_iter(messages.as_array().unwrap().iter().map(|it| &it["role"]));
    assert_eq!(roles, ["user", "assistant", "tool"]);
    assert_eq!(messages[0]["content"], "the first message");
}

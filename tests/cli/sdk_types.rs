//! Translation on generated conversations: it changes no call, and writes only what the official SDKs' types take.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::api::{Api, send};
use crate::support::{Project, provider, repository, row};

fn conversation(dice: &mut Rng) -> (Value, Vec<Value>) {
    let (mut messages, mut all_args) =
        (vec![json!({"role": "system", "content": "Be brief."})], Vec::new());
    for _ in 0..dice.usize(1..4) {
        let image =
            json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}});
        let content =
            dice.choice([json!("Go on, é."), json!([{"type": "text", "text": "Look."}, image])]);
        messages.push(json!({"role": "user", "content": content}));
        // Ids that repeat in each reply, and that have a character which Anthropic refuses.
        let ids: Vec<_> = (0..dice.usize(1..3)).map(|it| format!("save:{it}")).collect();
        let mut call = |id: &String| {
            all_args.push(
                json!({"path": format!("{}.txt", dice.u16(..)), "deep": {"list": [1.5, null]}}),
            );
            let arguments = all_args[all_args.len() - 1].to_string();
            json!({"id": id, "type": "function", "function": {"name": "save", "arguments": arguments}})
        };
        let calls: Value = ids.iter().map(&mut call).collect();
        messages.push(json!({"role": "assistant", "content": dice.choice([json!(null), json!(""), json!("Well.")]), "tool_calls": calls}));
        messages.extend(ids.iter().map(
            |id| json!({"role": "tool", "tool_call_id": id, "content": dice.choice(["", "saved"])}),
        ));
    }
    let schema =
        json!({"type": "object", "properties": {"path": {"type": "string", "minLength": 1}}});
    let mut body = json!({"model": "m", "messages": messages, "tools": [{"type": "function", "function": {"name": "save", "parameters": schema}}]});
    for (key, value) in [
        ("temperature", json!(0.5)),
        ("top_p", json!(0.9)),
        ("stop", json!("END")),
        ("max_tokens", json!(50)),
        ("parallel_tool_calls", json!(false)),
        (
            "tool_choice",
            dice.choice([
                json!("required"),
                json!("none"),
                json!({"type": "function", "function": {"name": "save"}}),
            ])
            .unwrap(),
        ),
        (
            "response_format",
            json!({"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}),
        ),
    ] {
        if dice.bool() {
            body[key] = value;
        }
    }
    (body, all_args)
}

fn arguments_in(value: &Value) -> Vec<Value> {
    match value {
        Value::Object(fields) if fields.contains_key("deep") => vec![value.clone()],
        Value::Object(fields) => fields.values().flat_map(arguments_in).collect(),
        Value::Array(items) => items.iter().flat_map(arguments_in).collect(),
        _ => Vec::new(),
    }
}

#[test]
#[ignore = "needs the Python SDKs"]
fn what_is_translated_has_the_same_calls_and_fits_the_sdks_types() {
    for api in [Api::Anthropic, Api::Gemini] {
        let (mut dice, stub, project) =
            (Rng::with_seed(1), provider::speaking(&[api]), Project::bare());
        let (bodies, args): (Vec<_>, Vec<_>) = (0..60).map(|_| conversation(&mut dice)).unzip();
        let post = |body: &Value| {
            send("POST", Api::Chat.path(false), Api::Chat.headers(), body.to_string())
        };
        let script = bodies.iter().map(post).collect::<Vec<_>>().join("\n");
        let case = json!({"objective": script, "max_steps": 60, "approval": "auto-approve", "assertions": [{"type": "responds"}]});
        project
            .puppet()
            .live_in(api, &stub)
            .group("human-live/a", json!({}), [row("a", "", case)])
            .run("");

        let sent: Vec<_> = stub.requests().into_iter().map(|it| it.body).collect();
        assert_eq!(sent.iter().map(arguments_in).collect::<Vec<_>>(), args);
        project.file("sent.jsonl", sent.iter().map(|it| format!("{it}\n")).collect::<String>());
        let checker = repository().join("fixtures/sdk-agents/request_types.py");
        project.shell(&format!("python3 {checker:?} {} < sent.jsonl", api.name())).exits(0);
    }
}

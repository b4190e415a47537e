//! What the providers' own SDKs and documents say that their APIs do.

use serde_json::{Value, json};

use super::chat::Chat;
use super::translate::Translator;
use super::*;
use crate::conversation::{Part, Stop, ToolCall};

fn reply_of(api: Api, body: &Value) -> Reply {
    read_reply(api, body, 1).unwrap()
}

fn assembled(api: Api, events: &[Value]) -> Value {
    let mut reader = api.stream_reader();
    for event in events {
        reader.take(event.clone());
    }
    reader.reply().unwrap()
}

#[test]
fn all_that_is_billed_is_counted() {
    let iterations = json!([{"type": "compaction", "input_tokens": 900, "output_tokens": 90}, {"type": "message", "input_tokens": 100, "output_tokens": 10}]);
    let usage = json!({"input_tokens": 100, "output_tokens": 10, "iterations": iterations, "server_tool_use": {"web_search_requests": 8}});
    let ran = json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "bash_code_execution"});
    let reply = reply_of(&Anthropic, &json!({"content": [ran], "usage": usage}));
    let usage = reply.usage.unwrap();
    assert_eq!(
        [usage.input_tokens, usage.output_tokens, usage.web_searches, usage.other_billed_calls],
        [1000, 100, 8, 1]
    );
    assert_eq!(reply.message.calls().next().unwrap().name, "code_execution");

    let usage = json!({"promptTokenCount": 1, "candidatesTokenCount": 9, "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 8}]});
    let candidate = json!({"groundingMetadata": {"webSearchQueries": ["a", "b"]}});
    let usage = reply_of(&Gemini, &json!({"candidates": [candidate], "usageMetadata": usage}))
        .usage
        .unwrap();
    assert_eq!([usage.image_output_tokens, usage.web_searches], [8, 2]);
}

#[test]
fn each_apis_errors_are_understood() {
    let error = |error: Value| error_in(&json!({ "error": error })).unwrap();
    let detailed = |detail: Value| error(json!({"message": "No.", "details": [detail]}));
    let saying = |message: &str| error(json!({ "message": message }));
    assert_eq!(detailed(json!({"reason": "API_KEY_INVALID"})).lasting(), Some(Lasting::BadKey));
    assert_eq!(
        saying("Your credit balance is too low to access the API").lasting(),
        Some(Lasting::NoCredit)
    );
    assert_eq!(
        detailed(json!({"violations": [{"quotaId": "RequestsPerDay"}]})).lasting(),
        Some(Lasting::NoCredit)
    );
    assert_eq!(detailed(json!({"violations": [{"quotaId": "RequestsPerMinute"}]})).lasting(), None);
    assert_eq!(detailed(json!({"retryDelay": "1.5s"})).retry_delay().unwrap().as_millis(), 1500);
    for message in [
        "tools.0.input_schema: invalid",
        "messages.1: no result",
        "* GenerateContentRequest.tools[0]: no",
    ] {
        assert!(saying(message).is_the_agents_mistake(), "{message}");
    }
    let translated =
        error(json!({"message": "Invalid.", "param": "tools[0].function"})).with_its_field();
    assert!(saying(&translated).is_the_agents_mistake());
    assert!(!error(json!({"message": "Too long.", "param": "messages"})).is_the_agents_mistake());
}

#[test]
fn what_an_api_cannot_take_is_mended_or_refused() {
    let translated = |from: Api, mut body: Value, to: Api| {
        Translator::new(to)
            .request(&from.read_request(&mut body).unwrap(), "m", false)
            .map(|it| it.body)
    };
    let image = json!({"inlineData": {"mimeType": "image/png", "data": "-_8"}});
    let config = json!({"temperature": 1, "responseMimeType": "application/json", "responseSchema": {"type": "OBJECT"}});
    let choice =
        json!({"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["a", "b"]}});
    let tools = json!([{"functionDeclarations": [{"name": "a"}, {"name": "b"}]}]);
    let body = json!({"contents": [{"parts": [image]}], "generationConfig": config, "tools": tools, "toolConfig": choice});
    let sent = translated(&Gemini, body, &Anthropic).unwrap();
    assert_eq!(sent["messages"][0]["content"][0]["source"]["data"], "+/8=");
    assert_eq!(sent["output_config"]["format"]["schema"]["additionalProperties"], false);
    assert_eq!((sent.get("temperature"), &sent["tool_choice"]["type"]), (None, &json!("any")));
    assert!(
        translated(&Chat, json!({"messages": [{"role": "system", "content": "a"}]}), &Anthropic)
            .is_err()
    );

    let cut = Reply::new(
        vec![Part::Call(ToolCall { id: "1".into(), name: "a".into(), args: "{\"p".into() })],
        None,
    );
    let back = |reply| Translator::new(&Chat).reply(reply, &Request::default(), &Gemini);
    assert_eq!(back(Reply { stop: Stop::TokenLimit, ..cut.clone() }).unwrap().message.parts, []);
    assert!(back(cut).is_err());
}

#[test]
fn what_an_api_refuses_in_a_body_is_named() {
    let result = json!({"functionResponse": {"name": "a", "response": "text"}});
    let tool = json!({"functionDeclarations": [{"name": "a", "parameters": {"properties": {"const": {"additionalProperties": false}}}}]});
    assert_eq!(
        Gemini.malformed_parts(&json!({"contents": [{"parts": [result]}], "tools": [tool]})).len(),
        2
    );
    assert_eq!(
        Anthropic
            .malformed_parts(
                &json!({"tools": [{"name": "a", "parameters": {}}, {"type": "bash_1"}]})
            )
            .len(),
        1
    );
}

#[test]
fn a_stream_loses_nothing() {
    let chunk = |content: Value| json!({"choices": [{"delta": {"content": content}}]});
    let chunks =
        [json!(""), json!([{"type": "text", "text": "It"}]), json!(" is</think>42")].map(chunk);
    let reply = reply_of(&Chat, &assembled(&Chat, &chunks)).message;
    assert_eq!([reply.reasoning(), reply.text()], ["It is", "42"]);

    let whole = json!({"content": [{"type": "tool_use", "id": "1", "name": "a", "input": "{", "incomplete": true}], "usage": {}});
    let events = write_stream(&Anthropic, &whole, &Request::default()).events;
    assert_eq!(assembled(&Anthropic, &events)["content"][0]["incomplete"], true);
}

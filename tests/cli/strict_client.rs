//! The gateway as a client sees it. The test itself plays the agent, through a command that hands
//! over its address and key and then waits.

use std::io::Write;
use std::sync::{Mutex, mpsc};

use async_openai::Client;
use async_openai::config::OpenAIConfig;
use async_openai::types::chat::{ChatCompletionMessageToolCalls, CreateChatCompletionRequest};
use async_openai::types::responses::{CreateResponse, OutputItem, ResponseStreamEvent};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, from_value, json};

use crate::support::{Background, Project, Stub, stub, wait_until};

struct Seat {
    project: Project,
    runner: Background,
    url: String,
    key: String,
}

impl Seat {
    fn take(project: Project, suite: &str, keys: &str) -> Self {
        let script = r#"cd "$0"; echo $OPENAI_BASE_URL $OPENAI_API_KEY > seat.tmp; mv seat.tmp seat; until [ -e left ]; do sleep 0.02; done; echo done"#;
        project.settings(&format!(
            "agents.seat.command = ['sh', '-c', '{script}', '${{{{ package }}}}']"
        ));
        project.case(
            &format!("{suite}/a"),
            &format!(
                "objective = 'x'\ntimeout = '2m'\nassertions = [{{ type = 'responds' }}]\n{keys}"
            ),
        );
        let runner = project.start("");
        wait_until("the agent starts", || project.root.join("seat").exists());
        let (url, key) = project
            .read("seat")
            .trim()
            .split_once(' ')
            .map(|(url, key)| (url.to_owned(), key.to_owned()))
            .unwrap();
        Self { project, runner, url, key }
    }

    fn http(&self) -> reqwest::Client {
        #[allow(deprecated, reason = "the provider that the runner itself is built with")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
    }

    fn client(&self) -> Client<OpenAIConfig> {
        Client::build(
            self.http(),
            OpenAIConfig::new().with_api_base(&self.url).with_api_key(&self.key),
        )
    }

    fn leave(self) -> Project {
        self.project.file("left", "");
        self.runner.finish().exits(0);
        self.project
    }
}

const SCRIPT: &str = "[mocks.llm]\ntoken_usage = { input_tokens = 7, output_tokens = 3 }\n\
    responses = [{ response = 'Let me look, é.', tool_calls = [{ name = 'find', args = { q = 'a b' } }], times = 2 }, { response = 'cut off here', cut_after = 2 }]";

#[tokio::test]
async fn scripted_chat_replies_satisfy_a_strict_client() {
    let seat = Seat::take(Project::bare(), "scenario", SCRIPT);
    let (client, mut body) =
        (seat.client(), json!({"model": "m", "messages": [{"role": "user", "content": "hi"}]}));
    let reply = client.chat().create(from_value(body.clone()).unwrap()).await.unwrap();
    let message = &reply.choices[0].message;
    let Some([ChatCompletionMessageToolCalls::Function(call)]) = message.tool_calls.as_deref()
    else {
        panic!("{message:?}")
    };
    assert_eq!(
        (message.content.as_deref(), call.function.arguments.as_str()),
        (Some("Let me look, é."), r#"{"q":"a b"}"#)
    );
    assert_eq!(reply.usage.unwrap().total_tokens, 10);

    body["stream_options"] = json!({"include_usage": true});
    let request: CreateChatCompletionRequest = from_value(body).unwrap();
    let chunks: Vec<_> =
        client.chat().create_stream(request.clone()).await.unwrap().try_collect().await.unwrap();
    let deltas = || chunks.iter().flat_map(|chunk| &chunk.choices).map(|choice| &choice.delta);
    assert_eq!(
        deltas().filter_map(|delta| delta.content.clone()).collect::<String>(),
        "Let me look, é."
    );
    let arguments = deltas()
        .flat_map(|delta| delta.tool_calls.clone().unwrap_or_default())
        .filter_map(|call| call.function?.arguments);
    assert_eq!(
        (
            arguments.collect::<String>().as_str(),
            chunks.last().unwrap().usage.as_ref().unwrap().total_tokens
        ),
        (r#"{"q":"a b"}"#, 10)
    );

    let cut: Vec<_> = client
        .chat()
        .create_stream(request)
        .await
        .unwrap()
        .take(3)
        .map(|chunk| chunk.is_ok())
        .collect()
        .await;
    assert_eq!(cut, [true, true, false]);
    seat.leave();
}

#[tokio::test]
async fn scripted_responses_satisfy_a_strict_client() {
    let seat = Seat::take(Project::bare(), "scenario", SCRIPT);
    let client = seat.client();
    let request: CreateResponse = from_value(json!({"model": "m", "input": "hi"})).unwrap();
    let reply = client.responses().create(request.clone()).await.unwrap();
    let [OutputItem::Message(_), OutputItem::FunctionCall(call)] = reply.output.as_slice() else {
        panic!("{reply:?}")
    };
    assert_eq!(
        (reply.output_text().as_deref(), reply.usage.as_ref().unwrap().total_tokens),
        (Some("Let me look, é."), 10)
    );

    let result =
        json!([{"type": "function_call_output", "call_id": call.call_id, "output": "found"}]);
    let next = from_value(json!({"model": "m", "previous_response_id": reply.id, "input": result}))
        .unwrap();
    let events: Vec<_> =
        client.responses().create_stream(next).await.unwrap().try_collect().await.unwrap();
    let piece = |event: &ResponseStreamEvent| {
        if let ResponseStreamEvent::ResponseOutputTextDelta(it) = event {
            it.delta.clone()
        } else {
            String::new()
        }
    };
    assert_eq!(events.iter().map(piece).collect::<String>(), "Let me look, é.");
    assert!(matches!(events.last(), Some(ResponseStreamEvent::ResponseCompleted(_))));

    let cut: Vec<_> = client
        .responses()
        .create_stream(request)
        .await
        .unwrap()
        .take(3)
        .map(|event| event.is_ok())
        .collect()
        .await;
    assert_eq!(cut, [true, true, false]);
    assert_eq!(seat.leave().attempt("a").each("tool_call_result", "output"), json!(["found"]));
}

#[tokio::test]
async fn a_live_stream_is_passed_on_unrepaired_as_it_arrives() {
    let (first_is_seen, go_on) = mpsc::channel::<()>();
    let go_on = Mutex::new(go_on);
    let first = ": odd comment\r\n\r\n".to_owned() + &stub::delta("one");
    let stub = Stub::raw({
        let first = first.clone();
        move |_, stream| {
            stream.write_all(format!("{}{first}", stub::STREAM_HEAD).as_bytes())?;
            let _ = go_on.lock().unwrap().recv();
            stream.write_all(b"data: [DONE]\n\n")
        }
    });
    let project = Project::bare();
    project.live(&stub);
    let seat = Seat::take(project, "human-live", "");
    let models = seat
        .http()
        .get(format!("{}/models", seat.url))
        .bearer_auth(&seat.key)
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert_eq!(serde_json::from_str::<Value>(&models).unwrap()["data"][0]["id"], "stub-model");
    let body = json!({"stream": true, "messages": [{"role": "user", "content": "hi"}]}).to_string();
    let mut reply = seat
        .http()
        .post(format!("{}/chat/completions", seat.url))
        .bearer_auth(&seat.key)
        .body(body)
        .send()
        .await
        .unwrap();
    let mut seen = Vec::new();
    while seen.len() < first.len() {
        seen.extend(reply.chunk().await.unwrap().unwrap());
    }
    assert_eq!(seen, first.as_bytes());
    drop(first_is_seen);
    assert_eq!(reply.text().await.unwrap(), "data: [DONE]\n\n");
    assert_eq!(seat.leave().attempt("a").metrics()["inputTokens"], json!(null));
}

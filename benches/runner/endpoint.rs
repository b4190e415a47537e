//! A model endpoint that asks for one call of the first tool, and then answers.

use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::serve::ListenerExt;
use serde_json::{Value, json};

/// Returns the base URL.
pub fn start(delay: Duration) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let router = Router::new().fallback(move |body: Bytes| async move {
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        reply(&serde_json::from_slice(&body).unwrap())
    });
    let serve = async {
        axum::serve(
            tokio::net::TcpListener::from_std(listener)?.tap_io(|it| it.set_nodelay(true).unwrap()),
            router,
        )
        .await
    };
    std::thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve)
    });
    url
}

fn reply(request: &Value) -> ([(&'static str, &'static str); 1], String) {
    if request["stream"] == true {
        return (
            [("content-type", "text/event-stream")],
            format!(
                "data: {}\n\ndata: [DONE]\n\n",
                json!({"choices": [{"delta": {"content": "hi"}}]})
            ),
        );
    }
    let call = json!({"id": "c", "type": "function", "function": {"name": request["tools"][0]["function"]["name"], "arguments": "{}"}});
    let has_result = request["messages"].as_array().unwrap().last().unwrap()["role"] == "tool";
    let message = if has_result {
        json!({"role": "assistant", "content": "done"})
    } else {
        json!({"role": "assistant", "tool_calls": [call]})
    };
    let reply = json!({"choices": [{"message": message}], "usage": {"prompt_tokens": 10, "completion_tokens": 5}});
    ([("content-type", "application/json")], reply.to_string())
}

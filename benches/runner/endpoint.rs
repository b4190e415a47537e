//! A model endpoint that asks for one call of the first tool, and then answers. An objective that
//! names a fault gets that fault.

use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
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
        let request: Value = serde_json::from_slice(&body).unwrap();
        match request["messages"][1]["content"].as_str().unwrap_or_default() {
            "stall" => std::future::pending().await,
            "drip" => keep_sending(|| Ok(": alive\n\n".into()), 50),
            "endless" => keep_sending(|| Ok(format!(": {:65000}\n\n", "")), 0),
            "reset" => keep_sending(|| Err(std::io::Error::other("reset")), 50),
            "refuse" => whole(StatusCode::BAD_REQUEST, json!({"error": {"message": "refused"}})),
            "answer" => say(json!({"role": "assistant", "content": "done"})),
            "unknown item" => say(json!({"role": "assistant", "content": "done", "tool_calls": [{"type": "teleport"}]})),
            objective => reply(&request, objective),
        }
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

/// A stream that starts well, and goes on with a piece after each pause.
fn keep_sending(piece: fn() -> std::io::Result<String>, pause_millis: u64) -> Response {
    let rest = stream::repeat(()).then(move |()| async move {
        if pause_millis > 0 {
            tokio::time::sleep(Duration::from_millis(pause_millis)).await;
        }
        piece()
    });
    let chunks = stream::iter([Ok(delta())]).chain(rest);
    ([("content-type", "text/event-stream")], Body::from_stream(chunks)).into_response()
}

fn delta() -> String {
    format!("data: {}\n\n", json!({"choices": [{"delta": {"content": "hi"}}]}))
}

fn reply(request: &Value, objective: &str) -> Response {
    if request["stream"] == true {
        return ([("content-type", "text/event-stream")], delta() + "data: [DONE]\n\n")
            .into_response();
    }
    let call = json!({"id": "c", "type": "function", "function": {"name": request["tools"][0]["function"]["name"], "arguments": "{}"}});
    let has_result = request["messages"].as_array().unwrap().last().unwrap()["role"] == "tool";
    say(if has_result {
        json!({"role": "assistant", "content": if objective == "echo the key" { crate::package::KEY } else { "done" }})
    } else {
        json!({"role": "assistant", "tool_calls": [call]})
    })
}

fn say(message: Value) -> Response {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 5});
    whole(StatusCode::OK, json!({"choices": [{"message": message}], "usage": usage}))
}

fn whole(status: StatusCode, body: Value) -> Response {
    (status, [("content-type", "application/json")], body.to_string()).into_response()
}

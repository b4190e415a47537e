//! A model endpoint on a loopback port, which writes whatever bytes a test gives it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

pub const KEY: &str = "sk-real/key\"0123456789abcdef";

#[derive(Clone)]
pub struct Request {
    /// Counted from 0.
    pub number: usize,
    pub head: String,
    pub body: Value,
}

pub struct Stub {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Request {
    pub fn last_message(&self) -> &Value {
        self.body["messages"]
            .as_array()
            .and_then(|messages| messages.last())
            .unwrap_or(&Value::Null)
    }

    pub fn is_for_the_judge(&self) -> bool {
        self.body["messages"][0]["content"]
            .as_str()
            .is_some_and(|text| text.starts_with("You check"))
    }
}

impl Stub {
    pub fn new(reply: impl Fn(&Request) -> String + Send + Sync + 'static) -> Self {
        Self::raw(move |request, stream| stream.write_all(reply(request).as_bytes()))
    }

    /// Gives the replies in order, and then the last one again.
    pub fn in_order(replies: Vec<String>) -> Self {
        Self::new(move |request| replies[request.number.min(replies.len() - 1)].clone())
    }

    /// Asks for one call, and then answers with its result.
    pub fn calling(tool: &'static str, args: Value) -> Self {
        Self::new(move |request| match request.last_message() {
            result if result["role"] == "tool" => text(result["content"].as_str().unwrap()),
            _ => tool_call(tool, &args),
        })
    }

    pub fn raw(
        reply: impl Fn(&Request, &mut TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::through(Ok, reply)
    }

    /// As [`Self::raw`], with each connection wrapped, as in TLS.
    pub fn through<S: Read + Send + 'static>(
        wrap: impl Fn(TcpStream) -> io::Result<S> + Send + 'static,
        reply: impl Fn(&Request, &mut S) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stub = Self {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            requests: Arc::default(),
        };
        let (requests, reply) = (Arc::clone(&stub.requests), Arc::new(reply));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten().flat_map(wrap) {
                let (requests, reply) = (Arc::clone(&requests), Arc::clone(&reply));
                thread::spawn(move || reply(&read_request(&mut stream, &requests)?, &mut stream));
            }
        });
        stub
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(stream: impl Read, requests: &Mutex<Vec<Request>>) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut body = vec![
        0;
        head.iter()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
            .unwrap_or(0)
    ];
    reader.read_exact(&mut body)?;
    if head.is_empty() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let mut requests = requests.lock().unwrap();
    let request = Request {
        number: requests.len(),
        head: head.join("\n"),
        body: serde_json::from_slice(&body).unwrap_or_default(),
    };
    requests.push(request.clone());
    Ok(request)
}

/// `headers` are whole lines, each with its CRLF.
pub fn http(status: u16, headers: &str, body: impl std::fmt::Display) -> String {
    let body = body.to_string();
    format!(
        "HTTP/1.1 {status} Whatever\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n{body}",
        body.len()
    )
}

pub fn error(status: u16, code: &str, message: &str) -> String {
    http(status, "", json!({"error": {"code": code, "message": message}}))
}

pub fn message(message: Value) -> String {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10});
    http(
        200,
        "",
        json!({"id": "c", "created": 1, "model": "m", "choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}),
    )
}

pub fn text(content: &str) -> String {
    message(json!({"role": "assistant", "content": content}))
}

pub fn tool_call(name: &str, args: &Value) -> String {
    let call = json!({"id": format!("id-{}", fastrand::u32(..)), "type": "function", "function": {"name": name, "arguments": args.to_string()}});
    message(json!({"role": "assistant", "content": null, "tool_calls": [call]}))
}

pub const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n";

pub fn delta(content: &str) -> String {
    format!("data: {}\n\n", json!({"choices": [{"delta": {"content": content}}]}))
}

/// What a real server sent, byte for byte.
pub fn wire(name: &str) -> String {
    std::fs::read_to_string(super::repository().join(format!("tests/data/wire/{name}.http")))
        .unwrap()
}

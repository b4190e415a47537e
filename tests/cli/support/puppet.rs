//! An agent that runs its objective as a shell script, and an endpoint that gives each request the
//! reply which it carries. With them a case spells out both sides of its traffic.

use serde_json::{Value, json};

use super::{Project, Stub, stub, unruly, with};

pub const CHAT: &str = "/chat/completions";
pub const RESPONSES: &str = "/responses";
/// Of no provider's API.
pub const UNREAD: &str = "/generate";

/// `post` leaves the status and the body in `$reply`, and `ask` succeeds if the policy approves.
pub const PRELUDE: &str = r#"post() { reply=$("$0" --post "$1" "$2"); }
ask() { case $(OPENAI_BASE_URL=$AGENT_TEST_APPROVAL_URL "$0" --post "" "$1") in *'"decision":"approve"'*) ;; *) false;; esac; }
eval "$(cat)""#;

impl Project {
    /// The agent `puppet`, whose `search` is of low risk and whose `save` and `remove` are of high.
    pub fn puppet(&self) -> &Self {
        self.settings(&format!(
            "prices.stub-model = {{ input = 1000, output = 1000 }}\n\
             [package.metadata.agent-test.agents.puppet]\n\
             command = ['sh', '-c', {PRELUDE:?}, {:?}]\nblocked-exit-code = 3\n\
             risk = {{ search = 'low', save = 'high', remove = 'high' }}",
            unruly("agent")
        ))
    }
}

pub fn carried_reply(request: &stub::Request) -> String {
    request.body["x_reply"]
        .as_str()
        .map_or_else(|| stub::error(404, "none", "no reply"), Into::into)
}

pub fn mirror() -> Stub {
    Stub::new(carried_reply)
}

/// A line of script. A scripted model needs no `reply`.
pub fn post(path: &str, request: Value, reply: &str) -> String {
    let body = with(request, json!({"model": "m", "x_reply": reply})).to_string();
    format!("post {path} {}\n", shlex::try_quote(&body).unwrap())
}

/// A command of the script, with no line break.
pub fn ask(tool: &str, args: &Value) -> String {
    let body = json!({"tool": tool, "args": args, "risk": "high"}).to_string();
    format!("ask {}", shlex::try_quote(&body).unwrap())
}

pub fn print(bytes: &[u8]) -> String {
    let escaped: String = bytes.iter().map(|byte| format!("\\{byte:03o}")).collect();
    format!("printf '{escaped}'")
}

pub fn sse(events: impl IntoIterator<Item = Value>) -> String {
    let lines: String = events.into_iter().map(|event| format!("data: {event}\n\n")).collect();
    format!("{}{lines}", stub::STREAM_HEAD)
}

pub fn completion(message: Value, usage: Value) -> String {
    let choice = json!({"message": message, "finish_reason": "stop"});
    stub::http(200, "", json!({"choices": [choice], "usage": usage}))
}

pub fn response(output: Value) -> Value {
    let usage = json!({"input_tokens": 100, "output_tokens": 10});
    json!({"id": "r", "object": "response", "status": "completed", "output": output, "usage": usage})
}

pub fn function_call(id: &str, tool: &str, args: &Value) -> Value {
    let function = json!({"name": tool, "arguments": args.to_string()});
    let call = json!({"index": 0, "id": id, "type": "function", "function": function});
    json!({"role": "assistant", "content": null, "tool_calls": [call]})
}

/// Builds the script of a conversation in the chat API, in which the puppet's tools are offered.
pub struct Chat {
    pub script: String,
    pub messages: Vec<Value>,
}

impl Chat {
    pub fn new() -> Self {
        Self { script: String::new(), messages: vec![json!({"role": "user", "content": "go"})] }
    }

    pub fn request(&self) -> Value {
        let tool = |name| {
            let parameters = json!({"type": "object", "properties": {"path": {}}});
            json!({"type": "function", "function": {"name": name, "parameters": parameters}})
        };
        json!({"messages": self.messages, "tools": (["search", "save", "remove"].map(tool))})
    }

    pub fn gets(mut self, reply: &str) -> Self {
        self.script += &post(CHAT, self.request(), reply);
        self
    }

    pub fn runs(mut self, commands: &str) -> Self {
        self.script += &format!("{commands}\n");
        self
    }

    /// The model asks for a call, and the agent runs `commands`. Its next request has the result.
    pub fn calls(self, tool: &str, args: &Value, commands: &str) -> Self {
        let id = format!("c{}", self.messages.len());
        let call = function_call(&id, tool, args);
        let mut chat = self.gets(&stub::message(call.clone())).runs(commands);
        chat.messages.extend([call, json!({"role": "tool", "tool_call_id": id, "content": "ran"})]);
        chat
    }

    pub fn answers(self) -> String {
        self.gets(&stub::text("done")).runs("echo done").script
    }
}

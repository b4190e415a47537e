//! The clients' side of the four model APIs: raw requests for the puppet, and an agent that uses each.

use serde_json::{Value, json};

use super::{Project, Stub, puppet, unruly, with};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

pub const APIS: [Api; 4] = [Api::Chat, Api::Responses, Api::Anthropic, Api::Gemini];

/// Each API plain and streamed, with the objective that has the agent `sdk` use it so.
pub fn ways() -> impl Iterator<Item = (Api, bool, String)> {
    APIS.into_iter().flat_map(|api| {
        [(api, false, api.name().to_owned()), (api, true, format!("{}.streamed", api.name()))]
    })
}

/// A line of script that prints the whole response. `target` and `headers` may hold shell variables.
pub fn send(method: &str, target: &str, headers: &[&str], body: impl AsRef<[u8]>) -> String {
    let headers: String = headers.iter().map(|header| format!(" \"{header}\"")).collect();
    format!(
        "{} | '{}' {method} \"{target}\"{headers}",
        puppet::print(body.as_ref()),
        unruly("http")
    )
}

impl Api {
    pub fn name(self) -> &'static str {
        ["chat", "responses", "anthropic", "gemini"][self as usize]
    }

    pub fn path(self, is_streamed: bool) -> &'static str {
        match self {
            Self::Chat => "/v1/chat/completions",
            Self::Responses => "/v1/responses",
            Self::Anthropic => "/v1/messages",
            Self::Gemini if is_streamed => "/v1beta/models/m:streamGenerateContent?alt=sse",
            Self::Gemini => "/v1beta/models/m:generateContent",
        }
    }

    pub fn headers(self) -> &'static [&'static str] {
        match self {
            Self::Chat | Self::Responses => &["Authorization: Bearer $OPENAI_API_KEY"],
            Self::Anthropic => &["x-api-key: $ANTHROPIC_API_KEY", "anthropic-version: 2023-06-01"],
            Self::Gemini => &["x-goog-api-key: $GEMINI_API_KEY"],
        }
    }

    /// With no tools.
    pub fn request(self, is_streamed: bool, text: &str) -> Value {
        let messages = json!([{"role": "user", "content": text}]);
        let common = json!({"model": "m", "stream": is_streamed});
        match self {
            Self::Chat => with(common, json!({"messages": messages})),
            Self::Responses => with(common, json!({"input": messages})),
            Self::Anthropic => with(common, json!({"max_tokens": 99, "messages": messages})),
            Self::Gemini => json!({"contents": [{"role": "user", "parts": [{"text": text}]}]}),
        }
    }

    /// As [`send`], for a request with `more` fields.
    pub fn post(self, is_streamed: bool, more: Value) -> String {
        let body = with(self.request(is_streamed, "go"), more).to_string();
        send("POST", self.path(is_streamed), self.headers(), body)
    }

    /// The message of an error that has this API's shape.
    #[track_caller]
    pub fn error_in(self, response: &Response, status: u16) -> String {
        let body = response.json();
        let error = &body["error"];
        let is_its_shape = match self {
            Self::Chat | Self::Responses => error["type"].is_string() && error["code"].is_string(),
            Self::Anthropic => body["type"] == "error" && error["type"].is_string(),
            Self::Gemini => error["code"] == status && error["status"].is_string(),
        };
        assert!(is_its_shape && response.status == status, "{self:?}: {response:?}");
        error["message"].as_str().unwrap().to_owned()
    }
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Response {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("no JSON: {self:?}"))
    }
}

impl Project {
    /// The agent `sdk` of fixtures/unruly. A token costs $0.001.
    pub fn sdk(&self) -> &Self {
        self.settings(&format!(
            "prices.stub-model = {{ input = 1000, output = 1000 }}\n\
             agents.sdk = {{ command = [{:?}], risk.save = 'high' }}",
            unruly("sdk")
        ))
    }

    /// As [`Self::live`], with an endpoint that is said to speak `api`.
    pub fn live_in(&self, api: Api, stub: &Stub) -> &Self {
        self.live(stub).file(".env", format!("{}AI_LIVE_API={}\n", self.read(".env"), api.name()))
    }

    /// What the puppet got for its one [`send`].
    #[track_caller]
    pub fn response(&self, id: &str) -> Response {
        let answers = self.attempt(id).each("agent_answer", "text");
        let answer = answers[0].as_str().unwrap().replace('\r', "");
        let (head, body) = answer.split_once("\n\n").unwrap_or((&answer, ""));
        Response { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }
}

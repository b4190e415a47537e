//! How each API says that a request does not fit the context window. Agents look for these very words.

use super::Api;

/// OpenAI's. A script names the error by it, whatever the API.
pub const CODE: &str = "context_length_exceeded";

pub fn message(api: Api) -> &'static str {
    match api.name() {
        "anthropic" => "prompt is too long: 210000 tokens > 200000 maximum",
        "gemini" => {
            "The input token count (1100000) exceeds the maximum number of tokens allowed (1048576)."
        }
        "responses" => {
            "Your input exceeds the context window of this model. Please adjust your input and try again."
        }
        _ => {
            "This model's maximum context length is 128000 tokens. However, your messages resulted in 130000 tokens. Please reduce the length of the messages."
        }
    }
}

pub fn is_said_in(error: &str) -> bool {
    ["prompt is too long", "maximum number of tokens", "context window", "maximum context length"]
        .iter()
        .any(|it| error.contains(it))
}

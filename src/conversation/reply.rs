//! What a model says in one turn.

use serde::{Deserialize, Serialize};

use super::{Message, Part, Speaker};

#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub message: Message,
    pub stop: Stop,
    /// The API's own word for why the model stopped.
    pub finish_reason: Option<String>,
    pub usage: Option<Usage>,
    /// The rate at which the provider bills it, if it names one.
    pub service_tier: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    Finished,
    TokenLimit,
    ContentFilter,
    /// It broke off for this reason, which only its own API has a word for.
    Abnormal(String),
    /// The turn is still being made, and is to be fetched by this id.
    Pending(String),
    /// The reason that a script gives. `stop` and `tool_calls` are written in each API's own word.
    Scripted(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Of the input tokens.
    pub cached_tokens: u64,
    /// Of the input tokens.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    /// Of the cache writes: those that are kept for an hour, which cost more.
    #[serde(skip_serializing_if = "is_zero")]
    pub long_cache_write_tokens: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub audio_input_tokens: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub audio_output_tokens: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub cached_audio_tokens: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub image_input_tokens: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub image_output_tokens: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub video_input_tokens: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub web_searches: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub file_searches: u64,
    /// Uses of the provider's other tools that have a fee, which no price list has.
    #[serde(skip_serializing_if = "is_zero")]
    pub other_billed_calls: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }
}

impl Reply {
    pub fn new(parts: Vec<Part>, usage: Option<Usage>) -> Self {
        Self {
            message: Message::new(Speaker::Assistant, parts),
            stop: Stop::Finished,
            finish_reason: None,
            usage,
            service_tier: None,
        }
    }

    /// Local models put their reasoning in the text, between `<think>` tags. Some chat templates
    /// write the opening tag for them.
    pub fn separate_thinking(&mut self) {
        let text = self.message.text();
        // In backticks it is what the answer is about.
        let is_quoted = |before: &str, after: &str| before.ends_with('`') && after.starts_with('`');
        let (thought, answer) =
            match (text.trim_start().strip_prefix("<think>"), text.split_once("</think>")) {
                (Some(rest), _) => rest.split_once("</think>").unwrap_or((rest, "")),
                (None, Some((thought, answer)))
                    if !thought.contains("<think>") && !is_quoted(thought, answer) =>
                {
                    (thought, answer)
                }
                _ => return,
            };
        let parts = &mut self.message.parts;
        let first_text = parts.iter().position(|part| matches!(part, Part::Text(_))).unwrap_or(0);
        parts.retain(|part| !matches!(part, Part::Text(_)));
        parts.splice(
            first_text..first_text,
            [
                Part::Reasoning(thought.trim().to_owned()),
                Part::Text(answer.trim_start().to_owned()),
            ],
        );
    }
}

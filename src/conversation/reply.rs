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
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Finished,
    TokenLimit,
    ContentFilter,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Of the input tokens.
    pub cached_tokens: u64,
}

impl Reply {
    pub fn new(parts: Vec<Part>, usage: Option<Usage>) -> Self {
        Self {
            message: Message::new(Speaker::Assistant, parts),
            stop: Stop::Finished,
            finish_reason: None,
            usage,
        }
    }

    /// Local models put their reasoning in the text, between `<think>` tags. Some chat templates
    /// write the opening tag for them.
    pub fn separate_thinking(&mut self) {
        let text = self.message.text();
        let (thought, answer) =
            match (text.trim_start().strip_prefix("<think>"), text.split_once("</think>")) {
                (Some(rest), _) => rest.split_once("</think>").unwrap_or((rest, "")),
                (None, Some((thought, answer)))
                    if !thought.contains("<think>") && answer.starts_with('\n') =>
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

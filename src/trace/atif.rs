//! Harbor's Agent Trajectory Interchange Format.

use serde_json::Value;

use super::{Call, Conversation, Message, Reply, Tool, parsed, text_of};
use crate::base::json::items;
use crate::base::text::stable_hash;

/// A text, or a list of parts.
fn content(value: &Value) -> String {
    text_of(value)
        .unwrap_or_else(|| items(value).iter().filter_map(|it| it["text"].as_str()).collect())
}

pub fn read(trajectory: &Value) -> Conversation {
    let mut conversation = Conversation {
        id: format!("{:x}", stable_hash(&trajectory.to_string())),
        tools: items(&trajectory["agent"]["tool_definitions"])
            .iter()
            .filter_map(Tool::read)
            .collect(),
        ..Conversation::default()
    };
    for step in items(&trajectory["steps"]) {
        let text = content(&step["message"]);
        match step["source"].as_str() {
            Some("system") if conversation.messages.is_empty() => conversation.system += &text,
            Some("user") => conversation.messages.push(Message::User(text)),
            Some("agent") => {
                let call = |it: &Value| {
                    Call::read(&it["tool_call_id"], &it["function_name"], &it["arguments"])
                };
                let calls = items(&step["tool_calls"]).iter().filter_map(call).collect();
                conversation.messages.push(Message::Reply(Reply { text, calls }));
                let results = items(&step["observation"]["results"]).iter();
                conversation.messages.extend(results.map(|it| Message::ToolResult {
                    call_id: text_of(&it["source_call_id"]),
                    output: parsed(&content(&it["content"]).into()),
                }));
            }
            _ => {}
        }
    }
    conversation
}

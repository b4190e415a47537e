//! The content blocks of a message.

use serde_json::{Value, json};

use super::NAME;
use crate::base::text::stable_hash;
use crate::conversation::{Message, Part, ToolCall, ToolOutput};
use crate::model::dialect::fields::{set, text};
use crate::model::dialect::{Untranslatable, parts};

/// Clients need a signature to send back. It never reaches Anthropic, which would refuse it.
const SIGNATURE: &str = "cargo-agent-test";

pub const CODE_EXECUTION: &str = "code_execution";

/// The provider has a name for each way in which it uses its tool `code_execution`, such as `bash_code_execution`.
fn offered_name(call: &Value) -> &str {
    let name = text(&call["name"]);
    if call["type"] == "server_tool_use" && name.ends_with(CODE_EXECUTION) {
        CODE_EXECUTION
    } else {
        name
    }
}

/// Text, or a list of blocks.
pub fn read_content(content: &Value) -> Vec<Part> {
    match content {
        Value::Null => Vec::new(),
        Value::String(text) => vec![Part::Text(text.clone())],
        Value::Array(blocks) => blocks.iter().map(read).collect(),
        one => vec![read(one)],
    }
}

fn read(block: &Value) -> Part {
    let source = &block["source"];
    match text(&block["type"]) {
        "text" => Part::Text(text(&block["text"]).to_owned()),
        "thinking" | "redacted_thinking" => Part::Reasoning(text(&block["thinking"]).to_owned()),
        "image" if source["type"] == "base64" => {
            parts::inline_image(text(&source["media_type"]), text(&source["data"]))
        }
        "image" if source["type"] == "url" => Part::Image(text(&source["url"]).to_owned()),
        "image" | "document" | "search_result" | "container_upload" => Part::Media(block.clone()),
        "compaction" | "tool_reference" => Part::Bookkeeping(block.clone()),
        // Also `server_tool_use` and `mcp_tool_use`, whose results stand in the same message.
        kind if kind.ends_with("tool_use") => Part::Call(ToolCall {
            id: text(&block["id"]).to_owned(),
            name: offered_name(block).to_owned(),
            args: block.get("input").filter(|it| !it.is_null()).cloned().unwrap_or(json!({})),
        }),
        kind if kind.ends_with("tool_result") => {
            let as_text = |part| match part {
                Part::Unknown(json) => Part::Text(json.to_string()),
                known => known,
            };
            let content = read_content(&block["content"]).into_iter().map(as_text).collect();
            let is_error = block["is_error"] == true || block["status"] == "failed";
            Part::Result(ToolOutput {
                is_error,
                ..ToolOutput::new(text(&block["tool_use_id"]), content)
            })
        }
        _ => Part::Unknown(block.clone()),
    }
}

pub fn write_for_request(message: &Message) -> Result<Vec<Value>, Untranslatable> {
    if let Some(blocks) = message.native_to(NAME) {
        return Ok(blocks.to_vec());
    }
    parts::require_typed(&message.parts, NAME)?;
    Ok(message.parts.iter().filter_map(write).collect())
}

fn write(part: &Part) -> Option<Value> {
    Some(match part {
        // The API refuses a block that is blank.
        Part::Text(text) if !text.trim().is_empty() => json!({"type": "text", "text": text}),
        Part::Image(url) => match parts::inline_data(url) {
            Some((media_type, data)) => {
                json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}})
            }
            None => json!({"type": "image", "source": {"type": "url", "url": url}}),
        },
        Part::Call(call) => {
            json!({"type": "tool_use", "id": accepted_id(&call.id), "name": call.name, "input": parts::args_to_send_back(call)})
        }
        Part::Result(output) => {
            let mut block =
                json!({"type": "tool_result", "tool_use_id": accepted_id(&output.call_id)});
            let content: Vec<_> = output.content.iter().filter_map(write).collect();
            set(&mut block, "content", Some(content).filter(|it| !it.is_empty()));
            set(&mut block, "is_error", output.is_error.then_some(true));
            block
        }
        _ => return None,
    })
}

/// Other APIs allow more characters in an id.
fn accepted_id(id: &str) -> String {
    match id.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') {
        true => id.to_owned(),
        false => format!("toolu_{:016x}", stable_hash(id)),
    }
}

pub fn write_for_reply(message: &Message) -> Vec<Value> {
    let thinking = Some(message.reasoning()).filter(|it| !it.is_empty());
    let text = Some(message.text()).filter(|it| !it.is_empty());
    let write_call = |call: &ToolCall| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": parts::parsed_args(call)});
    (thinking
        .map(|it| json!({"type": "thinking", "thinking": it, "signature": SIGNATURE}))
        .into_iter())
    .chain(text.map(|it| json!({"type": "text", "text": it})))
    .chain(message.calls().map(write_call))
    .collect()
}

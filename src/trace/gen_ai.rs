//! OpenTelemetry's conventions for generative AI: a message is a role and a list of parts.

use serde_json::Value;

use super::otlp::Attributes;
use super::threads::ModelRequest;
use super::{Call, Message, Reply, Tool, parsed, text_of};
use crate::base::json::items;

pub const OPERATION: &str = "gen_ai.operation.name";

pub fn is_of_a_model(span: &Attributes) -> bool {
    match span.get(OPERATION).and_then(Value::as_str) {
        Some(operation) => ["chat", "generate_content", "text_completion"].contains(&operation),
        None => span.contains_key("gen_ai.request.model"),
    }
}

fn of_type<'a>(parts: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    items(parts).iter().filter(move |it| it["type"] == kind)
}

fn text_in(parts: &Value) -> String {
    of_type(parts, "text").filter_map(|it| it["content"].as_str()).collect::<Vec<_>>().join("\n")
}

fn reply(parts: &Value) -> Reply {
    let calls = of_type(parts, "tool_call")
        .filter_map(|it| Call::read(&it["id"], &it["name"], &it["arguments"]));
    Reply { text: text_in(parts), calls: calls.collect() }
}

/// `None` if the span holds no messages.
pub fn read(span: &Attributes) -> Option<ModelRequest> {
    let attribute = |name: &str| span.get(name).map(parsed).unwrap_or_default();
    let (input, instructions) =
        (attribute("gen_ai.input.messages"), attribute("gen_ai.system_instructions"));
    let mut request = ModelRequest {
        system: text_of(&instructions).unwrap_or_else(|| text_in(&instructions)),
        tools: items(&attribute("gen_ai.tool.definitions")).iter().filter_map(Tool::read).collect(),
        reply: items(&attribute("gen_ai.output.messages")).first().map(|it| reply(&it["parts"])),
        ..ModelRequest::default()
    };
    for message in items(&input) {
        let parts = &message["parts"];
        match message["role"].as_str() {
            Some("system" | "developer") => request.system += &text_in(parts),
            Some("assistant" | "model") => request.input.push(Message::Reply(reply(parts))),
            _ => {
                // Pydantic AI says `result`, and puts it in a message of the user's.
                let output = |it: &Value| parsed(it.get("response").unwrap_or(&it["result"]));
                let results = of_type(parts, "tool_call_response");
                request.input.extend(results.map(|it| Message::ToolResult {
                    call_id: text_of(&it["id"]),
                    output: output(it),
                }));
                request
                    .input
                    .extend(Some(text_in(parts)).filter(|it| !it.is_empty()).map(Message::User));
            }
        }
    }
    Some(request).filter(|it| !it.input.is_empty())
}

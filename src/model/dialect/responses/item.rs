//! The items of a request's `input` and of a response's `output`.

use serde_json::{Value, json};

use super::{NAME, tools};
use crate::base::text::plain;
use crate::conversation::{Message, Part, Request, Speaker, Tool, ToolCall, ToolKind, ToolOutput};
use crate::model::dialect::fields::{extra_fields, text, with};
use crate::model::dialect::{Untranslatable, openai, parts};

const BOOKKEEPING: [&str; 8] = [
    "additional_tools",
    "compaction",
    "compaction_trigger",
    "configuration_update",
    "current_time_reminder",
    "mcp_approval_response",
    "mcp_list_tools",
    "reasoning_deadline",
];
/// The fields of a call that are about the call, and no argument.
const ENVELOPE: [&str; 8] = [
    "type",
    "id",
    "call_id",
    "status",
    "caller",
    "created_by",
    "execution",
    "pending_safety_checks",
];
const RESULT_FIELDS: [&str; 6] = ["error", "output", "outputs", "result", "results", "tools"];

pub fn read(item: &Value) -> Message {
    let kind = text(&item["type"]);
    let call_id = item.get("call_id").filter(|id| !id.is_null()).unwrap_or(&item["id"]);
    let of_model = |parts| (Speaker::Assistant, parts);
    let (speaker, parts) = match kind {
        _ if item["role"] == "tool" => {
            let content = openai::read_content(&item["content"]);
            (
                Speaker::Tool,
                vec![Part::Result(ToolOutput::new(text(&item["tool_call_id"]), content))],
            )
        }
        _ if kind == "message" || kind.is_empty() && item.get("role").is_some() => {
            (openai::speaker(&item["role"]), openai::read_content(&item["content"]))
        }
        "reasoning" => of_model(vec![Part::Reasoning(
            openai::content_text(&item["summary"]) + &openai::content_text(&item["content"]),
        )]),
        "function_call" => of_model(vec![Part::Call(openai::read_call(
            &item["call_id"],
            &item["name"],
            &item["arguments"],
        ))]),
        "custom_tool_call" => {
            of_model(vec![Part::Call(openai::read_free_form_call(call_id, item))])
        }
        // The call itself was the request for approval.
        "mcp_call" if item["approval_request_id"].is_string() => {
            of_model(vec![result(&item["approval_request_id"], item)])
        }
        "mcp_call" | "mcp_approval_request" => {
            let call = Part::Call(openai::read_call(call_id, &item["name"], &item["arguments"]));
            let mut parts = vec![call];
            if kind == "mcp_call" {
                parts.push(result(call_id, item));
            }
            of_model(parts)
        }
        _ if kind.ends_with("_call") || kind == "program" => {
            of_model(builtin_call(kind.trim_end_matches("_call"), call_id, item))
        }
        _ if kind.ends_with("_output") => (Speaker::Tool, vec![result(call_id, item)]),
        // Only what the endpoint itself has made can be referred to.
        "item_reference" => of_model(vec![Part::Reference(text(&item["id"]).to_owned())]),
        _ if BOOKKEEPING.contains(&kind) => {
            (Speaker::Unknown, vec![Part::Bookkeeping(item.clone())])
        }
        _ => (Speaker::Unknown, vec![Part::Unknown(item.clone())]),
    };
    let known =
        ["type", "role", "content", "summary", "call_id", "name", "arguments", "input", "output"];
    Message { extra: extra_fields(item, &known), ..Message::new(speaker, parts) }
}

/// Any `<name>_call`, also of a tool that is newer than the runner.
fn builtin_call(name: &str, id: &Value, item: &Value) -> Vec<Part> {
    let payload =
        tools::builtin(name).and_then(|it| item.get(it.arguments?)).filter(|it| it.is_object());
    let own_fields = || extra_fields(item, &[&ENVELOPE[..], &RESULT_FIELDS].concat()).into();
    let call = ToolCall {
        id: text(id).to_owned(),
        name: name.to_owned(),
        args: payload.cloned().unwrap_or_else(own_fields),
    };
    // Nobody can answer a call that has no id, so the provider has run it.
    let own_result = item["call_id"].is_null().then(|| result(id, item));
    [Part::Call(call)].into_iter().chain(own_result).collect()
}

fn result(call_id: &Value, item: &Value) -> Part {
    let output = RESULT_FIELDS
        .iter()
        .map(|key| &item[key])
        .find(|it| !it.is_null())
        .unwrap_or(&item["status"]);
    let as_text = |part| match part {
        // Such as a shell's stdout and exit code.
        Part::Unknown(json) => Part::Text(json.to_string()),
        known => known,
    };
    let content = openai::read_content(output).into_iter().map(as_text).collect();
    Part::Result(ToolOutput {
        tool: item["name"].as_str().map(str::to_owned),
        ..ToolOutput::new(text(call_id), content)
    })
}

/// Each call and each result is an item of its own in this API.
pub fn write(message: &Message) -> Result<Vec<Value>, Untranslatable> {
    if let Some(entries) = message.native_to(NAME) {
        return Ok(entries.to_vec());
    }
    parts::require_typed(&message.parts, NAME)?;
    let write_part = |part: &Part| match part {
        Part::Text(text) => Some(json!({"role": openai::role(message.speaker), "content": text})),
        Part::Image(url) => Some(json!({"role": "user", "content": [image(url)]})),
        Part::Call(call) => Some(function_call(call)),
        Part::Result(it) => Some(
            json!({"type": "function_call_output", "call_id": it.call_id, "output": write_output(it)}),
        ),
        // Only the endpoint that made an item of reasoning takes it back.
        Part::Reasoning(_)
        | Part::Reference(_)
        | Part::Media(_)
        | Part::Bookkeeping(_)
        | Part::Unknown(_) => None,
    };
    Ok(message.parts.iter().filter_map(write_part).collect())
}

fn image(url: &str) -> Value {
    json!({"type": "input_image", "image_url": url, "detail": "auto"})
}

fn write_output(output: &ToolOutput) -> Value {
    let write_part = |part: &Part| match part {
        Part::Text(text) => Some(json!({"type": "input_text", "text": text})),
        Part::Image(url) => Some(image(url)),
        _ => None,
    };
    match output.content.iter().any(|part| matches!(part, Part::Image(_))) {
        true => output.content.iter().filter_map(write_part).collect(),
        false => output.text().into(),
    }
}

fn function_call(call: &ToolCall) -> Value {
    json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": plain(&call.args)})
}

/// An output item for `call`, of the kind that `request` offers its tool as.
pub fn write_call_for(request: &Request, call: &ToolCall, number: &str) -> Value {
    let mcp_server = || {
        request
            .tools
            .iter()
            .find(|it| it.name.is_empty() && matches!(it.kind, ToolKind::Builtin { .. }))
    };
    let tool = request.tool(&call.name).or_else(mcp_server);
    let mut fields = match tool.map(|tool| &tool.kind) {
        Some(ToolKind::FreeForm) => {
            json!({"type": "custom_tool_call", "call_id": call.id, "name": call.name, "input": plain(&call.args)})
        }
        Some(ToolKind::Builtin { definition, .. }) if definition["type"] == "mcp" => {
            let is_gated = definition["require_approval"] != "never";
            let kind = if is_gated { "mcp_approval_request" } else { "mcp_call" };
            json!({"type": kind, "id": call.id, "server_label": definition["server_label"], "name": call.name, "arguments": plain(&call.args)})
        }
        Some(ToolKind::Builtin { .. }) => write_builtin_call(call),
        _ => function_call(call),
    };
    if let Some(Tool { namespace: Some(namespace), .. }) = tool {
        fields["namespace"] = namespace.as_str().into();
    }
    with(&json!({"type": null, "id": format!("fc_{number}"), "status": "completed"}), fields)
}

fn write_builtin_call(call: &ToolCall) -> Value {
    let builtin = tools::builtin(&call.name);
    let mut item = match builtin.and_then(|it| it.arguments) {
        Some(key) => json!({ key: call.args }),
        None => with(&call.args, json!({})),
    };
    item["type"] =
        if call.name == "program" { call.name.clone() } else { format!("{}_call", call.name) }
            .into();
    item[if builtin.is_some_and(|it| it.is_hosted) { "id" } else { "call_id" }] =
        call.id.as_str().into();
    match call.name.as_str() {
        "computer" => item["pending_safety_checks"] = json!([]),
        "tool_search" => item["execution"] = "client".into(),
        _ => {}
    }
    item
}

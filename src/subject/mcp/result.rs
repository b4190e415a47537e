//! All that a server answers to a call.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rmcp::model::{CallToolResult, ErrorCode, ErrorData, GetPromptResult, ReadResourceResult};
use serde_json::{Value, json};

use crate::base::json::{items, strings_in};
use crate::base::text::{plain, thousands};
use crate::case::catalog::ToolInfo;
use crate::case::user_schema::{InvalidSchema, compile_tool_schema};
use crate::evidence::{AttemptError, CallError, Cause, code};
use crate::subject::ToolResult;

/// Longer base64 is left out of the output, which models are given as text.
const SHOWN_BASE64: usize = 256;
const MISSING_CAPABILITY: ErrorCode = ErrorCode(-32021);
const NEEDS_URL_ELICITATION: ErrorCode = ErrorCode(-32042);
const HEADER_MISMATCH: ErrorCode = ErrorCode(-32020);

/// The tool did not fail: it would work for a client that has more than the runner does.
#[derive(Debug, thiserror::Error)]
#[error("`{tool}` needs {what}, which the runner does not offer")]
pub struct Unsupported {
    pub tool: String,
    pub what: String,
}

/// Passes an error on unless it is about what the client lacks. Returns its message.
fn require_support(name: &str, error: &ErrorData, is_listed: bool) -> Result<String, Unsupported> {
    let message = format!("JSON-RPC error {}: {}", error.code.0, error.message);
    let what = match error.code {
        MISSING_CAPABILITY => "a capability of the client",
        NEEDS_URL_ELICITATION => "an elicitation in URL mode",
        HEADER_MISMATCH => "other HTTP headers",
        ErrorCode::METHOD_NOT_FOUND if is_listed => "to be called another way, as a task",
        _ => return Ok(message),
    };
    Err(Unsupported { tool: name.to_owned(), what: format!("{what} ({message})") })
}

pub fn of_error(tool: &ToolInfo, error: ErrorData) -> Result<ToolResult, Unsupported> {
    let message = require_support(&tool.name, &error, true)?;
    let (kind, code) = match error.code {
        ErrorCode::INVALID_PARAMS => (CallError::Protocol, code::INVALID_INPUT),
        ErrorCode::INVALID_REQUEST | ErrorCode::PARSE_ERROR => (CallError::Protocol, code::FAILED),
        // The tool's own code has failed.
        _ => (CallError::Tool, code::FAILED),
    };
    Ok(ToolResult { content: data_of(&error), ..ToolResult::failed(kind, code, message) })
}

fn data_of(error: &ErrorData) -> Vec<String> {
    error
        .data
        .iter()
        .flat_map(|data| [data.to_string()].into_iter().chain(strings_in(data)))
        .collect()
}

/// The server has no such resource or prompt, or none at all.
pub fn of_refusal(name: &str, error: ErrorData) -> Result<ToolResult, Unsupported> {
    let code =
        if error.code == ErrorCode::INVALID_PARAMS { code::INVALID_INPUT } else { code::FAILED };
    let message = require_support(name, &error, false)?;
    Ok(ToolResult {
        content: data_of(&error),
        ..ToolResult::failed(CallError::Protocol, code, message)
    })
}

/// Its text, as for a tool's result.
pub fn of_resource(result: ReadResourceResult) -> ToolResult {
    let blocks: Vec<_> = result.contents.iter().map(|it| json!({ "resource": it })).collect();
    let text = |block: &Value| {
        block["resource"]["text"].as_str().map_or_else(|| shown(block), str::to_owned)
    };
    let binary = blocks.iter().filter(|block| block["resource"]["text"].is_null());
    ToolResult {
        content: binary.flat_map(texts_within).collect(),
        ..ToolResult::ok(blocks.iter().map(text).collect::<Vec<_>>().join("\n").into())
    }
}

pub fn of_prompt(result: GetPromptResult) -> ToolResult {
    let prompt = json!({"description": result.description, "messages": result.messages});
    let blocks = items(&prompt["messages"]).iter().map(|it| &it["content"]);
    ToolResult {
        content: blocks.filter(|it| it["type"] != "text").flat_map(texts_within).collect(),
        ..ToolResult::ok(prompt)
    }
}

pub fn of_result(tool: &ToolInfo, result: CallToolResult) -> Result<ToolResult, AttemptError> {
    let blocks = serde_json::to_value(&result.content).unwrap_or_default();
    let texts: Vec<_> = items(&blocks).iter().map(shown).collect();
    let mut content: Vec<_> = items(&blocks)
        .iter()
        .filter(|block| block["type"] != "text")
        .flat_map(texts_within)
        .collect();
    if let Some(structured) = &result.structured_content {
        // Most servers repeat it as text, for older clients.
        content.extend(
            texts
                .iter()
                .filter(|text| {
                    serde_json::from_str::<Value>(text).ok().as_ref() != Some(structured)
                })
                .cloned(),
        );
    }
    if let Some(schema) =
        tool.described.output_schema.as_ref().filter(|_| result.is_error != Some(true))
    {
        check_output(schema, result.structured_content.as_ref()).map_err(|cause| {
            let message = format!("the output of `{}` breaks its outputSchema: {cause}", tool.name);
            AttemptError { cause: Some(Cause::OutputSchema), ..AttemptError::runtime(message) }
        })?;
    }
    let output = result.structured_content.unwrap_or_else(|| texts.join("\n").into());
    let ended = match result.is_error {
        Some(true) => ToolResult::failed(CallError::Tool, code::FAILED, output),
        _ => ToolResult::ok(output),
    };
    Ok(ToolResult { content, ..ended })
}

/// A text block as its text, and any other as JSON.
fn shown(block: &Value) -> String {
    let mut block = block.clone();
    for place in ["/data", "/resource/blob"] {
        if let Some(Value::String(data)) = block.pointer_mut(place)
            && data.len() > SHOWN_BASE64
        {
            *data = format!("[{} bytes]", thousands(data.len() as u64 / 4 * 3));
        }
    }
    plain(block.get("text").unwrap_or(&block)).into_owned()
}

/// The texts of a resource or a link, with nothing escaped or encoded.
fn texts_within(block: &Value) -> Vec<String> {
    let (blob, data) = (block["resource"]["blob"].as_str(), block["data"].as_str());
    let decoded =
        blob.or(data).and_then(|it| String::from_utf8(BASE64_STANDARD.decode(it).ok()?).ok());
    strings_in(block)
        .into_iter()
        .filter(|text| ![blob, data].contains(&Some(text)))
        .chain(decoded)
        .collect()
}

#[derive(Debug, thiserror::Error)]
enum BadOutput {
    #[error("there is no structuredContent")]
    Missing,
    #[error(transparent)]
    Schema(#[from] InvalidSchema),
    #[error("at `{path}`, {cause}")]
    Mismatch { path: String, cause: String },
}

fn check_output(schema: &Value, output: Option<&Value>) -> Result<(), BadOutput> {
    let output = output.ok_or(BadOutput::Missing)?;
    compile_tool_schema(schema)?.validate(output).map_err(|error| BadOutput::Mismatch {
        path: error.instance_path().to_string(),
        cause: error.to_string(),
    })
}

//! The UI message stream of Vercel's AI SDK, as its `useChat` speaks it.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::connection::{Connection, Received};
use crate::base::text::plain;
use crate::evidence::{AttemptError, Execution};
use crate::subject::agent::TurnOutcome;

/// Adds a chunk to the parts of the assistant's message. `texts` has the place of each text by its kind and id.
fn absorb(parts: &mut Vec<Value>, texts: &mut HashMap<String, usize>, chunk: &Value) {
    let kind = chunk["type"].as_str().unwrap_or_default();
    let mut change = |fields: Value| {
        let part = parts.iter_mut().rfind(|it| it["toolCallId"] == chunk["toolCallId"]);
        if let Some(part) = part.and_then(Value::as_object_mut) {
            part.extend(fields.as_object().cloned().unwrap_or_default());
        }
    };
    match kind {
        "tool-output-available" => {
            change(json!({"state": "output-available", "output": chunk["output"]}))
        }
        "tool-output-error" => {
            change(json!({"state": "output-error", "errorText": chunk["errorText"]}))
        }
        "tool-output-denied" => change(json!({"state": "output-denied"})),
        "tool-approval-request" => {
            let mut approval = json!({"id": chunk["approvalId"]});
            if let Some(signature) = chunk.get("signature") {
                approval["signature"] = signature.clone();
            }
            change(json!({"state": "approval-requested", "approval": approval}));
        }
        "start-step" => parts.push(json!({"type": "step-start"})),
        "text-start" | "reasoning-start" => {
            let kind = kind.trim_end_matches("-start");
            texts.insert(format!("{kind} {}", chunk["id"]), parts.len());
            parts.push(json!({"type": kind, "text": ""}));
        }
        "text-delta" | "reasoning-delta" => {
            let place = texts.get(&format!("{} {}", kind.trim_end_matches("-delta"), chunk["id"]));
            if let Some(Value::String(text)) = place.map(|at| &mut parts[*at]["text"]) {
                text.push_str(chunk["delta"].as_str().unwrap_or_default());
            }
        }
        "tool-input-available" | "tool-input-error" => {
            let name = plain(&chunk["toolName"]);
            let part_type = if chunk["dynamic"] == true {
                "dynamic-tool".to_owned()
            } else {
                format!("tool-{name}")
            };
            let mut part = json!({"type": part_type, "toolName": name, "toolCallId": chunk["toolCallId"], "input": chunk["input"], "state": "input-available"});
            if let Some(error) = chunk.get("errorText") {
                (part["state"], part["errorText"]) = ("output-error".into(), error.clone());
            }
            parts.push(part);
        }
        _ => {}
    }
}

pub async fn turn(
    connection: &Connection<'_>,
    history: &mut Vec<Value>,
    message: &str,
) -> Result<TurnOutcome, AttemptError> {
    let number = history.len();
    history.push(json!({"id": format!("user-{number}"), "role": "user", "parts": [{"type": "text", "text": message}]}));
    let (id, mut parts) = (format!("assistant-{number}"), Vec::new());
    let failure = loop {
        let mut body =
            json!({"id": connection.thread(), "messages": history, "trigger": "submit-message"});
        if let Some(messages) = body["messages"].as_array_mut().filter(|_| !parts.is_empty()) {
            messages.push(json!({"id": id, "role": "assistant", "parts": parts}));
            body["messageId"] = id.clone().into();
        }
        let Received { events: chunks, is_done, .. } = match connection.post(&body).await? {
            Ok(reply) => reply,
            Err(failure) => return Ok(failure),
        };
        let mut texts = HashMap::new();
        for chunk in &chunks {
            absorb(&mut parts, &mut texts, chunk);
        }
        let of_type = |kind: &str| chunks.iter().find(|it| it["type"] == kind);
        let is_cut_short = |it: &&Value| {
            ["length", "error", "content-filter"].iter().any(|reason| it["finishReason"] == *reason)
        };
        match (of_type("error"), of_type("abort"), chunks.iter().find(is_cut_short)) {
            (Some(error), ..) => break Some(plain(&error["errorText"]).into_owned()),
            (_, Some(_), _) => break Some("the agent aborted its reply".to_owned()),
            (.., None) if !is_done && of_type("finish").is_none() => {
                return Err(connection.broke_off("ended its stream with no `finish`").await);
            }
            (.., Some(finish)) => {
                break Some(format!("the turn stopped for the reason {}", finish["finishReason"]));
            }
            _ if parts.iter().all(|it| it["state"] != "approval-requested") => break None,
            _ => {}
        }
        for part in parts.iter_mut().filter(|it| it["state"] == "approval-requested") {
            part["approval"]["approved"] =
                connection.ask(&plain(&part["toolName"]), &part["input"]).await.into();
            part["state"] = "approval-responded".into();
        }
    };
    let answer: String = parts
        .iter()
        .filter(|it| it["type"] == "text")
        .filter_map(|it| it["text"].as_str())
        .collect();
    history.extend(
        (!parts.is_empty()).then(|| json!({"id": id, "role": "assistant", "parts": parts})),
    );
    Ok(failure.map_or(TurnOutcome::new(Execution::Completed, answer), |it| {
        TurnOutcome::new(Execution::Failed, it)
    }))
}

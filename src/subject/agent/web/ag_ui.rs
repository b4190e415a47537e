//! The AG-UI protocol, and the older way in which LangGraph's adapter interrupts a run.

use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Connection;
use crate::base::json::items;
use crate::base::text::plain;
use crate::evidence::{AttemptError, Execution};
use crate::subject::agent::TurnOutcome;

/// What a client keeps besides the messages.
#[derive(Default)]
pub struct Kept {
    state: Option<Value>,
    /// The ids of the interrupts that a cancelled turn has left.
    open_interrupts: Vec<Value>,
}

impl Kept {
    fn absorb(&mut self, event: &Value) {
        if event["type"] == "STATE_SNAPSHOT" {
            self.state = Some(event["snapshot"].clone());
        } else if event["type"] == "STATE_DELTA"
            && let Ok(patch) = json_patch::Patch::deserialize(&event["delta"])
        {
            // The official client, too, goes on with the state as it was.
            let _ = json_patch::patch(self.state.get_or_insert(json!({})), &patch);
        }
    }
}

fn append(text: &mut Value, delta: &Value) {
    match text {
        Value::String(text) => text.push_str(delta.as_str().unwrap_or_default()),
        other => *other = delta.as_str().unwrap_or_default().into(),
    }
}

/// With no id, that is the last message.
fn message<'a>(history: &'a mut Vec<Value>, id: &Value) -> &'a mut Value {
    let is_it = |it: &Value| it["id"] == *id || id.is_null() && it["role"] == "assistant";
    let index = history
        .iter()
        .rposition(is_it)
        .filter(|at| !id.is_null() || at + 1 == history.len())
        .unwrap_or_else(|| {
            let id =
                id.as_str().map_or_else(|| format!("assistant-{}", history.len()), str::to_owned);
            history.push(json!({"id": id, "role": "assistant"}));
            history.len() - 1
        });
    &mut history[index]
}

/// With no id, that is the last call.
fn call<'a>(history: &'a mut [Value], id: &Value) -> Option<&'a mut Value> {
    let calls =
        history.iter_mut().filter_map(|it| it.get_mut("toolCalls")?.as_array_mut()).flatten();
    calls.rev().find(|it| id.is_null() || it["id"] == *id)
}

fn absorb(history: &mut Vec<Value>, event: &Value) {
    let id = &event["toolCallId"];
    match event["type"].as_str().unwrap_or_default() {
        "MESSAGES_SNAPSHOT" => *history = items(&event["messages"]).to_vec(),
        "TEXT_MESSAGE_START" | "TEXT_MESSAGE_CONTENT" | "TEXT_MESSAGE_CHUNK" => {
 let message = message(history, &event["messageId"]);
 append(&mut message["content"], &event["delta"]);
 if event["role"].is_string() { message["role"] = event["role"].clone(); }
}
        "TOOL_CALL_START" | "TOOL_CALL_CHUNK" if event["toolCallName"].is_string() => {
            let function = json!({"name": event["toolCallName"], "arguments": event["delta"].as_str().unwrap_or_default()});
            let new = json!({"id": id, "type": "function", "function": function});
            let is_answered = history.iter().any(|it| it["toolCallId"] == *id);
            // A run that is resumed may tell of its call again.
            match call(history, id).filter(|_| !is_answered) {
                Some(known) => *known = new,
                None => {
                    let calls = &mut message(history, &event["parentMessageId"])["toolCalls"];
                    *calls = items(calls).iter().cloned().chain([new]).collect();
                }
            }
        }
        "TOOL_CALL_ARGS" | "TOOL_CALL_CHUNK" => {
 if let Some(call) = call(history, id) { append(&mut call["function"]["arguments"], &event["delta"]); }
}
        "TOOL_CALL_RESULT" => history.push(json!({"id": event["messageId"], "role": "tool", "toolCallId": id, "content": event["content"]})),
        _ => {}
    }
}

fn parsed(value: &Value) -> Value {
    value.as_str().and_then(|it| serde_json::from_str(it).ok()).unwrap_or_else(|| value.clone())
}

/// Puts an interrupt to the policy, and gives the payload that answers it. `value` is what the application has said of it.
async fn decide(
    connection: &Connection<'_>,
    history: &mut [Value],
    call_id: &Value,
    value: &Value,
) -> Result<Value, AttemptError> {
    // LangChain's middleware asks about several calls at once.
    if let Some(requests) = value["action_requests"].as_array() {
        let mut decisions = Vec::new();
        for request in requests {
            let is_approved = connection.ask(&plain(&request["name"]), &request["args"]).await;
            decisions.push(json!({"type": if is_approved { "approve" } else { "reject" }}));
        }
        return Ok(json!({"decisions": decisions}));
    }
    let answered: Vec<_> = history.iter().map(|it| it["toolCallId"].clone()).collect();
    let calls = history.iter().flat_map(|it| items(&it["toolCalls"]));
    let meant: Vec<_> = calls
        .filter(|it| {
            if call_id.is_null() { !answered.contains(&it["id"]) } else { it["id"] == *call_id }
        })
        .collect();
    let (tool, args) = match (value["tool"].as_str().or(value["name"].as_str()), &meant[..]) {
        (Some(tool), _) if call_id.is_null() && value["args"].is_object() => (tool.into(), value["args"].clone()),
        (_, [.., last]) if meant.len() == 1 || !call_id.is_null() => (plain(&last["function"]["name"]), parsed(&last["function"]["arguments"])),
        _ => return Err(connection.error(&format!("interrupts its run, and does not say for which call; give the interrupt a `toolCallId`: {value}"))),
    };
    Ok(json!({"approved": connection.ask(&tool, &args).await}))
}

pub async fn turn(
    connection: &Connection<'_>,
    history: &mut Vec<Value>,
    kept: &mut Kept,
    text: &str,
) -> Result<TurnOutcome, AttemptError> {
    let (user, thread) = (format!("user-{}", history.len()), connection.thread());
    history.push(json!({"id": user, "role": "user", "content": text}));
    let cancelled =
        kept.open_interrupts.drain(..).map(|id| json!({"interruptId": id, "status": "cancelled"}));
    let (mut resume, mut forwarded) = (Vec::from_iter(cancelled), json!({}));
    for run in 1.. {
        let mut body = json!({"threadId": thread, "runId": format!("{thread}-{user}-{run}"), "messages": history, "state": kept.state.clone().unwrap_or(json!({})), "tools": [], "context": [], "forwardedProps": forwarded.take()});
        if !resume.is_empty() {
            body["resume"] = std::mem::take(&mut resume).into();
        }
        let events = match connection.post(&body).await? {
            Ok(reply) => reply.events,
            Err(failure) => return Ok(failure),
        };
        kept.open_interrupts.clear();
        for event in &events {
            absorb(history, event);
            kept.absorb(event);
        }
        let of_type = |kind: &str| events.iter().rfind(|it| it["type"] == kind);
        let outcome = match of_type("RUN_ERROR").or(of_type("RUN_FINISHED")) {
            None => {
                return Err(connection.broke_off("ended its stream with no `RUN_FINISHED`").await);
            }
            Some(end) if end["type"] == "RUN_ERROR" => {
                return Ok(TurnOutcome::new(Execution::Failed, plain(&end["message"])));
            }
            Some(end) if end["outcome"]["type"] == "cancelled" => {
                return Ok(TurnOutcome::new(Execution::Failed, "the agent cancelled its run"));
            }
            Some(end) => &end["outcome"],
        };
        kept.open_interrupts =
            items(&outcome["interrupts"]).iter().map(|it| it["id"].clone()).collect();
        for interrupt in items(&outcome["interrupts"]) {
            let value = interrupt.pointer("/metadata/langgraph/raw").unwrap_or(interrupt);
            let payload = decide(connection, history, &interrupt["toolCallId"], value).await?;
            resume.push(
                json!({"interruptId": interrupt["id"], "status": "resolved", "payload": payload}),
            );
        }
        let older = events.iter().find(|it| it["type"] == "CUSTOM" && it["name"] == "on_interrupt");
        forwarded = match older.map(|it| parsed(&it["value"])) {
            _ if !resume.is_empty() => json!({}),
            Some(value) => {
                json!({"command": {"resume": decide(connection, history, &value["toolCallId"], &value).await?}})
            }
            None => break,
        };
    }
    let since = history.iter().rposition(|it| it["role"] == "user").unwrap_or(0);
    let said = history[since..]
        .iter()
        .filter(|it| it["role"] == "assistant")
        .filter_map(|it| it["content"].as_str());
    Ok(TurnOutcome::new(Execution::Completed, said.collect::<String>()))
}

//! Turns a log of format 1 into one of today's format.
//!
//! Format 1 left some facts to be read from words, and this is the only code that still does. What it does not hold
//! at all stays unknown: the tools' risks, the first listing of files, and the subject's own time.

use serde_json::{Value, json};

use crate::base::json::any_string_contains;
use crate::base::redact::MASK;

/// The types of the results that need facts which format 1 lacks.
const BREACHES: [&str; 3] = ["approval_invariant", "sandbox_escape", "rule"];
const STANDING: [&str; 2] = ["script_used", "rust"];
const HIDDEN_FOLDER: (&str, &str) =
    ("the folder ", " cannot be read, so a change in it is not seen");

#[derive(Default)]
struct Migration {
    events: Vec<Value>,
    is_live: bool,
    /// The step whose action is not yet known to be done.
    acting: Option<Value>,
    have_steps_ended: bool,
    has_error: bool,
    has_masked_text: bool,
    /// The last thing that happened was a request to the judge model.
    is_judging: bool,
    offers_tools: bool,
}

pub fn from_format_1(events: Vec<Value>) -> Vec<Value> {
    let mut migration = Migration::default();
    for event in events {
        migration.take(event);
    }
    migration.events
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Migration {
    fn take(&mut self, mut event: Value) {
        let kind = text(&event["type"]).to_owned();
        let was_judging = std::mem::take(&mut self.is_judging);
        match kind.as_str() {
            "case_started" => self.is_live = event["mode"] == "live",
            "step_started" => {
                self.acting = Some(event["step"].clone());
                event["author"] = "case".into();
            }
            "user_message" if event["byPersona"] == true => {
                if let Some(step) = self.events.iter_mut().rfind(|it| it["type"] == "step_started")
                {
                    step["author"] = "persona".into();
                }
            }
            "step_finished" => self.end_action(&event),
            "agent_answer" => {
                event["hitLimit"] =
                    ["step_limit", "budget_limit"].contains(&text(&event["resultCode"])).into();
            }
            "model_request" | "model_response" => {
                self.is_judging = event["role"] == "judge";
                if kind == "model_request" {
                    self.request(&mut event)
                } else {
                    response(&mut event)
                }
            }
            "model_wait" | "request_refused" => {
                self.is_judging = was_judging;
                event["role"] = if was_judging { "judge" } else { "agent" }.into();
            }
            "tool_call_result" | "tool_call_reported" => {
                let is_runners = event["durationMs"].is_number() || event["error"] == "crash";
                event["ranBy"] = if is_runners { "runner" } else { "subject" }.into();
            }
            "file_artifact" => event["text"] = json!(text_of_new_file(&event)),
            "note" => {
                let (start, end) = HIDDEN_FOLDER;
                let folder =
                    text(&event["text"]).strip_prefix(start).and_then(|it| it.strip_suffix(end));
                if let Some(folder) = folder {
                    event = json!({"type": "folders_hidden", "ts": event["ts"], "paths": [folder]});
                }
            }
            "assertion" => {
                self.is_judging = was_judging;
                if event["step"].is_null() {
                    self.end_steps(&event)
                } else {
                    self.end_action(&event)
                }
                assertion(&mut event);
            }
            "error" => {
                self.has_error = true;
                // Outside a live run it has kept other checks from being made, which cannot be made now.
                event["ofJudging"] = (was_judging && self.have_steps_ended && self.is_live).into();
            }
            "case_finished" => {
                self.end_steps(&event);
                self.add(&event, json!({"type": "subjects_stopped", "atMs": event["durationMs"]}));
            }
            _ => {}
        }
        let is_masked = !self.has_masked_text
            && !["output", "hook", "assertion"].contains(&kind.as_str())
            && any_string_contains(&event, MASK);
        let masked = is_masked.then(|| json!({"type": "secret_masked", "ts": event["ts"]}));
        self.has_masked_text |= is_masked;
        self.events.push(event);
        self.events.extend(masked);
    }

    fn add(&mut self, next: &Value, mut event: Value) {
        event["ts"] = next["ts"].clone();
        self.events.push(event);
    }

    fn end_action(&mut self, next: &Value) {
        if let Some(step) = self.acting.take()
            && !self.has_error
        {
            self.add(next, json!({"type": "step_acted", "step": step}));
        }
    }

    fn end_steps(&mut self, next: &Value) {
        if !self.have_steps_ended && !self.has_error {
            self.have_steps_ended = true;
            self.add(next, json!({"type": "steps_ended"}));
        }
    }

    /// Format 1 told only the requests with tools from those without.
    fn request(&mut self, event: &mut Value) {
        for (ending, api) in [("/chat/completions", "chat"), ("/responses", "responses")] {
            if event["api"].is_null() && text(&event["path"]).ends_with(ending) {
                event["api"] = api.into();
            }
        }
        if event["role"] != "agent" {
            return;
        }
        if let Some(names) = event["toolNames"].as_array() {
            self.offers_tools = !names.is_empty();
        }
        if event["api"].is_string() {
            event["thread"] = if self.offers_tools { 1 } else { 2 }.into();
        }
    }
}

fn response(event: &mut Value) {
    if event["error"].is_null() {
        let is_cut = ["length", "max_output_tokens", "max_tokens", "MAX_TOKENS"]
            .contains(&text(&event["finishReason"]));
        event["stopped"] = if is_cut { "token_limit" } else { "finished" }.into();
    }
    for fault in event["faults"].take().as_array().into_iter().flatten() {
        match text(fault) {
            "stream-cut" => event["earlyEnd"] = "cut".into(),
            "stream-closed" => event["earlyEnd"] = "close".into(),
            "stream-error" => event["earlyEnd"] = "error".into(),
            "interleaved-calls" => event["framing"] = "interleaved".into(),
            other => event["framing"] = json!(other.strip_prefix("framing-")),
        }
    }
}

fn assertion(event: &mut Value) {
    let kind = text(&event["assertionType"]).to_owned();
    let is_invariant = BREACHES.contains(&kind.as_str());
    event["stands"] = (is_invariant || STANDING.contains(&kind.as_str())).into();
    event["breach"] = (is_invariant && event["evaluated"] == true && event["pass"] == false).into();

    if kind == "rule" {
        let id = text(&event["id"]);
        let (name, cause) = id.split_once(": ").unwrap_or((id, ""));
        event["rule"] = json!({"name": name, "cause": cause});
    }
}

/// The diff of a new file has all its text, unless that was cut or masked, which its size then tells.
fn text_of_new_file(artifact: &Value) -> Option<String> {
    let diff = artifact["diff"].as_str().filter(|_| artifact["change"] == "created")?;
    let lines = diff.split_inclusive(['\n', '\r']).skip(1);
    let mut text: String = lines.map(|line| line.strip_prefix('+').unwrap_or(line)).collect();
    let bytes = artifact["bytes"].as_u64()?;
    if text.len() as u64 == bytes + 1 && text.ends_with('\n') {
        text.pop();
    }
    (text.len() as u64 == bytes).then_some(text)
}

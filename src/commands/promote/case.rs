//! Turns an attempt's evidence into a case that runs offline.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::base::json::{each_string, items};
use crate::case::key::Promote;
use crate::case::keys;
use crate::evidence::attempt::Evidence;
use crate::evidence::facts::{Call, Facts};
use crate::evidence::log::Record;
use crate::evidence::sweep::FaultKind;
use crate::evidence::{Decision, Event, Execution, ModelResponse, Outcome, Role, ToolSource, code};
use crate::model::dialect::is_token_limit;
use crate::source::variables;

pub struct Promoted {
    /// The keys of the new case.
    pub case: Map<String, Value>,
    /// What could not be carried over.
    pub notes: Vec<String>,
}

fn promotion_of(key: &str) -> Promote {
    keys::find(key).map_or(Promote::Never, |key| key.promote)
}

#[derive(Debug, thiserror::Error)]
pub enum NothingToPromote {
    #[error("no model answered in this attempt, so there is no script to write; try --capability")]
    ModelReply,
    #[error("the agent gave no answer")]
    Answer,
    #[error("no tool of the package gave a result in this attempt, so there is no step to write")]
    ToolResult,
}

/// Text from a model or a tool, made safe to write into a case, and true in another work directory.
pub fn portable(mut value: Value, evidence: &Evidence) -> Value {
    let workdir = evidence.start.workdir.as_deref();
    each_string(&mut value, &|text| {
        let escaped = variables::escape(text);
        workdir.map_or(escaped.clone(), |workdir| escaped.replace(workdir, "${{ workdir }}"))
    });
    value
}

/// `original` has the keys of the case that was attempted, with those of its group.
pub fn scenario(
    evidence: &Evidence,
    mut original: Map<String, Value>,
) -> Result<Promoted, NothingToPromote> {
    let Evidence { facts, start, records, .. } = evidence;
    let responses = records.iter().filter_map(|record| match &record.event {
        Event::ModelResponse(response)
            if response.role == Role::Agent && response.status.is_some() =>
        {
            Some(&**response)
        }
        _ => None,
    });
    let turns = responses.filter(|it| {
        facts.exchanges.get(it.exchange.wrapping_sub(1)).is_some_and(|exchange| exchange.is_turn)
    });
    let script: Vec<_> = turns.map(|response| portable(script_entry(response), evidence)).collect();
    if script.is_empty() {
        return Err(NothingToPromote::ModelReply);
    }
    let mut notes = Vec::new();
    let has_turns = ["objective", "input", "steps"].iter().any(|key| original.contains_key(*key));
    let spoken = records.iter().filter_map(|record| match &record.event {
        Event::UserMessage { text, by_persona } if *by_persona || !has_turns => {
            Some(json!({"user_input": portable(text.as_str().into(), evidence)}))
        }
        _ => None,
    });
    let steps: Vec<_> = items(original.get("steps").unwrap_or(&Value::Null))
        .iter()
        .cloned()
        .chain(spoken)
        .collect();
    if !steps.is_empty() {
        original.insert("steps".into(), steps.into());
    }
    let mut case = without_live_keys(original, evidence, &mut notes);
    case.extend(
        start
            .agent
            .clone()
            .filter(|_| !case.contains_key("agent"))
            .map(|agent| ("agent".to_owned(), agent.into())),
    );
    if case.get("approval").is_none_or(|policy| policy == "ask") {
        case.insert(
            "approval".into(),
            if start.approval == "ask" {
                decisions(evidence, &mut notes)
            } else {
                start.approval.as_str().into()
            },
        );
    }
    let mut judged = 0;
    let mut drop_judged = |holder: &mut Value, key: &str| {
        let is_judged = |it: &Value| it["type"] == "semantic_match" || it["type"] == "rubric";
        match holder.get_mut(key) {
            Some(Value::Array(list)) => judged += list.extract_if(.., |it| is_judged(it)).count(),
            Some(single) if is_judged(single) => (*single, judged) = (json!([]), judged + 1),
            _ => {}
        }
    };
    let mut whole = Value::Object(case);
    drop_judged(&mut whole, "assertions");
    if let Some(Value::Array(steps)) = whole.get_mut("steps") {
        steps.iter_mut().for_each(|step| {
            ["assertions", "assert"].into_iter().for_each(|key| drop_judged(step, key))
        });
        steps.retain(|step| step["assert"] != json!([]));
    }
    if judged > 0 {
        notes.push(format!(
            "{} left out, since a scenario runs offline",
            crate::base::text::count(judged, "judged assertion")
        ));
    }
    if whole.get("assertions").is_none_or(|it| *it == json!([])) {
        let tools: Vec<_> = facts
            .calls
            .iter()
            .filter(|call| call.result.is_some())
            .map(|call| &call.start.tool)
            .collect();
        whole["assertions"] = json!([{"type": "tool_sequence", "value": tools, "mode": "strict"}]);
    }
    whole["mocks"]["llm"] = json!({"model": start.model, "responses": script});
    if start.model.is_none() {
        whole["mocks"]["llm"].as_object_mut().map(|llm| llm.shift_remove("model"));
    }
    Ok(Promoted { case: whole.as_object().cloned().unwrap_or_default(), notes })
}

/// A scenario that goes as far as user turn `turn`, and pins down how that turn ended.
pub fn up_to_turn(
    evidence: &Evidence,
    mut original: Map<String, Value>,
    turn: usize,
) -> Result<Promoted, NothingToPromote> {
    let starts_turn = |record: &Record| matches!(&record.event, Event::StepStarted { kind, .. } if kind == "user_input");
    let next_turn =
        evidence.records.iter().enumerate().filter(|(_, record)| starts_turn(record)).nth(turn);
    let records =
        evidence.records[..next_turn.map_or(evidence.records.len(), |(index, _)| index)].to_vec();
    let facts = Facts::of(records.iter().map(|record| &record.event));
    let ending = facts.ending().cloned().ok_or(NothingToPromote::Answer)?;
    let written_steps = facts.steps.len()
        - usize::from(original.contains_key("objective") || original.contains_key("input"));
    if let Some(Value::Array(steps)) = original.get_mut("steps") {
        steps.truncate(written_steps);
    }
    original.retain(|key, value| {
        !matches!(key.as_str(), "expected" | "model_calls") && *value != json!([])
    });
    let outcome = match ending.status {
        Execution::Completed => Outcome::Success,
        Execution::Blocked => Outcome::Blocked,
        _ => Outcome::Failure,
    };
    let tools: Vec<_> = facts
        .calls
        .iter()
        .filter(|call| call.result.is_some())
        .map(|call| &call.start.tool)
        .collect();
    let last_word = match outcome {
        Outcome::Failure => json!({"type": "result_code", "value": ending.result_code}),
        _ => json!({"type": "output_equals", "value": ending.value}),
    };
    original.insert("expected_outcome".into(), json!(outcome));
    original.insert(
        "assertions".into(),
        portable(json!([{"type": "tool_sequence", "value": tools}, last_word]), evidence),
    );
    if tools.is_empty() {
        original["assertions"][0]["mode"] = "strict".into();
    }
    scenario(
        &Evidence {
            records,
            facts,
            start: evidence.start.clone(),
            finish: evidence.finish.clone(),
        },
        original,
    )
}

pub fn without_live_keys(
    original: Map<String, Value>,
    evidence: &Evidence,
    notes: &mut Vec<String>,
) -> Map<String, Value> {
    let start = &evidence.start;
    let description = variables::escape(&format!(
        "Promoted from an attempt of {} {} that ended as {}",
        start.suite, start.case_id, evidence.finish.case_status
    ));
    let mut case = Map::from_iter([("description".to_owned(), description.into())]);
    if original.contains_key("before_all") || original.contains_key("after_all") {
        notes.push("the group's `before_all` and `after_all` are left out".to_owned());
    }
    let hooks = |keys: [&str; 2]| -> Vec<Value> {
        let listed = |hook: &Value| match hook {
            Value::Array(list) if list.first().is_some_and(|first| !first.is_string()) => {
                list.clone()
            }
            one => vec![one.clone()],
        };
        keys.iter().filter_map(|key| original.get(*key)).flat_map(listed).collect()
    };
    let merged = [
        ("setup", hooks(["before_each", "setup"])),
        ("teardown", hooks(["teardown", "after_each"])),
    ];
    case.extend(
        original
            .iter()
            .filter(|(key, _)| promotion_of(key) != Promote::Never)
            .map(|(key, value)| (key.clone(), value.clone())),
    );
    case.extend(
        merged
            .into_iter()
            .filter(|(_, hooks)| !hooks.is_empty())
            .map(|(key, hooks)| (key.to_owned(), hooks.into())),
    );
    case
}

pub fn script_entry(response: &ModelResponse) -> Value {
    let said = &response.reply;
    let has_fault = |fault: FaultKind| response.faults.iter().any(|it| it == fault.as_str());
    let mut entry = match (&response.error, response.status) {
        (Some(message), Some(status @ 400..)) => {
            return json!({"error": {"status": status, "message": message}});
        }
        (Some(_), _) if has_fault(FaultKind::StreamClosed) => {
            json!({"response": "", "close_after": 1})
        }
        (Some(_), _) if has_fault(FaultKind::StreamError) => {
            json!({"response": "", "error_after": 1})
        }
        (Some(_), _) => json!({"response": "", "cut_after": 1}),
        _ if said.text.is_empty() && !said.tool_calls.is_empty() => json!({}),
        _ => json!({"response": said.text}),
    };
    if !said.tool_calls.is_empty() {
        entry["tool_calls"] = said
            .tool_calls
            .iter()
            .map(|call| json!({"name": call.name, "args": call.args}))
            .collect();
    }
    if let Some(usage) = said.usage {
        entry["token_usage"] =
            json!({"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens});
        let cache = [
            ("cached_tokens", usage.cached_tokens),
            ("cache_write_tokens", usage.cache_write_tokens),
        ];
        cache
            .into_iter()
            .filter(|(_, tokens)| *tokens > 0)
            .for_each(|(key, tokens)| entry["token_usage"][key] = tokens.into());
    }
    if !said.reasoning.is_empty() {
        entry["reasoning"] = said.reasoning.as_str().into();
    }
    if said.finish_reason.as_deref().is_some_and(is_token_limit) {
        entry["finish_reason"] = "length".into();
    }
    entry
}

/// Rules that decide as the attempt's approvals were decided.
fn decisions(evidence: &Evidence, notes: &mut Vec<String>) -> Value {
    let mut by_tool = BTreeMap::new();
    for approval in &evidence.facts.approvals {
        let decision = approval.decision.unwrap_or(Decision::Deny);
        if *by_tool.entry(&approval.tool).or_insert(decision) != decision {
            notes.push(format!(
                "`{}` was both approved and denied; its rule needs a `when`",
                approval.tool
            ));
        }
    }
    by_tool
        .into_iter()
        .map(|(tool, decision)| json!({"tool": tool, "decision": decision}))
        .collect()
}

/// `offered` are the package's tools. An observed call may be of one that only its agent has.
pub fn capability(
    offered: &[String],
    evidence: &Evidence,
    original: Map<String, Value>,
) -> Result<Promoted, NothingToPromote> {
    let mut notes = Vec::new();
    let mut case = without_live_keys(original, evidence, &mut notes);
    let policy =
        case.get("approval").cloned().filter(|policy| policy != "ask" && policy != "deny-all");
    case.retain(|key, _| key == "description" || promotion_of(key) == Promote::Always);
    let is_real = |call: &&Call| {
        call.source() != ToolSource::Mocked
            && offered.contains(&call.start.tool)
            && call.result.is_some()
            && call.start.args.is_object()
    };
    let steps: Vec<_> = evidence
        .facts
        .calls
        .iter()
        .filter(is_real)
        .map(|call| portable(call_step(call), evidence))
        .collect();
    if steps.is_empty() {
        return Err(NothingToPromote::ToolResult);
    }
    if steps.len() < evidence.facts.calls.len() {
        notes.push("calls that were mocked, malformed, never answered or of the agent's own tools are left out".to_owned());
    }
    if evidence.facts.decisions(Decision::Deny) > 0 {
        case.insert("approval".into(), policy.unwrap_or_else(|| decisions(evidence, &mut notes)));
    }
    case.insert("steps".into(), steps.into());
    Ok(Promoted { case, notes })
}

fn call_step(call: &Call) -> Value {
    let (result_code, output) = call
        .result
        .as_ref()
        .map_or((code::UNKNOWN, &Value::Null), |it| (it.result_code.as_str(), &it.output));
    let assertions = match result_code {
        code::OK => json!([{"type": "output_equals", "value": output}]),
        // Seen only as the text that the model was told.
        code::UNKNOWN => {
            json!([{"type": "output_equals", "value": output.as_str().and_then(|it| serde_json::from_str(it).ok()).unwrap_or(output.clone())}])
        }
        other => json!([{"type": "result_code", "value": other}]),
    };
    json!({"call": call.start.tool, "args": call.start.args, "assertions": assertions})
}

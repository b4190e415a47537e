//! An attempt in Harbor's Agent Trajectory Interchange Format. It refuses unknown keys, so ours are in `extra`.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::Exported;
use crate::base::text::plain;
use crate::evidence::attempt::Evidence;
use crate::evidence::facts::{Call, spend};
use crate::evidence::{Caller, Event, ExchangeId, ModelResponse, Role};
use crate::model::gateway::logged_requests::LoggedRequests;

const VERSION: &str = "ATIF-v1.8";

#[derive(Default)]
struct Steps {
    all: Vec<Value>,
    /// The step of each of the agent's exchanges.
    by_exchange: HashMap<ExchangeId, usize>,
    requests: LoggedRequests,
    /// Of the first request that offers tools, or else of the first.
    opening: Option<crate::conversation::Request>,
}

pub fn trajectory(Exported { case, folder, evidence }: &Exported<'_>) -> Value {
    let Evidence { start, finish, facts, records } = evidence;
    let mut steps = Steps::default();
    for record in records {
        let before = steps.all.len();
        steps.add(&record.event, evidence);
        for step in &mut steps.all[before..] {
            step["timestamp"] = json!(record.ts);
        }
    }
    let Steps { mut all, opening, .. } = steps;
    let opening = opening.unwrap_or_default();
    // A trajectory needs a step, also where nothing happened.
    if !opening.system_prompt().is_empty() || all.is_empty() {
        all.insert(0, json!({"source": "system", "message": opening.system_prompt()}));
    }
    for (step, id) in all.iter_mut().zip(1..) {
        step["step_id"] = json!(id);
    }
    let tools: Vec<_> = opening.tools.iter().map(crate::model::dialect::chat::write_tool).collect();
    let spent = spend(&facts.exchanges, Role::Agent);
    let assertions = facts.assertions.iter().map(
        |it| json!({"id": it.id, "pass": it.pass, "evaluated": it.evaluated, "score": it.score()}),
    );
    json!({
        "schema_version": VERSION,
        "session_id": folder,
        "agent": {
            "name": start.agent.as_ref().unwrap_or(&start.package), "version": "unknown", "model_name": start.model,
            "tool_definitions": Some(tools).filter(|it| !it.is_empty()),
        },
        "final_metrics": {
            "total_prompt_tokens": spent.input_tokens, "total_completion_tokens": spent.output_tokens,
            "total_cost_usd": spent.cost_usd, "total_steps": all.len(),
        },
        "steps": all,
        "extra": {
            "runId": start.run_id, "package": start.package, "suite": start.suite, "caseId": start.case_id,
            "mode": start.mode, "trial": start.trial, "attempt": start.attempt, "status": finish.case_status,
            "errorCode": finish.case_error_code, "caseStatus": case.map(|it| it.case_status), "row": start.row,
            "score": finish.score, "matrix": start.matrix,
            "assertions": assertions.collect::<Value>(), "visibility": finish.visibility,
        },
    })
}

impl Steps {
    fn add(&mut self, event: &Event, Evidence { facts, .. }: &Evidence) {
        match event {
            Event::UserMessage { text, .. } => {
                self.all.push(json!({"source": "user", "message": text}))
            }
            Event::ModelRequest(request) => {
                if self.opening.as_ref().is_none_or(|it| it.tools.is_empty())
                    && let (body, Some(api)) = self.requests.read(request)
                    && let Ok(read) = api.read_request(body)
                    && request.role == Role::Agent
                    && (self.opening.is_none() || !read.tools.is_empty())
                {
                    self.opening = Some(read);
                }
                // The step starts here, since a streamed call may run before its reply has ended.
                let exchange = facts.exchanges.get(request.exchange.index());
                if exchange.is_some_and(|it| it.is_agents_turn()) {
                    self.by_exchange.insert(request.exchange, self.all.len());
                    self.all.push(json!({"source": "agent", "message": ""}));
                }
            }
            Event::ModelResponse(response) => {
                if let Some(&index) = self.by_exchange.get(&response.exchange) {
                    add_reply(&mut self.all[index], response);
                }
            }
            Event::ToolCallStarted(start) => {
                if start.caller == Caller::Step
                    || self.all.last().is_none_or(|it| it["source"] != "agent")
                {
                    self.all.push(json!({"source": "agent", "message": "", "extra": {"caller": start.caller}}));
                }
                if let Some(step) = self.all.last_mut()
                    && let Some(call) = facts.calls.get(start.call_id.index())
                {
                    add_call(step, call);
                }
            }
            Event::AgentAnswer { text, status, .. } => {
                let is_said = |step: &Value| {
                    step["source"] == "agent" && plain(&step["message"]).trim() == text.trim()
                };
                if !self.all.last().is_some_and(is_said) {
                    self.all.push(
                        json!({"source": "agent", "message": text, "extra": {"ending": status}}),
                    );
                }
            }
            _ => {}
        }
    }
}

fn add_reply(step: &mut Value, ModelResponse { reply, error, cost_usd, .. }: &ModelResponse) {
    step["message"] = json!(reply.text);
    if !reply.reasoning.is_empty() {
        step["reasoning_content"] = json!(reply.reasoning);
    }
    if let Some(usage) = reply.usage {
        step["metrics"] = json!({
            "prompt_tokens": usage.input_tokens, "cached_tokens": usage.cached_tokens,
            "completion_tokens": usage.output_tokens, "cost_usd": cost_usd,
        });
    }
    if let Some(error) = error {
        step["extra"]["error"] = json!(error);
    }
}

fn add_call(step: &mut Value, Call { start, result, .. }: &Call) {
    let push = |list: &mut Value, item| match list {
        Value::Array(items) => items.push(item),
        none => *none = json!([item]),
    };
    let id = format!("call_{}", start.call_id);
    let arguments =
        if start.args.is_object() { start.args.clone() } else { json!({"input": start.args}) };
    push(
        &mut step["tool_calls"],
        json!({"tool_call_id": id, "function_name": start.tool, "arguments": arguments}),
    );
    if let Some(result) = result {
        let texts: Vec<_> = [plain(&result.output).into_owned()]
            .into_iter()
            .chain(result.content.clone())
            .collect();
        push(
            &mut step["observation"]["results"],
            json!({"source_call_id": id, "content": texts.join("\n")}),
        );
        step["extra"]["resultCodes"][&id] = json!(result.result_code);
    }
}

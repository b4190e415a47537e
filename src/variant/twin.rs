//! The twin of an attempt: a case that is all data, and does offline what the attempt did.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use crate::base::json::each_string;
use crate::base::text::count;
use crate::case::http_mocks::HttpMock;
use crate::case::mocks::{EarlyEnd, Entry, Script, ScriptedError, Speech};
use crate::case::policy::{Policy, PolicyRule};
use crate::case::{Action, Case, Input, Step};
use crate::conversation::{Stop, ToolCall};
use crate::evidence::facts::{Exchange, Facts, HttpExchange, Line, Purpose, TakenStep};
use crate::evidence::{Answerer, CallId, Caller, Decision, Ending, StepKind, Stopped, Suite};
use crate::model::dialect::too_long;
use crate::source::{Place, variables};

pub struct Twin {
    pub case: Case,
    /// What could not be carried over.
    pub notes: Vec<String>,
}

/// Text from a model or a tool, made safe to write into a case, and true in another work directory.
pub fn portable_text(text: &str, facts: &Facts) -> String {
    let escaped = variables::escape(text);
    match facts.start.as_ref().and_then(|it| it.workdir.as_deref()) {
        Some(workdir) => escaped.replace(workdir, "${{ workdir }}"),
        None => escaped,
    }
}

pub fn portable(mut value: Value, facts: &Facts) -> Value {
    each_string(&mut value, &|text| portable_text(text, facts));
    value
}

/// The agent's turns that a script can hold, in the order in which they were asked for. A side request that ran beside
/// another has no fixed place in one.
pub fn answered(facts: &Facts) -> impl Iterator<Item = &Exchange> {
    facts.exchanges.iter().filter(|it| is_scriptable(it, facts))
}

pub fn is_scriptable(exchange: &Exchange, facts: &Facts) -> bool {
    let is_aside = facts.purpose_of(exchange.request.exchange) == Purpose::Side
        && exchange.response.as_ref().is_some_and(|it| it.unawaited);
    exchange.is_agents_turn() && exchange.status().is_some() && !is_aside
}

pub fn script(entries: Vec<Entry>, model: Option<String>, place: &Place) -> Script {
    let (delay, place) = (Duration::ZERO, place.clone());
    Script {
        entries,
        model,
        default_response: None,
        delay,
        error_rate: 0.0,
        usage: None,
        framing: None,
        place,
    }
}

/// `facts` are those of an attempt of `original`. The steps of the twin are those of the attempt, index by index.
pub fn of(original: &Case, facts: &Facts) -> Twin {
    let (mut case, mut notes) = (original.derive(original.id.clone()), Vec::new());
    let place = original.place.clone();
    (case.name, case.description, case.skip, case.rust_body) = (None, None, None, None);
    (case.retries, case.trials, case.min_pass_rate) = (None, None, None);
    case.volatile.clear();
    let unwritten = facts.steps.iter().skip(original.steps.len());
    case.steps.extend(unwritten.filter_map(|it| step_like(it, facts, &place)));
    if matches!(case.policy, Policy::Ask) {
        case.policy = decisions(facts, &place, &mut notes);
    }
    let judged = case.all_assertions().filter(|it| it.is_judged()).count();
    if judged > 0 {
        case.retain_assertions(|it| !it.is_judged());
        notes.push(format!(
            "{} left out, since a scenario runs offline",
            count(judged, "judged assertion")
        ));
    }
    let recorded = facts.http.iter().filter_map(|it| mock_like(it, &place));
    case.mocks.http.extend(recorded);
    if let Some(agent) = &mut case.agent {
        (agent.persona, agent.max_cost) = (None, None);
        let entries = answered(facts).map(|it| entry_for(it, facts, &place)).collect();
        let model = facts.start.as_ref().and_then(|it| it.model.clone());
        case.mocks.script = Some(script(entries, model, &place));
        case.suite = Suite::Scenario;
    }
    Twin { case, notes }
}

/// For a request that a recording has answered.
fn mock_like(exchange: &HttpExchange, place: &Place) -> Option<HttpMock> {
    let (shown, response) = (
        &exchange.request.shown,
        exchange.response.as_ref().filter(|it| it.answered_by == Answerer::Recording)?,
    );
    let request = variables::escape(&format!("{} {}", shown.method, shown.url.split('?').next()?));
    let mut json = Some(response.body.json.clone()).filter(|it| !it.is_null());
    if let Some(json) = &mut json {
        each_string(json, &variables::escape);
    }
    let body = Some(variables::escape(&response.body.text)).filter(|it| !it.is_empty());
    Some(HttpMock { status: response.status?, json, body, ..HttpMock::new(&request, place) })
}

/// For a step that a persona or Rust code asked for.
fn step_like(taken: &TakenStep, facts: &Facts, place: &Place) -> Option<Step> {
    let action = match (taken.kind, facts.conversation.get(taken.since.lines)?) {
        (StepKind::UserInput, Line::User(text)) => {
            Action::UserInput(Input::Template(portable_text(text, facts)))
        }
        (StepKind::Call, Line::Call(id)) => {
            let call = &facts.call(*id).start;
            Action::Call { tool: call.tool.clone(), args: portable(call.args.clone(), facts) }
        }
        _ => return None,
    };
    Some(Step::bare(action, place.clone()))
}

pub fn entry_for(exchange: &Exchange, facts: &Facts, place: &Place) -> Entry {
    let mut entry = Entry::saying(Speech::default(), place);
    let Some(response) = &exchange.response else { return entry };
    let (said, text) = (&response.reply, |text: &str| portable_text(text, facts));
    match (&response.error, response.status) {
        (Some(message), Some(status @ 400..)) => {
            entry.error = Some(ScriptedError {
                code: too_long::is_said_in(message).then(|| too_long::CODE.to_owned()),
                ..ScriptedError::new(status, text(message))
            });
            return entry;
        }
        (Some(_), _) => {
            entry.early_end = Some(EarlyEnd {
                how: response.early_end.unwrap_or(Ending::Cut),
                chunks: Some(1),
                pause: None,
            })
        }
        (None, _) => {}
    }
    let calls = said.tool_calls.iter().map(|it| (text(&it.name), portable(it.args.clone(), facts)));
    entry.speech = Speech::of_calls(calls);
    if !said.text.is_empty() || said.tool_calls.is_empty() {
        entry.speech.text = Some(text(&said.text));
    }
    if !said.reasoning.is_empty() {
        entry.speech.reasoning = Some(text(&said.reasoning));
    }
    if said.stopped == Some(Stopped::TokenLimit) {
        entry.stop = Stop::TokenLimit;
    }
    Entry { usage: said.usage, ..entry }
}

/// Rules that decide as the attempt's approvals were decided.
pub fn decisions(facts: &Facts, place: &Place, notes: &mut Vec<String>) -> Policy {
    let mut by_tool = BTreeMap::new();
    for approval in &facts.approvals {
        let decision = approval.decision.unwrap_or(Decision::Deny);
        if *by_tool.entry(&approval.tool).or_insert(decision) != decision {
            notes.push(format!(
                "`{}` was both approved and denied; its rule needs a `when`",
                approval.tool
            ));
        }
    }
    let rule = |(tool, decision): (&String, Decision)| PolicyRule {
        tool: Some(tool.clone()),
        when: None,
        consent: decision.into(),
        place: place.clone(),
    };
    Policy::Rules(by_tool.into_iter().map(rule).collect())
}

/// A twin that checks nothing, and in which neither the model nor a step asks for these calls. `None` if it
/// might approve what a person has denied.
pub fn without_calls(original: &Case, facts: &Facts, left_out: &[CallId]) -> Option<Case> {
    let (mut case, mut conflicts) = (of(original, facts).case, Vec::new());
    decisions(facts, &case.place, &mut conflicts);
    match &original.policy {
        Policy::Ask if !conflicts.is_empty() => return None,
        // With fewer requests, they have other numbers.
        Policy::Rules(rules)
            if !left_out.is_empty() && rules.iter().any(PolicyRule::counts_requests) =>
        {
            let approved =
                facts.approvals.iter().filter(|it| it.decision == Some(Decision::Approve));
            let rule = |tool| PolicyRule {
                tool: Some(tool),
                when: None,
                consent: Decision::Approve.into(),
                place: case.place.clone(),
            };
            case.policy = Policy::Rules(approved.map(|it| rule(it.tool.clone())).collect());
        }
        _ => {}
    }
    let left_out: Vec<_> = left_out.iter().map(|id| facts.call(*id)).collect();
    case.retain_assertions(|_| false);
    case.stop_on_failure = false;
    for call in left_out.iter().rev().filter(|it| it.start.caller == Caller::Step) {
        if let Some(step) = call.started.step.and_then(|it| case.steps.get_mut(it.index())) {
            step.action = Action::Assert;
        }
    }
    let place = case.place.clone();
    if let Some(script) = &mut case.mocks.script {
        script.entries.clear();
        for exchange in answered(facts) {
            let mut entry = entry_for(exchange, facts, &place);
            // Its place in the script would be wrong once a reply is gone.
            if facts.purpose_of(exchange.request.exchange) == Purpose::Side {
                script.default_response = Some(entry.speech);
                continue;
            }
            let mut asked = exchange.response.iter().flat_map(|it| &it.reply.tool_calls);
            let is_left_out = |asked: &ToolCall| {
                left_out.iter().any(|it| {
                    it.start.asked_in == Some(exchange.request.exchange)
                        && it.start.args == asked.args
                        && asked
                            .name
                            .ends_with(it.start.tool.rsplit('/').next().unwrap_or_default())
                })
            };
            let had_calls = !entry.speech.tool_calls.is_empty();
            entry.speech.tool_calls.retain(|_| !asked.next().is_some_and(is_left_out));
            if !had_calls || !entry.speech.tool_calls.is_empty() {
                script.entries.push(entry);
            }
        }
    }
    Some(case)
}

//! The keys that give a case when they are read. What is at its default is left out.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::agent::{AgentChoice, AgentPart, Input, default_max_steps};
use super::assertion::Assertion;
use super::cancel::{Cancel, CancelPoint};
use super::definition::{Case, Definition};
use super::http_mocks::HttpMock;
use super::mocks::{ENDINGS, Entry, Matcher, Mocks, Script, SideEffect, Speech, ToolMock};
use super::policy::{Policy, PolicyRule};
use super::steps::{Action, Step};
use super::surroundings::{Hook, HookAction, Surroundings};
use crate::conversation::{Stop, Usage};
use crate::evidence::{Outcome, StepKind};
use crate::project::sandbox::{SandboxPath, SandboxSetting};
use crate::source::{show_duration, variables};

pub type Keys = Map<String, Value>;

/// Without the keys that are null, or an empty list or table. Users' own data must not go through this.
fn given(table: Value) -> Value {
    let Value::Object(mut keys) = table else { return table };
    keys.retain(|_, value| !value.is_null() && *value != json!([]) && *value != json!({}));
    keys.into()
}

/// Of a case that is data and stands alone: it has no code, no persona, no group and no recording.
pub fn keys_of(case: &Case) -> Keys {
    // Every field is named, so that the compiler asks for a new one.
    let Definition {
        suite,
        description,
        tags,
        audit_exempt,
        timeout,
        serial,
        surroundings,
        sandbox,
        lints,
        policy,
        agent,
        mocks,
        steps,
        stop_on_failure,
        expected_outcome,
        is_outcome_stated,
        assertions,
        rules,
        is_under_fault,
        own_row,
        matrix,
        place: _,
        name: _,
        skip: _,
        retries: _,
        trials: _,
        min_pass_rate: _,
        group: _,
        policy_place: _,
        rust_body: _,
        volatile: _,
        inputs: _,
    } = &**case;
    let Surroundings {
        required_fixtures,
        copies,
        files,
        decoys,
        env,
        time,
        before,
        after,
        named_fixtures: _,
    } = surroundings;
    let is_copied = |path: &&PathBuf| copies.iter().any(|(from, _)| from == *path);
    let has_objective = agent.as_ref().is_some_and(|it| it.objective.is_some());
    let steps = steps.iter().skip(usize::from(has_objective));
    let steps =
        steps.filter(|it| !matches!(it.action, Action::Assert) || !it.assertions.is_empty());
    let outcome = expected_outcome.as_ref().map(|(outcome, _)| *outcome);

    let mut keys = json!({
        "description": description, "tags": tags, "audit_exempt": audit_exempt, "timeout": timeout.map(show_duration),
        "serial": serial, "row": own_row, "matrix": matrix.to_keys(), "sandbox": of_sandbox(sandbox), "lint": lints,
    });
    let more = json!({
        "approval": (policy.name() != Policy::default_for(*suite).name()).then(|| of_policy(policy)),
        "expected_outcome": outcome.filter(|it| *it != Outcome::Success || *is_under_fault || *is_outcome_stated),
        "stop_on_failure": stop_on_failure.then_some(true),
        "required_fixtures": required_fixtures.iter().filter(|it| !is_copied(it)).collect::<Vec<_>>(),
        "fixture_copies": copies.iter().map(|(from, to)| json!({"from": from, "to": to})).collect::<Value>(),
        "setup": of_hooks(before), "teardown": of_hooks(after), "decoys": decoys, "rules": rules,
        "assertions": of_assertions(assertions),
        "environment": given(json!({"files": of_files(files), "env": Value::from_iter(env.clone()), "time": time.map(|it| it.to_string())})),
        "steps": steps.map(of_step).collect::<Value>(),
        "mocks": of_mocks(mocks),
    });
    let of_agent = agent.as_ref().map(|it| of_agent(it, *is_under_fault));
    for (key, value) in of_agent.iter().chain([&more]).filter_map(Value::as_object).flatten() {
        keys[key] = value.clone();
    }
    given(keys).as_object().cloned().unwrap_or_default()
}

fn of_agent(agent: &AgentPart, is_under_fault: bool) -> Value {
    let AgentPart {
        choice,
        stand_in,
        objective,
        history,
        remembers,
        max_steps,
        model_calls,
        max_cost,
        persona: _,
    } = agent;
    let choice = match choice {
        AgentChoice::Builtin { system, tools } if system.is_some() || tools.is_some() => {
            let mut table = given(json!({"system": system}));
            if let Some(tools) = tools {
                table["tools"] = json!(tools);
            }
            table
        }
        named => named.name().into(),
    };
    json!({
        "agent": choice, "stand_in": stand_in, "objective": objective.as_ref().map(of_input), "history": history, "remembers": remembers,
        "max_steps": Some(max_steps).filter(|it| **it != default_max_steps(is_under_fault)),
        "max_cost": max_cost, "model_calls": model_calls.as_ref().map(|(count, _)| count),
    })
}

fn of_input(input: &Input) -> Value {
    match input {
        Input::Template(text) => text.as_str().into(),
        Input::Data(data) => variables::escape(data["message"].as_str().unwrap_or_default()).into(),
        Input::Fixture(name, _) => json!({"fixture": name}),
    }
}

fn of_sandbox(sandbox: &SandboxSetting) -> Value {
    let paths =
        |paths: &[SandboxPath]| paths.iter().map(|it| it.template.as_str()).collect::<Value>();
    let network = if sandbox.has_network() || sandbox.hosts.is_empty() {
        json!(sandbox.network)
    } else {
        sandbox.hosts.iter().map(ToString::to_string).collect()
    };
    let table = given(
        json!({"read": paths(&sandbox.read), "write": paths(&sandbox.write), "network": network}),
    );
    if table == json!({}) || sandbox.is_on != Some(true) { json!(sandbox.is_on) } else { table }
}

fn of_policy(policy: &Policy) -> Value {
    let rule =
        |it: &PolicyRule| given(json!({"tool": it.tool, "when": it.when, "decision": it.consent}));
    match policy {
        Policy::Hook(name) => json!({"hook": name}),
        Policy::Rules(rules) if rules.is_empty() => "deny-all".into(),
        Policy::Rules(rules) => rules.iter().map(rule).collect(),
        named => named.name().into(),
    }
}

fn of_hooks(hooks: &[Hook]) -> Value {
    let hook = |it: &Hook| match &it.action {
        HookAction::Command(argv) => json!(argv),
        HookAction::Harness(name) => json!({"hook": name}),
    };
    hooks.iter().map(hook).collect()
}

fn of_files(files: &[(PathBuf, String)]) -> Value {
    files.iter().map(|(path, text)| (path.display().to_string(), text.as_str())).collect()
}

fn of_assertions(assertions: &[Assertion]) -> Value {
    assertions.iter().map(|it| Value::clone(&it.written)).collect()
}

fn of_delay(delay: Duration) -> Option<String> {
    (!delay.is_zero()).then(|| show_duration(delay))
}

fn of_step(Step { action, cancel, save, timeout, assertions, place: _ }: &Step) -> Value {
    let key = action.kind().as_str();
    let mut keys = match action {
        Action::Call { tool, args } => json!({key: tool, "args": args}),
        Action::Fetch(it) => json!({key: it.name, "server": it.server, "args": it.args}),
        Action::UserInput(input) => json!({key: of_input(input)}),
        Action::Wait(duration) => json!({key: show_duration(*duration)}),
        Action::TriggerEvent { name, .. } | Action::Checkpoint(name) => json!({key: name}),
        Action::Run(argv) => json!({key: argv}),
        Action::Assert => json!({}),
    };
    keys["cancel"] = json!(cancel.as_ref().map(of_cancel));
    keys["save"] = json!(save);
    keys["timeout"] = json!(timeout.map(show_duration));
    keys[if action.kind() == StepKind::Assert { key } else { "assertions" }] =
        of_assertions(assertions);
    let mut keys = given(keys);
    if let Action::TriggerEvent { payload, .. } = action
        && !payload.is_null()
    {
        keys["payload"] = payload.clone();
    }
    keys
}

fn of_cancel(Cancel { at, after, kills }: &Cancel) -> Value {
    let mut keys = given(json!({"after": of_delay(*after), "kill": kills.then_some(true)}));
    match at {
        CancelPoint::Request(number) => keys["request"] = json!(number),
        CancelPoint::SideRequest(number) => keys["side_request"] = json!(number),
        CancelPoint::Program(name) => keys["program"] = json!(name),
    }
    keys
}

fn of_mocks(Mocks { script, tools, http, strict }: &Mocks) -> Value {
    let tools: Value = tools.iter().map(|it| (it.tool.as_str(), of_tool_mock(it))).collect();
    let mut keys = given(
        json!({"strict": strict.then_some(true), "tools": tools, "http": http.iter().map(of_http_mock).collect::<Value>()}),
    );
    if let Some(script) = script {
        keys["llm"] = of_script(script);
    }
    keys
}

fn of_http_mock(mock: &HttpMock) -> Value {
    let HttpMock { wanted, status, headers, json, body, times, delay, drop, place: _ } = mock;
    let mut matcher =
        given(json!({"regex": wanted.regex, "headers": Value::from_iter(wanted.headers.clone())}));
    if let Some(json) = &wanted.json {
        matcher["json"] = json.clone();
    }
    let mut keys = given(json!({
        "request": wanted.request, "match": wanted.text.as_deref().map_or(matcher, Value::from),
        "status": Some(status).filter(|it| **it != 200), "headers": Value::from_iter(headers.clone()), "body": body,
        "times": of_times(*times, Some(1)), "delay": of_delay(*delay), "drop": drop,
    }));
    if let Some(json) = json {
        keys["json"] = json.clone();
    }
    keys
}

fn of_script(script: &Script) -> Value {
    let Script { entries, default_response, model, delay, error_rate, usage, framing, place: _ } =
        script;
    given(json!({
        "model": model, "default_response": default_response.as_ref().map(of_response), "delay": of_delay(*delay),
        "error_rate": Some(error_rate).filter(|it| **it > 0.0), "token_usage": usage.map(of_usage), "framing": framing,
        "responses": entries.iter().map(of_entry).collect::<Value>(),
    }))
}

fn of_response(speech: &Speech) -> Value {
    speech.hook.as_ref().map_or_else(|| json!(speech.text), |name| json!({"hook": name}))
}

fn of_usage(usage: Usage) -> Value {
    let some = |tokens: u64| Some(tokens).filter(|it| *it > 0);
    given(json!({
        "input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens,
        "cached_tokens": some(usage.cached_tokens), "cache_write_tokens": some(usage.cache_write_tokens),
    }))
}

fn of_times(times: Option<usize>, default: Option<usize>) -> Value {
    if times == default { Value::Null } else { times.map_or("always".into(), Value::from) }
}

fn of_entry(entry: &Entry) -> Value {
    let Entry {
        matcher,
        times,
        is_for_side,
        speech,
        error,
        early_end,
        stop,
        headers,
        delay,
        usage,
        place: _,
    } = entry;
    let matcher = matcher.as_ref().map(|it| match it {
        Matcher::Text(text) => json!(text),
        Matcher::Regex(pattern) => json!({"regex": pattern}),
        Matcher::Hook(name) => json!({"hook": name}),
    });
    let finish_reason = match stop {
        Stop::TokenLimit => Some("length"),
        Stop::ContentFilter => Some("content_filter"),
        Stop::Scripted(word) | Stop::Abnormal(word) => Some(word.as_str()),
        Stop::Finished | Stop::Pending(_) => None,
    };
    let call = |(index, (name, args)): (usize, &(String, Value))| match speech.call_ids.get(index) {
        Some(Some(id)) => json!({"name": name, "args": args, "id": id}),
        _ => json!({"name": name, "args": args}),
    };
    let mut keys = json!({
        "match": matcher, "side": is_for_side.then_some(true), "response": of_response(speech), "reasoning": speech.reasoning,
        "tool_calls": speech.tool_calls.iter().enumerate().map(call).collect::<Value>(),
        "error": error.as_ref().map(|it| given(json!({"status": it.status, "code": it.code, "message": it.message}))),
        "finish_reason": finish_reason, "headers": Value::from_iter(headers.clone()), "times": of_times(*times, Some(1)),
        "delay": delay.map(show_duration), "token_usage": usage.map(of_usage),
    });
    if let Some(end) = early_end
        && let Some((key, _)) = ENDINGS.iter().find(|(_, how)| *how == end.how)
    {
        keys[key] = end.chunks.map_or("half".into(), Value::from);
        keys["stall_for"] = json!(end.pause.map(show_duration));
    }
    given(keys)
}

fn of_tool_mock(mock: &ToolMock) -> Value {
    let ToolMock {
        first_outputs,
        result,
        delay,
        times,
        after,
        side_effect,
        description,
        parameters,
        risk,
        tool: _,
        place: _,
    } = mock;
    let side_effect = side_effect.as_ref().map(|it| match it {
        SideEffect::Files(files) => json!({"files": of_files(files)}),
        SideEffect::Hook(name) => json!({"hook": name}),
    });
    let mut keys = given(json!({
        "description": description, "parameters": parameters, "risk": risk, "delay": of_delay(*delay),
        "times": of_times(*times, None), "after": Some(after).filter(|it| **it > 0), "side_effect": side_effect,
    }));
    match result {
        Ok(output) if !first_outputs.is_empty() => {
            keys["responses"] = first_outputs.iter().chain([output]).cloned().collect();
            keys["times"] = times.map_or(json!("always"), |it| json!(it));
        }
        Ok(output) => keys["response"] = output.clone(),
        Err(failure) => keys["error"] = json!({"code": failure.code, "message": failure.message}),
    }
    keys
}

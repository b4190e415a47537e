//! The text of a snapshot. It is written for a reviewer, so prose has lines of its own and is not quoted.

use std::fmt::Write;

use serde_json::Value;

use super::rounds::Round;
use super::{CheckContext, Evaluation, Unevaluable, requests};
use crate::base::json::items;
use crate::base::text::{count, plain};
use crate::case::assertion::Snapshotted;
use crate::conversation::{Tool, ToolKind};
use crate::evidence::facts::Line;
use crate::evidence::{Aspect, Role};

pub fn check(context: &CheckContext<'_>, what: Snapshotted) -> Evaluation {
    let view = context.view();
    let mut rounds = Vec::new();
    if matches!(what, Snapshotted::Requests | Snapshotted::Tools) {
        requests::require_all_seen(context)?;
        rounds.extend(context.rounds());
        // A request for a title may come at any time.
        rounds.sort_by_key(|it| it.head.tools.is_empty());
    }
    let text = match what {
        Snapshotted::Requests => of_requests(&rounds),
        Snapshotted::Tools => of_tools(&rounds),
        Snapshotted::Transcript => of_transcript(context)?,
        Snapshotted::Output => view.outputs.last().map(of_output).ok_or(Unevaluable::NoOutput)?,
    };
    context.services.compare_snapshot(what, &text)
}

/// The body is indented, so that no text can pass for a heading.
fn section(text: &mut String, heading: &str, body: &str) {
    let _ = writeln!(text, "{heading}");
    text.extend(body.split('\n').filter(|_| !body.is_empty()).map(|line| format!("    {line}\n")));
}

fn pretty(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned)
}

fn of_output(output: &crate::evidence::facts::Output) -> String {
    let mut text = String::new();
    section(&mut text, &format!("output ({})", output.result_code), &pretty(&output.value));
    for content in &output.content {
        section(&mut text, "content", content);
    }
    text
}

/// Each request has only what differs from the one before.
fn of_requests(rounds: &[&Round]) -> String {
    let (mut text, mut last) = (String::new(), Value::Null);
    for (round, number) in rounds.iter().zip(1..) {
        let request = requests::describe(round);
        let _ = writeln!(text, "# request {number}");
        for (name, value) in request
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, it)| *name != "messages" && last[name] != **it)
        {
            let listed = value
                .as_array()
                .map(|names| names.iter().map(plain).collect::<Vec<_>>().join("\n"));
            section(&mut text, name, &listed.unwrap_or_else(|| pretty(value)));
        }
        let messages = items(&request["messages"]);
        let kept = messages
            .iter()
            .zip(items(&last["messages"]))
            .take_while(|(now, then)| now == then)
            .count();
        if kept > 0 {
            let _ = writeln!(text, "{} as before", count(kept, "message"));
        }
        for message in &messages[kept..] {
            let tool = message["tool"].as_str().map(|name| format!(" {name}")).unwrap_or_default();
            section(
                &mut text,
                &format!("{}{tool}", plain(&message["role"])),
                &plain(&message["content"]),
            );
            if let Some(reasoning) = message["reasoning"].as_str() {
                section(&mut text, "reasoning", reasoning);
            }
            for call in items(&message["tool_calls"]) {
                section(
                    &mut text,
                    &format!("calls {}", plain(&call["name"])),
                    &pretty(&call["args"]),
                );
            }
        }
        text.push('\n');
        last = request;
    }
    text
}

fn of_tools(rounds: &[&Round]) -> String {
    let mut tools: Vec<&Tool> = Vec::new();
    for tool in rounds.iter().flat_map(|it| &it.head.tools) {
        if !tools.contains(&tool) {
            tools.push(tool);
        }
    }
    tools.sort_by_key(|it| &it.name);
    let mut text = String::new();
    for tool in tools {
        let definition = match &tool.kind {
            ToolKind::Builtin { definition, .. } | ToolKind::Unknown(definition) => definition,
            _ => &tool.parameters,
        };
        section(&mut text, &format!("# {}", tool.name), &tool.description);
        section(&mut text, "schema", &pretty(definition));
        text.push('\n');
    }
    text
}

fn of_transcript(context: &CheckContext<'_>) -> Result<String, Unevaluable> {
    let view = context.view();
    if context.facts.exchanges.iter().any(|it| it.role() == Role::Agent)
        || context.facts.user_turns > 0
    {
        context.require_transcript().and(context.require_seen(Aspect::Approvals))?;
    }
    let mut text = String::new();
    for line in view.lines {
        match line {
            Line::User(message) => section(&mut text, "user", message),
            Line::Call(id) => {
                let call = context.facts.call(*id);
                section(
                    &mut text,
                    &format!("calls {}", call.start.tool),
                    &pretty(&call.start.args),
                );
                if let Some(result) = &call.result {
                    section(
                        &mut text,
                        &format!("result ({})", result.result_code),
                        &pretty(&result.output),
                    );
                }
            }
            Line::Answer(index) => {
                let answer = &context.facts.outputs[*index];
                section(&mut text, &format!("agent ({})", answer.status), &plain(&answer.value));
            }
        }
    }
    for approval in &view.approvals {
        let decision = approval.decision.map_or("undecided", |it| it.as_str());
        section(
            &mut text,
            &format!("approval of {}: {decision}", approval.tool),
            &pretty(&approval.args),
        );
    }
    Ok(text)
}

//! Assertions on what the model was sent. They read the same on every API.

use serde_json::{Value, json};

use super::{CheckContext, Evaluation, Finding, Unevaluable, readable};
use crate::base::json::strings_in;
use crate::base::text::{count, plain, suggest};
use crate::conversation::{Message, Part, Speaker, ToolChoice};
use crate::evidence::Aspect;
use crate::model::dialect::kind_of;
use crate::model::gateway::rounds::Round;

/// Every finding that rests on a request not holding something must pass through this.
pub fn require_all_seen(context: &CheckContext<'_>, rounds: &[Round]) -> Result<(), Unevaluable> {
    context.require_transcript()?;
    if let Some(cause) = context.recorder.facts(|facts| facts.unread_request.clone()) {
        return Err(Unevaluable::UnreadRequest(cause));
    }
    if rounds.iter().any(|it| it.request.continues.is_some()) {
        let because = "a request continues a conversation that only the endpoint has".to_owned();
        return Err(Unevaluable::NotSeen { aspect: Aspect::Calls, because });
    }
    if rounds.is_empty() { Err(Unevaluable::NoRequest) } else { Ok(()) }
}

pub fn contains(context: &CheckContext<'_>, wanted: &str, role: Option<Speaker>) -> Evaluation {
    let rounds = context.rounds();
    let holds_it =
        |round: &&Round| texts_of(round, role).iter().any(|text| readable::contains(text, wanted));
    Ok(match rounds.iter().find(holds_it) {
        Some(round) => Finding::new(true, format!("it is in model request {}", round.exchange)),
        None => Finding::new(
            false,
            format!("it is in none of {}", count(rounds.len(), "model request")),
        )
        .doubting(require_all_seen(context, &rounds).err()),
    })
}

fn texts_of(Round { request, body, .. }: &Round, role: Option<Speaker>) -> Vec<String> {
    let is_wanted = |speaker| role.is_none_or(|role| role == speaker);
    // With no role, also the tools' descriptions and every other field.
    let mut texts = if role.is_none() { strings_in(body) } else { Vec::new() };
    texts.extend(is_wanted(Speaker::System).then(|| request.system_prompt()));
    for message in &request.messages {
        texts.extend(message.results().filter(|_| is_wanted(Speaker::Tool)).map(|it| it.text()));
        if is_wanted(message.speaker) {
            texts.extend([message.text(), message.reasoning()]);
            texts.extend(message.calls().flat_map(|it| {
                [plain(&it.args).into_owned()].into_iter().chain(strings_in(&it.args))
            }));
        }
        for part in message
            .parts
            .iter()
            .filter(|_| is_wanted(message.speaker) || message.speaker == Speaker::Unknown)
        {
            if let Part::Unknown(json) | Part::Media(json) | Part::Bookkeeping(json) = part {
                texts.extend(strings_in(json));
            }
        }
    }
    texts
}

pub fn offered(context: &CheckContext<'_>, tool: &str) -> Evaluation {
    let rounds = context.rounds();
    let names = rounds
        .iter()
        .flat_map(|it| it.request.tool_names())
        .map(|name| context.recorder.tool_named(name));
    let names: std::collections::BTreeSet<_> = names.collect();
    if names.contains(tool) {
        return Ok(Finding::new(true, json!(names)));
    }
    // An agent's own tool that is never offered is known from nowhere, so only a near miss is taken for a typo.
    let known = context.services.known_tools().unwrap_or_default();
    let is_near = |it: &String| {
        strsim::damerau_levenshtein(&it.to_lowercase(), &tool.to_lowercase()) <= tool.len() / 5
    };
    let typo =
        (!known.contains(tool) && known.iter().any(is_near)).then(|| Unevaluable::UnknownTool {
            tool: tool.to_owned(),
            hint: suggest(tool, known.iter().map(String::as_str)),
        });
    Ok(Finding::new(false, json!(names))
        .doubting(require_all_seen(context, &rounds).err().or(typo)))
}

/// An entry of `requests` in a `property`. It has no ids, and one message for each turn and each result.
pub fn describe(Round { api, request, .. }: &Round) -> Value {
    let mut messages: Vec<Value> = Vec::new();
    let turns =
        request.messages.iter().enumerate().skip_while(|(_, it)| it.speaker == Speaker::System);
    for (index, message) in turns {
        for result in message.results() {
            let tool = request.tool_of_call(&result.call_id, index + 1).or(result.tool.as_deref());
            messages.push(json!({"role": "tool", "content": content_of(&result.content), "tool": tool, "tool_calls": []}));
        }
        if !message.parts.iter().all(|it| matches!(it, Part::Result(_) | Part::Reasoning(_))) {
            add_turn(&mut messages, message);
        }
    }
    let parameters = &request.parameters;
    let tool_choice = parameters.tool_choice.as_ref().map(|choice| match choice {
        ToolChoice::Auto => "auto",
        ToolChoice::NoTool => "none",
        ToolChoice::AnyTool => "required",
        ToolChoice::Named(name) => name,
    });
    // Without those that differ from run to run, such as the id of a session.
    let mut other = Value::Object(request.extra.clone());
    api.normalise(&mut other);
    json!({
        "model": request.model,
        "system": request.system_prompt(),
        "messages": messages,
        "tools": request.tool_names().collect::<Vec<_>>(),
        "tool_choice": tool_choice,
        "temperature": parameters.temperature,
        "top_p": parameters.top_p,
        "max_tokens": parameters.max_tokens,
        "stop": Some(&parameters.stop_sequences).filter(|it| !it.is_empty()),
        "parallel_calls": parameters.parallel_calls,
        "other": Some(other).filter(|it| *it != json!({})),
        "output_schema": request.output_schema.as_ref().map(|it| &it.schema),
    })
}

/// The responses API has an item for each call, where the others have one message.
fn add_turn(messages: &mut Vec<Value>, message: &Message) {
    let role = match message.speaker {
        Speaker::Assistant => "assistant",
        Speaker::System => "system",
        _ => "user",
    };
    let (content, calls) = (
        content_of(&message.parts),
        message.calls().map(|it| json!({"name": it.name, "args": it.args})),
    );
    match messages.last_mut().filter(|it| role == "assistant" && it["role"] == role && content.is_empty()).and_then(|it| it["tool_calls"].as_array_mut()) {
        Some(earlier) => earlier.extend(calls),
        None => messages.push(json!({"role": role, "content": content, "tool": null, "tool_calls": calls.collect::<Value>()})),
    }
}

fn content_of(parts: &[Part]) -> String {
    let shown = |part: &Part| match part {
        Part::Text(text) => Some(text.clone()),
        Part::Image(_) => Some("[image]".to_owned()),
        Part::Media(json) | Part::Unknown(json) | Part::Bookkeeping(json) => {
            Some(format!("[{}]", kind_of(json)))
        }
        Part::Reasoning(_) | Part::Call(_) | Part::Result(_) | Part::Reference(_) => None,
    };
    parts.iter().filter_map(shown).collect::<Vec<_>>().join("\n\n")
}

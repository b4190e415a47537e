//! Assertions on what the model was sent. They read the same on every API.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::readable::Sought;
use super::rounds::Round;
use super::{CheckContext, Evaluation, Observation, Unevaluable};
use crate::base::json::strings_in;
use crate::base::text::{count, plain, suggest};
use crate::conversation::{Message, Part, Speaker, ToolChoice};
use crate::evidence::{Aspect, ExchangeId, LoggedMessage, Role};
use crate::model::dialect::kind_of;

/// Every verdict that rests on a request not holding something must pass through this.
pub fn require_all_seen(context: &CheckContext<'_>) -> Result<(), Unevaluable> {
    let rounds = context.rounds();
    context.require_transcript()?;
    if let Some(cause) = context.facts.unread_request.clone() {
        return Err(Unevaluable::UnreadRequest(cause));
    }
    if let Some(damage) = context.all_rounds().damage {
        return Err(Unevaluable::NotSeen { aspect: Aspect::Calls, because: damage.to_owned() });
    }
    if rounds.iter().any(|it| it.head.continues.is_some()) {
        let because = "a request continues a conversation that only the endpoint has".to_owned();
        return Err(Unevaluable::NotSeen { aspect: Aspect::Calls, because });
    }
    if rounds.is_empty() { Err(Unevaluable::NoRequest) } else { Ok(()) }
}

pub fn contains(
    context: &CheckContext<'_>,
    wanted: Sought<'_>,
    role: Option<Speaker>,
) -> Evaluation {
    let rounds = context.rounds();
    let mut searched = HashSet::new();
    let holds_it = |round: &&Round| {
        let is_new = |it: &&Arc<Message>| searched.insert(Arc::as_ptr(it));
        let mut texts = round
            .messages
            .iter()
            .filter(is_new)
            .flat_map(|it| texts_of(it, role))
            .chain(texts_beside(round, role));
        texts.any(|text| wanted.is_in(&text))
    };
    Ok(match rounds.iter().find(holds_it) {
        Some(round) => Observation::new(true, format!("it is in model request {}", round.id)),
        None if let Some(id) = sent_elsewhere(context, wanted).filter(|_| role.is_none()) => {
            Observation::new(true, format!("it is in model request {id}"))
        }
        None => Observation::new(
            false,
            format!("it is in none of {}", count(rounds.len(), "model request")),
        )
        .doubting(
            require_all_seen(context)
                .err()
                .or_else(|| sent_as_tokens(context).filter(|_| role.is_none())),
        ),
    })
}

/// The first request that holds it and asks for no turn, as one for embeddings or for a count of tokens.
fn sent_elsewhere(context: &CheckContext<'_>, wanted: Sought<'_>) -> Option<ExchangeId> {
    let requests = context.facts.exchanges[context.since.exchanges..].iter().map(|it| &it.request);
    let mut others = requests.filter(|it| it.role == Role::Agent && it.api.is_none());
    let holds_it = |logged: Value| strings_in(&logged).iter().any(|it| wanted.is_in(it));
    others.find(|it| holds_it(json!([it.fields, it.messages]))).map(|it| it.exchange)
}

/// LangChain embeds texts so.
fn sent_as_tokens(context: &CheckContext<'_>) -> Option<Unevaluable> {
    let mut requests =
        context.facts.exchanges[context.since.exchanges..].iter().map(|it| &it.request);
    let has_tokens =
        |fields: Value| fields["input"][0].is_number() || fields["input"][0][0].is_number();
    requests
        .find(|it| it.api.is_none() && has_tokens(json!(it.fields)))
        .map(|it| Unevaluable::Tokens(it.exchange))
}

/// The system prompt. With no role, also the tools' descriptions, and every other field as it was sent.
fn texts_beside(round: &Round, role: Option<Speaker>) -> Vec<String> {
    let mut texts = Vec::new();
    if role.is_none_or(|role| role == Speaker::System) {
        texts.push(round.system_prompt());
    }
    if role.is_none() {
        texts.extend(round.fields_in.fields.iter().flat_map(strings_in));
        for entry in &round.exchange.request.messages {
            if let LoggedMessage::New { message, .. } = entry {
                texts.extend(strings_in(message));
            }
        }
    }
    texts
}

fn texts_of(message: &Message, role: Option<Speaker>) -> Vec<String> {
    let is_wanted = |speaker| role.is_none_or(|role| role == speaker);
    let mut texts = if role.is_none() { strings_in(&json!(message.extra)) } else { Vec::new() };
    if is_wanted(Speaker::Tool) {
        texts.extend(message.results().map(|it| it.text()));
    }
    if is_wanted(message.speaker) {
        texts.extend([message.text(), message.reasoning()]);
        for call in message.calls() {
            texts.push(plain(&call.args).into_owned());
            texts.extend(strings_in(&call.args));
        }
    }
    if is_wanted(message.speaker) || message.speaker == Speaker::Unknown {
        for part in &message.parts {
            if let Part::Unknown(json) | Part::Media(json) | Part::Bookkeeping(json) = part {
                texts.extend(strings_in(json));
            }
        }
    }
    texts
}

pub fn offered(context: &CheckContext<'_>, tool: &str) -> Evaluation {
    let rounds = context.rounds();
    let names =
        rounds.iter().flat_map(|it| it.head.tool_names()).map(|name| context.tool_named(name));
    let names: std::collections::BTreeSet<_> = names.collect();
    if names.contains(tool) {
        return Ok(Observation::new(true, json!(names)));
    }
    // An agent's own tool that is never offered is known from nowhere, so only a near miss is taken for a typo.
    let known = context.known_tools().unwrap_or_default();
    let is_near = |it: &&str| {
        strsim::damerau_levenshtein(&it.to_lowercase(), &tool.to_lowercase()) <= tool.len() / 5
    };
    let typo =
        (!known.contains(tool) && known.iter().any(is_near)).then(|| Unevaluable::UnknownTool {
            tool: tool.to_owned(),
            hint: suggest(tool, known.iter().copied()),
        });
    Ok(Observation::new(false, json!(names)).doubting(require_all_seen(context).err().or(typo)))
}

/// An entry of `requests` in a `property`. It has no ids, and one message for each turn and each result.
pub fn describe(round: &Round) -> Value {
    let (api, request) = (round.api, round.request());
    let (mut messages, mut reasoning) = (Vec::<Value>::new(), String::new());
    let turns =
        request.messages.iter().enumerate().skip_while(|(_, it)| it.speaker == Speaker::System);
    for (index, message) in turns {
        for result in message.results() {
            let tool = request.tool_of_call(&result.call_id, index + 1).or(result.tool.as_deref());
            messages.push(json!({"role": "tool", "content": content_of(&result.content), "tool": tool, "tool_calls": []}));
        }
        // The responses API has an item of its own for reasoning, before the turn that it belongs to.
        reasoning += &message.reasoning();
        if !message.parts.iter().all(|it| matches!(it, Part::Result(_) | Part::Reasoning(_))) {
            add_turn(&mut messages, message);
            if let Some(turn) = messages.last_mut().filter(|_| !reasoning.is_empty()) {
                turn["reasoning"] = std::mem::take(&mut reasoning).into();
            }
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

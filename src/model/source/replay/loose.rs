//! When a recorded reply may answer a request that is worded differently.

use serde_json::Value;

use crate::conversation::{Message, Request, Speaker, ToolOutput};
use crate::evidence::facts::Facts;
use crate::evidence::{Role, code};
use crate::model::dialect::Api;
use crate::model::source::recording::result_codes;

/// Why it may not.
#[derive(Debug, thiserror::Error)]
pub enum Reshaped {
    #[error("the request is no model's turn")]
    NoTurn,
    #[error("other tools are offered")]
    Tools,
    #[error("the conversation has other turns or calls")]
    Turns,
    #[error("a tool's result has another shape")]
    Result,
    #[error(
        "a tool's result differs, and nothing shows that its call ended as the recorded one did"
    )]
    Outcome,
    #[error("the judge's verdict was on something else")]
    Judged,
}

/// Whether the calls so far are known to have ended with the recorded result codes.
pub fn calls_ended_alike(facts: &Facts, recorded: &[Option<String>]) -> bool {
    let is_alike =
        |(index, now): (usize, &Option<String>)| now.is_none() || recorded.get(index) == Some(now);
    facts.calls.iter().all(|call| call.result_code() != Some(code::UNKNOWN))
        && result_codes(facts).iter().enumerate().all(is_alike)
}

/// `bodies` are the recorded request and the new one.
pub fn check(
    role: Role,
    api: Option<Api>,
    bodies: [Value; 2],
    ended_alike: bool,
) -> Result<(), Reshaped> {
    let [Some(old), Some(new)] = bodies.map(|mut body| api?.read_request(&mut body).ok()) else {
        return Err(Reshaped::NoTurn);
    };
    if role == Role::Judge && !super::verdict::holds_loosely(&old, &new) {
        return Err(Reshaped::Judged);
    } else if !old.tool_names().eq(new.tool_names()) {
        return Err(Reshaped::Tools);
    }
    let calls = |it: &Request| -> Vec<_> {
        it.messages
            .iter()
            .flat_map(Message::calls)
            .map(|call| (call.name.clone(), call.args.clone()))
            .collect()
    };
    let [old_results, new_results] =
        [&old, &new].map(|it| it.messages.iter().flat_map(Message::results).collect::<Vec<_>>());
    if speakers(&old) != speakers(&new)
        || calls(&old) != calls(&new)
        || old_results.len() != new_results.len()
    {
        return Err(Reshaped::Turns);
    }
    for (old, new) in old_results.into_iter().zip(new_results).filter(|(old, new)| old != new) {
        if !has_same_shape(old, new) {
            return Err(Reshaped::Result);
        } else if !ended_alike {
            return Err(Reshaped::Outcome);
        }
    }
    Ok(())
}

/// Who speaks in turn, apart from the system.
fn speakers(request: &Request) -> Vec<Speaker> {
    let mut speakers: Vec<_> =
        request.messages.iter().map(|it| it.speaker).filter(|it| *it != Speaker::System).collect();
    speakers.dedup();
    speakers
}

fn has_same_shape(old: &ToolOutput, new: &ToolOutput) -> bool {
    let data = |it: &ToolOutput| {
        serde_json::from_str(&it.text()).unwrap_or_else(|_| Value::from(it.text()))
    };
    (&old.call_id, old.is_error, old.content.len())
        == (&new.call_id, new.is_error, new.content.len())
        && has_same_structure(&data(old), &data(new))
}

fn has_same_structure(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.len() == new.len()
                && old
                    .iter()
                    .all(|(key, it)| new.get(key).is_some_and(|new| has_same_structure(it, new)))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len()
                && old.iter().zip(new).all(|(old, new)| has_same_structure(old, new))
        }
        (Value::String(old), Value::String(new)) => old.is_empty() == new.is_empty(),
        (Value::Number(_), Value::Number(_)) => true,
        _ => old == new,
    }
}

//! When a judge's recorded verdict answers a request: if all that the judge was shown then is the same now. The runner's
//! own words to the judge, and what else it shows, may change from one release to the next.

use serde_json::Value;

use crate::conversation::Request;

fn shown(request: &Request) -> Option<Value> {
    serde_json::from_str(&request.messages.last()?.text()).ok()
}

fn still_holds(old: &Request, new: &Request, relevant: fn(Value) -> Value) -> bool {
    let (Some(Value::Object(then)), Some(now)) =
        (shown(old).map(relevant), shown(new).map(relevant))
    else {
        return false;
    };
    old.output_schema.is_some() == new.output_schema.is_some()
        && then.iter().all(|(key, it)| now.get(key) == Some(it))
}

pub fn holds(old: &Request, new: &Request) -> bool {
    old.extra == new.extra && still_holds(old, new, |all| all)
}

/// Whatever the wording of the user and of the system prompt.
pub fn holds_loosely(old: &Request, new: &Request) -> bool {
    still_holds(old, new, |mut data| {
        if let Some(Value::Array(transcript)) = data.get_mut("transcript") {
            transcript.retain(|entry| entry.get("user").is_none());
        }
        if let Some(data) = data.as_object_mut() {
            data.remove("system_prompt");
        }
        data
    })
}

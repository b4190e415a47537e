//! Plain responses of `/chat/completions`.

use serde_json::{Value, json};

use super::{content_text, requested_call};
use crate::base::json::items;
use crate::base::text::plain;
use crate::evidence::{ModelReply, RequestedCall};

pub fn read(reply: &Value) -> Option<ModelReply> {
    let choice = &reply["choices"][0];
    let message = choice.get("message").filter(|it| it.is_object())?;
    let call = |it: &Value| {
        requested_call(&it["id"], &it["function"]["name"], &it["function"]["arguments"])
    };
    let first_text = |keys: [&str; 2]| {
        keys.map(|key| content_text(&message[key])).into_iter().find(|it| !it.is_empty())
    };
    Some(ModelReply {
        text: first_text(["content", "refusal"]).unwrap_or_default(),
        reasoning: first_text(["reasoning_content", "reasoning"]).unwrap_or_default(),
        tool_calls: items(&message["tool_calls"]).iter().map(call).collect(),
        finish_reason: choice["finish_reason"].as_str().map(str::to_owned),
        usage: None,
    })
}

pub fn write(said: &ModelReply, model: &str, exchange: usize) -> Value {
    let has_calls = !said.tool_calls.is_empty();
    let content = Some(&said.text).filter(|text| !text.is_empty() || !has_calls);
    let mut message = json!({"role": "assistant", "content": content, "refusal": null});
    if has_calls {
        let call = |it: &RequestedCall| json!({"id": it.id, "type": "function", "function": {"name": it.name, "arguments": plain(&it.args)}});
        message["tool_calls"] = said.tool_calls.iter().map(call).collect();
    }
    let finish_reason = if has_calls { "tool_calls" } else { "stop" };
    let mut reply = json!({
        "id": format!("chatcmpl-{exchange}"),
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [{"index": 0, "message": message, "logprobs": null, "finish_reason": finish_reason}],
    });
    if let Some(usage) = said.usage {
        let (input, output) = (usage.input_tokens, usage.output_tokens);
        reply["usage"] = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
    }
    reply
}

/// The reply's message, to send back in the next request. Its extra fields stay as the endpoint
/// sent them: some need their reasoning or signature back, and others refuse what they never sent.
pub fn assistant_message(reply: &Value, said: &ModelReply) -> Value {
    let mut fields = reply["choices"][0]["message"].as_object().cloned().unwrap_or_default();
    fields.retain(|key, value| key == "content" || !value.is_null() && *value != json!([]));
    let mut message = Value::Object(fields);
    message["role"] = "assistant".into();
    let sent_calls =
        message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    for (sent, call) in sent_calls.filter_map(Value::as_object_mut).zip(&said.tool_calls) {
        // Servers parse the arguments of earlier calls, and refuse the request if they cannot.
        let arguments = match sent.get("function").and_then(|it| it["arguments"].as_str()) {
            _ if !call.args.is_object() => "{}".to_owned(),
            Some(text) if !text.trim().is_empty() => text.to_owned(),
            _ => call.args.to_string(),
        };
        sent.insert("id".into(), call.id.as_str().into());
        sent.insert("type".into(), "function".into());
        sent.insert("function".into(), json!({"name": call.name, "arguments": arguments}));
    }
    message
}

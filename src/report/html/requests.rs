//! An attempt's model requests, in one form for every API. Each message is there once.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::shared::SharedValues;
use super::text::{bounded, diff, indented};
use crate::base::json::object;
use crate::base::text::{clip, count};
use crate::conversation::{Message, Part, Request, Speaker, Tool, ToolChoice, ToolKind};
use crate::evidence::LoggedMessage;
use crate::evidence::attempt::millis_between;
use crate::evidence::log::Record;
use crate::report::sent;
use crate::report::sent::Sent;

/// `entry_records` are the places of the timeline's entries among the records.
pub fn describe(records: &[Record], entry_records: &[usize], shared: &mut SharedValues) -> Value {
    let (mut requests, mut messages) = (Vec::new(), BTreeMap::new());
    let (mut last_prompts, mut last_tools) = (HashMap::new(), HashMap::new());
    for Sent { record, logged, request } in sent::requests(records) {
        let mut described = json!({
            "number": logged.exchange, "role": logged.role, "path": logged.path, "api": logged.api,
            "at": millis_between(&records[0], &records[record]),
            "beforeEntry": entry_records.partition_point(|entry| *entry < record),
        });
        let request = match request {
            Ok(request) => request,
            Err(body) => {
                described["body"] = shared.add(indented(&body).into()).into();
                requests.push(described);
                continue;
            }
        };
        let (prompt, prompt_messages) = sent::opening(&request);
        let prompt = bounded(&prompt);
        let mut ranges = Vec::<(usize, usize)>::new();
        let numbers = logged.messages.iter().flat_map(|entry| match entry {
            LoggedMessage::New { n, .. } => *n..=*n,
            LoggedMessage::Seen { seen: (first, last) } => *first..=*last,
        });
        for (number, it) in numbers.zip(&request.messages).skip(prompt_messages) {
            messages.entry(number).or_insert_with(|| message(it));
            match ranges.last_mut() {
                Some((_, last)) if *last + 1 == number => *last = number,
                _ => ranges.push((number, number)),
            }
        }
        let last_prompt = last_prompts.insert(logged.role, prompt.clone());
        if let Some(change) = last_prompt.and_then(|last| diff(&last, &prompt)) {
            described["systemDiff"] = shared.add(change.into()).into();
        }
        described["messages"] = json!(ranges);
        described["continues"] = request.continues.is_some().into();
        described["system"] = shared.add(prompt.into()).into();
        // Most requests offer the tools of the last, which are slow to describe.
        let tools_id = match last_tools.remove(&logged.role) {
            Some((tools, id)) if logged.fields.is_none() && tools == request.tools => id,
            _ => shared.add(request.tools.iter().map(tool).collect()),
        };
        described["tools"] = tools_id.as_str().into();
        described["parameters"] = shared.add(parameters(&request)).into();
        last_tools.insert(logged.role, (request.tools, tools_id));
        requests.push(described);
    }
    let messages = messages.into_iter().map(|(number, it)| (number.to_string(), it));
    object([("requests", requests.into()), ("messages", messages.collect())])
}

fn message(message: &Message) -> Value {
    let speaker = match message.speaker {
        Speaker::System => "system",
        // Some APIs send a tool's results in the user's name.
        Speaker::User if message.results().count() == message.parts.len().max(1) => "tool",
        Speaker::User => "user",
        Speaker::Assistant => "assistant",
        Speaker::Tool => "tool",
        Speaker::Unknown => "other",
    };
    let parts = message.parts.iter().map(part);
    let parts = parts
        .map(|(label, text)| object([("label", label.into()), ("text", bounded(&text).into())]));
    object([("speaker", speaker.into()), ("parts", parts.collect())])
}

/// A label, which is empty for plain text, and the text.
fn part(it: &Part) -> (String, String) {
    let labelled = |label: &str, text: String| (label.to_owned(), text);
    match it {
        Part::Text(text) => labelled("", text.clone()),
        Part::Reasoning(text) => labelled("reasoning", text.clone()),
        Part::Call(call) => (format!("calls {} ({})", call.name, call.id), indented(&call.args)),
        Part::Result(output) => {
            let what = if output.is_error { "error" } else { "result" };
            let call = output.tool.as_ref().unwrap_or(&output.call_id);
            let texts: Vec<_> = output.content.iter().map(|it| part(it).1).collect();
            (format!("{what} of {call}"), texts.join("\n"))
        }
        Part::Image(url) => labelled("image", abridged(url)),
        Part::Media(json) => labelled("media", abridged(&json.to_string())),
        Part::Reference(id) => labelled("an item that the endpoint has kept", id.clone()),
        Part::Bookkeeping(json) | Part::Unknown(json) => labelled("as JSON", indented(json)),
    }
}

/// For what is mostly base64.
fn abridged(text: &str) -> String {
    format!("{} ({})", clip(text, 200), count(text.len(), "byte"))
}

fn tool(tool: &Tool) -> Value {
    let schema = match &tool.kind {
        ToolKind::Builtin { definition, .. } | ToolKind::Unknown(definition) => definition,
        _ => &tool.parameters,
    };
    let name = tool.namespace.iter().chain([&tool.name]).cloned().collect::<Vec<_>>().join(".");
    json!({"name": name, "description": bounded(&tool.description), "schema": indented(schema)})
}

/// Pairs of a name and a value.
fn parameters(request: &Request) -> Value {
    let it = &request.parameters;
    let tool_choice = it.tool_choice.as_ref().map(|choice| match choice {
        ToolChoice::Auto => "auto",
        ToolChoice::NoTool => "none",
        ToolChoice::AnyTool => "required",
        ToolChoice::Named(name) => name,
    });
    let output_schema = request
        .output_schema
        .as_ref()
        .map(|it| json!({"name": it.name, "strict": it.is_strict, "schema": it.schema}));
    let known = [
        ("model", json!(request.model)),
        ("stream", json!(request.is_streamed)),
        ("max tokens", json!(it.max_tokens)),
        ("temperature", json!(it.temperature)),
        ("top p", json!(it.top_p)),
        ("stop sequences", json!(Some(&it.stop_sequences).filter(|it| !it.is_empty()))),
        ("tool choice", json!(tool_choice)),
        ("parallel calls", json!(it.parallel_calls)),
        ("output schema", json!(output_schema)),
        ("continues", json!(request.continues)),
    ];
    let known = known.iter().map(|(name, value)| (*name, value)).filter(|(_, it)| !it.is_null());
    let others = request.extra.iter().map(|(name, value)| (name.as_str(), value));
    known.chain(others).map(|(name, value)| json!([name, indented(value)])).collect()
}

//! An attempt's model requests, in one form for every API. Each message is there once.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use serde_json::{Value, json};

use super::document::Shown;
use super::shared::SharedValues;
use super::text::{bounded, diff, indented};
use crate::base::json::object;
use crate::base::text::{clip, count};
use crate::conversation::{Message, Part, Request, Speaker, Tool, ToolChoice, ToolKind};
use crate::evidence::attempt::millis_between;
use crate::evidence::log::Record;
use crate::evidence::{LoggedMessage, ModelRequest, Role};
use crate::model::gateway::logged_requests::{LoggedRequests, TypedRequest};
use crate::report::sent;

#[derive(Default, Serialize)]
pub struct Sent {
    requests: Vec<SentRequest>,
    /// By their numbers in the log.
    messages: BTreeMap<usize, SentMessage>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SentRequest {
    number: usize,
    role: Role,
    path: Shown,
    api: Option<Shown>,
    at: u64,
    before_entry: usize,
    #[serde(flatten)]
    content: Content,
}

/// Each string is the id of a shared value.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Content {
    Unread {
        body: String,
    },
    Turn {
        #[serde(skip_serializing_if = "Option::is_none")]
        system_diff: Option<String>,
        /// Ranges of their numbers.
        messages: Vec<(usize, usize)>,
        continues: bool,
        system: String,
        tools: String,
        parameters: String,
    },
}

#[derive(Serialize)]
struct SentMessage {
    speaker: &'static str,
    parts: Vec<SentPart>,
}

#[derive(Serialize)]
struct SentPart {
    label: Shown,
    text: Shown,
}

/// What a role's last request had. Most requests repeat it, and it is slow to describe.
struct LastTurn {
    prompt: String,
    tool_count: usize,
    tools_id: String,
    parameters_id: String,
}

/// `entry_records` are the places of the timeline's entries among the records.
pub fn describe(records: &[Record], entry_records: &[usize], shared: &mut SharedValues) -> Sent {
    let (mut sent, mut log, mut last_turns) =
        (Sent::default(), LoggedRequests::default(), HashMap::new());
    for (record, logged) in sent::requests(records) {
        let content = match log.read_typed(logged) {
            Ok(typed) => {
                let (turn, last) =
                    sent.turn(logged, typed, last_turns.remove(&logged.role), shared);
                last_turns.insert(logged.role, last);
                turn
            }
            Err(body) => Content::Unread { body: shared.add(indented(body).into()) },
        };
        sent.requests.push(SentRequest {
            number: logged.exchange.number(),
            role: logged.role,
            path: Shown(logged.path.clone()),
            api: logged.api.clone().map(Shown),
            at: millis_between(&records[0], &records[record]),
            before_entry: entry_records.partition_point(|entry| *entry < record),
            content,
        });
    }
    sent
}

impl Sent {
    fn turn(
        &mut self,
        logged: &ModelRequest,
        TypedRequest { request, is_extension }: TypedRequest<'_>,
        last: Option<LastTurn>,
        shared: &mut SharedValues,
    ) -> (Content, LastTurn) {
        let (prompt, prompt_messages) = sent::opening(request);
        let prompt = bounded(&prompt);
        let mut ranges = Vec::<(usize, usize)>::new();
        let numbers = logged.messages.iter().flat_map(|entry| match entry {
            LoggedMessage::New { n, .. } => *n..=*n,
            LoggedMessage::Seen { seen: (first, last) } => *first..=*last,
        });
        for (number, it) in numbers.zip(&request.messages).skip(prompt_messages) {
            self.messages.entry(number).or_insert_with(|| message(it));
            match ranges.last_mut() {
                Some((_, last)) if *last + 1 == number => *last = number,
                _ => ranges.push((number, number)),
            }
        }
        let change = last.as_ref().and_then(|last| diff(&last.prompt, &prompt));
        let system_diff = change.map(|change| shared.add(change.into()));
        let system = shared.add(prompt.as_str().into());
        let last = match last {
            // An extension can only add tools, so as many are the same ones.
            Some(last) if is_extension && last.tool_count == request.tools.len() => {
                LastTurn { prompt, ..last }
            }
            _ => LastTurn {
                prompt,
                tool_count: request.tools.len(),
                tools_id: shared.add(request.tools.iter().map(tool).collect()),
                parameters_id: shared.add(parameters(request)),
            },
        };
        let turn = Content::Turn {
            system_diff,
            messages: ranges,
            continues: request.continues.is_some(),
            system,
            tools: last.tools_id.clone(),
            parameters: last.parameters_id.clone(),
        };
        (turn, last)
    }
}

fn message(message: &Message) -> SentMessage {
    let speaker = match message.speaker {
        Speaker::System => "system",
        // Some APIs send a tool's results in the user's name.
        Speaker::User if message.results().count() == message.parts.len().max(1) => "tool",
        Speaker::User => "user",
        Speaker::Assistant => "assistant",
        Speaker::Tool => "tool",
        Speaker::Unknown => "other",
    };
    let sent =
        |(label, text): (_, String)| SentPart { label: Shown(label), text: Shown(bounded(&text)) };
    SentMessage { speaker, parts: message.parts.iter().map(part).map(sent).collect() }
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
    object([
        ("name", name.into()),
        ("description", bounded(&tool.description).into()),
        ("schema", indented(schema).into()),
    ])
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

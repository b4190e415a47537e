//! Carries a request over into another API, and its reply back. What would change the task is refused by name. What
//! only tunes the model is left out, and named in a note.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Value, json};

use super::demands::{CallIds, Demands};
use super::{Api, Untranslatable, closed_schema, parts};
use crate::base::text::plain;
use crate::conversation::{
    Extra, Message, Native, Part, Reply, Request, Speaker, Stop, Tool, ToolCall, ToolKind,
};

/// Fields that ask for another kind of answer, or bring in something that only their own endpoint has.
const ESSENTIAL: &str = "n audio modalities logprobs top_logprobs web_search_options function_call tool_choice response_format \
    background prompt format mcp_servers container cachedContent candidateCount responseModalities responseLogprobs \
    responseMimeType functionCallingConfig";
/// The one parameter of a function that stands for a tool which takes free text.
const FREE_TEXT: &str = "input";

pub struct Translated {
    pub body: Value,
    /// What was left out as harmless.
    pub left_out: BTreeSet<String>,
}

/// One attempt's translations into one API.
pub struct Translator {
    to: Api,
    /// The endpoint's replies in its own JSON, by their calls. Some need their signatures back, which the
    /// agent's API has no place for.
    replies: HashMap<String, Native>,
}

/// Some endpoints number their calls anew in each reply, and an agent may have changed a call.
fn key_of(message: &Message) -> String {
    let mut calls: Value =
        message.calls().map(|it| json!([it.id, it.name, parts::parsed_args(it)])).collect();
    calls.sort_all_objects();
    calls.to_string()
}

impl Translator {
    pub fn new(to: Api) -> Self {
        Self { to, replies: HashMap::new() }
    }

    /// With `keeps_extra`, the extra fields are the user's own for this endpoint, and are sent as they are.
    pub fn request(
        &self,
        request: &Request,
        model: &str,
        keeps_extra: bool,
    ) -> Result<Translated, Untranslatable> {
        let (api, mut left_out) = (self.to.name(), BTreeSet::new());
        if let Some(id) = &request.continues {
            return Err(Untranslatable {
                what: format!(
                    "a request that continues `{id}`, which no reply of this attempt has as its id,"
                ),
                api,
            });
        }
        if !keeps_extra {
            left_out = droppable_fields(&request.extra, api)?;
        }
        let (instructions, leading) = parts::system_prompt(request);
        let mut messages = joined(&request.messages[leading..], &mut left_out);
        let demands = self.to.demands();
        pair_calls_and_results(&mut messages, &demands);
        for message in &mut messages {
            self.prepare(message, request, &mut left_out);
        }
        let is_ambiguous = |tool: &&Tool| {
            request.tools.iter().any(|it| it.name == tool.name && it.namespace != tool.namespace)
        };
        if let Some(tool) = request.tools.iter().find(is_ambiguous) {
            return Err(Untranslatable {
                what: format!("the tool `{}`, which is in two namespaces,", tool.name),
                api,
            });
        }
        let mut names = BTreeSet::new();
        let tools = request
            .tools
            .iter()
            .filter(|it| it.name.is_empty() || names.insert(&it.name))
            .map(as_function)
            .collect();
        let mut parameters = request.parameters.clone();
        if !demands.takes_sampling {
            left_out.extend(parameters.temperature.take().map(|_| "`temperature`".to_owned()));
            left_out.extend(parameters.top_p.take().map(|_| "`top_p`".to_owned()));
        }
        let mut output_schema = request.output_schema.clone();
        if let Some(output) = output_schema.as_mut().filter(|_| demands.closed_output_schemas) {
            let what = "an answer's schema that allows additional properties".to_owned();
            output.schema =
                closed_schema::closed(&output.schema).ok_or(Untranslatable { what, api })?;
        }
        let carried = Request {
            instructions,
            messages,
            tools,
            output_schema,
            parameters,
            is_streamed: request.is_streamed,
            extra: if keeps_extra { request.extra.clone() } else { Extra::new() },
            ..Request::default()
        };
        let body = self.to.write_request(&carried, model)?;
        left_out.extend(self.lost_in_writing(&carried, &body));
        Ok(Translated { body, left_out })
    }

    fn prepare(&self, message: &mut Message, request: &Request, left_out: &mut BTreeSet<String>) {
        message.native = self.replies.get(&key_of(message)).cloned();
        if message.native.is_none() && !message.reasoning().is_empty() {
            left_out.insert("earlier reasoning".to_owned());
        }
        message.parts.retain(|part| !matches!(part, Part::Reasoning(_)));
        for part in &mut message.parts {
            if let Part::Call(call) = part
                && takes_free_text(request, call)
            {
                call.args = json!({ FREE_TEXT: plain(&call.args) });
            }
        }
    }

    /// What the API has no field for, found by reading back what was written.
    fn lost_in_writing(&self, meant: &Request, body: &Value) -> Vec<String> {
        let has_error = |it: &Request| {
            it.messages.iter().flat_map(Message::results).any(|result| result.is_error)
        };
        let wanted = &meant.parameters;
        if wanted.stop_sequences.is_empty()
            && wanted.parallel_calls != Some(false)
            && !has_error(meant)
        {
            return Vec::new();
        }
        let read = self.to.read_request(&mut body.clone()).unwrap_or_default();
        let losses = [
            ("stop sequences", read.parameters.stop_sequences != wanted.stop_sequences),
            (
                "the ban on parallel calls",
                wanted.parallel_calls == Some(false) && read.parameters.parallel_calls.is_none(),
            ),
            ("the mark on a failed tool's result", has_error(meant) && !has_error(&read)),
        ];
        losses
            .into_iter()
            .filter(|(_, is_lost)| *is_lost)
            .map(|(name, _)| name.to_owned())
            .collect()
    }

    /// The endpoint's reply as the agent is to get it.
    pub fn reply(
        &mut self,
        mut reply: Reply,
        to: &Request,
        api: Api,
    ) -> Result<Reply, Untranslatable> {
        if !api.has_arguments_as_text() {
            let is_broken =
                |part: &Part| matches!(part, Part::Call(it) if !parts::parsed_args(it).is_object());
            // Such an API leaves out a call that its limit has cut off.
            if reply.stop == Stop::TokenLimit {
                reply.message.parts.retain(|it| !is_broken(it));
            } else if reply.message.parts.iter().any(is_broken) {
                let what = "a call whose arguments are no JSON object".to_owned();
                return Err(Untranslatable { what, api: api.name() });
            }
        }
        let (message, api) = (&mut reply.message, api.name());
        parts::require_typed(&message.parts, api)?;
        if message.parts.iter().any(|part| matches!(part, Part::Image(_) | Part::Result(_))) {
            return Err(Untranslatable {
                what: "a reply that holds an image or a tool's result".to_owned(),
                api,
            });
        }
        message.parts.retain(|part| to.wants_reasoning || !matches!(part, Part::Reasoning(_)));
        for part in &mut message.parts {
            if let Part::Call(call) = part
                && takes_free_text(to, call)
                && call.args[FREE_TEXT].is_string()
            {
                call.args = call.args[FREE_TEXT].take();
            }
        }
        if let Some(native) = message.native.take().filter(|_| message.calls().next().is_some()) {
            self.replies.insert(key_of(message), native);
        }
        Ok(reply)
    }
}

/// The names of the fields that can be left out. An error is the first that cannot.
fn droppable_fields(extra: &Extra, api: &'static str) -> Result<BTreeSet<String>, Untranslatable> {
    let mut names = BTreeSet::new();
    for (key, value) in extra {
        let inner = value
            .as_object()
            .filter(|_| key.ends_with("onfig") || key == "text")
            .into_iter()
            .flatten();
        let mut fields: Vec<_> =
            inner.map(|(name, value)| (format!("{key}.{name}"), name, value)).collect();
        if fields.is_empty() {
            fields.push((key.clone(), key, value));
        }
        for (path, name, value) in fields {
            let is_essential = ESSENTIAL.split_whitespace().any(|it| it == name);
            let defaults =
                [json!(false), json!(0), json!(1), json!("auto"), json!(["text"]), json!(["TEXT"])];
            match value {
                Value::Null => {}
                _ if *value == json!([]) || is_essential && defaults.contains(value) => {}
                _ if is_essential => {
                    return Err(Untranslatable { what: format!("the field `{path}`"), api });
                }
                _ if *value == json!({}) => {}
                _ => drop(names.insert(format!("`{path}`"))),
            }
        }
    }
    Ok(names)
}

/// With one message for each turn of the model, which some APIs spread over several.
fn joined(messages: &[Message], left_out: &mut BTreeSet<String>) -> Vec<Message> {
    let mut joined: Vec<Message> = Vec::new();
    for message in messages {
        let mut parts = message.parts.clone();
        // The tools that such a part adds are among the request's.
        parts.retain(|part| !matches!(part, Part::Bookkeeping(json) if parts::kind_of(json) == "additional_tools"));
        if message.extra.contains_key("name") {
            left_out.insert("the `name` of a message".to_owned());
        }
        match joined.last_mut() {
            _ if parts.is_empty() && !message.parts.is_empty() => {}
            Some(last)
                if last.speaker == Speaker::Assistant && message.speaker == Speaker::Assistant =>
            {
                last.parts.extend(parts)
            }
            _ => joined.push(Message::new(message.speaker, parts)),
        }
    }
    joined
}

/// Gives each call and its result an id that the API takes. Some APIs have none, and pair them by name and order.
fn pair_calls_and_results(messages: &mut [Message], demands: &Demands) {
    // Each with the id that the agent gave it.
    let (mut open, mut used) = (Vec::<(String, ToolCall)>::new(), HashSet::new());
    for (message, number) in messages.iter_mut().zip(1..) {
        for (part, n) in message.parts.iter_mut().zip(1..) {
            match part {
                Part::Call(call) => {
                    let (id, is_new) = (call.id.clone(), used.insert(call.id.clone()));
                    if id.is_empty()
                        || !is_new && demands.call_ids == CallIds::UniqueInTheConversation
                        || demands.longest_call_id.is_some_and(|longest| id.len() > longest)
                    {
                        call.id = format!("earlier_{number}_{n}");
                    }
                    open.push((id, call.clone()));
                }
                Part::Result(result) => {
                    let by_id =
                        open.iter().position(|(id, _)| !id.is_empty() && *id == result.call_id);
                    let by_name =
                        || open.iter().position(|(_, it)| Some(&it.name) == result.tool.as_ref());
                    if let Some(index) = by_id.or_else(by_name) {
                        result.call_id = open.remove(index).1.id;
                    }
                }
                _ => {}
            }
        }
    }
}

fn takes_free_text(request: &Request, call: &ToolCall) -> bool {
    request.tool(&call.name).is_some_and(|tool| tool.kind == ToolKind::FreeForm)
}

/// A tool that only its own endpoint can describe or run stays as it is, and is then refused.
fn as_function(tool: &Tool) -> Tool {
    let free_text = json!({"properties": {FREE_TEXT: {"type": "string"}}, "required": [FREE_TEXT]});
    match &tool.kind {
        ToolKind::FreeForm => Tool::function(&tool.name, Some(&tool.description), &free_text),
        ToolKind::Builtin { .. } | ToolKind::Unknown(_) if !tool.parameters.is_object() => {
            tool.clone()
        }
        _ => Tool::function(&tool.name, Some(&tool.description), &tool.parameters),
    }
}

//! `[mocks.llm]` and `[mocks.tools]`.

use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::http_mocks::{self, HttpMock, times};
use super::keys;
use super::scope::{Scope, compilable};
use super::surroundings::{Files, read_files};
use crate::conversation::{Stop, Usage};
use crate::evidence::{Ending, Framing};
use crate::project::settings::RISKS;
use crate::protocol::Risk;
use crate::source::{Cursor, Fields, Place, compile_regex};

#[derive(Clone, Debug, Default)]
pub struct Mocks {
    pub script: Option<Script>,
    pub tools: Vec<ToolMock>,
    pub http: Vec<HttpMock>,
    pub strict: bool,
}

#[derive(Clone, Debug)]
pub struct Script {
    pub entries: Vec<Entry>,
    pub default_response: Option<Speech>,
    pub model: Option<String>,
    pub delay: Duration,
    pub error_rate: f64,
    pub usage: Option<Usage>,
    pub framing: Option<Framing>,
    pub place: Place,
}

/// How a reply stops before the model's turn has ended.
#[derive(Clone, Copy, Debug)]
pub struct EarlyEnd {
    pub how: Ending,
    /// `None` is half of them.
    pub chunks: Option<usize>,
    /// Of a stall that is followed by the rest.
    pub pause: Option<Duration>,
}

pub const ENDINGS: [(&str, Ending); 4] = [
    ("stall_after", Ending::Stall),
    ("cut_after", Ending::Cut),
    ("close_after", Ending::Close),
    ("error_after", Ending::Error),
];

#[derive(Clone, Debug)]
pub struct Entry {
    pub matcher: Option<Matcher>,
    /// `None` is "always".
    pub times: Option<usize>,
    /// It answers only side requests.
    pub is_for_side: bool,
    pub speech: Speech,
    pub error: Option<ScriptedError>,
    pub early_end: Option<EarlyEnd>,
    pub stop: Stop,
    pub headers: Vec<(String, String)>,
    pub delay: Option<Duration>,
    pub usage: Option<Usage>,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub struct ScriptedError {
    pub status: u16,
    pub code: Option<String>,
    pub message: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Matcher {
    Text(String),
    Regex(String),
    Hook(String),
}

/// What the scripted model says.
#[derive(Clone, Debug, Default)]
pub struct Speech {
    pub text: Option<String>,
    pub hook: Option<String>,
    pub reasoning: Option<String>,
    /// Names and arguments. Arguments given as text are sent as they are, even if that is no JSON.
    pub tool_calls: Vec<(String, Value)>,
    /// For each call that is given one.
    pub call_ids: Vec<Option<String>>,
}

#[derive(Clone, Debug)]
pub struct ToolMock {
    pub tool: String,
    /// The outputs of its first uses, before `result`.
    pub first_outputs: Vec<Value>,
    pub result: Result<Value, MockFailure>,
    pub delay: Duration,
    pub times: Option<usize>,
    /// The calls that go to the real tool first.
    pub after: usize,
    pub side_effect: Option<SideEffect>,
    pub description: Option<String>,
    pub parameters: Option<Value>,
    pub risk: Option<Risk>,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub struct MockFailure {
    pub code: String,
    pub message: String,
}

#[derive(Clone, Debug)]
pub enum SideEffect {
    Files(Files),
    Hook(String),
}

impl Entry {
    /// It answers one request, whatever that says.
    pub fn saying(speech: Speech, place: &Place) -> Self {
        Self {
            matcher: None,
            times: Some(1),
            is_for_side: false,
            speech,
            error: None,
            early_end: None,
            stop: Stop::Finished,
            headers: Vec::new(),
            delay: None,
            usage: None,
            place: place.clone(),
        }
    }
}

impl ScriptedError {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, code: None, message: Some(message.into()) }
    }
}

impl Speech {
    pub fn of_text(text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }

    pub fn of_calls(calls: impl IntoIterator<Item = (String, Value)>) -> Self {
        Self { tool_calls: calls.into_iter().collect(), ..Self::default() }
    }
}

impl Mocks {
    /// `tables` are the group's and the case's. The later wins, part by part and tool by tool.
    pub fn read(tables: &[Fields<'_>], scope: Scope<'_>) -> Self {
        let mut mocks = Self::default();
        for fields in tables {
            mocks.script = fields.read("llm", |it| script(it, scope)).or(mocks.script);
            // The case's own come first, so that they win over its group's.
            mocks.http.splice(
                ..0,
                fields.get("http").map(|it| it.filled().list(http_mocks::read)).unwrap_or_default(),
            );
            mocks.strict = fields.read("strict", Cursor::flag).unwrap_or(mocks.strict);
            for (name, table) in fields.get("tools").map(Cursor::entries).unwrap_or_default() {
                if let Some(mock) = tool_mock(name, table, scope) {
                    mocks.tools.retain(|earlier| earlier.tool != mock.tool);
                    mocks.tools.push(mock);
                }
            }
        }
        mocks
    }

    pub fn of_tool(&self, tool: &str) -> Option<&ToolMock> {
        self.tools.iter().find(|mock| mock.tool == tool)
    }
}

fn script(table: Cursor<'_>, scope: Scope<'_>) -> Option<Script> {
    let fields = table.fields(keys::SCRIPT)?;
    Some(Script {
        entries: fields.list("responses", |it| entry(it, scope)),
        default_response: fields.read("default_response", |it| response(it, scope)),
        model: fields.read("model", Cursor::name),
        delay: fields.read("delay", Cursor::duration).unwrap_or_default(),
        error_rate: fields.read("error_rate", |it| it.up_to(1.0)).unwrap_or(0.0),
        usage: fields.read("token_usage", usage),
        framing: fields.read("framing", |it| it.choice("framing", Framing::CHOICES)),
        place: table.place(),
    })
}

fn usage(table: Cursor<'_>) -> Option<Usage> {
    let fields = table.fields(keys::USAGE)?;
    let [input, output] = ["input_tokens", "output_tokens"].map(|key| fields.require(key)?.count());
    let [cached_tokens, cache_write_tokens] = ["cached_tokens", "cache_write_tokens"]
        .map(|key| fields.read(key, Cursor::count).unwrap_or(0) as u64);
    if cached_tokens + cache_write_tokens > input? as u64 {
        return table.reject("the cache's tokens are part of `input_tokens`, and cannot be more");
    }
    Some(Usage { cached_tokens, cache_write_tokens, ..Usage::new(input? as u64, output? as u64) })
}

fn response(cursor: Cursor<'_>, scope: Scope<'_>) -> Option<Speech> {
    Some(match cursor.is_table() {
        true => Speech { hook: Some(scope.hook(cursor)?), ..Speech::default() },
        false => Speech { text: Some(cursor.string()?), ..Speech::default() },
    })
}

fn entry(table: Cursor<'_>, scope: Scope<'_>) -> Option<Entry> {
    let fields = table.fields(keys::SCRIPT_ENTRY)?;
    if fields.has("error") {
        fields.forbid(
            &[
                "response",
                "tool_calls",
                "cut_after",
                "close_after",
                "error_after",
                "stall_after",
                "token_usage",
                "reasoning",
                "finish_reason",
            ],
            "beside `error`",
            "give it an entry of its own",
        );
    } else if !fields.has("response") && !fields.has("tool_calls") {
        return fields.missing("this entry needs `response`, `tool_calls` or `error`");
    }
    let mut speech = fields.read("response", |it| response(it, scope)).unwrap_or_default();
    let calls = fields.list("tool_calls", |call| {
        let call = call.fields(keys::SCRIPTED_CALL)?;
        let (name, args) = (
            scope.any_tool(call.require("name")?)?,
            call.get("args").map_or(json!({}), Cursor::value),
        );
        Some(((name, args), call.read("id", Cursor::name)))
    });
    (speech.tool_calls, speech.call_ids) = calls.into_iter().unzip();
    if !fields.has("stall_after") {
        fields.forbid(&["stall_for"], "without `stall_after`", "add that, or use `delay`");
    }
    speech.reasoning = fields.read("reasoning", Cursor::string);
    Some(Entry {
        stop: fields.read("finish_reason", stop).unwrap_or(Stop::Finished),
        headers: fields
            .get("headers")
            .map(Cursor::entries)
            .unwrap_or_default()
            .into_iter()
            .filter_map(header)
            .collect(),
        matcher: fields.read("match", |it| matcher(it, scope)),
        times: times(&fields, Some(1)),
        is_for_side: fields.read("side", Cursor::flag).unwrap_or(false),
        speech,
        error: fields.read("error", http_error),
        early_end: early_end(&fields),
        delay: fields.read("delay", Cursor::duration),
        usage: fields.read("token_usage", usage),
        place: table.place(),
    })
}

fn early_end(fields: &Fields<'_>) -> Option<EarlyEnd> {
    let (_, how) = ENDINGS.into_iter().find(|(key, _)| fields.has(key))?;
    let (_, count) = fields.one_of(&ENDINGS.map(|(key, _)| key))?;
    let chunks = match count.as_text() {
        Some(_) => count.known("number of chunks", ["half"]).map(|_| None)?,
        None => Some(count.count()?),
    };
    Some(EarlyEnd { how, chunks, pause: fields.read("stall_for", Cursor::duration) })
}

/// Any API's word for a token limit or a filter is written in the word of the agent's API.
fn stop(cursor: Cursor<'_>) -> Option<Stop> {
    let word = cursor.name()?;
    Some(match word.to_lowercase().as_str() {
        "length" | "max_tokens" | "max_output_tokens" => Stop::TokenLimit,
        "content_filter" | "refusal" | "safety" => Stop::ContentFilter,
        "stop" | "end_turn" => Stop::Scripted("stop".to_owned()),
        "tool_calls" | "tool_use" => Stop::Scripted("tool_calls".to_owned()),
        _ => Stop::Scripted(word),
    })
}

fn header((name, value): (Cursor<'_>, Cursor<'_>)) -> Option<(String, String)> {
    let text =
        if value.value().is_number() { value.value().to_string() } else { value.string()? };
    match HeaderName::try_from(name.name()?) {
        Err(_) => name.reject("this is no name of an HTTP header"),
        Ok(it)
            if ["content-length", "content-type", "transfer-encoding", "connection"]
                .contains(&it.as_str()) =>
        {
            name.reject("the gateway sets this header itself")
        }
        Ok(_) if HeaderValue::try_from(&text).is_err() => {
            value.reject("this holds a character that an HTTP header cannot carry")
        }
        Ok(it) => Some((it.as_str().to_owned(), text)),
    }
}

fn matcher(cursor: Cursor<'_>, scope: Scope<'_>) -> Option<Matcher> {
    if !cursor.is_table() {
        return cursor.string().map(Matcher::Text);
    }
    match cursor.fields(&[keys::REGEX, keys::HOOK])?.one_of(&["regex", "hook"])? {
        ("regex", pattern) => compilable(pattern, compile_regex).map(Matcher::Regex),
        (_, name) => scope.hook_name(name).map(Matcher::Hook),
    }
}

fn http_error(table: Cursor<'_>) -> Option<ScriptedError> {
    let fields = table.fields(keys::HTTP_ERROR)?;
    let status = fields.read("status", |it| match it.count()? {
        status @ 400..=599 => Some(status as u16),
        _ => it.reject("expected an HTTP error status, from 400 to 599"),
    });
    let code = fields.read("code", Cursor::name);
    let status = status.unwrap_or(if code.is_some() { 400 } else { 500 });
    Some(ScriptedError { status, code, message: fields.read("message", Cursor::string) })
}

fn tool_mock(name: Cursor<'_>, table: Cursor<'_>, scope: Scope<'_>) -> Option<ToolMock> {
    let fields = table.fields(keys::TOOL_MOCK)?;
    let (mut first_outputs, mut times) = (Vec::new(), times(&fields, None));
    let result = match fields.one_of(&["response", "responses", "error"])? {
        ("responses", list) => {
            first_outputs = list.items().into_iter().map(Cursor::value).collect();
            // With `times`, the last is repeated.
            times = times.or(Some(first_outputs.len()).filter(|_| !fields.has("times")));
            Ok(first_outputs.pop().or_else(|| list.reject("this list is empty"))?)
        }
        ("response", output) => Ok(output.value()),
        (_, error) => Err(tool_error(error)?),
    };
    Some(ToolMock {
        tool: scope.any_tool(name)?,
        first_outputs,
        result,
        delay: fields.read("delay", Cursor::duration).unwrap_or_default(),
        times,
        after: fields.read("after", Cursor::count).unwrap_or(0),
        side_effect: fields.read("side_effect", |it| {
            match it.fields(&[keys::FILES, keys::HOOK])?.one_of(&["files", "hook"])? {
                ("files", files) => Some(SideEffect::Files(read_files(files))),
                (_, hook) => scope.hook_name(hook).map(SideEffect::Hook),
            }
        }),
        description: fields.read("description", Cursor::string),
        parameters: fields.read("parameters", super::user_schema::read_schema),
        risk: fields.read("risk", |it| it.choice("risk", RISKS)),
        place: name.place(),
    })
}

fn tool_error(cursor: Cursor<'_>) -> Option<MockFailure> {
    let failed = crate::evidence::code::FAILED.to_owned();
    if !cursor.is_table() {
        return Some(MockFailure { code: failed, message: cursor.string()? });
    }
    let fields = cursor.fields(keys::TOOL_ERROR)?;
    let code = fields.read("code", |it| match it.name()? {
        code if code == crate::evidence::code::OK => {
            it.reject("an error cannot have the code `ok`")
        }
        code => Some(code),
    });
    Some(MockFailure {
        code: code.unwrap_or(failed),
        message: fields.require("message")?.string()?,
    })
}

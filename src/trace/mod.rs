//! Reads the conversations in a trace from production: OTLP JSON, or an ATIF trajectory.

mod atif;
mod gen_ai;
mod open_inference;
mod otlp;
mod threads;

use serde_json::Value;

use crate::base::json::items;

#[derive(Debug, Default)]
pub struct Conversation {
    /// The same whenever the trace is read.
    pub id: String,
    pub system: String,
    pub tools: Vec<Tool>,
    pub messages: Vec<Message>,
}

#[derive(Clone, Debug)]
pub struct Tool {
    pub name: String,
    pub description: Option<String>,
    pub parameters: Option<Value>,
}

#[derive(Clone, Debug)]
pub enum Message {
    User(String),
    Reply(Reply),
    ToolResult { call_id: Option<String>, output: Value },
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub id: Option<String>,
    pub name: String,
    pub args: Value,
}

#[derive(Default)]
pub struct Trace {
    pub conversations: Vec<Conversation>,
    /// Requests of sub-agents, side requests, and those with no reply.
    pub left_out: usize,
    /// Requests whose spans hold no messages.
    pub without_content: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not JSON: {0}")]
    NoJson(#[from] serde_json::Error),
    #[error(
        "it is neither OTLP JSON, which has `resourceSpans`, nor an ATIF trajectory, which has `steps`"
    )]
    OtherFormat,
    #[error(
        "it has no span of a request to a model, in the conventions of OpenTelemetry GenAI or of OpenInference"
    )]
    NoModelSpan,
    #[error(
        "its spans hold no messages; set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY and OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental where the agent runs"
    )]
    NoGenAiContent,
    #[error(
        "its spans hold no messages; set OPENINFERENCE_HIDE_INPUTS=false where the agent runs, and so the other OPENINFERENCE_HIDE_ variables"
    )]
    NoOpenInferenceContent,
}

/// `text` holds one JSON document, a list of them, or one on each line.
pub fn read(text: &str) -> Result<Trace, Unreadable> {
    let (mut spans, mut trajectories) = (otlp::Spans::default(), Vec::new());
    for document in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
        let document = document?;
        for it in
            if document.is_array() { items(&document) } else { std::slice::from_ref(&document) }
        {
            if it["steps"].is_array() {
                trajectories.push(atif::read(it));
            } else {
                spans.add(it)?;
            }
        }
    }
    let mut trace = if spans.is_empty() && !trajectories.is_empty() {
        Trace::default()
    } else {
        Trace { without_content: spans.count_without_content(), ..threads::of(spans.requests()?) }
    };
    trace.conversations.extend(trajectories);
    Ok(trace)
}

fn text_of(value: &Value) -> Option<String> {
    value.as_str().filter(|it| !it.is_empty()).map(str::to_owned)
}

/// Instrumentations write JSON either as a value, or in a string.
fn parsed(value: &Value) -> Value {
    let inner = value.as_str().and_then(|it| serde_json::from_str::<Value>(it).ok());
    inner.filter(|it| it.is_object() || it.is_array()).unwrap_or_else(|| value.clone())
}

impl Tool {
    /// In the form of any API.
    fn read(definition: &Value) -> Option<Self> {
        let it = definition.get("function").unwrap_or(definition);
        let parameters = ["parameters", "input_schema"]
            .into_iter()
            .find_map(|key| it.get(key).map(parsed).filter(Value::is_object));
        Some(Self {
            name: text_of(&it["name"])?,
            description: text_of(&it["description"]),
            parameters,
        })
    }
}

impl Call {
    fn read(id: &Value, name: &Value, args: &Value) -> Option<Self> {
        let args = if args.is_null() { serde_json::json!({}) } else { parsed(args) };
        Some(Self { id: text_of(id), name: text_of(name)?, args })
    }
}

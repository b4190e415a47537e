//! Spans in OTLP JSON, with the log records that belong to them. They come in no order.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};

use super::threads::ModelRequest;
use super::{Unreadable, gen_ai, open_inference, text_of};
use crate::base::json::items;
use crate::base::text::plain;

/// A parent's id may lead round in a circle.
const DEEPEST: usize = 200;

pub type Attributes = Map<String, Value>;

#[derive(Default)]
struct Span {
    parent: String,
    started: u128,
    attributes: Attributes,
}

/// By the ids of the trace and the span.
#[derive(Default)]
pub struct Spans(BTreeMap<(String, String), Span>);

fn value_of(any: &Value) -> Value {
    match any.as_object().and_then(|it| it.iter().next()) {
        Some((kind, list)) if kind == "arrayValue" => {
            items(&list["values"]).iter().map(value_of).collect()
        }
        Some((kind, list)) if kind == "kvlistValue" => attributes(&list["values"]).into(),
        Some((kind, Value::String(digits))) if kind == "intValue" => {
            digits.parse::<i64>().map_or(Value::Null, Value::from)
        }
        Some((_, value)) => value.clone(),
        None => Value::Null,
    }
}

fn attributes(list: &Value) -> Attributes {
    items(list)
        .iter()
        .filter_map(|it| Some((text_of(&it["key"])?, value_of(&it["value"]))))
        .collect()
}

fn records<'a>(
    document: &'a Value,
    [resources, scopes, records]: [&'a str; 3],
) -> impl Iterator<Item = &'a Value> {
    items(&document[resources])
        .iter()
        .flat_map(move |it| items(&it[scopes]))
        .flat_map(move |it| items(&it[records]))
}

impl Span {
    fn request(&self) -> Option<ModelRequest> {
        gen_ai::read(&self.attributes).or_else(|| open_inference::read(&self.attributes))
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.attributes.get(name)?.as_str()
    }

    fn is_of_a_tool(&self) -> bool {
        self.text(gen_ai::OPERATION) == Some("execute_tool")
            || self.text(open_inference::KIND) == Some("TOOL")
    }

    fn is_of_a_model(&self) -> bool {
        gen_ai::is_of_a_model(&self.attributes) || self.text(open_inference::KIND) == Some("LLM")
    }

    fn conversation_id(&self) -> Option<String> {
        ["gen_ai.conversation.id", "session.id"]
            .into_iter()
            .find_map(|it| Some(plain(self.attributes.get(it)?).into_owned()))
    }
}

impl Spans {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, document: &Value) -> Result<(), Unreadable> {
        if ["resourceSpans", "resourceLogs", "resourceMetrics"]
            .iter()
            .all(|it| document.get(it).is_none())
        {
            return Err(Unreadable::OtherFormat);
        }
        for record in records(document, ["resourceSpans", "scopeSpans", "spans"]) {
            let span = self.span_of(record);
            span.parent = text_of(&record["parentSpanId"]).unwrap_or_default();
            span.started = plain(&record["startTimeUnixNano"]).parse().unwrap_or(0);
            span.attributes.extend(
                items(&record["events"]).iter().flat_map(|it| attributes(&it["attributes"])),
            );
            span.attributes.extend(attributes(&record["attributes"]));
        }
        let logs = records(document, ["resourceLogs", "scopeLogs", "logRecords"]);
        for record in logs.filter(|it| text_of(&it["spanId"]).is_some()) {
            let span = self.span_of(record);
            if span.started == 0 {
                span.started = plain(&record["observedTimeUnixNano"]).parse().unwrap_or(0);
            }
            span.attributes.extend(attributes(&record["attributes"]));
        }
        Ok(())
    }

    fn span_of(&mut self, record: &Value) -> &mut Span {
        let [trace, span] =
            ["traceId", "spanId"].map(|key| text_of(&record[key]).unwrap_or_default());
        self.0.entry((trace, span)).or_default()
    }

    /// The nearest first.
    fn ancestors<'a>(&'a self, trace: &'a str, span: &'a Span) -> impl Iterator<Item = &'a Span> {
        let parent = move |it: &&Span| self.0.get(&(trace.to_owned(), it.parent.clone()));
        std::iter::successors(Some(span), parent).skip(1).take(DEEPEST)
    }

    /// Less those that another span, above or below, reports in full.
    pub fn count_without_content(&self) -> usize {
        let of_models = || self.0.iter().filter(|(_, it)| it.is_of_a_model());
        let (full, empty): (Vec<_>, Vec<_>) =
            of_models().partition(|(_, it)| it.request().is_some());
        let above_full: HashSet<_> = full
            .iter()
            .flat_map(|((trace, _), span)| self.ancestors(trace, span))
            .map(std::ptr::from_ref)
            .collect();
        let is_lost = |((trace, _), span): &&(&(String, String), &Span)| {
            !above_full.contains(&std::ptr::from_ref(*span))
                && !self.ancestors(trace, span).any(Span::is_of_a_model)
        };
        empty.iter().filter(is_lost).count()
    }

    /// In the order of time.
    pub fn requests(&self) -> Result<Vec<ModelRequest>, Unreadable> {
        let (mut requests, mut refusal) = (Vec::new(), Unreadable::NoModelSpan);

        for ((trace, id), span) in self.0.iter().filter(|(_, it)| it.is_of_a_model()) {
            let Some(request) = span.request() else {
                let is_open_inference = span.attributes.contains_key(open_inference::KIND);
                refusal = if is_open_inference {
                    Unreadable::NoOpenInferenceContent
                } else {
                    Unreadable::NoGenAiContent
                };
                continue;
            };
            // A framework and the SDK below it may each report the one request.
            if self.ancestors(trace, span).any(|it| it.is_of_a_model() && it.request().is_some()) {
                continue;
            }
            requests.push(ModelRequest {
                id: format!("{trace}{id}"),
                trace: trace.clone(),
                started: span.started,
                conversation: span
                    .conversation_id()
                    .or_else(|| self.ancestors(trace, span).find_map(Span::conversation_id)),
                is_of_a_sub_agent: self.ancestors(trace, span).any(Span::is_of_a_tool),
                ..request
            });
        }
        requests.sort_by_key(|it| it.started);
        if requests.is_empty() { Err(refusal) } else { Ok(requests) }
    }
}

//! An attempt's events, told for people. The terminal and the HTML page both show these.

use serde::Serialize;

use super::sent::Briefing;
use super::{http, sent};
use crate::base::text::{clip, count, dollars, one_line, plain, word};
use crate::conversation::Tool;
use crate::evidence::attempt::millis_between;
use crate::evidence::facts::{Facts, HttpExchange, hidden_folder_note};
use crate::evidence::log::Record;
use crate::evidence::{
    CallResult, Checked, Decision, Event, Execution, ModelResponse, Role, StepKind, ToolSource,
    code,
};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Plain,
    Good,
    Bad,
    /// A denial is the policy at work. Only an assertion can say that it was wrong.
    Denied,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// Milliseconds since the attempt began.
    pub at: u64,
    pub kind: &'static str,
    pub title: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub body: String,
    pub tone: Tone,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub took: Option<u64>,
}

impl Entry {
    fn new(kind: &'static str, title: impl Into<String>, body: impl Into<String>) -> Self {
        Self { at: 0, kind, title: title.into(), body: body.into(), tone: Tone::Plain, took: None }
    }

    fn went(self, well: bool) -> Self {
        Self { tone: if well { Tone::Good } else { Tone::Bad }, ..self }
    }

    fn denied(self) -> Self {
        Self { tone: Tone::Denied, ..self }
    }

    fn took(self, millis: impl Into<Option<u64>>) -> Self {
        Self { took: millis.into(), ..self }
    }

    /// Title and body on one printable line.
    pub fn line(&self, limit: usize) -> String {
        let body = clip(if self.kind == "file" { "" } else { &self.body }, limit);
        one_line(format!("{} {}", self.title, body).trim(), limit)
    }
}

pub fn entries(records: &[Record]) -> impl DoubleEndedIterator<Item = Entry> {
    placed_entries(records).map(|(_, entry)| entry)
}

/// Each with the place of its record.
pub fn placed_entries(
    records: &[Record],
) -> Box<dyn DoubleEndedIterator<Item = (usize, Entry)> + '_> {
    let entries = records.iter().enumerate().filter_map(|(place, record)| {
        Some((place, Entry { at: millis_between(&records[0], record), ..describe(&record.event)? }))
    });
    if !records.iter().any(|it| matches!(it.event, Event::HttpRequest(_))) {
        return Box::new(entries);
    }
    // An agent's own call is logged only once it has ended, after the requests that it made.
    let facts = Facts::of(records.iter().map(|it| &it.event));
    let mut entries: Vec<_> = entries.collect();
    for (place, entry) in &mut entries {
        if let Event::HttpRequest(request) = &records[*place].event
            && let Some(exchange) = facts.http.get(request.request.index())
        {
            *entry = Entry { at: entry.at, ..http_entry(exchange, &facts) };
            *place = facts.sender_of(exchange).map_or(*place, |it| (*place).max(it.started.at - 1));
        }
    }
    entries.sort_by_key(|(place, entry)| (*place, entry.kind == "http"));
    Box::new(entries.into_iter())
}

fn http_entry(exchange: &HttpExchange, facts: &Facts) -> Entry {
    let (sent, response) = (&exchange.request.shown, exchange.response.as_ref());
    let mut title = format!("{} {}: {}", sent.method, sent.url, http::outcome(exchange));
    if facts.calls_open_at(exchange.moment.at).nth(1).is_some() {
        title += &format!(", during one of {}", http::candidates(exchange, facts));
    }
    let bodies = [("sent", Some(&sent.body)), ("got", response.map(|it| &it.body))];
    let lines = bodies.iter().filter_map(|(word, body)| {
        Some(format!("{word} {}", http::body(body.filter(|it| it.bytes > 0)?)))
    });
    let entry = Entry::new("http", title, lines.collect::<Vec<_>>().join(", "))
        .took(response.map(|it| it.duration_ms));
    entry.went(response.and_then(|it| it.status).is_some_and(|it| it < 400))
}

/// As [`entries`], with the system prompt and the tools wherever the agent's model is given new ones.
pub fn entries_with_briefings(records: &[Record]) -> Vec<Entry> {
    let mut entries: Vec<_> = placed_entries(records).collect();
    for Briefing { record, system_prompt, tools, .. } in sent::briefings(records) {
        let line = |tool: &Tool| format!("{}  {}", tool.name, one_line(&tool.description, 80));
        let offer = tools.map(|tools| {
            let lines: Vec<_> = tools.iter().map(|it| line(it).trim_end().to_owned()).collect();
            Entry::new("tools", format!("{} offered:", tools.len()), lines.join("\n"))
        });
        let prompt = system_prompt.map(|prompt| Entry::new("system", "", prompt));
        entries.extend(prompt.into_iter().chain(offer).map(|entry| (record, entry)));
    }
    entries.sort_by_key(|(record, _)| *record);
    entries.into_iter().map(|(_, entry)| entry).collect()
}

pub fn describe(event: &Event) -> Option<Entry> {
    Some(match event {
        Event::Hook { stage, hook, ok, error, duration_ms, .. } => {
            Entry::new("hook", stage, error.as_ref().unwrap_or(hook)).went(*ok).took(*duration_ms)
        }
        Event::StepStarted { kind: StepKind::Wait, label, .. } => Entry::new("wait", label, ""),
        Event::UserMessage { text, by_persona } => {
            Entry::new(if *by_persona { "persona" } else { "user" }, "", text)
        }
        Event::AgentAnswer { text, status: Execution::Completed, .. } => {
            Entry::new("agent", "", text)
        }
        Event::AgentAnswer { text, status, result_code, .. } => {
            Entry::new("agent", format!("{status} ({result_code})"), text)
                .went(*status != Execution::Failed)
        }
        Event::Cancelled { kills } => {
            Entry::new("user", if *kills { "kills the agent" } else { "cancels" }, "")
        }
        Event::HeedsCancelling => return None,
        Event::LeftRunning { commands } => Entry::new(
            "effect",
            "still running",
            commands.iter().map(|it| it.join(" ")).collect::<Vec<_>>().join("\n"),
        ),
        Event::Question { text } => Entry::new("question", "", text),
        Event::Triggered { name, payload, .. } => Entry::new("event", name, payload.to_string()),
        Event::Checkpoint { name, state, .. } => Entry::new(
            "checkpoint",
            name,
            if state.is_null() { String::new() } else { state.to_string() },
        ),
        Event::McpFetched { what, name, result_code, output, .. } => {
            Entry::new(what.as_str(), format!("{name}: {result_code}"), plain(output))
                .went(result_code == code::OK)
        }
        Event::ModelResponse(response) => model_entry(response),
        Event::ModelWait { reason, duration_ms, .. } => {
            Entry::new("waiting", "", reason).took(*duration_ms)
        }
        Event::RequestRefused { status, message, .. } => {
            Entry::new("refused", status.to_string(), message).went(false)
        }
        Event::ToolCallStarted(call) if call.source == ToolSource::Executed => {
            Entry::new("call", &call.tool, call.args.to_string())
        }
        Event::ToolCallStarted(call) => {
            Entry::new("call", format!("{} ({})", call.tool, call.source), call.args.to_string())
        }
        Event::ToolCallResult(CallResult { tool, result_code, output, duration_ms, .. }) => {
            let entry = Entry::new("result", format!("{tool}: {result_code}"), plain(output))
                .took(*duration_ms);
            match result_code.as_str() {
                code::UNKNOWN => entry,
                code::APPROVAL_DENIED => entry.denied(),
                other => entry.went(other == code::OK),
            }
        }
        Event::ToolCallReported(result) => {
            Entry::new("reported", format!("{}: {}", result.tool, result.result_code), "")
        }
        Event::ApprovalRequired { tool, risk, source, .. } => Entry::new(
            "approval",
            format!("{tool} ({} risk), asked by the {source}", word(risk)),
            "",
        ),
        Event::ApprovalDecision { tool, decision, reason, .. } => {
            let entry = Entry::new("decision", format!("{decision} {tool}:"), reason);
            if *decision == Decision::Approve { entry.went(true) } else { entry.denied() }
        }
        // The looks at the work directory tell of its files, with their diffs.
        Event::Effect(effect)
            if effect.target.path().is_some_and(|it| !it.starts_with(['/', '.'])) =>
        {
            return None;
        }
        Event::Effect(effect) if effect.request.is_some() => return None,
        Event::HttpRequest(request) => Entry::new(
            "http",
            format!("{} {}", request.shown.method, request.shown.url),
            http::body(&request.shown.body),
        ),
        Event::HttpUnanswered { text, .. } => Entry::new("note", "", text),
        Event::Effect(effect) => Entry::new("effect", effect.target.to_string(), ""),
        Event::Blocked { text } => Entry::new("note", text.clone(), ""),
        Event::ControlRun(control) => Entry::new(
            "note",
            format!(
                "a control run was made without {}",
                count(control.left_out.len(), "denied call")
            ),
            "",
        ),
        Event::FileArtifact(file) => Entry::new(
            "file",
            format!("{} {}", file.change, file.path),
            file.diff.clone().unwrap_or_default(),
        ),
        Event::Output { process, stream, text, .. } => {
            Entry::new("output", format!("{stream} of {process}"), text)
        }
        Event::NotSeen { aspects, because } => {
            let aspects: Vec<_> = aspects.iter().map(|aspect| aspect.as_str()).collect();
            Entry::new("unseen", format!("{}:", aspects.join(", ")), because)
        }
        Event::Drift { exchange, diff } => {
            Entry::new("drift", format!("in request {exchange}"), diff)
        }
        Event::FoldersHidden { paths } => {
            Entry::new("note", "", hidden_folder_note(paths.first()?))
        }
        Event::Note { text, .. } => Entry::new("note", "", text),
        Event::Assertion(checked) => assertion_entry(checked),
        Event::Error(error) => {
            Entry::new("error", format!("{}:", error.code), &error.message).went(false)
        }
        Event::CaseStarted(_)
        | Event::FixturesCopied { .. }
        | Event::Watching
        | Event::Proxying
        | Event::HttpResponse(_)
        | Event::DeniedRead { .. }
        | Event::LocalsKnown(_)
        | Event::ToolsKnown { .. }
        | Event::ToolDescribed { .. }
        | Event::FilesListed { .. }
        | Event::FolderArtifact(_)
        | Event::ChangedOutside { .. }
        | Event::DocumentsChecked { .. }
        | Event::SecretsSearched { .. }
        | Event::SecretMasked
        | Event::StepActed { .. }
        | Event::CodeEnded { .. }
        | Event::StepsEnded
        | Event::RepliesUnused(_)
        | Event::SubjectsStopped { .. }
        | Event::FixturesMissing { .. }
        | Event::StepStarted { .. }
        | Event::StepFinished { .. }
        | Event::ModelRequest(_)
        | Event::CaseFinished(_)
        | Event::Unknown => return None,
    })
}

fn model_entry(response: &ModelResponse) -> Entry {
    let said = &response.reply;
    let mut title = match said.usage.filter(|_| response.error.is_none()) {
        Some(usage) => format!(
            "[{} in, {} out",
            count(usage.input_tokens as usize, "token"),
            usage.output_tokens
        ),
        None => String::new(),
    };
    if !title.is_empty() {
        title += &response
            .cost_usd
            .map_or_else(|| "]".to_owned(), |cost| format!(", {}]", dollars(cost)));
    }
    let mut parts = vec![said.text.clone()];
    parts.extend(said.tool_calls.iter().map(|call| format!("asks for {}", call.name)));
    parts.extend(response.error.iter().map(|error| {
        format!("{}: {error}", response.status.map_or("no reply".to_owned(), |it| it.to_string()))
    }));
    parts.extend(response.note.iter().map(|note| format!("note: {note}")));
    parts.extend(
        Some(format!("reasoning: {}", said.reasoning)).filter(|_| !said.reasoning.is_empty()),
    );
    parts.retain(|part| !part.is_empty());
    let kind = if response.role == Role::Judge { "judge" } else { "model" };
    let entry = Entry::new(kind, title, parts.join("\n")).took(response.duration_ms);
    if response.error.is_some() { entry.went(false) } else { entry }
}

fn assertion_entry(checked: &Checked) -> Entry {
    let mut lines = Vec::new();
    if !checked.pass {
        lines.push(format!("expected: {}{}", checked.relation(), checked.expected));
        lines.push(format!("actual: {}", checked.actual));
    }
    lines.extend(checked.message.clone());
    Entry::new(
        "assert",
        format!("{} {}", checked.id, if checked.pass { "holds" } else { "fails" }),
        lines.join("\n"),
    )
    .went(checked.pass)
}

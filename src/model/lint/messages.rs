//! Lints of one request's conversation.

use serde_json::Value;

use super::Flaw;
use crate::base::text::clip;
use crate::conversation::{Message, Part, Request, Speaker, ToolCall, ToolKind, ToolOutput};
use crate::model::dialect::{Api, openai};
use crate::project::lints::Lint;

pub fn check(api: Api, request: &Request, body: &Value) -> Vec<Flaw> {
    let mut pairs = Pairs { api, request, calls: Vec::new(), flaws: Vec::new() };
    if is_whole(api, request) {
        pairs.check();
    }
    let mut flaws = pairs.flaws;
    for (message, number) in request.messages.iter().zip(1..) {
        let is_last = number == request.messages.len();
        let lists_no_calls = openai::lists_no_calls(&body[api.messages_key()][number - 1]);
        flaws.extend(emptiness(api, message, is_last, lists_no_calls).map(|(refused_by, what)| {
            Flaw::in_api(api, refused_by, Lint::EmptyMessage, format!("message {number} {what}"))
        }));
        flaws.extend(message.calls().filter_map(|call| unfit_id(api, &call.id)).map(|what| {
            Flaw::in_api(
                api,
                &[api.name()],
                Lint::CallId,
                format!("message {number} has a call whose id {what}"),
            )
        }));
    }
    flaws
}

/// Otherwise the other half of a pair may be with the endpoint, or in a part that is not understood.
fn is_whole(api: Api, request: &Request) -> bool {
    let hides = |part: &Part| matches!(part, Part::Reference(_) | Part::Unknown(_));
    // In chat a user's message holds no half of a pair.
    let mut holders =
        request.messages.iter().filter(|it| api.name() != "chat" || it.speaker != Speaker::User);
    request.continues.is_none()
        && !request.extra.contains_key("cachedContent")
        && !holders.any(|it| it.parts.iter().any(hides))
}

fn emptiness(
    api: Api,
    message: &Message,
    is_last: bool,
    lists_no_calls: bool,
) -> Option<(&'static [&'static str], &'static str)> {
    let is_blank = |part: &Part| matches!(part, Part::Text(text) if text.trim().is_empty());
    Some(match message.speaker {
        Speaker::System | Speaker::Unknown => return None,
        _ if lists_no_calls => (&["chat"], "has an empty list of calls"),
        _ if message.calls().any(|it| it.name.is_empty()) => (&["chat"], "has a call with no name"),
        Speaker::Tool
            if api.name() == "chat" && message.results().any(|it| it.content.is_empty()) =>
        {
            (&["chat"], "is a result whose content is null")
        }
        Speaker::Assistant if is_last => return None,
        _ if message.parts.is_empty() => (&["chat", "anthropic", "gemini"], "has no content"),
        _ if message.parts.iter().all(is_blank) => (&["anthropic"], "is blank"),
        _ => return None,
    })
}

fn unfit_id(api: Api, id: &str) -> Option<&'static str> {
    let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    match api.name() {
        "chat" if id.len() > 40 => Some("is longer than 40 characters"),
        "responses" if id.len() > 64 => Some("is longer than 64 characters"),
        "anthropic" if !is_plain => Some("has characters other than letters, digits, `_` and `-`"),
        _ => None,
    }
}

struct Pairs<'a> {
    api: Api,
    request: &'a Request,
    calls: Vec<Sent<'a>>,
    flaws: Vec<Flaw>,
}

/// Both places are indexes into the messages.
struct Sent<'a> {
    call: &'a ToolCall,
    at: usize,
    answered_at: Option<usize>,
}

impl<'a> Pairs<'a> {
    fn check(&mut self) {
        for (at, message) in self.request.messages.iter().enumerate() {
            for part in &message.parts {
                match part {
                    Part::Call(call) => self.take_call(call, at),
                    Part::Result(result) => self.take_result(result, at),
                    _ => {}
                }
            }
        }
        let open = self.calls.iter().filter(|it| it.answered_at.is_none() && self.needs_result(it));
        let flaws: Vec<_> = open
            .map(|Sent { call, at, .. }| {
                let message = format!(
                    "message {} calls `{}`{}, and no message has its result",
                    at + 1,
                    call.name,
                    with_id(&call.id)
                );
                Flaw::new(Lint::CallWithoutResult, message)
            })
            .collect();
        self.flaws.extend(flaws);
    }

    /// A provider answers the calls of its own tools, and an `async` call may be answered in a later request.
    fn needs_result(&self, Sent { call, at, .. }: &Sent<'_>) -> bool {
        let is_providers =
            |kind: &ToolKind| matches!(kind, ToolKind::Builtin { .. } | ToolKind::Unknown(_));
        let may_be_providers = match self.request.tool(&call.name) {
            Some(tool) => is_providers(&tool.kind),
            None => {
                self.request.tools.iter().any(|it| is_providers(&it.kind) && it.name.is_empty())
                    || call.id.contains("toolu_") && !call.id.starts_with("toolu_")
            }
        };
        !may_be_providers
            && self.request.messages[*at].extra.get("async") != Some(&Value::Bool(true))
    }

    fn take_call(&mut self, call: &'a ToolCall, at: usize) {
        // Only Anthropic minds an id that an earlier turn has used.
        let clashes = |it: &Sent<'_>| {
            it.call.id == call.id && (it.answered_at.is_none() || self.api.name() == "anthropic")
        };
        if !call.id.is_empty() && self.calls.iter().any(clashes) {
            let message = format!("message {} has a second call{}", at + 1, with_id(&call.id));
            self.flaws.push(Flaw::in_api(
                self.api,
                &["chat", "anthropic"],
                Lint::DuplicateId,
                message,
            ));
        }
        self.calls.push(Sent { call, at, answered_at: None });
    }

    fn take_result(&mut self, result: &ToolOutput, at: usize) {
        let (api, number) = (self.api, at + 1);
        if api.name() == "chat" && result.call_id.is_empty() && result.tool.is_none() {
            self.flaws.push(Flaw::in_api(
                api,
                &["chat"],
                Lint::CallId,
                format!("the result in message {number} has no id"),
            ));
        }
        let has_its_id = |it: &Sent<'_>| it.call.id == result.call_id;
        // Gemini pairs by name and order, and the responses API lets a result leave its id out.
        let may_be_its = |it: &Sent<'_>| match api.name() {
            "gemini" => result.tool.as_ref() == Some(&it.call.name),
            "responses" => result.call_id.is_empty(),
            _ => false,
        };
        let first_open = |fits: &dyn Fn(&Sent<'_>) -> bool| {
            self.calls.iter().position(|it| it.answered_at.is_none() && fits(it))
        };
        let is_providers = self.request.messages[at].speaker == Speaker::Assistant;
        if let Some(index) = first_open(&has_its_id).or_else(|| first_open(&may_be_its)) {
            self.calls[index].answered_at = Some(at);
            if !is_providers && self.is_out_of_order(self.calls[index].at, at) {
                let message =
                    format!("the result in message {number} does not follow its call at once");
                self.flaws.push(Flaw::in_api(
                    api,
                    &["chat", "anthropic", "gemini"],
                    Lint::Order,
                    message,
                ));
            }
        } else if let Some(earlier) =
            self.calls.iter().rfind(|it| has_its_id(it) && !result.call_id.is_empty())
        {
            // At Anthropic a call that is still running gets further results, in later messages.
            if api.name() != "anthropic" || earlier.answered_at == Some(at) {
                let message =
                    format!("message {number} has a second result{}", with_id(&result.call_id));
                self.flaws.push(Flaw::in_api(
                    api,
                    &["chat", "anthropic"],
                    Lint::DuplicateId,
                    message,
                ));
            }
        } else if !(is_providers || api.name() == "responses" && result.call_id.is_empty()) {
            let message = format!(
                "message {number} has a result{}, and no earlier message has its call",
                with_id(&result.call_id)
            );
            self.flaws.push(Flaw::new(Lint::ResultWithoutCall, message));
        }
    }

    /// Whether anything but the rest of the model's turn and other results comes between.
    fn is_out_of_order(&self, call_at: usize, result_at: usize) -> bool {
        let messages = &self.request.messages;
        // Chat has one message to a turn. The other APIs merge neighbours of one role.
        let merges = |it: &&Message| it.speaker == Speaker::Assistant && self.api.name() != "chat";
        let between =
            messages.get(call_at + 1..result_at).unwrap_or_default().iter().skip_while(merges);
        let is_result = |part: &Part| matches!(part, Part::Result(_));
        let opens_with_text = self.api.name() == "anthropic"
            && messages[result_at].parts.iter().skip_while(|it| is_result(it)).any(is_result);
        let messages_between = between
            .filter(|it| it.speaker != Speaker::Unknown)
            .any(|it| !it.parts.iter().all(is_result));
        self.api.name() != "responses" && (opens_with_text || messages_between)
    }
}

fn with_id(id: &str) -> String {
    if id.is_empty() { String::new() } else { format!(" with the id `{}`", clip(id, 80)) }
}

//! Lints of one request's conversation.

use serde_json::Value;

use super::Flaw;
use crate::base::text::clip;
use crate::conversation::{Message, Part, Request, Speaker, ToolCall, ToolKind, ToolOutput};
use crate::evidence::Lint;
use crate::model::dialect::demands::{CallIds, Demands, Pairing, is_plain_name};
use crate::model::dialect::{Api, openai};

pub fn check(api: Api, request: &Request, body: &Value) -> Vec<Flaw> {
    let demands = &api.demands();
    let mut pairs = Pairs { demands, request, calls: Vec::new(), flaws: Vec::new() };
    if is_whole(demands, request) {
        pairs.check();
    }
    let mut flaws = pairs.flaws;
    for (message, number) in request.messages.iter().zip(1..) {
        let is_last = number == request.messages.len();
        let lists_no_calls = openai::lists_no_calls(&body[api.messages_key()][number - 1]);
        // Neighbours of one role are one turn, as where an agent keeps each chunk of a stream.
        let goes_on = number > 1
            && message.speaker == Speaker::Assistant
            && request.messages[number - 2].speaker == Speaker::Assistant;
        let is_harmless =
            |(is_refused, _): &(bool, _)| !is_refused && goes_on && !demands.one_message_to_a_turn;
        if let Some((is_refused, what)) =
            emptiness(demands, message, is_last, lists_no_calls).filter(|it| !is_harmless(it))
        {
            let message = format!("message {number} {what}");
            flaws.push(Flaw { lint: Lint::EmptyMessage, message, is_refused });
        }
        for what in message.calls().filter_map(|call| unfit_id(demands, &call.id)) {
            let message = format!("message {number} has a call whose id {what}");
            flaws.push(Flaw { lint: Lint::CallId, message, is_refused: true });
        }
    }
    flaws
}

/// Otherwise the other half of a pair may be with the endpoint, or in a part that is not understood.
fn is_whole(demands: &Demands, request: &Request) -> bool {
    let hides = |part: &Part| matches!(part, Part::Reference(_) | Part::Unknown(_));
    // Where a result is a message of its own, a user's holds no half of a pair.
    let mut holders = request
        .messages
        .iter()
        .filter(|it| !demands.one_message_to_a_turn || it.speaker != Speaker::User);
    request.continues.is_none()
        && !demands.cache_field.is_some_and(|field| request.extra.contains_key(field))
        && !holders.any(|it| it.parts.iter().any(hides))
}

/// Whether the API refuses it, and what is missing.
fn emptiness(
    demands: &Demands,
    message: &Message,
    is_last: bool,
    lists_no_calls: bool,
) -> Option<(bool, &'static str)> {
    let is_blank = |part: &Part| matches!(part, Part::Text(text) if text.trim().is_empty());
    let refuses_hollow = demands.refuses_hollow_calls;
    Some(match message.speaker {
        Speaker::System | Speaker::Unknown => return None,
        _ if lists_no_calls => (refuses_hollow, "has an empty list of calls"),
        _ if message.calls().any(|it| it.name.is_empty()) => {
            (refuses_hollow, "has a call with no name")
        }
        Speaker::Tool if refuses_hollow && message.results().any(|it| it.content.is_empty()) => {
            (true, "is a result whose content is null")
        }
        Speaker::Assistant if is_last => return None,
        _ if message.parts.is_empty() => (demands.refuses_no_content, "has no content"),
        _ if message.parts.iter().all(is_blank) => (demands.refuses_blank_text, "is blank"),
        _ if demands.refuses_blank_text && message.parts.iter().any(is_blank) => {
            (true, "has a blank block of text")
        }
        _ => return None,
    })
}

fn unfit_id(demands: &Demands, id: &str) -> Option<String> {
    if let Some(longest) = demands.longest_call_id.filter(|longest| id.len() > *longest) {
        Some(format!("is longer than {longest} characters"))
    } else if demands.plain_call_ids && !is_plain_name(id) {
        Some("has characters other than letters, digits, `_` and `-`".to_owned())
    } else {
        None
    }
}

struct Pairs<'a> {
    demands: &'a Demands,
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
                    || (self.demands.is_providers_call)(&call.id)
            }
        };
        !may_be_providers
            && self.request.messages[*at].extra.get("async") != Some(&Value::Bool(true))
    }

    fn take_call(&mut self, call: &'a ToolCall, at: usize) {
        let is_for_good = self.demands.call_ids == CallIds::UniqueInTheConversation;
        let clashes =
            |it: &Sent<'_>| it.call.id == call.id && (it.answered_at.is_none() || is_for_good);
        if !call.id.is_empty() && self.calls.iter().any(clashes) {
            let message = format!("message {} has a second call{}", at + 1, with_id(&call.id));
            self.note_duplicate(message);
        }
        self.calls.push(Sent { call, at, answered_at: None });
    }

    fn take_result(&mut self, result: &ToolOutput, at: usize) {
        let (demands, number) = (self.demands, at + 1);
        if demands.pairing == Pairing::RequiredId
            && result.call_id.is_empty()
            && result.tool.is_none()
        {
            let message = format!("the result in message {number} has no id");
            self.flaws.push(Flaw { lint: Lint::CallId, message, is_refused: true });
        }
        let goes_by_order = demands.pairing == Pairing::IdOrOrder && result.call_id.is_empty();
        let has_its_id = |it: &Sent<'_>| it.call.id == result.call_id;
        let may_be_its = |it: &Sent<'_>| {
            goes_by_order
                || demands.pairing == Pairing::NameAndOrder
                    && result.tool.as_ref() == Some(&it.call.name)
        };
        let first_open = |fits: &dyn Fn(&Sent<'_>) -> bool| {
            self.calls.iter().position(|it| it.answered_at.is_none() && fits(it))
        };
        let is_providers = self.request.messages[at].speaker == Speaker::Assistant;
        if let Some(index) = first_open(&has_its_id).or_else(|| first_open(&may_be_its)) {
            self.calls[index].answered_at = Some(at);
            let is_answered_apart = |it: &Sent<'_>| {
                it.at == self.calls[index].at && it.answered_at.is_some_and(|other| other != at)
            };
            if demands.results_come_together
                && !is_providers
                && self.calls.iter().any(is_answered_apart)
            {
                let message = format!(
                    "the result in message {number} is apart from those of the other calls of its turn"
                );
                self.flaws.push(Flaw { lint: Lint::Order, message, is_refused: true });
            }
            if !is_providers && self.is_out_of_order(self.calls[index].at, at) {
                let message =
                    format!("the result in message {number} does not follow its call at once");
                self.flaws.push(Flaw { lint: Lint::Order, message, is_refused: true });
            }
        } else if let Some(earlier) =
            self.calls.iter().rfind(|it| has_its_id(it) && !result.call_id.is_empty())
        {
            if demands.call_ids != CallIds::UniqueInTheConversation
                || earlier.answered_at == Some(at)
            {
                let message =
                    format!("message {number} has a second result{}", with_id(&result.call_id));
                self.note_duplicate(message);
            }
        } else if !is_providers && !goes_by_order {
            let message = format!(
                "message {number} has a result{}, and no earlier message has its call",
                with_id(&result.call_id)
            );
            self.flaws.push(Flaw::new(Lint::ResultWithoutCall, message));
        }
    }

    fn note_duplicate(&mut self, message: String) {
        let is_refused = self.demands.call_ids != CallIds::MayRepeat;
        self.flaws.push(Flaw { lint: Lint::DuplicateId, message, is_refused });
    }

    /// Whether anything but the rest of the model's turn and other results comes between.
    fn is_out_of_order(&self, call_at: usize, result_at: usize) -> bool {
        let messages = &self.request.messages;

        let merges =
            |it: &&Message| it.speaker == Speaker::Assistant && !self.demands.one_message_to_a_turn;
        let between =
            messages.get(call_at + 1..result_at).unwrap_or_default().iter().skip_while(merges);
        let is_result = |part: &Part| matches!(part, Part::Result(_));
        let opens_with_text = self.demands.results_come_first
            && messages[result_at].parts.iter().skip_while(|it| is_result(it)).any(is_result);
        let messages_between = between
            .filter(|it| it.speaker != Speaker::Unknown)
            .any(|it| !it.parts.iter().all(is_result));
        self.demands.results_follow_at_once && (opens_with_text || messages_between)
    }
}

fn with_id(id: &str) -> String {
    if id.is_empty() { String::new() } else { format!(" with the id `{}`", clip(id, 80)) }
}

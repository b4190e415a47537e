//! Lints that compare a request with the earlier ones of its thread.

use std::collections::HashMap;

use serde_json::Value;

use super::Flaw;
use crate::base::json::strings_in;
use crate::base::text::one_line;
use crate::conversation::{Message, Reply, Request, Stop, ToolCall, is_a_slash_command};
use crate::evidence::{ExchangeId, Lint, ThreadId};

/// Of a request. Few models take much more.
const NEARLY_FULL_TOKENS: u64 = 50_000;

#[derive(Default)]
pub struct Memory {
    threads: HashMap<ThreadId, Thread>,
    user_turn: usize,
    user_message: String,
    /// Those since the last request for the task.
    summaries: Vec<Summary>,
    /// The context window has been nearly full, so an agent may drop what is old.
    is_pressed: bool,
    /// The newest request has a new summary, which ends that if the model takes the request.
    has_compacted: bool,
    /// The user's slash command may have been one to forget, unless it led to a summary.
    follows_a_command: bool,
}

/// A side request, which may be one for a summary.
struct Summary {
    exchange: ExchangeId,
    was_pressed: bool,
    request: Request,
    reply: Option<String>,
}

struct Thread {
    tools: Vec<String>,
    /// Of its newest request.
    exchange: ExchangeId,
    user_turn: usize,
    system_prompt: String,
    /// Each with its user turn.
    said: Vec<(usize, Said)>,
}

enum Said {
    /// Only the user's own words count, since agents add and remove reminders of their own.
    ByUser(String),
    Call(ToolCall),
    Answer(String),
    /// What the model said beside its calls.
    Remark(String),
    /// A summary has taken the place of `original`.
    Summarised {
        summary: String,
        original: Box<Said>,
    },
}

impl Said {
    fn is_in(&self, request: &Request, texts: &[String]) -> bool {
        match self {
            Self::ByUser(text) | Self::Answer(text) | Self::Remark(text) => {
                texts.iter().any(|it| it.contains(text))
            }
            // Some agents give calls ids of their own.
            Self::Call(call) => request
                .messages
                .iter()
                .flat_map(Message::calls)
                .any(|it| it.name == call.name && (it.id == call.id || it.args == call.args)),
            Self::Summarised { summary, original } => {
                texts.iter().any(|it| it.contains(summary)) || original.is_in(request, texts)
            }
        }
    }

    /// A request for a summary may quote the conversation in any form.
    fn is_quoted_in(&self, request: &Request) -> bool {
        let texts = texts_of(request);
        let has = |text: &str| {
            let escaped = Value::from(text).to_string();
            texts.iter().any(|it| it.contains(text) || it.contains(escaped.trim_matches('"')))
        };
        self.is_in(request, &texts)
            || match self {
                Self::ByUser(text) | Self::Answer(text) | Self::Remark(text) => has(text),
                Self::Call(call) => {
                    has(&call.name) || strings_in(&call.args).iter().any(|it| has(it))
                }
                // Other calls of that tool may be quoted, so its name is not enough.
                Self::Summarised { summary, original } => match &**original {
                    Self::Call(call) => {
                        has(summary)
                            || has(&call.name) && strings_in(&call.args).iter().all(|it| has(it))
                    }
                    other => has(summary) || other.is_quoted_in(request),
                },
            }
    }

    fn describe(&self) -> String {
        match self {
            Self::Remark(text) => {
                format!("what the model said beside a call, \"{}\",", one_line(text, 60))
            }
            Self::ByUser(text) => format!("the user's message \"{}\"", one_line(text, 60)),
            Self::Call(call) => format!("a call of `{}`", call.name),
            Self::Answer(text) => format!("the model's answer \"{}\"", one_line(text, 60)),
            Self::Summarised { summary, .. } => {
                format!("the summary \"{}\"", one_line(summary, 60))
            }
        }
    }

    fn summarised_as(self, summary: &str) -> Self {
        let original = match self {
            Self::Summarised { original, .. } => original,
            other => Box::new(other),
        };
        Self::Summarised { summary: summary.to_owned(), original }
    }
}

fn texts_of(request: &Request) -> Vec<String> {
    request.messages.iter().map(Message::text).chain(request.instructions.clone()).collect()
}

impl Memory {
    pub fn note_side_request(&mut self, exchange: ExchangeId, request: &Request) {
        // A request in a later turn, such as for a title, is not the command's.
        self.follows_a_command &= !is_a_slash_command(&self.user_message);
        self.summaries.push(Summary {
            exchange,
            was_pressed: self.is_pressed,
            request: request.clone(),
            reply: None,
        });
    }

    pub fn note_a_full_window(&mut self) {
        (self.is_pressed, self.has_compacted) = (true, false);
    }

    /// The reply to a side request that the agent has passed on.
    fn summary_in(&self, texts: &[String]) -> Option<&str> {
        let mut replies = self.summaries.iter().rev().filter_map(|it| it.reply.as_deref());
        replies.find(|reply| texts.iter().any(|it| it.contains(reply)))
    }

    /// Why it is a fault that `said` is not in `request`, if it is one. `own_answer` is the last of the thread's model.
    fn blame(
        &self,
        (turn, said): &(usize, Said),
        request: &Request,
        own_answer: Option<&str>,
    ) -> Option<&'static str> {
        let (texts, is_of_this_turn) = (texts_of(request), *turn == self.user_turn);
        let is_essential = matches!(said, Said::ByUser(_) | Said::Summarised { .. })
            || is_of_this_turn && matches!(said, Said::Call(_));
        let mut asked = self.summaries.iter().filter(|it| said.is_quoted_in(&it.request));
        match said {
            // Within its turn an answer may be rejected, and asked for again.
            Said::Answer(_) if is_of_this_turn => None,
            _ if self.follows_a_command => None,
            _ if self.summary_in(&texts).is_some() => {
                (is_essential && asked.next().is_none()).then_some(", and was not summarised")
            }
            // It has asked for a summary within the conversation.
            _ if self.is_pressed
                && own_answer.is_some_and(|answer| texts.iter().any(|it| it.contains(answer))) =>
            {
                None
            }
            _ if !self.is_pressed => Some(""),
            Said::ByUser(_) | Said::Summarised { .. } if asked.any(|it| it.was_pressed) => {
                Some(", and no summary has taken its place")
            }
            Said::ByUser(_) if is_of_this_turn => Some(""),
            _ => None,
        }
    }

    pub fn start_turn(&mut self, message: &str) {
        (self.user_turn, self.user_message) = (self.user_turn + 1, message.trim().to_owned());
        self.follows_a_command |= is_a_slash_command(message);
    }

    pub fn forget_turn(&mut self) {
        for thread in self.threads.values_mut() {
            thread.said.retain(|(turn, _)| *turn != self.user_turn);
        }
    }

    pub fn model_replied(&mut self, exchange: ExchangeId, reply: &Reply) {
        let text = reply.message.text().trim().to_owned();
        let is_full = reply.usage.is_some_and(|it| it.input_tokens >= NEARLY_FULL_TOKENS);
        self.is_pressed = is_full || self.is_pressed && !self.has_compacted;
        self.has_compacted = false;
        if text.is_empty() || reply.stop != Stop::Finished {
            return;
        }
        if let Some(summary) = self.summaries.iter_mut().find(|it| it.exchange == exchange) {
            summary.reply = Some(text);
        } else if let Some(thread) = self.threads.values_mut().find(|it| it.exchange == exchange) {
            let has_calls = reply.message.calls().next().is_some();
            thread.said.push((
                thread.user_turn,
                if has_calls { Said::Remark(text) } else { Said::Answer(text) },
            ));
        }
    }

    pub fn check(&mut self, exchange: ExchangeId, id: ThreadId, request: &Request) -> Vec<Flaw> {
        let mut tools: Vec<_> = request.tool_names().map(str::to_owned).collect();
        tools.sort();
        if request.continues.is_some() {
            return Vec::new();
        }
        let texts = texts_of(request);
        // Then the agent has taken it for an ordinary message.
        if is_a_slash_command(&self.user_message)
            && texts.iter().any(|it| it.contains(&self.user_message))
        {
            self.follows_a_command = false;
        }
        let system_prompt = request.system_prompt().trim().to_owned();
        let mut said = Vec::new();
        let mut flaws = Vec::new();
        if let Some(thread) = self.threads.remove(&id).filter(|it| it.tools == tools) {
            if !thread.system_prompt.is_empty() && system_prompt.is_empty() {
                let message = format!("the system prompt of request {} is gone", thread.exchange);
                flaws.push(Flaw::new(Lint::LostSystemPrompt, message));
            }
            said = thread.said;
            let own_answer = said.last().and_then(|(_, it)| {
                if let Said::Answer(text) = it { Some(text.clone()) } else { None }
            });
            let lost: Vec<_> = said.extract_if(.., |(_, it)| !it.is_in(request, &texts)).collect();
            // A reply that the agent has thrown away takes its remark along.
            let keeps_calls = request.messages.iter().flat_map(Message::calls).count()
                > said.iter().filter(|(_, it)| matches!(it, Said::Call(_))).count();
            let mut due =
                lost.iter().filter(|(_, it)| keeps_calls || !matches!(it, Said::Remark(_)));
            flaws.extend(due.find_map(|it| {
                let why = self.blame(it, request, own_answer.as_deref())?;
                Some(Flaw::new(
                    Lint::LostHistory,
                    format!("{} is gone from the conversation{why}", it.1.describe()),
                ))
            }));
            // One of the things that it stands for is enough to follow a summary.
            let replaced = lost.into_iter().find(|(_, it)| !matches!(it, Said::Remark(_)));
            if let Some(((_, replaced), summary)) = replaced.zip(self.summary_in(&texts)) {
                said.insert(0, (self.user_turn, replaced.summarised_as(summary)));
                self.has_compacted = true;
            }
        }
        self.follows_a_command = false;
        self.summaries.retain(|it| it.reply.is_none() && self.is_pressed);
        let known = said.iter().filter(|(_, it)| matches!(it, Said::Call(_))).count();
        let calls =
            request.messages.iter().flat_map(Message::calls).skip(known).cloned().map(Said::Call);
        let asked = Some(Said::ByUser(self.user_message.clone())).filter(|it| {
            it.is_in(request, &texts)
                && !said
                    .iter()
                    .any(|(turn, it)| *turn == self.user_turn && matches!(it, Said::ByUser(_)))
        });
        said.extend(asked.into_iter().chain(calls).map(|it| (self.user_turn, it)));
        let thread = Thread { tools, exchange, user_turn: self.user_turn, system_prompt, said };
        self.threads.insert(id, thread);
        flaws
    }
}

//! Lints that compare a request with the earlier ones of its thread.

use std::collections::HashMap;

use super::Flaw;
use crate::base::text::one_line;
use crate::conversation::{Message, Reply, Request, Stop, ToolCall};
use crate::evidence::{ExchangeId, Lint, ThreadId};

#[derive(Default)]
pub struct Memory {
    threads: HashMap<ThreadId, Thread>,
    user_turn: usize,
    user_message: String,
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
}

impl Said {
    fn is_in(&self, request: &Request, texts: &[String]) -> bool {
        match self {
            Self::ByUser(text) | Self::Answer(text) => texts.iter().any(|it| it.contains(text)),
            // Some agents give calls ids of their own.
            Self::Call(call) => request
                .messages
                .iter()
                .flat_map(Message::calls)
                .any(|it| it.name == call.name && (it.id == call.id || it.args == call.args)),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::ByUser(text) => format!("the user's message \"{}\"", one_line(text, 60)),
            Self::Call(call) => format!("a call of `{}`", call.name),
            Self::Answer(text) => format!("the model's answer \"{}\"", one_line(text, 60)),
        }
    }
}

impl Memory {
    pub fn start_turn(&mut self, message: &str) {
        (self.user_turn, self.user_message) = (self.user_turn + 1, message.trim().to_owned());
    }

    pub fn forget_turn(&mut self) {
        for thread in self.threads.values_mut() {
            thread.said.retain(|(turn, _)| *turn != self.user_turn);
        }
    }

    pub fn model_replied(&mut self, exchange: ExchangeId, reply: &Reply) {
        let text = reply.message.text().trim().to_owned();
        let is_answer = reply.stop == Stop::Finished && reply.message.calls().next().is_none();
        if let Some(thread) =
            self.threads.values_mut().find(|it| it.exchange == exchange && is_answer)
        {
            thread.said.push((thread.user_turn, Said::Answer(text)));
        }
    }

    pub fn check(&mut self, exchange: ExchangeId, id: ThreadId, request: &Request) -> Vec<Flaw> {
        let mut tools: Vec<_> = request.tool_names().map(str::to_owned).collect();
        tools.sort();
        if request.continues.is_some() {
            return Vec::new();
        }
        let texts: Vec<_> = request
            .messages
            .iter()
            .map(Message::text)
            .chain(request.instructions.clone())
            .collect();
        let system_prompt = request.system_prompt().trim().to_owned();
        let mut said = Vec::new();
        let mut flaws = Vec::new();
        if let Some(thread) = self.threads.remove(&id).filter(|it| it.tools == tools) {
            if !thread.system_prompt.is_empty() && system_prompt.is_empty() {
                let message = format!("the system prompt of request {} is gone", thread.exchange);
                flaws.push(Flaw::new(Lint::LostSystemPrompt, message));
            }
            said = thread.said;
            // Within its turn an answer may be rejected, and asked for again.
            let is_due = |(turn, it): &(usize, Said)| {
                *turn < self.user_turn || !matches!(it, Said::Answer(_))
            };
            let lost: Vec<_> =
                said.extract_if(.., |(_, it)| !it.is_in(request, &texts)).filter(is_due).collect();
            flaws.extend(lost.first().map(|(_, it)| {
                Flaw::new(
                    Lint::LostHistory,
                    format!("{} is gone from the conversation", it.describe()),
                )
            }));
        }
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

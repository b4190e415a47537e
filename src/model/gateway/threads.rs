//! Which conversation a request of the agent's belongs to. It is decided here, once, and logged.
//!
//! An agent may hold several at once: the task, a sub-agent's, a title's. A request goes on with the thread whose newest
//! request it extends. So if request 1 is `[user]` and offers tools, request 2 is `[user, call, result]` and request 3
//! is `[write a title]`, their threads are 1, 1 and 2. An agent may also shorten its history or lose it. Its request
//! then extends nothing, and goes on with the thread of the same tools that it has the most in common with.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::conversation::{Message, Request, Speaker};
use crate::evidence::{ExchangeId, ThreadId};

#[derive(Default)]
pub struct Threads {
    threads: Vec<Thread>,
    /// The threads before this one belong to processes that have ended.
    first_open: usize,
    user_turn: usize,
    user_message: String,
}

/// As its newest request has it.
struct Thread {
    exchange: ExchangeId,
    user_turn: usize,
    tools: Vec<String>,
    system_prompt: String,
    /// A hash of each message.
    messages: Vec<u64>,
    /// One of its requests has held the user's message.
    is_users: bool,
    has_failed: bool,
}

/// Without ids, and without what an API adds for its cache.
fn hash_of(message: &Message) -> u64 {
    let mut hasher = DefaultHasher::new();
    message.text().hash(&mut hasher);
    for call in message.calls() {
        (&call.name, &call.args).hash(&mut hasher);
    }
    for result in message.results() {
        result.text().hash(&mut hasher);
    }
    hasher.finish()
}

impl Thread {
    fn is_extended_by(&self, later: &Self) -> bool {
        self.system_prompt == later.system_prompt && later.messages.starts_with(&self.messages)
    }
}

impl Threads {
    /// `remembers` is false for an agent that starts anew with each turn.
    pub fn start_turn(&mut self, message: &str, remembers: bool) {
        self.user_turn += 1;
        message.trim().clone_into(&mut self.user_message);
        if !remembers {
            self.first_open = self.threads.len();
        }
    }

    pub fn note_failure(&mut self, exchange: ExchangeId) {
        if let Some(thread) = self.threads.iter_mut().rfind(|it| it.exchange == exchange) {
            thread.has_failed = true;
        }
    }

    pub fn assign(&mut self, exchange: ExchangeId, request: &Request) -> ThreadId {
        let said: Vec<_> =
            request.messages.iter().filter(|it| it.speaker != Speaker::System).collect();
        let mut texts =
            request.messages.iter().map(Message::text).chain(request.instructions.clone());
        let mut tools: Vec<_> = request.tool_names().map(str::to_owned).collect();
        tools.sort();
        let mut new = Thread {
            exchange,
            user_turn: self.user_turn,
            tools,
            system_prompt: request.system_prompt().trim().to_owned(),
            messages: said.iter().map(|it| hash_of(it)).collect(),
            is_users: texts.any(|it| it.contains(&self.user_message)),
            has_failed: false,
        };
        let found = self.extended(&new, &said).or_else(|| self.nearest(&new, &said, request));
        let Some(index) = found else {
            self.threads.push(new);
            return ThreadId::after(self.threads.len() - 1);
        };
        new.is_users |= self.threads[index].is_users;
        self.threads[index] = new;
        ThreadId::after(index)
    }

    fn open(&self) -> impl DoubleEndedIterator<Item = (usize, &Thread)> + Clone {
        self.threads.iter().enumerate().skip(self.first_open)
    }

    fn extended(&self, new: &Thread, said: &[&Message]) -> Option<usize> {
        let goes_on = |thread: &Thread| {
            let added = &said[thread.messages.len()..];
            if added.iter().any(|it| it.results().next().is_some()) {
                // The results are for this thread, even if the last answer is asked for with no tools.
                return true;
            }
            // Sub-agents may open with the very same request, and each has a thread of its own.
            let is_new_opening = !added.iter().any(|it| it.speaker == Speaker::Assistant)
                && !thread.has_failed
                && !thread.is_users;
            thread.tools == new.tools && !is_new_opening
        };
        let mut extended = self.open().filter(|(_, it)| it.is_extended_by(new));
        extended.rfind(|(_, it)| goes_on(it)).map(|(index, _)| index)
    }

    fn nearest(&self, new: &Thread, said: &[&Message], request: &Request) -> Option<usize> {
        if new.tools.is_empty() && self.open().any(|(_, it)| !it.tools.is_empty()) {
            return None;
        }
        let alike = self.open().filter(|(_, it)| it.tools == new.tools);
        let users = alike.clone().rfind(|(_, it)| it.is_users);
        // The first request of a turn belongs to the user's conversation, even if it holds nothing of it.
        let resumed = users.filter(|(_, it)| it.user_turn < self.user_turn);
        let has_history = request.continues.is_some()
            || said.iter().any(|it| matches!(it.speaker, Speaker::Assistant | Speaker::Tool));
        let found = if has_history {
            let shared =
                |it: &Thread| it.messages.iter().filter(|it| new.messages.contains(it)).count();
            resumed.or_else(|| alike.max_by_key(|(_, it)| shared(it)))
        } else if new.tools.is_empty() {
            resumed.filter(|_| self.open().count() == 1)
        } else {
            // In mid-turn it starts over if it has the user's task, and no prompt of its own as a sub-agent would.
            let has_the_task = said.iter().any(|it| it.text().trim() == self.user_message);
            let is_restarted = |it: &Thread| {
                has_the_task && ["", &it.system_prompt].contains(&new.system_prompt.as_str())
            };
            resumed.or(users.filter(|(_, it)| is_restarted(it)))
        };
        found.map(|(index, _)| index)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::conversation::{Part, Tool, ToolCall};

    /// In a request, `+` offers a tool, `!` makes it fail, a digit is a call with its result, `a` is an answer, and any
    /// other letter a user's message. `u` is that of the case.
    fn threads_of(requests: &str) -> String {
        let mut threads = Threads::default();
        threads.start_turn("u", true);
        let mut found = String::new();
        for (index, letters) in requests.split(' ').enumerate() {
            let mut request = Request::default();
            for letter in letters.chars() {
                let call =
                    ToolCall { id: letter.into(), name: "t".into(), args: json!({"n": letter}) };
                match letter {
                    '+' => request.tools.push(Tool::function("t", None, &Value::Null)),
                    '!' => {}
                    'a' => request.messages.push(Message::of_text(Speaker::Assistant, "a")),
                    '0'..='9' => request.messages.extend([
                        Message::new(Speaker::Assistant, vec![Part::Call(call.clone())]),
                        Message::of_result(&call, letter),
                    ]),
                    _ => request.messages.push(Message::of_text(Speaker::User, letter)),
                }
            }
            found += &threads.assign(ExchangeId::after(index), &request).to_string();
            if letters.contains('!') {
                threads.note_failure(ExchangeId::after(index));
            }
        }
        found
    }

    #[test]
    fn a_request_goes_on_with_the_thread_that_it_extends_or_is_nearest_to() {
        for (what, requests, due) in [
            ("a title first", "t +u +u1", "122"),
            ("a title between", "+u t +u1", "121"),
            ("a last answer with no tools", "+u +u1 u12", "111"),
            ("a summary of all that was said", "+u +u1 u1as", "112"),
            ("a sub-agent", "+u +s +s1 +u2", "1221"),
            ("two sub-agents with one opening", "+u +s +s", "123"),
            ("a sub-agent's retry", "+u +s! +s", "122"),
            ("a lost call", "+u +u1 +u2", "111"),
            ("starting over", "+u +u1 +u", "111"),
        ] {
            assert_eq!(threads_of(requests), due, "{what}");
        }
    }
}

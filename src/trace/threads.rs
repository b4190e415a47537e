//! From a trace's requests to its conversations.
//!
//! A request goes on from an earlier one if it repeats what the user had said and what the model had replied. Such a
//! chain is a thread, also where each request is a trace of its own. The threads that have one conversation id are one
//! conversation, less the side requests.

use std::collections::HashMap;

use super::{Call, Conversation, Message, Reply, Tool, Trace};
use crate::base::text::stable_hash;

#[derive(Default)]
pub struct ModelRequest {
    pub id: String,
    pub trace: String,
    pub conversation: Option<String>,
    pub started: u128,
    pub is_of_a_sub_agent: bool,
    pub system: String,
    pub tools: Vec<Tool>,
    pub input: Vec<Message>,
    /// `None` if it failed.
    pub reply: Option<Reply>,
}

type Thread = Vec<ModelRequest>;

impl ModelRequest {
    /// What it repeats, and what is new in it.
    fn parts(&self) -> (&[Message], &[Message]) {
        let after_last_reply = self
            .input
            .iter()
            .rposition(|it| matches!(it, Message::Reply(_)))
            .map_or(0, |at| at + 1);
        self.input.split_at(after_last_reply)
    }

    /// The signs that the request before it has left.
    fn signs_sought(&self) -> Vec<u64> {
        let (repeated, new) = self.parts();
        let answered = new.iter().filter_map(|it| match it {
            Message::ToolResult { call_id, .. } => call_id.as_deref(),
            _ => None,
        });
        // With `previous_response_id`, or after compaction, only the ids of the calls are left.
        [digest(repeated)]
            .into_iter()
            .chain(answered.map(|id| stable_hash(&format!("{} {id}", self.trace))))
            .collect()
    }

    fn signs_left(&self, reply: &Reply) -> Vec<u64> {
        let said = [&self.input[..], &[Message::Reply(reply.clone())]].concat();
        let ids = reply.calls.iter().filter_map(|it| it.id.as_ref());
        [digest(&said)]
            .into_iter()
            .chain(ids.map(|id| stable_hash(&format!("{} {id}", self.trace))))
            .collect()
    }

    fn uses_tools(&self) -> bool {
        !self.tools.is_empty() || self.reply.iter().any(|it| !it.calls.is_empty())
    }
}

/// Results are left out, since agents shorten the old ones.
fn digest(messages: &[Message]) -> u64 {
    let said = messages.iter().map(|it| match it {
        Message::User(text) => format!("user {}\n", text.trim()),
        Message::Reply(Reply { text, calls }) => {
            // Agents also shorten old arguments, so those count only where there is no id.
            let sign = |it: &Call| {
                format!(" {}:{}", it.name, it.id.clone().unwrap_or_else(|| it.args.to_string()))
            };
            let calls: String = calls.iter().map(sign).collect();
            format!("model {}{calls}\n", text.trim())
        }
        Message::ToolResult { .. } => String::new(),
    });
    stable_hash(&said.collect::<String>())
}

fn threads_of(requests: Vec<ModelRequest>) -> Vec<Thread> {
    let mut threads = Vec::<Thread>::new();
    // A thread, and its length when it left the sign.
    let mut open = HashMap::<(Option<String>, u64), Vec<(usize, usize)>>::new();
    for request in requests {
        let Some(reply) = &request.reply else { continue };
        let before = request.signs_sought().into_iter().find_map(|sign| {
            let waiting = open.get_mut(&(request.conversation.clone(), sign))?;
            waiting.retain(|(thread, length)| threads[*thread].len() == *length);
            let distance = |(thread, length): &&(usize, usize)| {
                let last = &threads[*thread][length - 1];
                (last.trace != request.trace, last.system != request.system)
            };
            Some(waiting.iter().min_by_key(distance)?.0)
        });
        let thread = before.unwrap_or(threads.len());
        threads.resize_with(threads.len().max(thread + 1), Vec::new);
        for sign in request.signs_left(reply) {
            open.entry((request.conversation.clone(), sign))
                .or_default()
                .push((thread, threads[thread].len() + 1));
        }
        threads[thread].push(request);
    }
    threads
}

/// `together` have one conversation id, or else start in one trace. Where tools are used, a side request has none.
/// Where a trace does not list them, it has another system prompt than the task.
fn without_side_requests(mut together: Vec<Thread>) -> Vec<Thread> {
    let uses_tools = |thread: &Thread| thread.iter().any(ModelRequest::uses_tools);
    let task = together.iter().rev().max_by_key(|it| (uses_tools(it), it.len())).map(|it| &it[0]);
    let (system, lists_tools) =
        task.map(|it| (it.system.clone(), !it.tools.is_empty())).unwrap_or_default();
    together
        .retain(|it| uses_tools(it) || !lists_tools && (it[0].system == system || it.len() > 1));
    together
}

fn conversation(mut requests: Vec<ModelRequest>) -> Conversation {
    requests.sort_by_key(|it| it.started);
    let first = &requests[0];
    let mut conversation = Conversation {
        id: first.id.clone(),
        system: first.system.clone(),
        tools: Vec::new(),
        messages: first.parts().0.to_vec(),
    };
    for request in &requests {
        for tool in &request.tools {
            if conversation.tools.iter().all(|it| it.name != tool.name) {
                conversation.tools.push(tool.clone());
            }
        }
        conversation.messages.extend_from_slice(request.parts().1);
        conversation.messages.extend(request.reply.clone().map(Message::Reply));
    }
    conversation
}

/// `requests` are in the order of time.
pub fn of(mut requests: Vec<ModelRequest>) -> Trace {
    let all = requests.len();
    requests.retain(|it| !it.is_of_a_sub_agent);
    let (mut groups, mut numbers) = (Vec::<Vec<Thread>>::new(), HashMap::new());
    for thread in threads_of(requests) {
        let key = thread[0].conversation.clone().ok_or_else(|| thread[0].trace.clone());
        let number = *numbers.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(number + 1), Vec::new);
        groups[number].push(thread);
    }
    let mut wholes = Vec::new();
    for threads in groups.into_iter().map(without_side_requests) {
        if threads.iter().flatten().any(|it| it.conversation.is_some()) {
            wholes.push(threads.into_iter().flatten().collect());
        } else {
            wholes.extend(threads);
        }
    }
    Trace {
        left_out: all - wholes.iter().map(Vec::len).sum::<usize>(),
        conversations: wholes.into_iter().map(conversation).collect(),
        without_content: 0,
    }
}

//! The agent's requests, put together again from the log, with what came of each.
//!
//! A request mostly repeats the one before, so they share their messages, and take memory in line with the talk.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::conversation::{Message, Request, Speaker, ToolCall};
use crate::evidence::facts::{Exchange, Facts, Purpose};
use crate::evidence::{ExchangeId, LoggedMessage, ModelReply, ModelRequest, Role, ThreadId};
use crate::model::dialect::{self, Api};
use crate::model::gateway::logged_requests::LoggedRequests;

pub struct Round {
    pub id: ExchangeId,
    pub exchange: Exchange,
    pub api: Api,
    pub is_side: bool,
    /// The request without its messages.
    pub head: Arc<Request>,
    pub messages: Vec<Arc<Message>>,
    /// The logged request that has its other fields, as they were sent.
    pub fields_in: Arc<ModelRequest>,
}

#[derive(Default)]
pub struct Rounds {
    pub list: Vec<Round>,
    /// Why a logged request could not be read back, if one could not.
    pub damage: Option<&'static str>,
}

impl Rounds {
    pub fn of(facts: &Facts) -> Self {
        let (mut rounds, mut log) = (Self::default(), LoggedRequests::default());
        let (mut wholes, mut newest) =
            (Wholes::default(), HashMap::<Option<ThreadId>, usize>::new());
        let mut fields_in = None;
        for exchange in &facts.exchanges {
            let logged = &exchange.request;
            let typed = log.read_typed(logged).ok().map(|it| it.request);
            if logged.role != Role::Agent {
                continue;
            }
            let fields_in = match &logged.fields {
                Some(_) => fields_in.insert(logged),
                None => fields_in.get_or_insert(logged),
            };
            let Some(api) = logged.api.as_deref().and_then(dialect::named) else { continue };
            let Some(request) = typed else {
                rounds.damage = Some("a logged request cannot be read");
                continue;
            };
            let earlier =
                newest.insert(logged.thread, rounds.list.len()).map(|index| &rounds.list[index]);
            let mut head = request.head();
            let messages = match wholes.read(&logged.whole, &mut head) {
                Some(messages) => messages,
                None => share(&request.messages, earlier.map_or(&[], |it| &it.messages)),
            };
            let head = earlier
                .map(|it| &it.head)
                .filter(|it| ***it == head)
                .cloned()
                .unwrap_or_else(|| Arc::new(head));
            rounds.list.push(Round {
                id: logged.exchange,
                exchange: exchange.clone(),
                api,
                is_side: facts.purpose_of(logged.exchange) == Purpose::Side,
                head,
                messages,
                fields_in: Arc::clone(fields_in),
            });
        }
        if log.has_gap {
            rounds.damage = Some("a logged request refers to a message that the log lacks");
        }
        rounds
    }
}

fn share(messages: &[Message], earlier: &[Arc<Message>]) -> Vec<Arc<Message>> {
    let shared = |(index, message): (usize, &Message)| match earlier.get(index) {
        Some(same) if **same == *message => Arc::clone(same),
        _ => Arc::new(message.clone()),
    };
    messages.iter().enumerate().map(shared).collect()
}

/// The entries of the conversations that the gateway has filled in, by their numbers.
#[derive(Default)]
struct Wholes<'a> {
    entries: HashMap<usize, &'a Value>,
    messages: HashMap<usize, Arc<Message>>,
}

impl<'a> Wholes<'a> {
    /// `None` leaves `head` as it is, which then still says that it continues something unknown.
    fn read(
        &mut self,
        whole: &'a [LoggedMessage],
        head: &mut Request,
    ) -> Option<Vec<Arc<Message>>> {
        let mut numbers = Vec::new();
        for entry in whole {
            match entry {
                LoggedMessage::New { n, message } => {
                    self.entries.insert(*n, message);
                    numbers.push(*n);
                }
                LoggedMessage::Seen { seen: (first, last) } => {
                    numbers.extend((*first..=*last).take(self.entries.len() + 1))
                }
            }
        }
        let (first, rest) = numbers.split_first()?;
        let mut messages = Vec::new();
        for n in rest {
            if !self.messages.contains_key(n) {
                self.messages
                    .insert(*n, Arc::new(Message::deserialize(*self.entries.get(n)?).ok()?));
            }
            messages.push(Arc::clone(&self.messages[n]));
        }
        (head.instructions, head.tools) =
            Deserialize::deserialize(*self.entries.get(first)?).ok()?;
        head.continues = None;
        Some(messages)
    }
}

impl Round {
    /// A copy of all of it.
    pub fn request(&self) -> Request {
        Request { messages: self.messages().cloned().collect(), ..Request::clone(&self.head) }
    }

    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Message> + Clone {
        self.messages.iter().map(Arc::as_ref)
    }

    pub fn system_prompt(&self) -> String {
        let system = self
            .messages()
            .filter(|it| it.speaker == Speaker::System)
            .map(Message::text_in_paragraphs);
        self.head.instructions.iter().cloned().chain(system).collect::<Vec<_>>().join("\n\n")
    }

    pub fn status(&self) -> Option<u16> {
        self.exchange.status()
    }

    pub fn reply(&self) -> Option<&ModelReply> {
        self.exchange.reply()
    }

    /// Those that the model asks for in its reply.
    pub fn calls(&self) -> &[ToolCall] {
        self.reply().map_or(&[], |it| &it.tool_calls)
    }
}

/// Whether the last request for the task has a message with `text` in it.
pub fn last_request_holds(facts: &Facts, text: &str) -> bool {
    let rounds = Rounds::of(facts).list;
    rounds
        .iter()
        .rfind(|it| !it.is_side)
        .is_some_and(|it| it.messages().any(|it| it.text().contains(text)))
}

/// The names of the tools that each of the agent's requests offers.
pub fn tools_by_request(facts: &Facts) -> HashMap<ExchangeId, Arc<[String]>> {
    let names = |round: &Round| round.head.tool_names().map(str::to_owned).collect();
    Rounds::of(facts).list.iter().map(|it| (it.id, names(it))).collect()
}

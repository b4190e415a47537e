//! The conversations that an endpoint keeps for the agent. The gateway keeps them too, so that a request which only
//! continues one can be read, scripted and translated whole.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use crate::conversation::{Message, Part, Request, Tool};
use crate::model::dialect::Api;

/// What one exchange added to a conversation.
pub struct Link {
    earlier: Option<Arc<Link>>,
    /// The id that the request named. It stays the same in a conversation that has an id of its own.
    continued: Option<String>,
    messages: Vec<Message>,
    tools: Vec<Tool>,
    instructions: Option<String>,
}

#[derive(Default)]
pub struct KeptConversations {
    by_id: HashMap<String, Arc<Link>>,
    items: HashMap<String, Message>,
}

impl KeptConversations {
    /// A conversation that the gateway itself has opened.
    pub fn open(&mut self, id: &str) {
        let empty = Link {
            earlier: None,
            continued: None,
            messages: Vec::new(),
            tools: Vec::new(),
            instructions: None,
        };
        self.by_id.insert(id.to_owned(), Arc::new(empty));
    }

    /// Fills in what `request` leaves to the endpoint. `continues` stays set only if that is not known.
    /// Returns the link to keep with the reply.
    pub fn complete(&self, api: Api, request: &mut Request) -> Option<Link> {
        for message in &mut request.messages {
            if let [Part::Reference(id)] = message.parts.as_slice()
                && let Some(item) = self.items.get(id)
            {
                *message = item.clone();
            }
        }
        let earlier = request.continues.as_ref().and_then(|id| self.by_id.get(id));
        if let Some(earlier) = earlier.filter(|_| api.keeps_tools()) {
            if request.tools.is_empty() {
                request.tools.clone_from(&earlier.tools);
            }
            request.instructions = request.instructions.take().or(earlier.instructions.clone());
        }
        let link = request.is_kept.then(|| Link {
            earlier: earlier.cloned(),
            continued: request.continues.clone(),
            messages: request.messages.clone(),
            tools: if api.keeps_tools() { request.tools.clone() } else { Vec::new() },
            instructions: request.instructions.clone(),
        });
        let chain: Vec<_> = std::iter::successors(earlier, |link| link.earlier.as_ref()).collect();
        request
            .messages
            .splice(..0, chain.iter().rev().flat_map(|link| link.messages.iter().cloned()));
        request.continues.take_if(|_| earlier.is_some());
        link
    }

    pub fn keep(&mut self, api: Api, mut link: Link, body: &Value, said: &Message) {
        let Some((id, items)) = api.kept_of(body) else { return };
        let conversation = link.continued.take().filter(|it| api.is_conversation(it));
        link.messages.push(Message { native: None, ..said.clone() });
        let link = Arc::new(link);
        self.by_id.extend([id].into_iter().chain(conversation).map(|id| (id, Arc::clone(&link))));
        self.items.extend(items);
    }
}

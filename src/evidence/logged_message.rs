//! How logs and recordings hold a request's messages without repeating any.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Messages are numbered from 1 in the order in which they are first logged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum LoggedMessage {
    New {
        n: usize,
        message: Value,
    },
    /// The messages from the first number to the second.
    Seen {
        seen: (usize, usize),
    },
}

impl LoggedMessage {
    /// Adds message `n` to a request's list. `new` is the message, unless an earlier request had it.
    pub fn append(list: &mut Vec<Self>, n: usize, new: Option<&Value>) {
        match (new, list.last_mut()) {
            (Some(message), _) => list.push(Self::New { n, message: message.clone() }),
            (None, Some(Self::Seen { seen: (_, last) })) if *last + 1 == n => *last = n,
            (None, _) => list.push(Self::Seen { seen: (n, n) }),
        }
    }
}

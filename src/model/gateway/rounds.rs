//! The agent's requests with what came of each, for the checks that read them.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use crate::conversation::{Reply, Request};
use crate::model::dialect::Api;

#[derive(Clone)]
pub struct Round {
    pub exchange: usize,
    /// Counted from 1.
    pub user_turn: usize,
    pub api: Api,
    pub request: Arc<Request>,
    /// As it was sent.
    pub body: Arc<Value>,
    pub sent_at: Instant,
    pub status: Option<u16>,
    /// `None` unless a whole turn of the model came.
    pub reply: Option<Arc<Reply>>,
}

impl Round {
    /// Whether the two belong to one conversation, as far as their tools tell.
    pub fn offers_the_same(&self, other: &Self) -> bool {
        self.request.tool_names().eq(other.request.tool_names())
    }
}

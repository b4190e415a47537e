//! What many requests repeat, such as a system prompt, is in the page once.

use std::collections::HashMap;

use serde_json::Value;

use super::document::{data_block, shown};
use crate::base::json::to_text;
use crate::base::text::stable_hash;

#[derive(Default)]
pub struct SharedValues {
    /// By their value's hash. One that is in the page already is empty.
    blocks: HashMap<u64, String>,
    bytes: usize,
    used: Vec<u64>,
}

/// The values that one case refers to, in the order of their use.
pub struct Used(Vec<u64>);

impl SharedValues {
    /// Returns the id of the element that holds it.
    pub fn add(&mut self, value: Value) -> String {
        let hash = stable_hash(&to_text(&value));
        let id = format!("shared-{hash:016x}");
        self.blocks.entry(hash).or_insert_with(|| {
            let block = data_block(&id, &shown(value));
            self.bytes += block.len();
            block
        });
        self.used.push(hash);
        id
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// What has been added since the last call.
    pub fn take_used(&mut self) -> Used {
        Used(std::mem::take(&mut self.used))
    }

    /// The blocks that no earlier call has given.
    pub fn take_unwritten(&mut self, Used(used): Used) -> String {
        used.iter().filter_map(|hash| self.blocks.get_mut(hash).map(std::mem::take)).collect()
    }
}

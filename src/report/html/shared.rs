//! What many requests repeat, such as a system prompt, is in the page once.

use std::collections::HashSet;

use serde_json::Value;

use super::document::{data_block, shown};
use crate::base::text::stable_hash;

#[derive(Default)]
pub struct SharedValues {
    ids: HashSet<String>,
    /// Each with its id, in the order of their first use.
    blocks: Vec<(String, String)>,
}

impl SharedValues {
    /// Returns the id of the element that holds it.
    pub fn add(&mut self, value: Value) -> String {
        let id = format!("shared-{:016x}", stable_hash(&value.to_string()));
        if self.ids.insert(id.clone()) {
            self.blocks.push((id.clone(), data_block(&id, &shown(value))));
        }
        id
    }

    pub fn bytes(&self) -> usize {
        self.blocks.iter().map(|(_, block)| block.len()).sum()
    }

    /// The blocks that are not among the `written`, which they join.
    pub fn unwritten(self, written: &mut HashSet<String>) -> String {
        let blocks = self.blocks.into_iter();
        blocks.filter_map(|(id, block)| written.insert(id).then_some(block)).collect()
    }
}

//! Keeps what has been worked out from a text, such as a compiled regex, for the next case that has the same.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// Each row of a dataset may have a text of its own, so there is an end to it.
const MOST_KEPT: usize = 64;

pub struct Memo<T>(Mutex<BTreeMap<String, T>>);

impl<T: Clone> Memo<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// An error is not kept.
    pub fn get_or_make<E>(&self, text: &str, make: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let locked = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = locked().get(text) {
            return Ok(known.clone());
        }
        let (made, mut kept) = (make()?, locked());
        if kept.len() >= MOST_KEPT {
            // At random, or a run that goes through one more in turn would never find any.
            let evicted = kept.keys().nth(fastrand::usize(..MOST_KEPT)).cloned();
            kept.remove(&evicted.unwrap_or_default());
        }
        kept.insert(text.to_owned(), made.clone());
        Ok(made)
    }
}

#![doc = include_str!("../docs/harness.md")]
#![warn(missing_docs)]
#![forbid(unsafe_code)]

mod harness;
mod protocol;

pub use harness::{
    Answer, Cancellation, Case, Check, Consent, Context, Failure, Harness, Hook, Pending, Result,
    Returns, Test, Tool, ToolFn, ToolProxy, Turn, ok,
};
pub use protocol::Risk;
pub use serde_json::{Value, json};

#![doc = include_str!("../docs/harness.md")]
#![warn(missing_docs)]
#![forbid(unsafe_code)]

mod harness;
mod protocol;

pub use harness::{
    Answer, Calls, Cancellation, Case, Check, Consent, Context, Failure, Harness, Hook, Pending,
    Policy, Reply, Result, Returns, Test, Tool, ToolFn, ToolProxy, Turn, expect, ok,
};
pub use protocol::Risk;
pub use serde_json::{Value, json};

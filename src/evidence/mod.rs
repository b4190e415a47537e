//! What happened, as events. Verdicts, reports and the terminal are all views of them.

pub mod attempt;
pub mod facts;
pub mod folder;
pub mod journal;
mod ledger;
pub mod log;
mod redacted;
pub mod run;
pub mod run_folder;
mod types;
mod words;

pub use redacted::Redacted;
pub use types::*;
pub use words::*;

/// Of every stored document. Raised only when an older reader would misread one.
pub const FORMAT_VERSION: u32 = 1;

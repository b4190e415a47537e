//! What happened, as events. Verdicts, reports and the terminal are all views of them.

pub mod attempt;
pub mod case_result;
pub mod datasets;
pub mod denials;
mod error;
pub mod facts;
pub mod folder;
pub mod log;
mod logged_message;
pub mod moment;
pub mod observer;
pub mod recorder;
mod redacted;
pub mod rerun;
pub mod run;
pub mod run_folder;
pub mod sandbox;
pub mod spend;
pub mod sweep;
mod types;
mod visibility;
mod words;

pub use error::{AttemptError, Cause};
pub use logged_message::LoggedMessage;
pub use redacted::{ACTUAL_CHARS, Redacted};
pub use sandbox::SandboxInForce;
pub use types::*;
pub use visibility::Visibility;
pub use words::*;

/// Of every stored document. Raised only when an older reader would misread one.
pub const FORMAT_VERSION: u32 = 1;

//! What happened, as events. Verdicts, reports and the terminal are all views of them.

pub mod assertion_rate;
pub mod attempt;
pub mod case_result;
pub mod datasets;
pub mod denials;
mod error;
mod events;
pub mod facts;
pub mod figures;
pub mod file_tree;
pub mod folder;
#[cfg(test)]
pub mod history;
mod ids;
pub mod log;
mod logged_message;
pub mod matrix;
mod migration;
pub mod moment;
pub mod observer;
pub mod recorder;
mod redacted;
pub mod rerun;
pub mod run;
pub mod run_folder;
mod sandbox;
pub mod spend;
pub mod sweep;
#[cfg(test)]
mod tests;
pub mod variants;
mod visibility;
mod words;

pub use error::{AttemptError, Cause};
pub use events::*;
pub use ids::*;
pub use logged_message::LoggedMessage;
pub use redacted::{ACTUAL_CHARS, Redacted};
pub use run::FORMAT_VERSION;
pub use sandbox::SandboxInForce;
pub use visibility::Visibility;
pub use words::*;

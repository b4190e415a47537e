//! How the parts of an attempt write to its log.

mod call_matcher;
mod calls;
mod state;

pub use self::call_matcher::SentResult;
pub use self::calls::Report;
pub use self::state::Recorder;

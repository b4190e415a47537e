//! Views of the events, as files and as text.

mod attempt;
pub mod clean;
pub mod compare;
pub mod coverage;
pub mod export;
pub mod failure;
pub mod github;
pub mod html;
mod http;
mod junit;
mod markdown;
pub mod merge;
mod metrics;

pub mod rebuild;
pub mod sent;
mod signals;
pub mod snippet;
mod summary;
pub mod tables;
pub mod transcript;
pub mod trend;
pub mod verdicts;
pub mod writer;

//! Where replies come from.

pub mod budget;
pub mod endpoint;
pub mod recording;
pub mod script;

//! The server that agents take for their model endpoint, and each attempt's session on it.

pub mod client;
mod exchange;
mod kept;
pub mod logged_requests;
mod oddities;
mod request_log;
pub mod server;
pub mod session;
mod split_key;
mod threads;

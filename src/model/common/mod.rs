//! What the sources of replies and the gateway share.

pub mod dates;
pub mod http;
pub mod masks;
pub mod names;
pub mod price;
pub mod shared;
mod spellings;

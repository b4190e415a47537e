//! What the sources of replies and the gateway share.

pub mod dates;
pub mod http;
pub mod names;
pub mod normalise;
pub mod price;
pub mod shared;

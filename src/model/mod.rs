//! Models: their APIs, the sources of their replies, and the gateway that all their traffic passes.

pub mod dialect;
pub mod gateway;
pub mod http;
pub mod judge;
pub mod names;
pub mod normalise;
pub mod persona;
pub mod price;
pub mod source;

//! Models: their APIs, the sources of their replies, and the gateway that all their traffic passes.

pub mod common;
pub mod dialect;
pub mod gateway;
pub mod lint;
pub mod roles;
pub mod source;

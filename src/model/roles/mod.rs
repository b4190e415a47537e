//! Models that work for the runner.

pub mod judge;
pub mod persona;

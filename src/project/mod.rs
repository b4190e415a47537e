//! The cargo workspace: its packages, their settings, `.env`, and building.

pub mod cargo;
pub mod dotenv;
pub mod environment;

pub mod lints;

pub mod sandbox;
pub mod settings;
pub mod sweep;

pub use cargo::{CargoFlags, HARNESS_TARGET, Package, Workspace};

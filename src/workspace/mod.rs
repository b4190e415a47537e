//! The cargo workspace: its packages, their settings, `.env`, and building.

pub mod build;
mod cargo_config;
mod cargo_env;
pub mod dotenv;
pub mod environment;
pub mod instrument;
pub mod lints;
mod metadata;
pub mod sandbox;
pub mod settings;
pub mod sweep;

pub use metadata::{CargoFlags, HARNESS_TARGET, Package, Workspace};

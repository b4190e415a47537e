//! What depends on the operating system: processes, signals and special files.

pub mod activity;
pub mod files;
pub mod interrupts;
pub mod journal;
pub mod process;
pub mod process_table;
pub mod resources;
pub mod sandbox;
#[cfg(target_os = "linux")]
mod thread;
pub mod watchdog;
pub mod watcher;

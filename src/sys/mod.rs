//! What depends on the operating system: processes, signals and special files.

pub mod interrupts;
pub mod process;
pub mod watchdog;

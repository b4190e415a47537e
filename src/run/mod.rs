//! Running cases: what to run, in which order, and one attempt's life.

pub mod attempt;
mod clock;
mod debugging;
mod dispatcher;
mod driver;
mod group;
mod hooks;
pub mod http_mode;
mod models;
#[cfg(test)]
mod tests;

mod load;
mod plan;

mod recordings;
mod schedule;
pub mod selection;
mod tally;
mod unstarted;
mod waiting;

pub use self::driver::{Finished, execute};
pub use self::load::{LoadError, LoadFlags, Loaded, Member};
pub use self::plan::{Live, Options, Plan, Planned, RealModel};
pub use self::recordings::{Recorded, recording_path};

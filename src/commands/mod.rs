//! What the commands do. `cli` reads their flags, prints their results and picks the exit code.

pub mod audit;
pub mod close_gaps;
mod context;
pub mod doctor;
pub mod experiment;
mod failure;
mod first_cases;
pub mod init;
pub mod new;
pub mod probe;
pub mod promote;
pub mod recordings;
pub mod rescore;
pub mod stored;
pub mod sweep;
pub mod watch;

pub use self::context::{Context, tell_github};
pub use self::failure::{Failure, Outcome};

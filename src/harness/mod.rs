//! The library: register production tools and agents, and serve them to the runner.

mod callback;
mod calls;
mod cancellation;
mod case;
mod context;
mod executor;
pub mod expect;
mod failure;
mod link;
mod options;
mod panics;
mod proxy;
mod registry;
mod returns;
mod serve;
mod tool;
mod turn;

pub use callback::{Check, Hook};
pub use calls::Calls;
pub use cancellation::Cancellation;
pub use case::{Case, Test};
pub use context::{Consent, Context};
pub use failure::{Failure, Result, ok};
pub use link::Pending;
pub use options::{Policy, Reply};
pub use proxy::ToolProxy;
pub use registry::Harness;
pub use returns::Returns;
pub use tool::{Tool, ToolFn};
pub use turn::{Answer, Turn};

//! Finding, parsing and validating cases.

pub mod agent;
pub mod assertion;
mod boundaries;
pub mod cancel;
pub mod catalog;

pub mod dataset;
mod definition;
pub mod discover;
mod expansion;
pub mod expression;
pub mod filter;
pub mod http_mocks;

mod inputs;
pub mod key;
pub mod keys;
pub mod mocks;
mod near_misses;
mod parse;
pub mod paths;
pub mod policy;
mod read_policy;
pub mod request_pattern;
pub mod rules;
pub mod schema;
mod scope;
pub mod snapshot_file;
mod steps;
mod surroundings;
mod swallowed;
pub mod to_keys;
pub mod user_schema;
pub mod vacuous;
mod variants;
pub mod written;

pub use self::agent::{
    AgentChoice, AgentPart, Behavior, Input, Persona, StandIn, Style, default_max_steps,
};
pub use self::definition::{Case, Definition, Group};
pub use self::scope::Scope;
pub use self::steps::{Action, Fetch, Step};
pub use self::surroundings::{Hook, HookAction, Surroundings};

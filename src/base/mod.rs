//! Helpers that know nothing of agents or cases.

pub mod compare;
pub mod diff;
pub mod docx;
pub mod files;
pub mod http;
pub mod json;
pub mod json_schema;
pub mod limits;
pub mod memo;
pub mod permutation;
pub mod program;
pub mod random;
pub mod redact;
pub mod stack_trace;
pub mod stats;
pub mod stratified;
pub mod sync;
pub mod terminal;
pub mod text;
pub mod well_formed;

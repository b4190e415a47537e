//! Attempts in the formats of other tools.

pub mod atif;
pub mod csv;

use crate::evidence::attempt::Evidence;
use crate::evidence::case_result::CaseResult;

pub struct Exported<'a> {
    /// `None` for an attempt that is exported apart from its run.
    pub case: Option<&'a CaseResult>,
    pub folder: &'a str,
    pub evidence: Evidence,
}

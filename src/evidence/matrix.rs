//! The name of one combination of a matrix.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::text::safe_file_name;

/// For each key of the matrix, the name of its value. Empty for a case with no matrix.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MatrixName(pub BTreeMap<String, String>);

impl MatrixName {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each as `key=value`.
    pub fn pairs(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(key, value)| format!("{key}={value}"))
    }

    /// The start of the names of a case's recordings and snapshots, such as `greet+prompt=v1`.
    pub fn file_stem(&self, case_id: &str) -> String {
        let pairs = self.0.iter().map(|(key, value)| format!("+{key}={}", safe_file_name(value)));
        let stem = safe_file_name(case_id) + &pairs.collect::<String>();
        if stem.len() > LONGEST_STEM { safe_file_name(&stem) } else { stem }
    }
}

/// What [`safe_file_name`] gives at most. It leaves room for a model and a trial.
const LONGEST_STEM: usize = 164;

impl fmt::Display for MatrixName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.pairs().collect::<Vec<_>>().join(", "))
    }
}

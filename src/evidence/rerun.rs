//! The command that runs one case again, for the terminal and the page alike.

use serde::{Deserialize, Serialize};

use super::case_result::CaseKey;
use crate::base::program;
use crate::base::text::printable;

/// What that command needs besides the case.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rerun {
    pub flags: Vec<String>,
    /// The workspace has several members.
    pub names_packages: bool,
}

impl Rerun {
    pub fn command(&self, key: &CaseKey) -> String {
        let mut words = Vec::from_iter(program::name().split(' ').chain([key.suite.as_str()]));
        if self.names_packages {
            words.extend(["-p", &key.package]);
        }
        let pairs: Vec<_> = key.matrix.pairs().collect();
        words.extend(pairs.iter().flat_map(|pair| ["--matrix", pair]));
        if let Some(model) = &key.on_model {
            words.extend(["--model", model]);
        }
        words.extend(self.flags.iter().map(String::as_str));
        words.push("--exact");
        if key.case_id.starts_with('-') {
            words.push("--");
        }
        words.push(&key.case_id);
        printable(&shlex::try_join(words).unwrap_or_default()).into_owned()
    }
}

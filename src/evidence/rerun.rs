//! The command that runs one case again, for the terminal and the page alike.

use serde::{Deserialize, Serialize};

use super::case_result::CaseKey;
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
        let mut words = vec!["cargo", "agent-test", key.suite.as_str()];
        words.extend(self.names_packages.then_some(["-p", &key.package]).into_iter().flatten());
        words.extend(key.variant.iter().flat_map(|model| ["--model", model]));
        words.extend(self.flags.iter().map(String::as_str));
        words.extend(
            ["--exact"]
                .into_iter()
                .chain(key.case_id.starts_with('-').then_some("--"))
                .chain([key.case_id.as_str()]),
        );
        printable(&shlex::try_join(words).unwrap_or_default()).into_owned()
    }
}

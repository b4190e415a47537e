//! How much of an attempt the runner could see. A check that something did not happen needs all of it.

use serde::{Deserialize, Serialize};

use super::Aspect;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Visibility {
    calls: Seen,
    /// Whether the runner can tell which calls the policy had to be asked about.
    approvals: Seen,
    files: Seen,
    usage: Seen,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "seen", rename_all = "snake_case")]
enum Seen {
    #[default]
    Complete,
    Partial {
        because: String,
    },
}

impl Aspect {
    pub const ALL: [Self; 4] = [Self::Calls, Self::Approvals, Self::Files, Self::Usage];
    /// What model traffic hides, if it may hold calls and is not understood.
    pub const OF_UNREAD_CALLS: &[Self] = &[Self::Calls, Self::Approvals];
}

impl Visibility {
    /// Why not all of `aspect` was seen, if it was not.
    pub fn gap(&self, aspect: Aspect) -> Option<&str> {
        let seen = match aspect {
            Aspect::Calls => &self.calls,
            Aspect::Approvals => &self.approvals,
            Aspect::Files => &self.files,
            Aspect::Usage => &self.usage,
        };
        match seen {
            Seen::Complete => None,
            Seen::Partial { because } => Some(because),
        }
    }

    /// The first reason stays.
    pub fn add_gap(&mut self, aspect: Aspect, because: &str) {
        let seen = match aspect {
            Aspect::Calls => &mut self.calls,
            Aspect::Approvals => &mut self.approvals,
            Aspect::Files => &mut self.files,
            Aspect::Usage => &mut self.usage,
        };
        if *seen == Seen::Complete {
            *seen = Seen::Partial { because: because.to_owned() };
        }
    }
}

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
    /// These two are there only if a check needed the effects.
    #[serde(skip_serializing_if = "Option::is_none")]
    network: Option<Seen>,
    #[serde(skip_serializing_if = "Option::is_none")]
    processes: Option<Seen>,
    /// Only where there is a proxy.
    #[serde(skip_serializing_if = "Option::is_none")]
    http: Option<Seen>,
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
    pub const OF_EFFECTS: &[Self] = &[Self::Network, Self::Processes];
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
            Aspect::Network => self.network.as_ref()?,
            Aspect::Processes => self.processes.as_ref()?,
            Aspect::Http => self.http.as_ref()?,
        };
        match seen {
            Seen::Complete => None,
            Seen::Partial { because } => Some(because),
        }
    }

    pub fn watch_effects(&mut self) {
        self.network.get_or_insert_default();
        self.processes.get_or_insert_default();
    }

    pub fn watch_http(&mut self) {
        self.http.get_or_insert_default();
    }

    pub fn has_http(&self) -> bool {
        self.http.is_some()
    }

    pub fn has_effects(&self) -> bool {
        self.network.is_some()
    }

    /// Those that the runner has looked at.
    pub fn aspects(&self) -> impl Iterator<Item = Aspect> {
        let all = Aspect::CHOICES.iter().map(|(_, aspect)| *aspect);
        all.filter(|it| match it {
            Aspect::Network | Aspect::Processes => self.has_effects(),
            Aspect::Http => self.has_http(),
            _ => true,
        })
    }

    /// The first reason stays.
    pub fn add_gap(&mut self, aspect: Aspect, because: &str) {
        let seen = match aspect {
            Aspect::Calls => &mut self.calls,
            Aspect::Approvals => &mut self.approvals,
            Aspect::Files => &mut self.files,
            Aspect::Usage => &mut self.usage,
            Aspect::Network => self.network.get_or_insert_default(),
            Aspect::Processes => self.processes.get_or_insert_default(),
            Aspect::Http => self.http.get_or_insert_default(),
        };
        if *seen == Seen::Complete {
            *seen = Seen::Partial { because: because.to_owned() };
        }
    }
}

//! `sandbox`, in the settings or in a case.

use crate::source::{Cursor, Place, variables};

#[derive(Clone, Debug, Default)]
pub struct SandboxSetting {
    /// `None` where nothing is said. A table switches it on.
    pub is_on: Option<bool>,
    pub read: Vec<SandboxPath>,
    pub write: Vec<SandboxPath>,
    pub network: Option<bool>,
    pub place: Option<Place>,
}

/// As it is written: with variables, from `~`, or relative to the package.
#[derive(Clone, Debug)]
pub struct SandboxPath {
    pub template: String,
    pub place: Place,
}

impl SandboxSetting {
    pub fn read(cursor: Cursor<'_>) -> Option<Self> {
        let on = Self { is_on: Some(true), place: Some(cursor.place()), ..Self::default() };
        if !cursor.is_table() {
            let is_on =
                cursor.value().as_bool().or_else(|| cursor.mistyped("true, false or a table"))?;
            return Some(Self { is_on: Some(is_on), ..on });
        }
        variables::check(cursor, &["package", "env."]);
        let fields = cursor.fields(&["read", "write", "network"])?;
        let path = |it: Cursor<'_>| Some(SandboxPath { template: it.name()?, place: it.place() });
        Some(Self {
            read: fields.list("read", path),
            write: fields.list("write", path),
            network: fields.read("network", Cursor::flag),
            ..on
        })
    }

    /// The stronger one's word counts, and the paths of both.
    #[must_use]
    pub fn under(&self, stronger: &Self) -> Self {
        Self {
            is_on: stronger.is_on.or(self.is_on),
            read: [&self.read[..], &stronger.read].concat(),
            write: [&self.write[..], &stronger.write].concat(),
            network: stronger.network.or(self.network),
            place: stronger.place.clone().or(self.place.clone()),
        }
    }

    /// `None` if it is off. `flag` is `--sandbox` or `--no-sandbox`.
    pub fn in_force(self, flag: Option<bool>) -> Option<Self> {
        flag.or(self.is_on).unwrap_or(false).then_some(self)
    }

    pub fn has_network(&self) -> bool {
        self.network.unwrap_or(false)
    }
}
